//! A profile in memory. Every id in it has been validated, so indexing with one can't fail.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::chunk::{Frame, Function, Header, Note, Sample, SourceStamp, Thread};
use super::event::{EventInfo, EventKind, Totals};
use super::ids::{EventId, FileId, FunctionId, Id, LabelSetId, LocationId, ModuleId, RunId, StackId, Table, ThreadId};
use super::tally::{Tallies, Tally, TallyKey};
use super::waits::IdlePool;
use super::wire::{CutReason, End, Import, LabelSet, Module, ModuleKind, Run};

#[derive(Clone, Debug)]
pub struct Location {
    pub module: ModuleId,
    pub address: u64,
    /// For the stacks that are cut here.
    pub cut_reason: CutReason,
    /// Its part of `Profile::frames`.
    pub(super) frames: Range<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stack {
    pub parent: StackId,
    pub location: LocationId,
    pub is_cut: bool,
}

/// One event's figures over the whole recording, before any filter.
#[derive(Clone, Debug, Default)]
pub struct EventSummary {
    pub totals: Totals,
    pub sampled: Tally,
    pub truncated: u64,
    /// The samples whose own function a report has hidden.
    pub moved: Tally,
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
    pub summaries: Table<EventId, EventSummary>,
    pub files: Table<FileId, String>,
    pub source_stamps: FxHashMap<FileId, SourceStamp>,
    /// In a sum, the files that had another text in earlier runs, and the first run that their stamp holds for.
    pub changed_sources: FxHashMap<FileId, RunId>,
    pub modules: Table<ModuleId, Module>,
    pub functions: Table<FunctionId, Function>,
    pub threads: Table<ThreadId, Thread>,
    pub locations: Table<LocationId, Location>,
    pub(super) frames: Vec<Frame>,
    /// A stack comes after its parent.
    pub stacks: Table<StackId, Stack>,
    pub label_sets: Table<LabelSetId, LabelSet>,
    pub tallies: Tallies,
    /// The tallied samples one by one. It is empty unless the report needs their times.
    pub timeline: Vec<Sample>,
    /// The flags of the filters that were applied to the tallies, if any.
    pub filtered_by: Option<String>,
    /// The microseconds that `--time` kept.
    pub time: Option<Range<u64>>,
    /// The waits of idle threads that a report has taken out of the tallies.
    pub idle_pools: Vec<IdlePool>,
    /// The flags that left frames out of the stacks, if any.
    pub hidden_by: Option<String>,
    /// Which functions are the user's, as judged before the stacks were reshaped.
    pub own_functions: Option<Table<FunctionId, bool>>,
    /// The tallies as they were then.
    pub(super) unshaped_tallies: Option<Tallies>,
    pub runs: Table<RunId, Run>,
    pub notes: Vec<Note>,
    pub end: Option<End>,
}

/// Has only the entries that no chunk lists: the unknown file, the two root stacks and the empty label set.
impl Default for Profile {
    fn default() -> Self {
        Self {
            header: Header::default(),
            summaries: Table::default(),
            files: Table::from_iter([String::new()]),
            source_stamps: FxHashMap::default(),
            changed_sources: FxHashMap::default(),
            modules: Table::default(),
            functions: Table::default(),
            threads: Table::default(),
            locations: Table::default(),
            frames: Vec::new(),
            stacks: Table::from_iter([false, true].map(|is_cut| Stack { is_cut, ..Stack::default() })),
            label_sets: Table::from_iter([LabelSet::default()]),
            tallies: Tallies::default(),
            timeline: Vec::new(),
            filtered_by: None,
            time: None,
            idle_pools: Vec::new(),
            hidden_by: None,
            own_functions: None,
            unshaped_tallies: None,
            runs: Table::default(),
            notes: Vec::new(),
            end: None,
        }
    }
}

impl Profile {
    pub fn event(&self, event: EventId) -> &EventInfo {
        &self.header.events[event]
    }

