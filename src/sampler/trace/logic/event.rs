//! What goes into the state machine, and what comes out.

use super::{Call, Outcome, Return, SignalInfo, SignalState, SystemCall};
use crate::host::{RunState, Usage};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Stopped(Stop),
    Looked(Look),
    /// Its counters, if the pacing has any, are open.
    StartSampling,
    /// For a thread that was handed over.
    GiveUp(Reason),
    /// A running thread's calls are needed, whatever the budget says: see [`Facts::needs_every_call`].
    Follow,
    Release(Release),
    /// Another thread's [`Action::Forward`] has sent this one a signal.
    ExpectSignal(SignalInfo),
}

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// By [`Action::Interrupt`], as a new thread, after an exec, or at the end of a job-control stop.
    Requested(Option<Return>),
    /// For the signal of one of our counters.
    Overflow {
        signal: i32,
        fd: i32,
        returning: Option<Return>,
    },
    /// For a signal of the program's own. `was_forwarded` is `None` until that has been tried.
    Signal {
        info: SignalInfo,
        returning: Option<Return>,
        was_forwarded: Option<bool>,
    },
    JobControl,
    CallEntry(Call),
    CallExit {
        outcome: Outcome,
        result: i64,
    },
    /// At a fork, or after a single step. Nothing has to be decided.
    Passing,
}

impl Stop {
    pub fn returning(&self) -> Option<Return> {
        match *self {
            Self::Requested(returning) | Self::Overflow { returning, .. } | Self::Signal { returning, .. } => returning,
            _ => None,
        }
    }
}

/// A thread as seen from outside, without stopping it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub state: RunState,
    /// It has been on a CPU since its last stop.
    pub has_run: bool,
    /// It has been on a CPU since the last look.
    pub has_moved: bool,
    pub blocked_or_caught: u64,
}

/// How soon to let a thread go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    AtNextStop,
    /// Also out of a wait in which signals are blocked for it, since those would go to other threads.
    Soon,
    /// Even if that lengthens a wait, because something else has to trace it.
    Now,
    /// The tracer will end by then, and its end lets go of any thread that has nothing to be undone.
    By(u64),
}

/// Why a thread that was handed over goes back to the rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its stacks are shallow again, or tracing doesn't make them whole.
    NoGain,
    /// It stops too often for calls and signals of its own.
    Costly,
    /// It handles every signal that could be ours.
    NoSignal,
    /// While it is stopped, a signal for it would break another thread's wait.
    SiblingWaits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Interrupt,
    /// `signal` is delivered unless it is 0.
    Resume {
        how: Resume,
        signal: i32,
    },
    Detach {
        signal: i32,
    },
    /// Send the signal to the process's first thread, and report this stop again with the outcome.
    Forward(SignalInfo),
    SetSignalInfo(SignalInfo),
    SetMask(u64),
    SetArgument {
        index: usize,
        value: u64,
    },
    SetResult(i64),
    /// Step back, so that the thread makes this call again.
    Rewind(SystemCall),
    /// Take a rewind back, so that the call returns this.
    CancelRewind(i64),
    Arm(Arming),
    Sample(Moment),
    /// Close its counters, since the rings sample it again.
    StopSampling,
    GaveUp(Reason),
    /// A stop of ours may have cut one of its transfers short.
    ReportShortTransfer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    Freely,
    UntilSystemCall,
    /// Leave it stopped for job control.
    Listen,
}

/// How a thread's counters are to signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arming {
    /// `None` if no signal is free, so that looks have to take the samples.
    pub signal: Option<i32>,
    pub is_followed: bool,
    pub is_in_call: bool,
}

/// Where a thread is when it may be due for a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Stopped for the counter with this descriptor.
    Overflow(i32),
    /// Stopped by us, while returning from a call or outside any.
    Interrupted(Option<Outcome>),
    /// Runnable inside a followed call, so its stack is as it was at the entry.
    InCall,
    /// Stopped at the end of a followed call.
    CallEnd,
    Blocked,
    /// Runnable, and not to be stopped now.
    Ready,
    /// Stopped, and waiting for the tracer.
    Held,
}

/// What the machine may ask about the thread whose event it handles. These cost too much to be read for every event.
pub trait Facts {
    /// Of any thread. `None` once it has exited.
    fn signals(&self, tid: u32) -> Option<SignalState>;
    fn blocked_call(&self) -> Option<Call>;
    /// As of this stop.
    fn usage(&self) -> Usage;
    fn has_children(&self) -> bool;
    /// Whether its program is still being loaded.
    fn is_loading(&self) -> bool;
    /// Whether it has a seccomp filter that pmcprof doesn't run under too.
    fn has_own_filter(&self) -> bool;
    /// Whether `--calls` is waiting for the process to load code.
    fn needs_every_call(&self) -> bool;
    /// Whether the process's waits can't be unwound from the stack pointer alone.
    fn needs_registers(&self) -> bool;
    /// False while sampling is paused.
    fn is_sampling(&self) -> bool;
}
