//! The page's stacks, and the code and the threads that they refer to.
//!
//! Entries are numbered as the samples use them, so nothing that a filter has left out gets into the file.

use std::cell::OnceCell;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use crate::profile::{
    FileId, Frame, FunctionId, LocationId, ModuleId, ModuleKind, Profile, RunId, StackId, Table, ThreadId,
};
use crate::profile::{folded_names, name_parts};
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::lookup::Lookup;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;

pub type Numbering<K> = IndexSet<K, FxBuildHasher>;

pub fn number<K: Eq + std::hash::Hash>(numbering: &mut Numbering<K>, key: K) -> u32 {
    numbering.insert_full(key).0 as u32
}

/// A function, or a frame that stands for no code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Function(FunctionId),
    Process(&'a str),
    Truncated,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Location {
    /// The first of the modules that are this build of a file, and the address in it.
    pub code: Option<(ModuleId, u64)>,
    /// Outermost first.
    pub frames: Vec<u32>,
}

pub struct Tables<'a> {
    pub profile: &'a Profile,
    with_inlined: bool,
    /// Whether stacks begin with the name of their process, which they do if there are several.
    names_processes: bool,
    pub builds: Table<ModuleId, ModuleId>,
    pub files: Numbering<FileId>,
    pub functions: Numbering<Name<'a>>,
    /// A function's number, a file and a line.
    pub frames: Numbering<(u32, FileId, u32)>,
    /// For each frame, a run of the last of the summed profiles that has it.
    pub last_runs: Vec<u32>,
    pub locations: Numbering<Location>,
    threads: Numbering<ThreadId>,
    stacks: Stacks,
    /// The frames of all entries of `stacks`, which is what the page's time and memory grow with.
    pub size: usize,
    known_locations: FxHashMap<LocationId, u32>,
    known_stacks: FxHashMap<(u32, StackId), u32>,
    processes: Numbering<&'a str>,
    heads: OnceCell<FxHashMap<FunctionId, FunctionId>>,
}

/// Stack 0 is the empty one, and is not listed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stacks {
    /// How far back the parent is. It is mostly 1, which compresses well.
    parent_distance: Vec<u32>,
    location: Vec<u32>,
}

impl<'a> Tables<'a> {
    pub fn new(view: &View<'a>) -> Self {
        let profile = view.profile;
        let mut firsts = FxHashMap::default();
        let mut processes = profile.tallies.keys().map(|key| &profile.threads[key.thread].process);
        let first_process = processes.next();
        Self {
            profile,
            with_inlined: !view.options.no_inline,
            names_processes: processes.any(|process| Some(process) != first_process),
            builds: profile.modules.entries().map(|(id, module)| *firsts.entry(module.build()).or_insert(id)).collect(),
            files: Numbering::from_iter([FileId::UNKNOWN]),
            functions: Numbering::default(),
            frames: Numbering::default(),
            last_runs: Vec::new(),
            locations: Numbering::default(),
            threads: Numbering::default(),
            stacks: Stacks::default(),
            size: 0,
            known_locations: FxHashMap::default(),
            known_stacks: FxHashMap::default(),
            processes: Numbering::default(),
            heads: OnceCell::new(),
        }
    }

    pub fn thread(&mut self, thread: ThreadId) -> u32 {
        number(&mut self.threads, thread)
    }

    pub fn function(&mut self, name: Name<'a>) -> u32 {
        if let Name::Function(function) = name {
            self.files.insert(self.profile.functions[function].file);
        }
        number(&mut self.functions, name)
    }

    pub fn stack(&mut self, thread: ThreadId, mut stack: StackId) -> u32 {
        let name = self.profile.threads[thread].process.as_str();
        let process = if self.names_processes { number(&mut self.processes, name) } else { 0 };
        let mut unknown = Vec::new();
        let mut parent = loop {
            if let Some(&known) = self.known_stacks.get(&(process, stack)) {
                break known;
            }
            unknown.push(stack);
            stack = match stack {
                StackId::WHOLE => break 0,
                StackId::CUT => StackId::WHOLE,
                _ => self.profile.stacks[stack].parent,
            };
        };
        for stack in unknown.into_iter().rev() {
            let location = match stack {
                StackId::WHOLE => self.names_processes.then(|| self.marker(Name::Process(name))),
                StackId::CUT => Some(self.marker(Name::Truncated)),
                _ => Some(self.location(self.profile.stacks[stack].location, self.profile.threads[thread].run)),
            };
            if let Some(location) = location {
                self.size += self.locations[location as usize].frames.len();
                self.stacks.location.push(location);
                let new = self.stacks.location.len() as u32;
                self.stacks.parent_distance.push(new - std::mem::replace(&mut parent, new));
            }
            self.known_stacks.insert((process, stack), parent);
        }
        parent
    }

