//! The records of `--wall`.

use std::sync::Arc;

use crate::profile::waits::WaitKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    Running,
    /// It could run, and has no CPU.
    Ready,
    Waiting,
}

#[derive(Clone, Copy, Debug)]
pub enum ThreadEvent {
    /// The kernel has switched it. It doesn't say when a waiting thread becomes ready.
    Switched(ThreadState),
    /// How long it has been ready without a CPU, in all its life.
    QueuedInAll(u64),
    /// Its CPU time in all its life.
    RanInAll(u64),
    /// Its present wait is a stop for the tracer.
    Held,
    /// From the tracer, which sees no switches: its last sampled wait has gone on for this much longer.
    StillWaiting(u64),
    /// From the tracer: it was ready for this long, where it was last sampled.
    WasReady(u64),
}

/// What a thread's system call says about its wait.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    pub kind: WaitKind,
    /// The file or the peer.
    pub object: Option<Arc<str>>,
    pub futex: Option<Futex>,
}

#[derive(Clone, Copy, Debug)]
pub struct Futex {
    pub address: u64,
    /// It has the value of one of glibc's locks with waiters, so the words after it are read.
    pub may_have_owner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockSign {
    /// The 32-bit words 8, 12 and 16 bytes after the futex, among which glibc's locks keep their owner's thread id.
    /// They have been so for about `age` nanoseconds.
    Words { words: [u32; 3], age: u64 },
    /// This thread has woken a waiter. Wake-ups have been watched since `since`.
    Woke { tid: u32, since: u64 },
}
