//! Accounts for all of each thread's time, and charges it to the stacks that were sampled. It does no I/O.
//!
//! With switch records, the ledger times every stretch itself. A tracer has none, and sends it the times.

mod charging;
mod traced;
mod turns;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use self::turns::Turns;
use super::holders::Holders;
use super::lengths::{Lengths, Owed};
use super::{Charge, Place};
use crate::profile::StackId;
use crate::sampler::stream::{LockSign, Task, ThreadEvent, ThreadState};

struct Wait {
    time: Range<u64>,
    /// Up to here it is in the profile.
    charged_until: u64,
    place: Option<Place>,
    is_for_tracer: bool,
}

#[derive(Default)]
struct Thread {
    /// Since when. `None` until the first switch.
    state: Option<(ThreadState, u64)>,
    /// Its end is as far as it is known to have lasted.
    wait: Option<Wait>,
    /// Waits whose time in the run queue isn't known yet.
    ended: Vec<Wait>,
    /// All its time in the run queue that has been accounted for. `None` until that is first read.
    queued: Option<u64>,
    /// Time without a CPU in the middle of its work, for its next sample.
    preempted: u64,
    turns: Turns,
    last_place: Option<Place>,
    /// It stands in for `last_place` in a thread that never runs long enough to be sampled.
    first_wait: Option<Place>,
    lengths: Lengths,
    /// Lock waits whose holder no sample showed, by their stack and length, for the next such wait that has one.
    unblamed: FxHashMap<(StackId, u32), (Place, u64)>,
}

pub struct Ledger {
    period: u64,
    has_switches: bool,
    excludes_kernel: bool,
    /// How long a wait for a lock is kept back for its waker.
    patience: u64,
    is_sampling: bool,
    threads: FxHashMap<Task, Thread>,
    holders: Holders,
    /// The thread ids, which are all that a lock knows.
    tids: FxHashSet<u32>,
    next_pieces: u64,
    next_forgetting: u64,
    /// All time that switches have shown.
    pub total: u64,
    pub charges: Vec<Charge>,
}

impl Ledger {
    pub fn new(period: u64, has_switches: bool, excludes_kernel: bool, patience: u64) -> Self {
        let (threads, tids, next_pieces, next_forgetting, total, charges) = Default::default();
        let (is_sampling, holders) = (!has_switches, Holders::new(!has_switches));
        Self {
            period,
            has_switches,
            excludes_kernel,
            patience,
            is_sampling,
            threads,
            holders,
            tids,
            next_pieces,
            next_forgetting,
            total,
            charges,
        }
    }

    fn with_thread(&mut self, task: Task, work: impl FnOnce(&mut Self, &mut Thread)) {
        if self.is_sampling {
            let mut thread = self.threads.remove(&task).unwrap_or_default();
            self.tids.insert(task.tid);
            work(self, &mut thread);
            self.threads.insert(task, thread);
        }
    }

    fn charge(
        &mut self,
        task: Task,
        state: ThreadState,
        place: Option<&Place>,
        time: u64,
        weight: u64,
        is_timed: bool,
    ) {
        let charge = || Charge { task, state, place: place.cloned(), holder: None, time, weight, is_timed };
        self.charges.extend((weight > 0).then(charge));
    }

    /// A new thread is ready until its first turn.
    pub fn born(&mut self, task: Task, time: u64) {
        if self.has_switches {
            self.with_thread(task, |_, thread| {
                (thread.state, thread.queued) = (Some((ThreadState::Ready, time)), Some(0))
            });
        }
    }

    /// Takes the sample of a running thread, which the caller puts into the profile.
    pub fn ran(&mut self, task: Task, time: u64, place: Place, weight: u64) {
        self.with_thread(task, |ledger, thread| {
            if !ledger.has_switches {
                ledger.end_traced_wait(task, thread);
            } else {
                // The switch that began this was lost, or came before the recording.
                if thread.state.is_none_or(|(state, _)| state != ThreadState::Running) {
                    (thread.state, thread.wait) = (Some((ThreadState::Running, time.saturating_sub(weight))), None);
                    ledger.holders.woke_up(task.tid, time);
                }
                thread.preempted += thread.turns.add_sample(weight);
                ledger.switch(task, thread, ThreadState::Running, time, true);
            }
            ledger.holders.ran(task.tid, time, place.stack);
            ledger.charge(task, ThreadState::Ready, Some(&place), time, std::mem::take(&mut thread.preempted), false);
            thread.last_place = Some(place);
        });
    }

    /// Takes the sample of a waiting thread. `place` is `None` if its stack couldn't be read.
    pub fn waits(&mut self, task: Task, time: u64, place: Option<Place>) {
        self.with_thread(task, |ledger, thread| {
            if !ledger.has_switches {
                ledger.end_traced_wait(task, thread);
                thread.wait = Some(Wait { time: time..time, charged_until: time, place: None, is_for_tracer: false });
                thread.last_place.clone_from(&place);
            }
            match &mut thread.wait {
                // The tracer has broken the wait before this one, to read its registers.
                Some(Wait { is_for_tracer: true, .. }) => {
                    thread.ended.last_mut().into_iter().for_each(|wait| wait.place.clone_from(&place))
                }
                Some(wait) => {
                    if let Some(place) = place.as_ref().filter(|_| ledger.has_switches) {
                        thread.first_wait.get_or_insert_with(|| place.clone());
                        ledger.holders.woke_up(task.tid, time);
                        ledger.holders.waits(task.tid, wait.time.start, place.stack, place.lock);
                    }
                    wait.place = place;
                }
                None => {}
            }
        });
    }

