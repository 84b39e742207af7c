//! A profile in memory. Every index in it has been checked, so its users may index freely.

use std::ops::{AddAssign, Range};

use rustc_hash::FxHashMap;

use super::{End, Frame, Function, Header, Module, ModuleKind, Run, Sample, SourceStamp, Thread, Totals};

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
        super::last_parts(&self.path, 1)
    }

    /// Equal for the same build of a file.
    pub fn build(&self) -> (&[u8], &str, &str) {
        (&self.build_id, &self.stamp, if self.build_id.is_empty() { self.name() } else { "" })
    }

    pub fn address_name(&self, address: u64) -> String {
        format!("{}+{address:#x}", self.name())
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
