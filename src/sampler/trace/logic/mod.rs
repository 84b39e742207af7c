//! The tracer's decisions, as a state machine: an [`Event`] and the time go in, [`Action`]s come out.
//!
//! Nothing here talks to the kernel, so `tests` can run it against a model of one.
//!
//! A stop breaks whatever system call the thread is in. So the tracer *follows* a thread, which means
//! stopping it at both ends of each call, and asks for no other stop while it is inside one. Only a
//! thread whose calls are many, and all harmless to break, goes unfollowed: see `budget`.

mod attempt;
mod budget;
mod call;
mod event;
mod looks;
#[cfg(test)]
mod model;
mod phase;
mod signals;
#[cfg(test)]
mod tests;
mod thread;
mod trigger;
mod undo;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub use self::call::{Call, Kind, Outcome, Progress, Return, SystemCall, Timeout};
pub use self::event::*;
use self::looks::Schedule;
pub use self::signals::{SignalInfo, SignalState, bit, overflow_signal};
use self::thread::Thread;
use crate::sampler::stream::Task;
use crate::sampler::ticks::Ticks;

/// What decides when a traced thread is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    /// Its counters' overflows.
    Signal,
    /// The same, for the few threads whose stacks are too deep for the rings. The user didn't ask for this tracing.
    Handover,
    /// Its CPU time.
    Timer,
    /// Time, whether it runs or waits.
    Wall,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub pacing: Pacing,
    /// Nanoseconds between looks at a running thread.
    pub tick: u64,
    /// Every thread stays traced, and not only those that are sampled.
    pub traces_all: bool,
    /// The user asked for an event that overflows in the kernel, where a signal would break a call.
    pub counts_in_kernel: bool,
}

impl Policy {
    pub fn is_unasked(&self) -> bool {
        self.pacing == Pacing::Handover
    }

    pub fn has_counters(&self) -> bool {
        matches!(self.pacing, Pacing::Signal | Pacing::Handover)
    }
}

/// The handling of one event: what it may read, and the actions so far.
struct Step<'a> {
    task: Task,
    now: u64,
    policy: Policy,
    facts: &'a dyn Facts,
    /// The thread's own mask, if an action of this step has yet to put it back.
    restored_mask: Option<u64>,
    actions: Vec<Action>,
}

impl Step<'_> {
    fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// A clock that stands still while the thread waits for a CPU. On a busy machine each stop causes
    /// such a wait, which must not earn the thread more stops.
    fn own_time(&self) -> u64 {
        self.now.saturating_sub(self.facts.usage().queued_ns)
    }

    fn signals(&self) -> SignalState {
        let state = self.facts.signals(self.task.tid).unwrap_or_default();
        SignalState { blocked: self.restored_mask.unwrap_or(state.blocked), ..state }
    }
}

pub struct Machine {
    policy: Policy,
    threads: FxHashMap<u32, (Thread, Schedule)>,
    /// The time and the thread of each look to come, so that no step has to go through all threads.
    looks: BTreeSet<(u64, u32)>,
    ticks: Ticks,
}

impl Machine {
    pub fn new(policy: Policy, seed: u64) -> Self {
        Self { policy, threads: FxHashMap::default(), looks: BTreeSet::new(), ticks: Ticks::new(policy.tick, seed) }
    }

    /// The thread is traced from now on, and not yet sampled.
    pub fn add(&mut self, task: Task) {
        self.forget(task.tid);
        self.threads.insert(task.tid, (Thread::new(task), Schedule::default()));
    }

    /// The thread has ended, or has become another by exec.
    pub fn forget(&mut self, tid: u32) {
        if let Some(time) = self.threads.remove(&tid).and_then(|(_, schedule)| schedule.next()) {
            self.looks.remove(&(time, tid));
        }
    }

    /// Every action concerns thread `tid`. A stop is answered by exactly one `Resume`, `Detach` or `Forward`.
    pub fn handle(&mut self, tid: u32, event: Event, now: u64, facts: &dyn Facts) -> Vec<Action> {
        let thread_count = self.threads.len();
        let Some((thread, schedule)) = self.threads.get_mut(&tid) else { return Vec::new() };
        let (task, policy) = (thread.task(), self.policy);
        let mut step = Step { task, now, policy, facts, restored_mask: None, actions: Vec::new() };
        let need = thread.handle(event, &mut step);
        if let Some(time) = schedule.next() {
            self.looks.remove(&(time, tid));
        }
        schedule.update(need, thread.deadline(), now, &mut self.ticks, thread_count);
        self.looks.extend(schedule.next().map(|time| (time, tid)));
        if let Some(Action::Detach { .. }) = step.actions.last() {
            self.forget(tid);
        }
        step.actions
    }

    /// The time of the next [`Event::Looked`] that is wanted, and its thread.
    pub fn next_look(&self) -> Option<(u64, u32)> {
        self.looks.first().copied()
    }

    /// The time that the looks which were last due stand for.
    pub fn last_interval(&self) -> u64 {
        self.ticks.last_interval()
    }

    pub fn is_following(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|(thread, _)| thread.is_following())
    }

    /// Whether the tracer could end now without a thread noticing.
    pub fn can_end(&self) -> bool {
        self.threads.values().all(|(thread, _)| thread.can_be_left())
    }

    /// Whether all traced threads of a process have stopped for job control.
    pub fn is_suspended(&self, pid: u32) -> bool {
        self.threads.values().all(|(thread, _)| thread.task().pid != pid || thread.is_suspended())
    }
}