    pub fn take(&mut self, task: Task, time: u64, event: ThreadEvent) {
        self.with_thread(task, |ledger, thread| match event {
            ThreadEvent::Switched(state) => ledger.switch(task, thread, state, time, false),
            ThreadEvent::QueuedInAll(total) => {
                let after_waits = thread.queued.map_or(0, |known| total.saturating_sub(known));
                thread.queued = Some(thread.queued.unwrap_or(0).max(total));
                ledger.settle(task, thread, after_waits);
            }
            ThreadEvent::RanInAll(total) => {
                if thread.state.is_some_and(|(state, _)| state == ThreadState::Running) {
                    ledger.switch(task, thread, ThreadState::Running, time, true);
                }
                thread.turns.compare(total, ledger.period);
                ledger.charge_kernel_time(task, thread, time);
            }
            ThreadEvent::Held => thread.wait.iter_mut().for_each(|wait| wait.is_for_tracer = true),
            ThreadEvent::StillWaiting(length) => ledger.extend_traced_wait(task, thread, time, length),
            ThreadEvent::WasReady(length) => {
                ledger.charge(task, ThreadState::Ready, thread.last_place.as_ref(), time, length, false)
            }
        });
    }

    pub fn add_sign(&mut self, pid: u32, address: u64, time: u64, sign: LockSign) {
        self.holders.add_sign(pid, address, time, sign);
    }

    /// `is_same_turn` is false for a real switch, which says nothing about the time before if it repeats a state.
    fn switch(&mut self, task: Task, thread: &mut Thread, state: ThreadState, time: u64, is_same_turn: bool) {
        let old = thread.state.replace((state, time)).filter(|&(old, _)| old != state || is_same_turn);
        let length = old.map_or(0, |(_, since)| time.saturating_sub(since));
        let wait = thread.wait.take();
        self.holders.woke_up(task.tid, time);
        match (old.map(|(old, _)| old), wait) {
            (Some(ThreadState::Running), _) => {
                self.total += length;
                thread.turns.add(length);
            }
            (Some(ThreadState::Ready), _) => {
                (self.total, thread.preempted) = (self.total + length, thread.preempted + length);
                thread.queued = thread.queued.map(|queued| queued + length);
            }
            (Some(ThreadState::Waiting), Some(wait)) if !wait.is_for_tracer => {
                thread.ended.push(Wait { time: wait.time.start..time.max(wait.charged_until), ..wait });
            }
            _ => {}
        }
        if state == ThreadState::Waiting {
            thread.wait = Some(Wait { time: time..time, charged_until: time, place: None, is_for_tracer: false });
        }
    }

    /// A clock that leaves the kernel out takes no sample there.
    fn charge_kernel_time(&mut self, task: Task, thread: &mut Thread, time: u64) {
        if self.excludes_kernel {
            self.charge(task, ThreadState::Running, None, time, thread.turns.take_kernel_time(self.period), true);
        }
    }

    /// Charges all that is left of a thread's time.
    pub fn end_thread(&mut self, task: Task, time: u64) {
        let Some(mut thread) = self.threads.remove(&task) else { return };
        let thread = &mut thread;
        match thread.state {
            _ if !self.has_switches => self.end_traced_wait(task, thread),
            // It may be a thread that isn't sampled.
            Some((ThreadState::Ready, _)) if thread.last_place.is_none() => {}
            Some((state, _)) => {
                let other = if state == ThreadState::Running { ThreadState::Ready } else { ThreadState::Running };
                self.switch(task, thread, other, time, false);
            }
            None => {}
        }
        self.charge_kernel_time(task, thread, time);
        self.settle(task, thread, 0);
        for (owed, place) in thread.lengths.take_rest() {
            self.charge_owed(task, owed, place.as_ref(), time);
        }
        for (place, waiting) in std::mem::take(&mut thread.unblamed).into_values() {
            self.charge_owed(task, Owed { waiting, ready: 0 }, Some(&place), time);
        }
        let place = thread.last_place.as_ref().or(thread.first_wait.as_ref());
        self.charge(task, ThreadState::Ready, place, time, thread.preempted + thread.turns.stolen, false);
        self.tids.remove(&task.tid);
    }

    /// Nothing that the old program is owed may go to the new one. A thread that calls exec takes its process's id.
    pub fn exec(&mut self, task: Task, time: u64) {
        let is_running =
            |(_, thread): &(_, &Thread)| thread.state.is_some_and(|(state, _)| state == ThreadState::Running);
        let callers: Vec<_> = self
            .threads
            .iter()
            .filter(|(other, _)| other.pid == task.pid)
            .filter(is_running)
            .map(|(task, thread)| (*task, thread.queued))
            .collect();
        if let [(caller, queued)] = *callers {
            self.end_thread(caller, time);
            self.with_thread(task, |_, thread| {
                (thread.state, thread.queued) = (Some((ThreadState::Running, time)), queued)
            });
        }
    }

    /// Turning it off charges all that is left.
    pub fn set_sampling(&mut self, is_sampling: bool, time: u64) {
        if !is_sampling {
            let tasks: Vec<_> = self.threads.keys().copied().collect();
            tasks.into_iter().for_each(|task| self.end_thread(task, time));
            self.holders = Holders::new(!self.has_switches);
        }
        self.is_sampling = is_sampling || !self.has_switches;
    }

    /// For a new profile of the same threads, in which the old stacks mean nothing.
    pub fn forget_places(&mut self) {
        for thread in self.threads.values_mut() {
            let wait = thread.wait.take().map(|wait| Wait { place: None, ..wait });
            *thread = Thread { state: thread.state, queued: thread.queued, wait, ..Thread::default() };
        }
        (self.holders, self.total) = (Holders::new(!self.has_switches), 0);
    }
}
