//! Validates each chunk and adds it to a profile, so that no report has to check an id.

use super::chunk::{Chunk, Frame, Sample};
use super::ids::{Id, Table};
use super::model::{EventSummary, Location, Profile, Stack};
use super::tally::Tally;
use super::waits;
use super::wire::CutReason;

/// A chunk refers to something that doesn't exist, or has an entry that no recorder writes.
#[derive(Debug, PartialEq, Eq)]
pub struct InvalidChunk;

/// Tells whether an id is in `table` once `added` is.
fn exists<I: Id, T, U>(table: &Table<I, T>, added: &[U]) -> impl Fn(I) -> bool + use<I, T, U> {
    let length = table.len() + added.len();
    move |id| id.index() < length
}

impl Profile {
    /// Adds all of a chunk, or nothing. `select` sees each sample and returns what to tally, if anything.
    pub fn add(
        &mut self,
        chunk: Chunk,
        mut select: impl FnMut(Sample, &Self) -> Option<Sample>,
    ) -> Result<(), InvalidChunk> {
        if !self.is_valid(&chunk) || !chunk.is_within_limits() {
            return Err(InvalidChunk);
        }
        if let Some(header) = chunk.header {
            self.summaries = header.events.map(|_| EventSummary::default());
            self.header = header;
        }
        self.files.extend(chunk.files);
        self.source_stamps.extend(chunk.source_stamps);
        self.modules.extend(chunk.modules);
        self.functions.extend(chunk.functions);
        self.threads.extend(chunk.threads);
        self.label_sets.extend(chunk.label_sets);
        self.runs.extend(chunk.runs);
        self.notes.extend(chunk.notes);
        self.end = chunk.end.or(self.end.take());
        self.summaries.iter_mut().zip(chunk.totals).for_each(|(summary, totals)| summary.totals = totals);
        for (module, address) in chunk.locations {
            self.locations.push(Location { module, address, cut_reason: CutReason::Unknown, frames: 0..0 });
        }
        for (location, reason) in chunk.cuts {
            self.locations[location].cut_reason = reason;
        }
        for (location, frames) in chunk.names {
            self.set_frames(location, &frames);
        }
        for (parent, location) in chunk.stacks {
            let is_cut = self.stacks[parent].is_cut;
            self.stacks.push(Stack { parent, location, is_cut });
        }
        for sample in chunk.samples {
            let tally = self.tally_of(&sample);
            let summary = &mut self.summaries[sample.event];
            summary.sampled += tally;
            summary.truncated =
                summary.truncated.saturating_add(if self.stacks[sample.stack].is_cut { tally.samples } else { 0 });
            if let Some(selected) = select(sample, self) {
                self.tallies.add(selected.key(), tally);
            }
        }
        Ok(())
    }

    pub fn tally_of(&self, sample: &Sample) -> Tally {
        match self.label(sample.labels, waits::TIMED) {
            Some(_) => Tally::timed(sample.weight, self.event(sample.event).clock_period()),
            None => Tally::of(sample.weight),
        }
    }

    fn is_valid(&self, new: &Chunk) -> bool {
        let events = match (&new.header, self.header.events.as_slice()) {
            (Some(header), []) if header.events.is_sorted_by_key(|event| !event.is_sampled()) => {
                header.events.as_slice()
            }
            (None, events) => events,
            _ => return false,
        };
        let (file, module) = (exists(&self.files, &new.files), exists(&self.modules, &new.modules));
        let (function, thread) = (exists(&self.functions, &new.functions), exists(&self.threads, &new.threads));
        let (location, stack) = (exists(&self.locations, &new.locations), exists(&self.stacks, &new.stacks));
        let labels = exists(&self.label_sets, &new.label_sets);
        let frame = |frame: &Frame| function(frame.function) && file(frame.file);
        let sample = |sample: &Sample| {
            sample.event.index() < events.len()
                && thread(sample.thread)
                && stack(sample.stack)
                && stack(sample.holder)
                && labels(sample.labels)
        };
        let mut new_stacks = (self.stacks.len()..).zip(&new.stacks);
        events.first().is_some_and(|event| event.is_sampled())
            && new.runs.iter().all(|run| run.counts.len() == events.len())
            // A thread may belong to the run that hasn't ended yet.
            && new.threads.iter().all(|entry| entry.run.index() <= self.runs.len() + new.runs.len())
            && new.source_stamps.iter().all(|&(id, _)| file(id))
            && new.functions.iter().all(|entry| module(entry.module) && file(entry.file))
            && new.locations.iter().all(|&(id, _)| module(id))
            && new.names.iter().all(|(id, frames)| location(*id) && frames.iter().all(frame))
            && new.cuts.iter().all(|&(id, _)| location(id))
            && new_stacks.all(|(own, &(parent, top))| parent.index() < own && location(top))
            && new.label_sets.iter().all(|set| set.labels.is_sorted_by(|a, b| a.key < b.key))
            && new.samples.iter().all(sample)
    }
}