    /// Whether it was recorded with `--wall`.
    pub fn has_waits(&self) -> bool {
        self.header.events.first().is_some_and(|event| event.kind == EventKind::WallTime)
    }

    /// The name of the other tool's format that it came from, if that lacks what `lacks` asks about.
    pub fn import_that(&self, lacks: fn(&Import) -> bool) -> Option<&str> {
        self.header.import.as_ref().filter(|import| lacks(import)).map(|import| import.format.as_str())
    }

    /// The events that aren't counts of calls. They come first.
    pub fn sampled_events(&self) -> impl Iterator<Item = (EventId, &EventInfo)> + Clone {
        self.header.events.entries().take_while(|(_, event)| event.is_sampled())
    }

    /// The locations of a stack, innermost first.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = LocationId> {
        let entry = |stack: StackId| (!stack.is_root()).then(|| self.stacks[stack]);
        std::iter::successors(entry(stack), move |top| entry(top.parent)).map(|top| top.location)
    }

    /// For every stack, `step` folded over its locations from the outermost. It takes one step for each stack.
    pub fn fold_stacks<T: Copy>(&self, start: T, step: impl Fn(T, LocationId) -> T) -> Table<StackId, T> {
        let mut values = self.stacks.map(|_| start);
        for (stack, top) in self.stacks.entries().skip(StackId::ROOTS) {
            values[stack] = step(values[top.parent], top.location);
        }
        values
    }

    /// The tallies with the stacks that were recorded, even if they have been reshaped since.
    pub fn recorded_tallies(&self) -> &Tallies {
        self.unshaped_tallies.as_ref().unwrap_or(&self.tallies)
    }

    /// Which stacks a sample has, or lies on top of. Counted calls are no samples.
    pub fn sampled_stacks(&self) -> Table<StackId, bool> {
        let mut is_sampled = self.stacks.map(|_| false);
        let keys = self.tallies.keys().filter(|key| self.event(key.event).is_sampled());
        for mut stack in keys.flat_map(|key| [key.stack, key.holder]) {
            while !stack.is_root() && !std::mem::replace(&mut is_sampled[stack], true) {
                stack = self.stacks[stack].parent;
            }
        }
        is_sampled
    }

    /// Which functions are in the stack of a sample.
    pub fn sampled_functions(&self, with_inlined: bool) -> Table<FunctionId, bool> {
        let (mut locations, mut functions) = (self.locations.map(|_| false), self.functions.map(|_| false));
        for (top, _) in self.stacks.iter().zip(self.sampled_stacks().iter()).filter(|(_, is_sampled)| **is_sampled) {
            if !std::mem::replace(&mut locations[top.location], true) {
                self.frames_shown(top.location, with_inlined).iter().for_each(|frame| functions[frame.function] = true);
            }
        }
        functions
    }

    /// The innermost location of a stack, not counting `[waiting]` or `[ready]`.
    pub fn leaf(&self, stack: StackId) -> Option<LocationId> {
        self.walk(stack).take(2).find(|&location| !self.module_at(location).kind().is_state())
    }

    /// Innermost first.
    pub fn frames(&self, location: LocationId) -> &[Frame] {
        let frames = &self.locations[location].frames;
        &self.frames[frames.start as usize..frames.end as usize]
    }

    /// Innermost first. Without the inlined frames, only the outermost is left.
    pub fn frames_shown(&self, location: LocationId, with_inlined: bool) -> &[Frame] {
        let frames = self.frames(location);
        &frames[if with_inlined { 0 } else { frames.len().saturating_sub(1) }..]
    }

    /// The function that a location's self cost goes to.
    pub fn function_at(&self, location: LocationId, with_inlined: bool) -> FunctionId {
        self.frames_shown(location, with_inlined)[0].function
    }

    pub fn module_at(&self, location: LocationId) -> &Module {
        &self.modules[self.locations[location].module]
    }

    pub fn module_of(&self, function: FunctionId) -> &Module {
        &self.modules[self.functions[function].module]
    }

