//! The Protocol Buffers messages in a profile file. `docs/profile-format.md` describes them.
//!
//! A field's number and meaning never change. New fields take new numbers, which older readers skip.
//! A message with ids or flags in it has a typed form in `chunk.rs` or `event.rs`, where its fields are explained.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Chunk {
    #[prost(message, optional, tag = "1")]
    pub header: Option<Header>,
    #[prost(string, repeated, tag = "2")]
    pub files: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub modules: Vec<Module>,
    #[prost(message, repeated, tag = "4")]
    pub functions: Vec<Function>,
    #[prost(message, repeated, tag = "5")]
    pub threads: Vec<Thread>,
    #[prost(message, optional, tag = "6")]
    pub locations: Option<Locations>,
    #[prost(message, optional, tag = "7")]
    pub names: Option<Names>,
    #[prost(message, optional, tag = "8")]
    pub stacks: Option<Stacks>,
    #[prost(message, optional, tag = "9")]
    pub samples: Option<super::packed::PackedSamples>,
    #[prost(message, repeated, tag = "10")]
    pub totals: Vec<Totals>,
    #[prost(string, repeated, tag = "11")]
    pub notes: Vec<String>,
    #[prost(message, optional, tag = "12")]
    pub end: Option<End>,
    #[prost(message, repeated, tag = "13")]
    pub runs: Vec<Run>,
    #[prost(message, repeated, tag = "14")]
    pub source_stamps: Vec<SourceStamp>,
    /// One for each of `notes`. Older files have none.
    #[prost(enumeration = "NoteKind", repeated, tag = "15")]
    pub note_kinds: Vec<i32>,
    #[prost(message, repeated, tag = "16")]
    pub label_sets: Vec<LabelSet>,
    #[prost(message, repeated, tag = "17")]
    pub cuts: Vec<Cut>,
}

/// Why the stacks that are cut at a location go no further. A later entry replaces an earlier one.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Cut {
    #[prost(uint32, tag = "1")]
    pub location: u32,
    #[prost(enumeration = "CutReason", tag = "2")]
    pub reason: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
pub enum CutReason {
    /// The file gives no reason, or one that this release doesn't know.
    Unknown = 0,
    /// The stack goes on above what was copied.
    TooDeep = 1,
    /// The way to the caller leads through another stack, or below the stack pointer.
    OtherMemory = 2,
    /// Nothing of the stack was copied.
    NoStack = 3,
    NoUnwindData = 4,
    WrongUnwindData = 5,
    /// Under `--wall`, time that was measured although no sample was taken in it.
    NotSeen = 6,
    /// pmcprof wasn't allowed to copy the stack.
    Unreadable = 7,
    /// It was read without a stop, and its frame needs more than the stack pointer.
    NoRegisters = 8,
    /// Another tool walked the stack, and got no further.
    ChainEnded = 9,
    /// Another tool recorded no callers.
    NotRecorded = 10,
}

/// What a note is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum NoteKind {
    /// The file gives no kind, or one that this release doesn't know.
    Other = 0,
    /// Tracing a thread, or setting its breakpoints, failed or was given up.
    Tracing = 1,
    /// Symbols, debug info or unwind data are missing.
    Symbols = 2,
    /// Samples, stacks or records were dropped.
    Loss = 3,
    /// A part of the program's work was never sampled.
    Coverage = 4,
    /// The weights are less exact than usual.
    Accuracy = 5,
    /// Counts of calls may mislead.
    Calls = 6,
    /// A filter hid samples, or matched none.
    Filter = 7,
    /// Profiles that were added up or compared don't fully match.
    Comparison = 8,
}

/// The labels of a sample, sorted by key. No key is there twice.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct LabelSet {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Label {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// One execution of the program.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    /// Each event's total in this run alone.
    #[prost(uint64, repeated, tag = "1")]
    pub counts: Vec<u64>,
    /// The run was interrupted, so it can't be compared with a whole one.
    #[prost(bool, tag = "2")]
    pub is_cut_short: bool,
    /// From a launched program's start to its end. It is 0 for any other recording, and missing in older files.
    #[prost(uint64, optional, tag = "3")]
    pub elapsed_ns: Option<u64>,
    /// A reader fills it in from the header, so that a sum knows it for each run.
    #[prost(message, optional, tag = "4")]
    pub origin: Option<Origin>,
}

