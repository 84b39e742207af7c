//! Whether a thread with deep stacks may be traced, given that the user didn't ask for it.

use rustc_hash::FxHashMap;

use super::facts::{blocked_call, signal_state};
use super::logic::{Reason, bit, overflow_signal};
use crate::host::{self, Status};
use crate::sampler::stream::{Task, now};

const FIRST_PAUSE_NS: u64 = 100_000_000;
/// Several times what it takes to find that a thread is costly.
const FIRST_PAUSE_AFTER_COST_NS: u64 = 700_000_000;
const MOST_DOUBLINGS: u32 = 8;
const SHORTEST_SEARCH_INTERVAL_NS: u64 = 10_000_000;
/// Looking through other threads takes at most one part in this many of the time.
const SEARCH_TIME_SHARE: u64 = 100;

#[derive(Default)]
pub struct HandoverGuard {
    /// For each thread that was let go or refused: how often, and when it may next be tried.
    pauses: FxHashMap<u32, (u32, u64)>,
    next_search: u64,
}

pub enum Permission {
    Trace,
    NotNow,
    Refused(Reason),
}

impl HandoverGuard {
    pub fn judge(&self, task: Task) -> Permission {
        let is_paused = self.pauses.get(&task.tid).is_some_and(|&(_, until)| now() < until);
        // The id may have gone to a stranger since the sample.
        let status =
            (!is_paused).then(|| Status::of(task.tid)).filter(|status| status.number("Tgid") == Some(task.pid));
        match status.as_ref().and_then(signal_state) {
            None => Permission::NotNow,
            Some(state) if overflow_signal(state.caught).is_none() => Permission::Refused(Reason::NoSignal),
            // A thread that blocks them is first stopped by SIGSTOP, which would discard that.
            Some(state) if (state.pending | state.shared) & bit(libc::SIGCONT) != 0 => Permission::NotNow,
            Some(_) if endangers_sibling(task) => Permission::Refused(Reason::SiblingWaits),
            // It can't be followed until it has run, and an ignored signal would break this call meanwhile.
            Some(_) if is_in_fragile_call(task.tid) => Permission::NotNow,
            Some(_) => Permission::Trace,
        }
    }

    /// Each pause is twice as long as the one before.
    pub fn pause(&mut self, tid: u32, reason: Reason) {
        let first = if reason == Reason::Costly { FIRST_PAUSE_AFTER_COST_NS } else { FIRST_PAUSE_NS };
        let (count, until) = self.pauses.entry(tid).or_default();
        *until = now() + (first << *count);
        *count = MOST_DOUBLINGS.min(*count + 1);
    }

    /// Those of the traced threads that have to be let go for another thread's sake.
    pub fn search(&mut self, traced: impl Iterator<Item = Task>) -> Vec<u32> {
        let started = now();
        if started < self.next_search {
            return Vec::new();
        }
        let found = traced.filter(|&task| endangers_sibling(task)).map(|task| task.tid).collect();
        self.next_search = started + SHORTEST_SEARCH_INTERVAL_NS.max((now() - started) * SEARCH_TIME_SHARE);
        found
    }
}

/// A signal to a process is addressed to its first thread, and a child's to its parent. If that thread is
/// traced, the kernel keeps even an ignored signal, and if it is stopped too, wakes another thread for it.
fn endangers_sibling(task: Task) -> bool {
    (task.pid == task.tid || host::has_children(task.tid))
        && host::threads(task.pid).into_iter().any(|tid| tid != task.tid && is_in_fragile_call(tid))
}

fn is_in_fragile_call(tid: u32) -> bool {
    blocked_call(tid).is_some_and(|call| call.kind.can_return_early())
}