    fn frame(&mut self, name: Name<'a>, file: FileId, line: u32) -> u32 {
        let function = self.function(name);
        self.files.insert(file);
        number(&mut self.frames, (function, file, line))
    }

    fn marker(&mut self, name: Name<'a>) -> u32 {
        let frames = vec![self.frame(name, FileId::UNKNOWN, 0)];
        number(&mut self.locations, Location { code: None, frames })
    }

    fn location(&mut self, location: LocationId, run: RunId) -> u32 {
        if let Some(&known) = self.known_locations.get(&location) {
            return known;
        }
        let (profile, entry) = (self.profile, &self.profile.locations[location]);
        let frames = profile.frames_shown(location, self.with_inlined).iter().rev();
        let frames: Vec<_> =
            frames.map(|&Frame { function, file, line }| self.frame(Name::Function(function), file, line)).collect();
        self.last_runs.resize(self.frames.len(), 0);
        frames.iter().for_each(|&frame| self.last_runs[frame as usize] = self.last_runs[frame as usize].max(run.0));
        let new =
            number(&mut self.locations, Location { code: Some((self.builds[entry.module], entry.address)), frames });
        self.known_locations.insert(location, new);
        new
    }

    pub fn file_number(&self, file: FileId) -> usize {
        self.files.get_index_of(&file).unwrap_or(0)
    }

    /// See [`Lookup::heads`].
    pub fn heads(&self, view: &View<'_>) -> &FxHashMap<FunctionId, FunctionId> {
        self.heads.get_or_init(|| Lookup::new(self.profile, &view.names, self.with_inlined).heads())
    }

    /// As `web/data.js` expects them.
    pub fn described(&self, view: &View<'_>) -> impl Serialize {
        let (profile, heads) = (self.profile, self.heads(view));
        let thread = |&thread: &ThreadId| {
            let entry = &profile.threads[thread];
            let [process, name] = [&entry.process, &entry.name].map(|name| printable(name).into_owned());
            Thread { pid: entry.pid, tid: entry.tid, run: entry.run.0, process, name }
        };
        let address =
            |location: &Location| location.code.map(|(_, address)| format!("{address:x}")).unwrap_or_default();
        Described {
            files: self.files.iter().map(|&file| printable(&profile.files[file]).into()).collect(),
            functions: self.functions.iter().map(|&name| self.describe(view, name, heads)).collect(),
            frames: self
                .frames
                .iter()
                .map(|&(function, file, line)| (function, self.file_number(file), line))
                .collect(),
            locations: self.locations.iter().map(|location| (address(location), &*location.frames)).collect(),
            threads: self.threads.iter().map(thread).collect(),
            stacks: &self.stacks,
        }
    }

    fn describe(&self, view: &View<'_>, name: Name<'_>, heads: &FxHashMap<FunctionId, FunctionId>) -> Function {
        let marker = |name: String, kind| Function {
            plain_name: name.clone(),
            full_name: name.clone(),
            name,
            kind,
            ..Function::default()
        };
        let id = match name {
            Name::Function(id) => id,
            Name::Process(name) => return marker(printable(name).into(), "process"),
            Name::Truncated => return marker(view.name(Item::Truncated), "truncated"),
        };
        let function = &self.profile.functions[id];
        let twins = folded_names::split(&function.name).into_iter().flat_map(|(twins, _)| twins);
        Function {
            name: view.name(Item::Function(id)),
            full_name: printable(&function.name).into(),
            plain_name: printable(&name_parts::plain(&function.name)).into(),
            twins: twins.map(|twin| printable(twin).into()).collect(),
            module: view.module_name(id),
            file: self.file_number(function.file),
            line: function.line,
            kind: match self.profile.module_of(id).kind() {
                ModuleKind::Waiting => "waiting",
                ModuleKind::Ready => "ready",
                ModuleKind::Kernel => "kernel",
                _ if view.is_own(id) => "own",
                _ => "library",
            },
            is_unnamed: function.is_unnamed,
            written_in: heads.get(&id).and_then(|&head| self.functions.get_index_of(&Name::Function(head))),
        }
    }
}

#[derive(Serialize)]
struct Described<'a> {
    files: Vec<String>,
    functions: Vec<Function>,
    frames: Vec<(u32, usize, u32)>,
    locations: Vec<(String, &'a [u32])>,
    threads: Vec<Thread>,
    stacks: &'a Stacks,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Function {
    name: String,
    full_name: String,
    plain_name: String,
    twins: Vec<String>,
    module: String,
    file: usize,
    line: u32,
    kind: &'static str,
    is_unnamed: bool,
    written_in: Option<usize>,
}

#[derive(Serialize)]
struct Thread {
    pid: u32,
    tid: u32,
    run: u32,
    process: String,
    name: String,
}
