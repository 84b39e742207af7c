//! The records that a source delivers, and the hints that go back to it.

mod calls;
mod hint;
mod order;
pub mod registers;
mod wait;

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use nix::time::{ClockId, clock_gettime};

pub use self::calls::{Caller, CountedCalls, Origin, PatchedModule};
pub use self::hint::{Hint, HugeFrame, OtherMemory, Trap};
pub use self::order::Order;
use self::registers::REGISTER_COUNT;
pub use self::wait::{Futex, LockSign, ThreadEvent, ThreadState, Wait};
use crate::address::{FileOffset, RuntimeAddress};
use crate::host;
use crate::profile::regions::InRegion;

/// Nanoseconds on the clock that records are stamped with.
pub fn now() -> u64 {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

#[derive(Debug)]
pub struct Record {
    pub time: u64,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Debug)]
pub enum Body {
    Sample(Box<Sample>),
    Calls(CountedCalls),
    Patched(Task, PatchedModule),
    Map(Box<Mapping>),
    /// A new thread or process.
    Fork {
        child: Task,
        parent: Task,
    },
    /// The process starts over with no mappings.
    Exec {
        task: Task,
        name: OsString,
    },
    Rename {
        task: Task,
        name: OsString,
    },
    Exit(Task),
    /// The process's last thread is gone.
    ProcessEnd {
        pid: u32,
    },
    /// Mappings, forks or execs may have gone unreported.
    TaskRecordsLost,
    /// Under `--wall`, how a thread spends its time.
    Thread(Task, ThreadEvent),
    /// Under `--wall`, a sign of who holds the lock whose futex is at this address.
    Lock {
        pid: u32,
        address: u64,
        sign: LockSign,
    },
    /// Under `--wall`, whether sampling is on. It is repeated, so that time goes on while every thread waits.
    Sampling(bool),
    /// From here on the tracer takes these of the thread's samples in place of the rings.
    Traced {
        task: Task,
        coverage: Coverage,
    },
    /// The rings have the thread to themselves, until its stacks are found to be deep again.
    Untraced(Task),
    /// The cycles since the last such record. They are the event after the first, whose samples they are spread over.
    Cycles(Vec<CycleCount>),
    /// Each event's figures since the start.
    Totals(Vec<Totals>),
    /// Later records belong to the next profile.
    Rotate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    None,
    UserMode,
    All,
}

#[derive(Debug)]
pub struct Sample {
    /// An index into the recording's events.
    pub event: usize,
    pub task: Task,
    pub cpu: u32,
    pub weight: u64,
    pub progress: Option<Progress>,
    /// Which of the kernel's counters took it, or 0.
    pub counter: u64,
    pub taken: Taken,
    /// Innermost first. All but the first are return addresses.
    pub kernel: Vec<RuntimeAddress>,
    /// `None` for a task that has no user half, such as a kernel thread.
    pub user: Option<UserState>,
    /// In place of `user`, from a tool that walked the stack itself.
    pub chain: Option<Box<Chain>>,
    /// Only for a thread that is waiting.
    pub wait: Option<Wait>,
    pub region: Option<Arc<InRegion>>,
}

impl Sample {
    /// One of the first event, and not from a counter.
    pub fn new(task: Task, cpu: u32, taken: Taken, user: Option<UserState>) -> Self {
        let (event, weight, counter, kernel) = (0, 0, 0, Vec::new());
        Self {
            event,
            task,
            cpu,
            weight,
            progress: None,
            counter,
            taken,
            kernel,
            user,
            chain: None,
            wait: None,
            region: None,
        }
    }
}

/// The user frames of a sample, innermost first.
#[derive(Debug)]
pub struct Chain {
    pub addresses: Vec<RuntimeAddress>,
    pub callers: Callers,
}

/// What a chain's addresses after the first are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    NotRecorded,
    /// From frame pointers.
    ReturnAddresses,
    /// From the CPU's record of calls.
    CallInstructions,
}

/// The addresses among the entries of a call chain. The highest values are markers.
pub fn kernel_frames(entries: impl Iterator<Item = u64>) -> Vec<RuntimeAddress> {
    const FIRST_MARKER: u64 = -4095_i64 as u64;
    entries.filter(|&address| address < FIRST_MARKER && address != 0).map(RuntimeAddress).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    Ring,
    /// By ring, and the hardware noted the program counter some time before the interrupt saw the stack.
    Precisely,
    Stopped,
    /// Without registers, only the stack pointer and the program counter are known.
    Waiting {
        has_registers: bool,
    },
}

/// What a sample read from its own counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub count: u64,
    /// Grows whenever samples of the counter may have been lost.
    pub lost: u64,
}

#[derive(Clone, Debug)]
pub struct UserState {
    pub is_32_bit: bool,
    pub pc: RuntimeAddress,
    /// By DWARF register number.
    pub registers: [u64; REGISTER_COUNT],
    /// Memory from the stack pointer up.
    pub stack: Vec<u8>,
    /// Stacks that it has left, the part beyond a huge frame and the red zone, each with its address.
    pub other_memory: Vec<(u64, Vec<u8>)>,
}

/// A range of executable memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub task: Task,
    pub range: Range<RuntimeAddress>,
    pub offset: FileOffset,
    /// As the task sees it, or the kernel's label for memory without a file.
    pub path: PathBuf,
    pub identity: FileIdentity,
}

impl Mapping {
    /// What the task has now, for when the kernel's own records are missing.
    pub fn all_of(task: Task) -> Vec<Self> {
        host::maps(task.tid)
            .into_iter()
            .filter(|entry| entry.is_executable)
            .map(|entry| Self::of(task, entry))
            .collect()
    }

    pub fn of(
        task: Task,
        host::MapsEntry { range, offset, device: (major, minor), inode, path, .. }: host::MapsEntry,
    ) -> Self {
        Self {
            task,
            range: RuntimeAddress(range.start)..RuntimeAddress(range.end),
            offset: FileOffset(offset),
            path,
            identity: FileIdentity::Inode { major, minor, inode },
        }
    }

    /// The same mapping, cut down to `range`.
    pub fn part(&self, range: Range<RuntimeAddress>) -> Self {
        Self {
            offset: FileOffset(self.offset.0.wrapping_add(range.start.0 - self.range.start.0)),
            range,
            ..self.clone()
        }
    }

    /// What it maps of its file.
    pub fn offsets(&self) -> Range<u64> {
        self.offset.0..self.offset.0.saturating_add(self.range.end.0 - self.range.start.0)
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.identity, FileIdentity::Inode { inode: 0, .. })
    }

    /// JITs that map their code twice keep it in files like these.
    pub fn is_shared_memory(&self) -> bool {
        let starts = ["/memfd:", "/dev/zero", "/dev/shm/", "/SYSV", "/anon_hugepage", "["];
        starts.iter().any(|start| self.path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    BuildId(Vec<u8>),
    /// Inode 0 means that there is no file.
    Inode {
        major: u32,
        minor: u32,
        inode: u64,
    },
}

/// The cycles of one type of core.
#[derive(Clone, Debug, Default)]
pub struct CycleCount {
    /// `None` is all.
    pub cpus: Option<Vec<u32>>,
    pub count: u64,
}

/// How samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Ring,
    Signal,
    Timer,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub via: Vec<Way>,
    pub count: u64,
    pub lost: u64,
    pub throttled: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// For cycles that are only counted: the instructions in them.
    pub instructions: u64,
}
