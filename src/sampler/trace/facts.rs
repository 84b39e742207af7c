//! Answers the state machine's questions from /proc.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::call_counter::CallCounter;
use super::capture::ThreadSampler;
use super::logic::{Call, Facts, SignalState, SystemCall};
use super::syscalls;
use crate::host::{self, Status, Usage};

/// For one event of one thread.
pub struct LiveFacts<'a> {
    pub sampler: &'a ThreadSampler,
    pub is_sampling: bool,
    pub is_loading: bool,
    pub own_filters: u32,
    pub calls: Option<&'a dyn CallCounter>,
    pub needs_registers: &'a FxHashSet<u32>,
    /// The thread's own, read at most once.
    pub status: OnceCell<Status>,
}

impl LiveFacts<'_> {
    fn own_status(&self) -> &Status {
        self.status.get_or_init(|| Status::of(self.sampler.task().tid))
    }
}

pub fn signal_state(status: &Status) -> Option<SignalState> {
    (!status.field("State")?.starts_with(['Z', 'X'])).then(|| SignalState {
        pending: status.signals("SigPnd"),
        shared: status.signals("ShdPnd"),
        blocked: status.signals("SigBlk"),
        caught: status.signals("SigCgt"),
        set_to_ignore: status.signals("SigIgn"),
    })
}

/// `None` if the thread runs, or is blocked outside a system call.
pub fn blocked_call(tid: u32) -> Option<Call> {
    let host::BlockedCall { number, arguments, stack_pointer, .. } = host::blocked_call(tid)?;
    (number >= 0).then(|| syscalls::classify(tid, SystemCall { number, arguments }, stack_pointer < 1 << 32))
}

impl Facts for LiveFacts<'_> {
    fn signals(&self, tid: u32) -> Option<SignalState> {
        if tid == self.sampler.task().tid { signal_state(self.own_status()) } else { signal_state(&Status::of(tid)) }
    }

    fn blocked_call(&self) -> Option<Call> {
        blocked_call(self.sampler.task().tid)
    }

    fn usage(&self) -> Usage {
        self.sampler.usage()
    }

    fn has_children(&self) -> bool {
        host::has_children(self.sampler.task().tid)
    }

    fn is_loading(&self) -> bool {
        self.is_loading
    }

    fn has_own_filter(&self) -> bool {
        self.own_status().seccomp_filters() > self.own_filters
    }

    fn needs_every_call(&self) -> bool {
        self.calls.is_some_and(|calls| calls.watches(self.sampler.task().pid))
    }

    fn needs_registers(&self) -> bool {
        self.needs_registers.contains(&self.sampler.task().pid)
    }

    fn is_sampling(&self) -> bool {
        self.is_sampling
    }
}
