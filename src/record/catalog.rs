//! Numbers the things in a profile, and collects those that the next chunk must add.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::limits::{LARGEST_CHUNK, MOST_INLINED_FRAMES, clipped};
use crate::profile::{
    self, Additions, CUT_STACK, Function, Module, ModuleKind, Run, SourceStamp, Thread, Totals, WHOLE_STACK,
};
use crate::symbolize::{Frame, FunctionName, SourceLine};

/// Keeps a chunk far below the size that readers accept.
const CHUNK_BYTES: usize = LARGEST_CHUNK / 4;
const MOST_WARNINGS: usize = 50;

#[derive(Default)]
pub struct Catalog {
    pub pending: Additions,
    /// Chunks that filled up, oldest first.
    full: Vec<Additions>,
    pending_bytes: usize,
    modules: Vec<Module>,
    special_modules: FxHashMap<String, u32>,
    files: FxHashMap<Arc<str>, u32>,
    functions: FxHashMap<(u32, Arc<FunctionName>), u32>,
    stacks: FxHashMap<(u32, u32), u32>,
    /// The entries of `stacks` along the last sample. The next mostly starts with the same.
    last_path: Vec<((u32, u32), u32)>,
    location_count: u32,
    thread_count: u32,
    ended_runs: u32,
    /// Each event's totals in the runs that have ended, and in the present one.
    earlier_totals: Vec<Totals>,
    totals: Vec<Totals>,
    state_locations: FxHashMap<&'static str, u32>,
    warnings: FxHashSet<String>,
}

impl Catalog {
    /// The chunks to write, the pending one last.
    pub fn take_chunks(&mut self) -> Vec<Additions> {
        self.close_chunk();
        std::mem::take(&mut self.full)
    }

    fn close_chunk(&mut self) {
        self.full.push(std::mem::take(&mut self.pending));
        self.pending_bytes = 0;
    }

    /// The pending chunk, with room for an entry of about `bytes`.
    fn room_for(&mut self, bytes: usize) -> &mut Additions {
        if self.pending_bytes > CHUNK_BYTES {
            self.close_chunk();
        }
        self.pending_bytes += bytes;
        &mut self.pending
    }

    pub fn add_module(&mut self, module: Module) -> u32 {
        self.room_for(module.path.len() + 32).rest.modules.push(module.clone());
        self.modules.push(module);
        self.modules.len() as u32 - 1
    }

    /// A module that has a label in place of a file, such as `[kernel]`.
    pub fn special_module(&mut self, label: &str, kind: ModuleKind) -> u32 {
        if let Some(&known) = self.special_modules.get(label) {
            return known;
        }
        let module = self.add_module(Module { path: label.into(), kind: kind.into(), ..Module::default() });
        self.special_modules.insert(label.into(), module);
        module
    }

    pub fn add_location(&mut self, module: u32, address: u64) -> u32 {
        self.room_for(8).locations.push((module, address));
        self.location_count += 1;
        self.location_count - 1
    }

    /// A frame that stands for a state and not for code, such as `[idle]`.
    pub fn state_location(&mut self, label: &'static str, kind: ModuleKind) -> u32 {
        self.state_locations.get(label).copied().unwrap_or_else(|| {
            let module = self.special_module(label, kind);
            let location = self.add_location(module, 0);
            self.name(location, module, &[Frame::named(label.into())]);
            *self.state_locations.entry(label).or_insert(location)
        })
    }

    /// How many entries have to be remembered.
    pub fn size(&self) -> usize {
        self.stacks.len() + 8 * (self.location_count + self.thread_count) as usize
    }

    pub fn add_thread(&mut self, thread: Thread) -> u32 {
        let run = self.ended_runs;
        self.room_for(48).rest.threads.push(Thread { run, ..thread });
        self.thread_count += 1;
        self.thread_count - 1
    }

