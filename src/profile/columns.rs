//! The bulky parts of a chunk are stored as columns, which compress far better than rows.

use super::chunk::{Chunk, Locations, Names, Samples, Stacks};

/// One function at a location, and the line that it is executing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    pub function: u32,
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Since the recording began.
    pub microseconds: u64,
    pub event: u32,
    pub thread: u32,
    pub cpu: u32,
    pub stack: u32,
    pub weight: u64,
}

/// A chunk with its columns as rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Additions {
    /// Everything that isn't stored in columns.
    pub rest: Chunk,
    /// A module and an address in it.
    pub locations: Vec<(u32, u64)>,
    /// A location and its frames, innermost first.
    pub names: Vec<(u32, Vec<Frame>)>,
    /// A parent and a location.
    pub stacks: Vec<(u32, u32)>,
    pub samples: Vec<Sample>,
}

/// Each value as its difference from the one before.
fn steps(values: impl Iterator<Item = u64>) -> Vec<i64> {
    values
        .scan(0, |previous, value| Some(value.wrapping_sub(std::mem::replace(previous, value)).cast_signed()))
        .collect()
}

fn sums(steps: Vec<i64>) -> impl Iterator<Item = u64> {
    steps.into_iter().scan(0_u64, |sum, step| {
        *sum = sum.wrapping_add_signed(step);
        Some(*sum)
    })
}

fn indices(steps: Vec<i64>) -> impl Iterator<Item = u32> {
    sums(steps).map(|sum| u32::try_from(sum).unwrap_or(u32::MAX))
}

impl Additions {
    pub(super) fn to_chunk(&self) -> Chunk {
        let frames = || self.names.iter().flat_map(|(_, frames)| frames);
        let column = |field: fn(&Sample) -> u32| self.samples.iter().map(field).collect();
        Chunk {
            locations: Some(Locations {
                module: self.locations.iter().map(|&(module, _)| module).collect(),
                address_step: steps(self.locations.iter().map(|&(_, address)| address)),
            }),
            names: Some(Names {
                location_step: steps(self.names.iter().map(|&(location, _)| location.into())),
                frame_count: self.names.iter().map(|(_, frames)| frames.len() as u32).collect(),
                function_step: steps(frames().map(|frame| frame.function.into())),
                file: frames().map(|frame| frame.file).collect(),
                line: frames().map(|frame| frame.line).collect(),
            }),
            stacks: Some(Stacks {
                parent_step: steps(self.stacks.iter().map(|&(parent, _)| parent.into())),
                location: self.stacks.iter().map(|&(_, location)| location).collect(),
            }),
            samples: Some(Samples {
                microseconds_step: steps(self.samples.iter().map(|sample| sample.microseconds)),
                event: column(|sample| sample.event),
                thread: column(|sample| sample.thread),
                cpu: column(|sample| sample.cpu),
                stack: column(|sample| sample.stack),
                weight: self.samples.iter().map(|sample| sample.weight).collect(),
            }),
            ..self.rest.clone()
        }
    }

    /// `None` if columns that belong together differ in length.
    pub(super) fn from_chunk(mut chunk: Chunk) -> Option<Self> {
        let locations = chunk.locations.take().unwrap_or_default();
        let names = chunk.names.take().unwrap_or_default();
        let stacks = chunk.stacks.take().unwrap_or_default();
        let samples = chunk.samples.take().unwrap_or_default();
        let frame_count = names.frame_count.iter().map(|&count| count as usize).sum();
        let tables: [&[usize]; 5] = [
            &[locations.module.len(), locations.address_step.len()],
            &[names.location_step.len(), names.frame_count.len()],
            &[frame_count, names.function_step.len(), names.file.len(), names.line.len()],
            &[stacks.parent_step.len(), stacks.location.len()],
            &[
                samples.microseconds_step.len(),
                samples.event.len(),
                samples.thread.len(),
                samples.cpu.len(),
                samples.stack.len(),
                samples.weight.len(),
            ],
        ];
        if tables.iter().any(|lengths| lengths.iter().any(|&length| length != lengths[0])) {
            return None;
        }
        let mut frames = indices(names.function_step)
            .zip(names.file)
            .zip(names.line)
            .map(|((function, file), line)| Frame { function, file, line });
        let sample = |(index, microseconds)| Sample {
            microseconds,
            event: samples.event[index],
            thread: samples.thread[index],
            cpu: samples.cpu[index],
            stack: samples.stack[index],
            weight: samples.weight[index],
        };
        Some(Self {
            rest: chunk,
            locations: locations.module.into_iter().zip(sums(locations.address_step)).collect(),
            names: indices(names.location_step)
                .zip(names.frame_count)
                .map(|(location, count)| (location, frames.by_ref().take(count as usize).collect()))
                .collect(),
            stacks: indices(stacks.parent_step).zip(stacks.location).collect(),
            samples: sums(samples.microseconds_step).enumerate().map(sample).collect(),
        })
    }
}
