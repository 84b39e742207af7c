//! The messages in a profile file. `docs/profile-format.md` describes them.
//!
//! A field's number and meaning never change. New fields take new numbers, which older readers skip.

use prost::Message;

/// What a moment of the recording adds. Entries are numbered in the order in which they appear.
#[derive(Clone, PartialEq, Message)]
pub struct Chunk {
    #[prost(message, optional, tag = "1")]
    pub header: Option<Header>,
    /// Numbered from 1, so that 0 can mean "unknown".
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
    pub samples: Option<Samples>,
    /// One for each event, replacing the earlier ones.
    #[prost(message, repeated, tag = "10")]
    pub totals: Vec<Totals>,
    /// What the user should know before trusting the profile.
    #[prost(string, repeated, tag = "11")]
    pub warnings: Vec<String>,
    #[prost(message, optional, tag = "12")]
    pub end: Option<End>,
    /// Those that have ended.
    #[prost(message, repeated, tag = "13")]
    pub runs: Vec<Run>,
    #[prost(message, repeated, tag = "14")]
    pub sources: Vec<SourceStamp>,
}

/// One execution of the program.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    /// Each event's total in this run alone.
    #[prost(uint64, repeated, tag = "1")]
    pub counts: Vec<u64>,
    /// It was interrupted, so it can't be compared with a whole one.
    #[prost(bool, tag = "2")]
    pub is_cut_short: bool,
}

/// A source file as it was during the recording.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct SourceStamp {
    #[prost(uint32, tag = "1")]
    pub file: u32,
    #[prost(fixed32, tag = "2")]
    pub checksum: u32,
    /// It was written after the code that was built from it.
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
    /// Everything on some CPUs was watched, so their idle time is in the totals.
    #[prost(bool, tag = "6")]
    pub covers_whole_cpus: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct EventInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Weights are nanoseconds, and not occurrences.
    #[prost(bool, tag = "2")]
    pub is_time: bool,
    /// One of `period` and `frequency` is 0.
    #[prost(uint64, tag = "3")]
    pub period: u64,
    #[prost(uint64, tag = "4")]
    pub frequency: u64,
    #[prost(bool, tag = "5")]
    pub excludes_kernel: bool,
    #[prost(bool, tag = "6")]
    pub excludes_user: bool,
    /// Weights are elapsed time, which threads also spend waiting.
    #[prost(bool, tag = "7")]
    pub is_wall: bool,
    /// The counter was read at each tick of a clock.
    #[prost(bool, tag = "8")]
    pub is_polled: bool,
    /// The usual name of a generic event, however it was spelled.
    #[prost(string, tag = "9")]
    pub generic_name: String,
    /// It counts the calls of a function. A sample's stack is the caller and the function, and
    /// its weight a number of calls. Such events come last.
    #[prost(bool, tag = "10")]
    pub is_calls: bool,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum ModuleKind {
    File = 0,
    Kernel = 1,
    Jit = 2,
    Unknown = 3,
    /// Its one function tops the stack of a thread that wasn't running.
    Waiting = 4,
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
    /// The name is only an address in the module.
    #[prost(bool, tag = "5")]
    pub is_unnamed: bool,
}

/// A thread while it keeps its names.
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
}

/// Marks a recording that was finished in good order.
#[derive(Clone, PartialEq, Message)]
pub struct End {
    #[prost(uint64, tag = "1")]
    pub elapsed_ns: u64,
    /// The CPU time of a launched target that ended within the recording.
    #[prost(uint64, tag = "2")]
    pub user_ns: u64,
    #[prost(uint64, tag = "3")]
    pub system_ns: u64,
}
