//! The one way to make a profile: it gives out ids, stores each entry once, and cuts the entries into chunks.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{Chunk, Frame, Function, Header, Note, Sample, SourceStamp, Thread};
use super::event::Totals;
use super::flatten::DEEP;
use super::ids::{FileId, FunctionId, Id, LabelSetId, LocationId, ModuleId, RunId, StackId, Table, ThreadId};
use super::limits::{LARGEST_CHUNK, LONGEST_SHORT_TEXT, LONGEST_TEXT, MOST_INLINED_FRAMES, MOST_LABELS, clipped};
use super::regions::InRegion;
use super::wire::{CutReason, End, Label, LabelSet, Module, ModuleKind, Run};

/// Keeps a chunk far below the size that readers accept.
const CHUNK_BYTES: usize = LARGEST_CHUNK / 4;
const MOST_DEEP_STACKS: usize = 800_000;
const MOST_NOTES: usize = 50;
/// Linux can't open a longer path.
const LONGEST_PATH: usize = 4096;

/// A frame whose function and files have no ids yet.
#[derive(Clone, Copy, Default)]
pub struct NamedFrame<'a> {
    pub function: &'a str,
    /// Tells the function from others of the same name in its module. It isn't stored.
    pub distinction: &'a str,
    /// The path and the line where the function is declared.
    pub declared: Option<(&'a str, u32)>,
    /// The path and the line that it is executing.
    pub executing: Option<(&'a str, u32)>,
    pub is_unoptimized: bool,
}

/// Start with [`Builder::new`]. The `add_...` methods always make an entry, while `stack`, `label_set` and the
/// `pseudo_...` methods reuse an equal one.
#[derive(Default)]
pub struct Builder {
    pending: Chunk,
    pending_bytes: usize,
    /// Chunks that filled up, oldest first.
    full: Vec<Chunk>,
    modules: Table<ModuleId, Module>,
    pseudo_modules: FxHashMap<String, ModuleId>,
    pseudo_locations: FxHashMap<&'static str, LocationId>,
    files: FxHashMap<String, FileId>,
    functions: FxHashMap<(ModuleId, String, String), FunctionId>,
    label_sets: FxHashMap<LabelSet, LabelSetId>,
    stacks: FxHashMap<(StackId, LocationId), StackId>,
    /// The same for deep frames, which a varied recursion never repeats. It forgets, and an entry may then be stored twice.
    deep_stacks: FxHashMap<(StackId, LocationId), StackId>,
    stack_count: usize,
    /// The entries of those two along the last stack. The next one mostly starts the same, which saves look-ups.
    last_stack: Vec<((StackId, LocationId), StackId)>,
    location_count: usize,
    thread_count: usize,
    event_count: usize,
    run: RunId,
    /// Each event's totals in the runs that have ended, and in the present run.
    earlier_totals: Vec<Totals>,
    totals: Vec<Totals>,
    notes: FxHashSet<String>,
    /// How often each reason has been given for a location.
    cuts: FxHashMap<(LocationId, CutReason), u64>,
}

impl Builder {
    pub fn new(header: Header) -> Self {
        let mut builder = Self { event_count: header.events.len(), ..Self::default() };
        // Every reader starts with the unknown file and the empty set, so these take id 0 and aren't written.
        builder.file("");
        builder.label_set(&[]);
        builder.pending = Chunk { header: Some(header), ..Chunk::default() };
        builder
    }

    /// Everything that was added since the last call, for a file's writer or for a profile in memory.
    pub fn take_chunks(&mut self) -> Vec<Chunk> {
        self.close_chunk();
        std::mem::take(&mut self.full)
    }

    fn close_chunk(&mut self) {
        self.full.push(std::mem::take(&mut self.pending));
        self.pending_bytes = 0;
    }

    /// The pending chunk, with room for an entry of about `bytes`.
    fn room_for(&mut self, bytes: usize) -> &mut Chunk {
        if self.pending_bytes > CHUNK_BYTES {
            self.close_chunk();
        }
        self.pending_bytes += bytes;
        &mut self.pending
    }

    /// A rough measure of the memory that the profile's tables take, in stack entries.
    pub fn size(&self) -> usize {
        self.stack_count + 8 * (self.location_count + self.thread_count)
    }

    pub fn add_module(&mut self, module: Module) -> ModuleId {
        let module = Module { path: clipped(&module.path, LONGEST_TEXT), ..module };
        self.room_for(module.path.len() + 32).modules.push(module.clone());
        self.modules.add(module)
    }

    /// A module that is no file, such as `[kernel]`.
    pub fn pseudo_module(&mut self, name: &str, kind: ModuleKind) -> ModuleId {
        self.pseudo_modules.get(name).copied().unwrap_or_else(|| {
            let module = self.add_module(Module { path: name.into(), kind: kind.into(), ..Module::default() });
            *self.pseudo_modules.entry(name.into()).or_insert(module)
        })
    }

    /// It can be named later. If it never is, reports show its address.
    pub fn add_location(&mut self, module: ModuleId, address: u64) -> LocationId {
        self.room_for(8).locations.push((module, address));
        self.location_count += 1;
        LocationId::new(self.location_count - 1)
    }

    /// A location that stands for a state and not for code, such as `[idle]`.
    pub fn pseudo_location(&mut self, name: &'static str, kind: ModuleKind) -> LocationId {
        self.pseudo_locations.get(name).copied().unwrap_or_else(|| {
            let module = self.pseudo_module(name, kind);
            let location = self.add_location(module, 0);
            self.set_name(location, module, name);
            *self.pseudo_locations.entry(name).or_insert(location)
        })
    }

    /// `frames` are innermost first, and their functions belong to `module`.
    pub fn set_frames(&mut self, location: LocationId, module: ModuleId, frames: &[NamedFrame<'_>]) {
        let stored = |frame: &NamedFrame<'_>| {
            let (file, line) = self.source_line(frame.executing);
            Frame { function: self.function(module, frame, false), file, line }
        };
        let frames: Vec<_> = frames[frames.len().saturating_sub(MOST_INLINED_FRAMES)..].iter().map(stored).collect();
        self.room_for(8 * frames.len()).names.push((location, frames));
    }

    /// For a location of which only the function's name is known.
    pub fn set_name(&mut self, location: LocationId, module: ModuleId, function: &str) {
        self.set_frames(location, module, &[NamedFrame { function, ..NamedFrame::default() }]);
    }

    /// For a location of which only the function's first address is known.
    pub fn set_function_start(&mut self, location: LocationId, module: ModuleId, start: u64) {
        let name = self.modules[module].address_name(start);
        let function = self.function(module, &NamedFrame { function: &name, ..NamedFrame::default() }, true);
        self.room_for(8).names.push((location, vec![Frame { function, file: FileId::UNKNOWN, line: 0 }]));
    }

    fn function(&mut self, module: ModuleId, frame: &NamedFrame<'_>, is_unnamed: bool) -> FunctionId {
        let next = FunctionId::new(self.functions.len());
        let function = *self.functions.entry((module, frame.function.into(), frame.distinction.into())).or_insert(next);
        if function == next {
            let (file, line) = self.source_line(frame.declared.or(frame.executing));
            let name = clipped(frame.function, LONGEST_TEXT);
            let entry = Function { name, module, file, line, is_unnamed, is_unoptimized: frame.is_unoptimized };
            self.room_for(entry.name.len() + 16).functions.push(entry);
        }
        function
    }

    fn source_line(&mut self, source: Option<(&str, u32)>) -> (FileId, u32) {
        let source = source.filter(|(path, _)| path.len() <= LONGEST_PATH);
        source.map_or((FileId::UNKNOWN, 0), |(path, line)| (self.file(path), line))
    }

    fn file(&mut self, path: &str) -> FileId {
        self.files.get(path).copied().unwrap_or_else(|| {
            let next = FileId::new(self.files.len());
            self.room_for(path.len()).files.push(path.into());
            *self.files.entry(path.into()).or_insert(next)
        })
    }

    /// Does nothing unless a frame has used the file.
    pub fn stamp_source(&mut self, path: &str, stamp: SourceStamp) {
        if let Some(&file) = self.files.get(path) {
            self.room_for(12).source_stamps.push((file, stamp));
        }
    }

    /// `locations` are outermost first.
    pub fn stack(&mut self, is_whole: bool, locations: impl IntoIterator<Item = LocationId>) -> StackId {
        let root = if is_whole { StackId::WHOLE } else { StackId::CUT };
        locations.into_iter().enumerate().fold(root, |parent, (depth, location)| {
            if let Some(&(key, stack)) = self.last_stack.get(depth)
                && key == (parent, location)
            {
                return stack;
            }
            let stack = self.push(parent, location, depth >= DEEP);
            self.last_stack.truncate(depth);
            self.last_stack.push(((parent, location), stack));
            stack
        })
    }

    /// The stack that has `location` on top of `parent`.
    pub fn push_frame(&mut self, parent: StackId, location: LocationId) -> StackId {
        self.push(parent, location, false)
    }

    fn push(&mut self, parent: StackId, location: LocationId, is_deep: bool) -> StackId {
        if self.deep_stacks.len() >= MOST_DEEP_STACKS {
            self.deep_stacks.clear();
        }
        let (known, next) = (
            if is_deep { &mut self.deep_stacks } else { &mut self.stacks },
            StackId::new(StackId::ROOTS + self.stack_count),
        );
        let stack = *known.entry((parent, location)).or_insert(next);
        if stack == next {
            self.stack_count += 1;
            self.room_for(6).stacks.push((parent, location));
        }
        stack
    }

    /// Call this for each stack that is cut at `location`. The most frequent reason is, roughly, the one that is stored last.
    pub fn explain_cut(&mut self, location: LocationId, reason: CutReason) {
        let count = self.cuts.entry((location, reason)).or_default();
        *count += 1;
        if count.is_power_of_two() {
            self.room_for(8).cuts.push((location, reason));
        }
    }

    /// Takes keys and values in any order. A repeated key keeps its last value.
    pub fn label_set(&mut self, labels: &[(&str, &str)]) -> LabelSetId {
        let clip = |text| clipped(text, LONGEST_SHORT_TEXT);
        let sorted: BTreeMap<_, _> = labels.iter().map(|&(key, value)| (clip(key), clip(value))).collect();
        let labels = sorted.into_iter().take(MOST_LABELS).map(|(key, value)| Label { key, value }).collect();
        let (set, next) = (LabelSet { labels }, LabelSetId::new(self.label_sets.len()));
        self.label_sets.get(&set).copied().unwrap_or_else(|| {
            self.room_for(prost::Message::encoded_len(&set) + 4).label_sets.push(set.clone());
            *self.label_sets.entry(set).or_insert(next)
        })
    }

    /// These labels, and those of the region.
    pub fn label_set_in(&mut self, region: Option<&InRegion>, labels: &[(&str, &str)]) -> LabelSetId {
        let more: Vec<_> = region.into_iter().flat_map(InRegion::labels).collect();
        self.label_set(
            &more.iter().map(|(key, value)| (*key, value.as_str())).chain(labels.iter().copied()).collect::<Vec<_>>(),
        )
    }

    /// The thread belongs to the present run, whatever its `run` says.
    pub fn add_thread(&mut self, thread: Thread) -> ThreadId {
        let run = self.run;
        let [process, name] = [&thread.process, &thread.name].map(|name| clipped(name, LONGEST_SHORT_TEXT));
        self.room_for(16 + process.len() + name.len()).threads.push(Thread { run, process, name, ..thread });
        self.thread_count += 1;
        ThreadId::new(self.thread_count - 1)
    }

    pub fn add_sample(&mut self, sample: Sample) {
        self.room_for(16).samples.push(sample);
    }

    pub fn note(&mut self, Note { kind, text }: Note) {
        if self.notes.len() < MOST_NOTES && self.notes.insert(text.clone()) {
            self.room_for(text.len()).notes.push(Note::new(kind, clipped(&text, LONGEST_TEXT)));
        }
    }

    /// `totals` has an entry for each event, and covers the present run so far.
    pub fn set_totals(&mut self, totals: Vec<Totals>) {
        self.totals = totals;
        self.pending.totals = self.overall_totals();
    }

    fn overall_totals(&self) -> Vec<Totals> {
        let mut overall = self.totals.clone();
        overall.iter_mut().zip(&self.earlier_totals).for_each(|(totals, earlier)| totals.add(earlier));
        overall
    }

    /// Later threads and totals belong to the next run. The counts of `run` are filled in here.
    pub fn end_run(&mut self, run: Run) {
        self.totals.resize(self.event_count, Totals::default());
        self.earlier_totals = self.overall_totals();
        let counts: Vec<_> = self.totals.drain(..).map(|totals| totals.count).collect();
        self.room_for(8 * counts.len()).runs.push(Run { counts, ..run });
        self.run.0 += 1;
    }

    /// Marks the profile as complete.
    pub fn end(&mut self, end: End) {
        self.pending.end = Some(end);
    }
}
