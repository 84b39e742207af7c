//! What the unwinder tells the tracer about a thread.

use std::ops::Range;

use super::Task;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Its stacks are beyond a ring's copy.
    Deep(Task),
    /// They have long been within it again, or are cut even when they are read whole.
    NoGain(Task),
    /// This much of its stack needn't be copied.
    HugeFrame(Task, Option<HugeFrame>),
    /// This must be copied besides the stack that it is on.
    OtherMemory(Task, OtherMemory),
    /// Its process's waits can't be unwound from the stack pointer alone.
    NeedsRegisters(Task),
    /// Its waits can't be unwound with all registers either.
    RegistersAreUseless(Task),
    /// It waits for a lock that has no recorded owner, and this would show who wakes it.
    WatchWakers(Task, Trap),
    /// The stacks of the present waits have been forgotten.
    SampleWaitsAgain,
    /// Its process has a sanitizer runtime, which must be free to trace it.
    Sanitized(Task),
}

/// Where a breakpoint catches the threads that wake others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trap {
    /// The system call that returns to this address. A library's `syscall` function makes both waits and wake-ups there.
    Call(u64),
    /// A write to this futex.
    Write(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OtherMemory {
    pub ranges: Vec<Range<u64>>,
    /// The bytes just below the stack pointer.
    pub has_red_zone: bool,
}

impl OtherMemory {
    /// Arm has no red zone: a signal may overwrite what lies there.
    pub const RED_ZONE_BYTES: u64 = match () {
        _ if cfg!(target_arch = "x86_64") => 128,
        _ if cfg!(target_arch = "powerpc64") => 288,
        _ => 0,
    };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HugeFrame {
    /// The part that unwinding steps over.
    pub inside: Range<u64>,
    /// The place and the value of each, from just below the frame to the top. They stay the same while it is there.
    pub return_addresses: Vec<(u64, u64)>,
}