    pub fn file(&self, file: FileId) -> Option<&str> {
        Some(self.files[file].as_str()).filter(|path| !path.is_empty())
    }

    pub fn label(&self, labels: LabelSetId, key: &str) -> Option<&str> {
        self.label_sets[labels].labels.iter().find(|label| label.key == key).map(|label| label.value.as_str())
    }

    pub(super) fn set_frames(&mut self, location: LocationId, frames: &[Frame]) {
        let start = self.frames.len() as u32;
        self.frames.extend_from_slice(frames);
        self.locations[location].frames = start..self.frames.len() as u32;
    }

    /// Call this after the last chunk. It gives every location a name and every thread a run, if the chunks didn't.
    pub fn finish(&mut self) {
        self.name_by_address();
        if self.runs.is_empty() || self.threads.iter().any(|thread| thread.run == self.runs.next_id()) {
            let rest = |(event, summary): (EventId, &EventSummary)| {
                self.runs.iter().fold(summary.totals.count, |rest, run| rest.saturating_sub(run.count(event)))
            };
            let counts = self.summaries.entries().map(rest).collect();
            self.runs.push(Run { counts, is_cut_short: self.end.is_none(), ..Run::default() });
        }
        self.runs.iter_mut().for_each(|run| run.origin.clone_from(&self.header.origin));
        // An older file has only the sum of its runs' times, and has a CPU time only if its program was launched.
        if let Some(end) = self.end.as_ref().filter(|end| end.cpu_ns() > 0)
            && self.runs.iter().all(|run| run.elapsed_ns.is_none() && !run.is_cut_short)
        {
            let mean = end.elapsed_ns / self.runs.len() as u64;
            self.runs.iter_mut().for_each(|run| run.elapsed_ns = Some(mean));
        }
    }

    fn name_by_address(&mut self) {
        let mut known = FxHashMap::default();
        for location in self.locations.ids() {
            let Location { module, address, ref frames, .. } = self.locations[location];
            if frames.is_empty() {
                let function = *known.entry((module, address)).or_insert_with(|| {
                    let name = self.modules[module].address_name(address);
                    self.functions.add(Function { name, module, is_unnamed: true, ..Function::default() })
                });
                self.set_frames(location, &[Frame { function, file: FileId::UNKNOWN, line: 0 }]);
            }
        }
    }
}

impl ModuleKind {
    /// Whether its function is no code, and only says why the frame below it wasn't running.
    pub fn is_state(self) -> bool {
        matches!(self, Self::Waiting | Self::Ready)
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

impl End {
    pub fn cpu_ns(&self) -> u64 {
        self.user_ns.saturating_add(self.system_ns)
    }

    /// Adds a later run. A failure isn't forgotten.
    pub fn add(&mut self, more: &Self) {
        self.elapsed_ns = self.elapsed_ns.saturating_add(more.elapsed_ns);
        self.user_ns = self.user_ns.saturating_add(more.user_ns);
        self.system_ns = self.system_ns.saturating_add(more.system_ns);
        (self.threads, self.processes) = (self.threads.max(more.threads), self.processes.max(more.processes));
        self.preemptions = more.preemptions.map(|more| more.saturating_add(self.preemptions.unwrap_or(0)));
        if self.exit_code.is_none_or(|code| code == 0) {
            (self.exit_code, self.signal) = (more.exit_code, more.signal);
        }
    }
}

impl Run {
    pub fn rank(&self) -> Option<u32> {
        self.origin.as_ref()?.rank
    }

    pub fn host(&self) -> Option<&str> {
        Some(self.origin.as_ref()?.host.as_str()).filter(|host| !host.is_empty())
    }

    pub fn count(&self, event: EventId) -> u64 {
        self.counts[event.index()]
    }
}

impl Sample {
    pub fn key(&self) -> TallyKey {
        let Self { event, thread, cpu, stack, labels, holder, .. } = *self;
        TallyKey { event, thread, cpu, stack, labels, holder }
    }
}
