//! Charges waits to their stacks, and a lock's to its holders too.

use rustc_hash::FxHashSet;

use super::{Ledger, Thread, Wait};
use crate::record::wall::lengths::{Owed, class_of};
use crate::record::wall::{Charge, Place};
use crate::sampler::stream::{Task, ThreadState};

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

impl Ledger {
    /// Charges the waits that have ended. Together they were followed by `ready` in the run queue.
    pub(super) fn settle(&mut self, task: Task, thread: &mut Thread, mut ready: u64) {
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

    pub(super) fn charge_owed(&mut self, task: Task, owed: Owed, place: Option<&Place>, time: u64) {
        self.charge(task, ThreadState::Waiting, place, time, owed.waiting, false);
        self.charge(task, ThreadState::Ready, place, time, owed.ready, false);
    }

    fn piece_length(&self) -> u64 {
        (self.threads.len() as u64 * NS_PER_PIECE).max(SHORTEST_PIECE_NS).max(self.period)
    }

    /// Charges the wait up to `until`, and with its last piece the `others` that it stands for. A sign of its lock's
    /// holder counts up to `last_sign`.
    pub(super) fn charge_wait(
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
}

/// `value` times `part` over `whole`, and at most `value`.
fn scaled(value: u64, part: u64, whole: u64) -> u64 {
    (u128::from(value) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
}