    /// `totals` are those of the present run.
    pub fn set_totals(&mut self, totals: Vec<Totals>) {
        self.totals = totals;
        self.pending.rest.totals = self.overall_totals();
    }

    fn overall_totals(&self) -> Vec<Totals> {
        let mut overall = self.totals.clone();
        overall.iter_mut().zip(&self.earlier_totals).for_each(|(totals, earlier)| totals.add(earlier));
        overall
    }

    pub fn end_run(&mut self, events: usize, is_cut_short: bool) {
        self.totals.resize(events, Totals::default());
        self.earlier_totals = self.overall_totals();
        let counts = self.totals.drain(..).map(|totals| totals.count).collect();
        self.room_for(8 * events).rest.runs.push(Run { counts, is_cut_short });
        self.ended_runs += 1;
    }

    /// For a file that a named frame has used.
    pub fn stamp_source(&mut self, path: &str, stamp: SourceStamp) {
        if let Some(&file) = self.files.get(path) {
            self.room_for(12).rest.sources.push(SourceStamp { file, ..stamp });
        }
    }

    pub fn add_sample(&mut self, sample: profile::Sample) {
        self.room_for(16).samples.push(sample);
    }

    /// `locations` are outermost first.
    pub fn stack(&mut self, is_whole: bool, locations: impl Iterator<Item = u32>) -> u32 {
        locations.enumerate().fold(if is_whole { WHOLE_STACK } else { CUT_STACK }, |parent, (depth, location)| {
            if let Some(&(key, stack)) = self.last_path.get(depth)
                && key == (parent, location)
            {
                return stack;
            }
            let next = self.stacks.len() as u32 + 2;
            let stack = *self.stacks.entry((parent, location)).or_insert(next);
            if stack == next {
                self.room_for(6).stacks.push((parent, location));
            }
            self.last_path.truncate(depth);
            self.last_path.push(((parent, location), stack));
            stack
        })
    }

    /// `frames` are innermost first.
    pub fn name(&mut self, location: u32, module: u32, frames: &[Frame]) {
        let stored = |frame: &Frame| {
            let (file, line) = self.source_line(frame.executing.as_ref());
            profile::Frame { function: self.function(module, frame, false), file, line }
        };
        let frames: Vec<_> = frames[frames.len().saturating_sub(MOST_INLINED_FRAMES)..].iter().map(stored).collect();
        self.room_for(8 * frames.len()).names.push((location, frames));
    }

    /// Names a location after the address where its function starts.
    pub fn name_by_address(&mut self, location: u32, module: u32, function_start: u64) {
        let name = self.modules[module as usize].address_name(function_start);
        let function = self.function(module, &Frame::named(name), true);
        self.room_for(8).names.push((location, vec![profile::Frame { function, file: 0, line: 0 }]));
    }

    fn function(&mut self, module: u32, frame: &Frame, is_unnamed: bool) -> u32 {
        let next = self.functions.len() as u32;
        let function = *self.functions.entry((module, frame.function.clone())).or_insert(next);
        if function == next {
            let (file, line) = self.source_line(frame.declared.as_ref().or(frame.executing.as_ref()));
            let name = clipped(&frame.function.name);
            self.room_for(name.len() + 16).rest.functions.push(Function { name, module, file, line, is_unnamed });
        }
        function
    }

    fn source_line(&mut self, source: Option<&SourceLine>) -> (u32, u32) {
        let Some(SourceLine { file: path, line }) =
            source.filter(|source| source.file.len() <= libc::PATH_MAX as usize)
        else {
            return (0, 0);
        };
        let next = self.files.len() as u32 + 1;
        let file = *self.files.entry(path.clone()).or_insert(next);
        if file == next {
            self.room_for(path.len()).rest.files.push(path.to_string());
        }
        (file, *line)
    }

    /// Each warning is kept once.
    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_WARNINGS && self.warnings.insert(warning.clone()) {
            self.room_for(warning.len()).rest.warnings.push(clipped(&warning));
        }
    }
}
