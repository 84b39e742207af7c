//! Checks chunks, and adds them to a profile.

use rustc_hash::FxHashMap;

use super::model::{EventSummary, Location, Profile, Source, Stack, Tally};
use super::{Additions, Frame, Function, Run, Sample, Thread};

/// A chunk refers to something that doesn't exist, or has an entry that no recorder writes.
#[derive(Debug, PartialEq, Eq)]
pub struct Inconsistent;

impl Profile {
    /// Adds all of a chunk, or nothing. `select` sees each sample and returns what to tally, if anything.
    pub fn add(
        &mut self,
        additions: Additions,
        mut select: impl FnMut(Sample, &[Thread]) -> Option<Sample>,
    ) -> Result<(), Inconsistent> {
        if !self.accepts(&additions) || !additions.is_within_limits() {
            return Err(Inconsistent);
        }
        let Additions { rest, locations, names, stacks, samples } = additions;
        if let Some(header) = rest.header {
            self.events = vec![EventSummary::default(); header.events.len()];
            self.header = header;
        }
        self.files.extend(rest.files);
        self.modules.extend(rest.modules);
        self.functions.extend(rest.functions);
        self.threads.extend(rest.threads);
        self.runs.extend(rest.runs);
        self.sources.extend(rest.sources.into_iter().map(|stamp| (stamp.file, stamp)));
        self.warnings.extend(rest.warnings);
        self.end = rest.end.or(self.end.take());
        self.events.iter_mut().zip(rest.totals).for_each(|(event, totals)| event.totals = totals);
        self.locations.extend(locations.into_iter().map(|(module, address)| Location {
            module,
            address,
            frames: 0..0,
        }));
        for (location, frames) in names {
            self.set_frames(location as usize, &frames);
        }
        for (parent, location) in stacks {
            self.stacks.push(Stack { parent, location, is_cut: self.stacks[parent as usize].is_cut });
        }
        for sample in samples {
            let tally = Tally { samples: 1, weight: sample.weight, weight_squared: (sample.weight as f64).powi(2) };
            let event = &mut self.events[sample.event as usize];
            event.sampled += tally;
            event.truncated += u64::from(self.stacks[sample.stack as usize].is_cut);
            if let Some(Sample { event, thread, cpu, stack, .. }) = select(sample, &self.threads) {
                *self.tallies.entry(Source { event, thread, cpu, stack }).or_default() += tally;
            }
        }
        Ok(())
    }

    fn accepts(&self, new: &Additions) -> bool {
        let below = |old: usize, added: usize| move |index: u32| (index as usize) < old + added;
        let event = below(self.events.len(), new.rest.header.as_ref().map_or(0, |header| header.events.len()));
        let file = below(self.files.len(), new.rest.files.len());
        let module = below(self.modules.len(), new.rest.modules.len());
        let function = below(self.functions.len(), new.rest.functions.len());
        let thread = below(self.threads.len(), new.rest.threads.len());
        let location = below(self.locations.len(), new.locations.len());
        let stack = below(self.stacks.len(), new.stacks.len());
        let is_first = self.events.is_empty();
        is_first == new.rest.header.is_some()
            && event(0)
            && new
                .rest
                .header
                .iter()
                .all(|header| !header.events[0].is_calls && header.events.is_sorted_by_key(|event| event.is_calls))
            && new
                .rest
                .runs
                .iter()
                .all(|run| event(run.counts.len().wrapping_sub(1) as u32) && !event(run.counts.len() as u32))
            && new.rest.threads.iter().all(|entry| entry.run as usize <= self.runs.len() + new.rest.runs.len())
            && new.rest.sources.iter().all(|entry| file(entry.file))
            && new.rest.functions.iter().all(|entry| module(entry.module) && file(entry.file))
            && new.locations.iter().all(|entry| module(entry.0))
            && new.names.iter().all(|(at, frames)| {
                location(*at) && frames.iter().all(|frame| function(frame.function) && file(frame.file))
            })
            && (self.stacks.len()..)
                .zip(&new.stacks)
                .all(|(own, &(parent, top))| (parent as usize) < own && location(top))
            && new.samples.iter().all(|sample| event(sample.event) && thread(sample.thread) && stack(sample.stack))
    }

    fn set_frames(&mut self, location: usize, frames: &[Frame]) {
        let start = self.frames.len() as u32;
        self.frames.extend_from_slice(frames);
        self.locations[location].frames = start..self.frames.len() as u32;
    }

    /// Supplies what later chunks would have: after this, every location has a name and every thread a run.
    pub fn conclude(&mut self) {
        self.name_the_rest();
        if self.runs.is_empty() || self.threads.iter().any(|thread| thread.run as usize == self.runs.len()) {
            let rest = |(index, event): (usize, &EventSummary)| {
                self.runs.iter().fold(event.totals.count, |rest, run| rest.saturating_sub(run.counts[index]))
            };
            let counts = self.events.iter().enumerate().map(rest).collect();
            self.runs.push(Run { counts, is_cut_short: self.end.is_none() });
        }
    }

    fn name_the_rest(&mut self) {
        let mut by_address = FxHashMap::default();
        for index in 0..self.locations.len() {
            let Location { module, address, ref frames } = self.locations[index];
            if frames.is_empty() {
                let function = *by_address.entry((module, address)).or_insert_with(|| {
                    let name = self.modules[module as usize].address_name(address);
                    self.functions.push(Function { name, module, is_unnamed: true, ..Function::default() });
                    self.functions.len() as u32 - 1
                });
                self.set_frames(index, &[Frame { function, file: 0, line: 0 }]);
            }
        }
    }
}
