//! A profile in memory. Every index in it has been checked, so its users may index freely.

use std::ops::{AddAssign, Range};

use rustc_hash::FxHashMap;

use super::{Additions, End, Frame, Function, Header, Module, ModuleKind, Run, Sample, SourceStamp, Thread, Totals};

/// The empty stack that every whole stack starts from.
pub const WHOLE_STACK: u32 = 0;
/// The empty stack that every cut stack starts from.
pub const CUT_STACK: u32 = 1;

#[derive(Clone, Debug)]
pub struct Location {
    pub module: u32,
    pub address: u64,
    pub(super) frames: Range<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Stack {
    pub parent: u32,
    pub location: u32,
    pub is_cut: bool,
}

/// A sum of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub samples: u64,
    pub weight: u64,
    /// Unequal weights say less than as many equal ones, and this measures by how much.
    pub weight_squared: f64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
        self.weight_squared += other.weight_squared;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// What the samples in one tally have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source {
    pub event: u32,
    pub thread: u32,
    pub cpu: u32,
    pub stack: u32,
}

/// One event's figures over the whole recording, whatever was selected.
#[derive(Clone, Debug, Default)]
pub struct EventSummary {
    pub totals: Totals,
    pub sampled: Tally,
    pub truncated: u64,
}

impl EventSummary {
    /// The part of the counter's total that no sample stands for.
    pub fn unsampled(&self) -> u64 {
        self.totals.count.saturating_sub(self.sampled.weight)
    }
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub header: Header,
    pub events: Vec<EventSummary>,
    pub files: Vec<String>,
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub threads: Vec<Thread>,
    pub locations: Vec<Location>,
    pub(super) frames: Vec<Frame>,
    pub stacks: Vec<Stack>,
    pub tallies: FxHashMap<Source, Tally>,
    /// The tallied samples one by one, for the few readers that keep them.
    pub timeline: Vec<Sample>,
    /// The flags that narrowed the tallies down, if any did.
    pub narrowed_by: Option<String>,
    pub runs: Vec<Run>,
    pub sources: FxHashMap<u32, SourceStamp>,
    pub warnings: Vec<String>,
    pub end: Option<End>,
}

/// A chunk refers to something that doesn't exist, or has an entry that no recorder writes.
#[derive(Debug, PartialEq, Eq)]
pub struct Inconsistent;

impl Default for Profile {
    fn default() -> Self {
        let root = |is_cut| Stack { parent: 0, location: 0, is_cut };
        Self {
            header: Header::default(),
            events: Vec::new(),
            files: vec![String::new()],
            modules: Vec::new(),
            functions: Vec::new(),
            threads: Vec::new(),
            locations: Vec::new(),
            frames: Vec::new(),
            stacks: vec![root(false), root(true)],
            tallies: FxHashMap::default(),
            timeline: Vec::new(),
            narrowed_by: None,
            runs: Vec::new(),
            sources: FxHashMap::default(),
            warnings: Vec::new(),
            end: None,
        }
    }
}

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

    /// Innermost first.
    pub fn frames(&self, location: u32) -> &[Frame] {
        let frames = &self.locations[location as usize].frames;
        &self.frames[frames.start as usize..frames.end as usize]
    }

    /// The events that aren't counts of calls. They come first.
    pub fn sampled_events(&self) -> Range<usize> {
        0..self.header.events.partition_point(|event| !event.is_calls)
    }

    /// The locations of a stack, innermost first.
    pub fn walk(&self, stack: u32) -> impl Iterator<Item = u32> {
        let entry = |stack: u32| (stack > CUT_STACK).then(|| self.stacks[stack as usize]);
        std::iter::successors(entry(stack), move |top| entry(top.parent)).map(|top| top.location)
    }

    /// The innermost location of a stack that is code.
    pub fn leaf(&self, stack: u32) -> Option<u32> {
        self.walk(stack).take(2).find(|&location| self.module_at(location).kind() != ModuleKind::Waiting)
    }

    /// Innermost first. Without the inlined ones, that is the last alone.
    pub fn frames_shown(&self, location: u32, with_inlined: bool) -> &[Frame] {
        let frames = self.frames(location);
        &frames[if with_inlined { 0 } else { frames.len().saturating_sub(1) }..]
    }

    /// The function that a location's own cost goes to.
    pub fn function_at(&self, location: u32, with_inlined: bool) -> u32 {
        self.frames_shown(location, with_inlined)[0].function
    }

    pub fn module_at(&self, location: u32) -> &Module {
        &self.modules[self.locations[location as usize].module as usize]
    }

    pub fn module_of(&self, function: u32) -> &Module {
        &self.modules[self.functions[function as usize].module as usize]
    }

    pub fn file(&self, index: u32) -> Option<&str> {
        Some(self.files[index as usize].as_str()).filter(|path| !path.is_empty())
    }
}

impl Module {
    /// The path's last part.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Equal for the same build of a file.
    pub fn build(&self) -> (&[u8], &str, &str) {
        (&self.build_id, &self.stamp, if self.build_id.is_empty() { self.name() } else { "" })
    }

    pub fn address_name(&self, address: u64) -> String {
        const LONGEST_FILE_NAME: usize = 255;
        let name = self.name();
        format!("{}+{address:#x}", &name[..name.floor_char_boundary(LONGEST_FILE_NAME)])
    }
}

impl Thread {
    /// The kernel cuts the names of threads and processes to this.
    pub const LONGEST_NAME: usize = 15;
}

impl Totals {
    pub fn add(&mut self, more: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.count, more.count);
        add(&mut self.lost, more.lost);
        add(&mut self.throttled, more.throttled);
        add(&mut self.enabled_ns, more.enabled_ns);
        add(&mut self.running_ns, more.running_ns);
        self.via.extend(more.via.iter().cloned());
        self.via.sort_unstable();
        self.via.dedup();
    }
}

impl Sample {
    pub fn source(&self) -> Source {
        Source { event: self.event, thread: self.thread, cpu: self.cpu, stack: self.stack }
    }
}