/// Where a recording was made.
#[derive(Clone, PartialEq, Message)]
pub struct Origin {
    #[prost(string, tag = "1")]
    pub host: String,
    /// In a parallel job.
    #[prost(uint32, optional, tag = "2")]
    pub rank: Option<u32>,
    /// How many the job has. 0 if unknown.
    #[prost(uint32, tag = "3")]
    pub ranks: u32,
    /// The launcher's name for the job, if it has one.
    #[prost(string, tag = "4")]
    pub job: String,
    /// The process that started the job's ranks on this host, where that is known. Otherwise 0.
    #[prost(uint32, tag = "5")]
    pub launcher: u32,
}

/// What another tool's file was, and what it didn't have.
#[derive(Clone, PartialEq, Message)]
pub struct Import {
    /// Such as `perf.data`.
    #[prost(string, tag = "1")]
    pub format: String,
    #[prost(bool, tag = "2")]
    pub lacks_times: bool,
    #[prost(bool, tag = "3")]
    pub lacks_cpus: bool,
    #[prost(bool, tag = "4")]
    pub lacks_threads: bool,
    /// It doesn't say which stacks are whole, or how many samples were lost.
    #[prost(bool, tag = "5")]
    pub lacks_quality: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct SourceStamp {
    #[prost(uint32, tag = "1")]
    pub file: u32,
    #[prost(fixed32, tag = "2")]
    pub checksum: u32,
    #[prost(bool, tag = "3")]
    pub is_newer_than_code: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(string, repeated, tag = "1")]
    pub command: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub events: Vec<EventInfo>,
    #[prost(uint64, tag = "3")]
    pub started_unix_ns: u64,
    #[prost(string, tag = "4")]
    pub architecture: String,
    #[prost(string, tag = "5")]
    pub recorder: String,
    #[prost(bool, tag = "6")]
    pub covers_whole_cpus: bool,
    #[prost(bool, tag = "7")]
    pub is_partly_paused: bool,
    #[prost(message, optional, tag = "8")]
    pub origin: Option<Origin>,
    #[prost(message, optional, tag = "9")]
    pub import: Option<Import>,
    #[prost(bool, tag = "10")]
    pub is_rotated: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct EventInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "2")]
    pub is_time: bool,
    #[prost(uint64, tag = "3")]
    pub period: u64,
    #[prost(uint64, tag = "4")]
    pub frequency: u64,
    #[prost(bool, tag = "5")]
    pub excludes_kernel: bool,
    #[prost(bool, tag = "6")]
    pub excludes_user: bool,
    #[prost(bool, tag = "7")]
    pub is_wall: bool,
    #[prost(bool, tag = "8")]
    pub is_polled: bool,
    #[prost(string, tag = "9")]
    pub generic_name: String,
    #[prost(bool, tag = "10")]
    pub is_calls: bool,
    #[prost(string, repeated, tag = "11")]
    pub core_types: Vec<String>,
    #[prost(bool, tag = "12")]
    pub is_estimated: bool,
    #[prost(bool, tag = "13")]
    pub is_in_set: bool,
    #[prost(double, repeated, tag = "14")]
    pub topdown: Vec<f64>,
    #[prost(bool, tag = "15")]
    pub is_patched: bool,
    #[prost(bool, tag = "16")]
    pub is_of_all_functions: bool,
    #[prost(bool, tag = "17")]
    pub is_bytes: bool,
    /// With `is_time`.
    #[prost(bool, tag = "18")]
    pub is_other_time: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Totals {
    #[prost(uint64, tag = "1")]
    pub count: u64,
    #[prost(uint64, tag = "2")]
    pub lost: u64,
    #[prost(uint64, tag = "3")]
    pub throttled: u64,
    #[prost(uint64, tag = "4")]
    pub enabled_ns: u64,
    #[prost(uint64, tag = "5")]
    pub running_ns: u64,
    #[prost(string, repeated, tag = "6")]
    pub via: Vec<String>,
    #[prost(uint64, tag = "7")]
    pub instructions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum ModuleKind {
    File = 0,
    Kernel = 1,
    Jit = 2,
    Unknown = 3,
    /// Its one function is the innermost frame of a thread that was blocked.
    Waiting = 4,
    /// The same for a thread that could have run, and had no CPU.
    Ready = 5,
}

#[derive(Clone, PartialEq, Message)]
pub struct Module {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(enumeration = "ModuleKind", tag = "2")]
    pub kind: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub build_id: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub built_by_rustc: bool,
    /// An executable, and not a library.
    #[prost(bool, tag = "5")]
    pub is_program: bool,
    #[prost(bool, tag = "6")]
    pub is_32_bit: bool,
    /// The file's size and time of modification, where it has no build id.
    #[prost(string, tag = "7")]
    pub stamp: String,
    #[prost(bool, tag = "8")]
    pub is_big_endian: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub module: u32,
    #[prost(uint32, tag = "3")]
    pub file: u32,
    #[prost(uint32, tag = "4")]
    pub line: u32,
    #[prost(bool, tag = "5")]
    pub is_unnamed: bool,
    #[prost(bool, tag = "6")]
    pub is_unoptimized: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Thread {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(uint32, tag = "2")]
    pub tid: u32,
    #[prost(string, tag = "3")]
    pub process: String,
    #[prost(string, tag = "4")]
    pub name: String,
    #[prost(uint32, tag = "5")]
    pub run: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Locations {
    #[prost(uint32, repeated, tag = "1")]
    pub module: Vec<u32>,
    #[prost(sint64, repeated, tag = "2")]
    pub address_step: Vec<i64>,
}

/// The frames at locations. The last three columns have an entry for each frame, innermost first.
#[derive(Clone, PartialEq, Message)]
pub struct Names {
    #[prost(sint64, repeated, tag = "1")]
    pub location_step: Vec<i64>,
    #[prost(uint32, repeated, tag = "2")]
    pub frame_count: Vec<u32>,
    #[prost(sint64, repeated, tag = "3")]
    pub function_step: Vec<i64>,
    #[prost(uint32, repeated, tag = "4")]
    pub file: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    pub line: Vec<u32>,
}

/// Each stack is an earlier one with a location on top.
#[derive(Clone, PartialEq, Message)]
pub struct Stacks {
    #[prost(sint64, repeated, tag = "1")]
    pub parent_step: Vec<i64>,
    #[prost(uint32, repeated, tag = "2")]
    pub location: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Samples {
    #[prost(sint64, repeated, tag = "1")]
    pub microseconds_step: Vec<i64>,
    #[prost(uint32, repeated, tag = "2")]
    pub event: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    pub thread: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")]
    pub cpu: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    pub stack: Vec<u32>,
    #[prost(uint64, repeated, tag = "6")]
    pub weight: Vec<u64>,
    /// Empty if no sample in the chunk has labels.
    #[prost(uint32, repeated, tag = "7")]
    pub label_set: Vec<u32>,
    /// Empty if no sample in the chunk has a holder.
    #[prost(uint32, repeated, tag = "8")]
    pub holder: Vec<u32>,
}

/// Marks a recording that was finished normally.
#[derive(Clone, PartialEq, Message)]
pub struct End {
    #[prost(uint64, tag = "1")]
    pub elapsed_ns: u64,
    /// The CPU time of a launched program that ended within the recording, or of the processes that were attached to.
    #[prost(uint64, tag = "2")]
    pub user_ns: u64,
    #[prost(uint64, tag = "3")]
    pub system_ns: u64,
    /// The launched program's, with 128 added to a signal's number.
    #[prost(sint32, optional, tag = "4")]
    pub exit_code: Option<i32>,
    #[prost(sint32, optional, tag = "5")]
    pub signal: Option<i32>,
    /// How many were watched in one run, sampled or not. 0 if unknown.
    #[prost(uint64, tag = "6")]
    pub threads: u64,
    #[prost(uint64, tag = "7")]
    pub processes: u64,
    /// How often the launched program's threads had to give up a CPU.
    #[prost(uint64, optional, tag = "8")]
    pub preemptions: Option<u64>,
}
