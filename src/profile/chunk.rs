//! A chunk is what one stretch of a recording adds to a profile's tables. These are its entries.

use super::event::{EventInfo, Totals};
use super::ids::{EventId, FileId, FunctionId, LabelSetId, LocationId, ModuleId, RunId, StackId, Table, ThreadId};
use super::wire::{CutReason, End, Import, LabelSet, Module, NoteKind, Origin, Run};

/// Entries get their ids from the order in which they appear, across chunks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    /// Only the first chunk has it.
    pub header: Option<Header>,
    pub files: Vec<String>,
    pub source_stamps: Vec<(FileId, SourceStamp)>,
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub threads: Vec<Thread>,
    /// A module and an address in it.
    pub locations: Vec<(ModuleId, u64)>,
    /// A location and its frames, innermost first.
    pub names: Vec<(LocationId, Vec<Frame>)>,
    /// An earlier stack and the location on top of it.
    pub stacks: Vec<(StackId, LocationId)>,
    pub cuts: Vec<(LocationId, CutReason)>,
    pub label_sets: Vec<LabelSet>,
    pub samples: Vec<Sample>,
    /// One for each event. They replace those of earlier chunks.
    pub totals: Vec<Totals>,
    pub notes: Vec<Note>,
    /// The runs that have ended.
    pub runs: Vec<Run>,
    pub end: Option<End>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    pub command: Vec<String>,
    pub events: Table<EventId, EventInfo>,
    pub started_unix_ns: u64,
    pub architecture: String,
    pub recorder: String,
    /// Everything on some CPUs was watched, so their idle time is in the totals.
    pub covers_whole_cpus: bool,
    /// Sampling began later than the recording.
    pub is_partly_paused: bool,
    pub origin: Option<Origin>,
    pub import: Option<Import>,
    /// It is one of a series that `run --rotate` wrote, and may delete.
    pub is_rotated: bool,
}

/// Tells whether a source file is still as it was during the recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceStamp {
    pub checksum: u32,
    /// The file was modified after the program was built from it.
    pub is_newer_than_code: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub module: ModuleId,
    pub file: FileId,
    pub line: u32,
    /// The name is only an address in the module.
    pub is_unnamed: bool,
    /// It is known to have been compiled without optimization.
    pub is_unoptimized: bool,
}

/// A thread gets a new entry whenever its name or its process's name changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub process: String,
    pub name: String,
    pub run: RunId,
}

impl Thread {
    /// The kernel cuts the names of threads and processes to this length.
    pub const LONGEST_NAME: usize = 15;
}

/// One function at a location, and the line that it is executing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    pub function: FunctionId,
    pub file: FileId,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// Since the recording began.
    pub microseconds: u64,
    pub event: EventId,
    pub thread: ThreadId,
    pub cpu: u32,
    pub stack: StackId,
    pub labels: LabelSetId,
    /// In a wait for a lock, the stack of the thread that held it. It is a root if that is unknown.
    pub holder: StackId,
    pub weight: u64,
}

/// Something that the user should know before trusting the figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
}

impl Note {
    pub fn new(kind: NoteKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }
}
