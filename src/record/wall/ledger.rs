//! Accounts for all of each thread's time, and charges it to the stacks that were sampled. It does no I/O.
//!
//! With switch records, the ledger times every stretch itself. A tracer has none, and sends it the times.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::holders::Holders;
use super::lengths::{Lengths, Owed, class_of};
use super::{Charge, Place};
use crate::profile::StackId;
use crate::sampler::stream::{LockSign, Task, ThreadEvent, ThreadState};

/// A wait is written in pieces, so that any part of the recording has its share. All threads together get one in this time...
const NS_PER_PIECE: u64 = 500_000;
/// ...and each at most this often.
const SHORTEST_PIECE_NS: u64 = 10_000_000;
/// The end of a wait that goes on may turn out to have been time in the run queue.
const HELD_BACK_NS: u64 = 100_000_000;
/// An unsampled wait of more periods than this was no matter of chance, so no other can stand for it.
const LONGEST_MISSED: u64 = 64;
/// Time is owed to a later sample for this many periods at most.
const MOST_OWED: u64 = 500;
/// In a wait of more periods than this, a holder that no sample shows is unknown.
const LONGEST_UNSAMPLED_HOLD: u64 = 8;
const FORGETTING_INTERVAL_NS: u64 = 250_000_000;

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
    /// Time on a CPU, less the weights of its samples.
    unsampled_running: i64,
    last_place: Option<Place>,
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
        let (threads, holders, tids, next_pieces, next_forgetting, total, charges) = Default::default();
        let is_sampling = !has_switches;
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
                thread.unsampled_running -= weight.cast_signed();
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
                (self.total, thread.unsampled_running) =
                    (self.total + length, thread.unsampled_running + length.cast_signed());
                self.charge_kernel_time(task, thread, time);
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

    /// A clock that leaves the kernel out takes no sample there. Each CPU may also hold part of a period, which is no such time.
    fn charge_kernel_time(&mut self, task: Task, thread: &mut Thread, time: u64) {
        const PERIODS_IN_DOUBT: u64 = 4;
        let surplus = thread.unsampled_running - (PERIODS_IN_DOUBT * self.period).cast_signed();
        if self.excludes_kernel && surplus > self.period.cast_signed() {
            thread.unsampled_running -= surplus;
            self.charge(task, ThreadState::Running, None, time, surplus.cast_unsigned(), true);
        }
    }

    /// Charges the waits that have ended. Together they were followed by `ready` in the run queue.
    fn settle(&mut self, task: Task, thread: &mut Thread, mut ready: u64) {
        let mut ended = std::mem::take(&mut thread.ended);
        // Each gets an equal part, as far as its length allows.
        ended.sort_by_key(|wait| wait.time.end - wait.charged_until);
        for (left, mut wait) in (1..=ended.len() as u64).rev().zip(ended) {
            let (length, end) = (wait.time.end - wait.time.start, wait.time.end);
            let own = Owed { ready: (ready / left).min(end - wait.charged_until), waiting: 0 };
            (ready, wait.time.end) = (ready - own.ready, end - own.ready);
            self.total += own.ready;
            let (owed, place) = match wait.place.clone() {
                None if length <= LONGEST_MISSED * self.period => {
                    let own = Owed { waiting: wait.time.end - wait.charged_until, ..own };
                    self.total += own.waiting;
                    thread.lengths.add_unsampled(length, own, MOST_OWED * self.period).unwrap_or_default()
                }
                place => {
                    let others =
                        place.as_ref().map(|place| thread.lengths.add_sampled(length, place)).unwrap_or_default();
                    self.charge_wait(task, thread, &mut wait, end, u64::MAX, others.waiting);
                    (Owed { waiting: 0, ready: own.ready + others.ready }, place)
                }
            };
            self.charge_owed(task, owed, place.as_ref(), end);
        }
    }

    fn charge_owed(&mut self, task: Task, owed: Owed, place: Option<&Place>, time: u64) {
        self.charge(task, ThreadState::Waiting, place, time, owed.waiting, false);
        self.charge(task, ThreadState::Ready, place, time, owed.ready, false);
    }

    fn piece_length(&self) -> u64 {
        (self.threads.len() as u64 * NS_PER_PIECE).max(SHORTEST_PIECE_NS).max(self.period)
    }

    /// Charges the wait up to `until`, and with its last piece the `others` that it stands for. A sign of its lock's
    /// holder counts up to `last_sign`.
    fn charge_wait(
        &mut self,
        task: Task,
        thread: &mut Thread,
        wait: &mut Wait,
        last_sign: u64,
        until: u64,
        others: u64,
    ) {
        let until = until.min(wait.time.end).max(wait.charged_until);
        let mut others = Some(others).filter(|&others| others > 0);
        while wait.charged_until < until || others.is_some() {
            let piece = wait.charged_until..until.min(wait.charged_until + self.piece_length());
            let (length, more) = (piece.end - piece.start, others.take_if(|_| piece.end == until).unwrap_or(0));
            (wait.charged_until, self.total) = (piece.end, self.total + length);
            let middle = piece.start.midpoint(piece.end);
            let Some((place, lock)) = wait.place.as_ref().and_then(|place| Some((place, place.lock?))) else {
                self.charge(task, ThreadState::Waiting, wait.place.as_ref(), middle, length + more, more == 0);
                continue;
            };
            let is_watched = |tid| tid != task.tid && self.tids.contains(&tid);
            let blame = self.holders.blame(lock, wait.time.start..last_sign, piece, is_watched);
            let (known, whole) = (blame.stacks.values().sum::<u64>(), wait.time.end - wait.time.start);
            let is_short = whole <= LONGEST_UNSAMPLED_HOLD * self.period;
            let blamed = known + if is_short || known >= blame.unsampled { blame.unsampled } else { 0 };
            let blamed = scaled(length + more, blamed, length);
            self.charge(task, ThreadState::Waiting, Some(place), middle, length + more - blamed, more == 0);

            let key = (place.stack, class_of(whole));
            let mut owed = blamed + thread.unblamed.remove(&key).map_or(0, |(_, owed)| owed);
            if known == 0 && owed > 0 && owed <= MOST_OWED * self.period {
                thread.unblamed.insert(key, (place.clone(), owed));
                continue;
            }
            let (is_timed, mut left) = (owed <= length, known);
            for (holder, part) in blame.stacks {
                let weight = scaled(owed, part, left);
                (owed, left) = (owed - weight, left - part);
                let (state, place) = (ThreadState::Waiting, Some(place.clone()));
                self.charges.extend((weight > 0).then_some(Charge {
                    task,
                    state,
                    place,
                    holder: Some(holder),
                    time: middle,
                    weight,
                    is_timed,
                }));
            }
            self.charge(task, ThreadState::Waiting, Some(place), middle, owed, false);
        }
    }

    /// The tracer's first time for a wait is from before its sample.
    fn extend_traced_wait(&mut self, task: Task, thread: &mut Thread, time: u64, length: u64) {
        let wait = thread.wait.get_or_insert(Wait {
            time: time..time,
            charged_until: time,
            place: None,
            is_for_tracer: false,
        });
        if wait.time.is_empty() {
            let start = time.saturating_sub(length);
            (wait.time, wait.charged_until) = (start..start, start);
            if let Some(place) = &wait.place {
                self.holders.waits(task.tid, start, place.stack, place.lock);
            }
        }
        wait.time.end += length;
    }

    /// It may have lasted until just before the next look.
    fn end_traced_wait(&mut self, task: Task, thread: &mut Thread) {
        let Some(mut wait) = thread.wait.take() else { return };
        let end = wait.time.end;
        self.holders.woke_up(task.tid, end);
        self.charge_wait(task, thread, &mut wait, end + self.period, end, 0);
    }

    /// Charges the waits that go on, as far as nothing later can change them.
    pub fn advance(&mut self, now: u64) {
        if now < self.next_pieces {
            return;
        }
        self.next_pieces = now + self.piece_length();
        let tasks: Vec<_> = self
            .threads
            .iter()
            .filter(|(_, thread)| thread.state.is_some() || thread.wait.is_some())
            .map(|(task, _)| *task)
            .collect();
        let (mut oldest, mut awaited) = (now.saturating_sub(4 * HELD_BACK_NS), FxHashSet::default());
        for task in tasks {
            self.with_thread(task, |ledger, thread| {
                if thread.state.is_some_and(|(state, _)| state == ThreadState::Running) && thread.last_place.is_some() {
                    ledger.switch(task, thread, ThreadState::Running, now, true);
                }
                let Some(mut wait) = thread.wait.take_if(|wait| !wait.is_for_tracer) else { return };
                let lock = wait.place.as_ref().and_then(|place| place.lock);
                let held_back = match &wait.place {
                    None => HELD_BACK_NS.max(MOST_OWED * ledger.period),
                    Some(_) if lock.is_some_and(|lock| lock.has_wakers) => ledger.patience,
                    Some(_) => HELD_BACK_NS,
                };
                if ledger.has_switches {
                    wait.time.end = now.max(wait.time.end);
                }
                ledger.charge_wait(task, thread, &mut wait, now, now.saturating_sub(held_back), 0);
                if let Some(lock) = lock {
                    oldest = oldest.min(wait.charged_until);
                    awaited.insert((lock.pid, lock.address));
                }
                thread.wait = Some(wait);
            });
        }
        if now >= self.next_forgetting {
            self.next_forgetting = now + FORGETTING_INTERVAL_NS;
            let ended = self
                .threads
                .values()
                .flat_map(|thread| &thread.ended)
                .filter(|wait| wait.place.as_ref().is_some_and(|place| place.lock.is_some()));
            let oldest = ended.fold(oldest, |oldest, wait| oldest.min(wait.charged_until));
            self.holders.forget_before(oldest, |pid, address| awaited.contains(&(pid, address)));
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
        self.settle(task, thread, 0);
        for (owed, place) in thread.lengths.take_rest() {
            self.charge_owed(task, owed, place.as_ref(), time);
        }
        for (place, waiting) in std::mem::take(&mut thread.unblamed).into_values() {
            self.charge_owed(task, Owed { waiting, ready: 0 }, Some(&place), time);
        }
        self.charge(task, ThreadState::Ready, thread.last_place.as_ref(), time, thread.preempted, false);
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
            self.holders = Holders::default();
        }
        self.is_sampling = is_sampling || !self.has_switches;
    }

    /// For a new profile of the same threads, in which the old stacks mean nothing.
    pub fn forget_places(&mut self) {
        for thread in self.threads.values_mut() {
            let wait = thread.wait.take().map(|wait| Wait { place: None, ..wait });
            *thread = Thread { state: thread.state, queued: thread.queued, wait, ..Thread::default() };
        }
        (self.holders, self.total) = Default::default();
    }
}

/// `value` times `part` over `whole`, and at most `value`.
fn scaled(value: u64, part: u64, whole: u64) -> u64 {
    (u128::from(value) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
}
