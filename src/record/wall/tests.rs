//! The ledger against made-up switches, whose times are known.

use super::holders::Lock;
use super::{Ledger, Place};
use crate::profile::StackId;
use crate::sampler::stream::ThreadState::{self, Ready, Running, Waiting};
use crate::sampler::stream::{LockSign, Task, ThreadEvent};

const MS: u64 = 1_000_000;
const WAITER: Task = Task { pid: 10, tid: 10 };
const HOLDERS: [Task; 2] = [Task { pid: 10, tid: 11 }, Task { pid: 10, tid: 12 }];
const FUTEX: u64 = 0x1000;

fn place(stack: u32) -> Place {
    Place { stack: StackId(stack), ..Place::default() }
}

/// All its threads are running at time 0.
fn ledger() -> Ledger {
    let mut ledger = Ledger::new(MS, true, false, 1000 * MS);
    ledger.set_sampling(true, 0);
    for task in [WAITER, HOLDERS[0], HOLDERS[1]] {
        ledger.born(task, 0);
        ledger.take(task, 0, ThreadEvent::Switched(Running));
    }
    ledger
}

/// `seen` is `None` if no sample catches the wait.
fn wait(ledger: &mut Ledger, start: u64, end: u64, seen: Option<Place>, meanwhile: impl FnOnce(&mut Ledger)) {
    ledger.take(WAITER, start, ThreadEvent::Switched(Waiting));
    if seen.is_some() {
        ledger.waits(WAITER, start + 1, seen);
    }
    meanwhile(ledger);
    ledger.take(WAITER, end, ThreadEvent::Switched(Running));
}

fn charged(ledger: &Ledger, state: ThreadState, stack: Option<u32>) -> u64 {
    let charges = ledger.charges.iter().filter(|charge| charge.task == WAITER && charge.state == state);
    charges.filter(|charge| charge.place.as_ref().map(|place| place.stack.0) == stack).map(|charge| charge.weight).sum()
}

fn blamed(ledger: &Ledger, holder: Option<u32>) -> u64 {
    let waits = ledger.charges.iter().filter(|charge| charge.task == WAITER && charge.state == Waiting);
    waits.filter(|charge| charge.holder.map(|stack| stack.0) == holder).map(|charge| charge.weight).sum()
}

#[test]
fn the_time_from_a_wake_up_to_the_next_turn_is_ready_time() {
    let mut ledger = ledger();
    wait(&mut ledger, 0, 50 * MS, Some(place(5)), |_| ());
    ledger.take(WAITER, 51 * MS, ThreadEvent::QueuedInAll(8 * MS));
    assert_eq!([Waiting, Ready].map(|state| charged(&ledger, state, Some(5))), [42 * MS, 8 * MS]);
}

#[test]
fn a_preemption_goes_to_the_work_that_it_broke() {
    let mut ledger = ledger();
    ledger.take(WAITER, MS, ThreadEvent::Switched(Ready));
    ledger.take(WAITER, 4 * MS, ThreadEvent::Switched(Running));
    ledger.ran(WAITER, 5 * MS, place(6), MS);
    ledger.take(WAITER, 5 * MS, ThreadEvent::QueuedInAll(3 * MS));
    ledger.set_sampling(false, 5 * MS);
    assert_eq!([Ready, Waiting].map(|state| charged(&ledger, state, Some(6))), [3 * MS, 0]);
}

#[test]
fn stolen_time_is_ready_time_and_not_the_kernels() {
    for excludes_kernel in [false, true] {
        let mut ledger = Ledger::new(MS, true, excludes_kernel, 1000 * MS);
        ledger.set_sampling(true, 0);
        ledger.take(WAITER, 0, ThreadEvent::Switched(Running));
        // Of each 10 ms, 5 are sampled, 2 more are in its CPU time, and 3 are stolen.
        for round in 0..200 {
            ledger.take(WAITER, round * 10 * MS, ThreadEvent::RanInAll((900 + round * 7) * MS));
            (1..=5).for_each(|step| ledger.ran(WAITER, (round * 10 + step) * MS, place(6), MS));
        }
        ledger.set_sampling(false, 2000 * MS);
        let [stolen, in_kernel] = [charged(&ledger, Ready, Some(6)), charged(&ledger, Running, None)].map(|ns| ns / MS);
        assert!((585..=600).contains(&stolen), "{stolen}");
        assert!(if excludes_kernel { (400..=415).contains(&in_kernel) } else { in_kernel == 0 }, "{in_kernel}");
    }
}

#[test]
fn short_waits_that_no_sample_saw_never_go_to_a_long_one() {
    let mut ledger = ledger();
    for round in 0..100 {
        let start = round * 21 * MS;
        wait(&mut ledger, start, start + MS / 10, (round % 10 == 0).then(|| place(5)), |_| ());
        wait(&mut ledger, start + MS, start + 21 * MS, Some(place(6)), |_| ());
        ledger.take(WAITER, start + 21 * MS, ThreadEvent::QueuedInAll(0));
    }
    ledger.set_sampling(false, 2100 * MS);
    assert_eq!([Some(5), Some(6), None].map(|stack| charged(&ledger, Waiting, stack)), [10 * MS, 2000 * MS, 0]);
}

#[test]
fn a_long_wait_that_no_sample_saw_goes_to_no_other() {
    let mut ledger = ledger();
    wait(&mut ledger, 0, 100 * MS, None, |_| ());
    wait(&mut ledger, 100 * MS, 200 * MS, Some(place(5)), |_| ());
    ledger.set_sampling(false, 200 * MS);
    assert_eq!([Some(5), None].map(|stack| charged(&ledger, Waiting, stack)), [100 * MS; 2]);
}

/// The first holder works for 90 ms of the wait, and the second for 10. `sign` is asked at each millisecond.
fn blame(owner_word: Option<usize>, sign: impl Fn(u64, Task) -> Option<LockSign>) -> [u64; 3] {
    let lock = Some(Lock { pid: WAITER.pid, address: FUTEX, owner_word, has_wakers: owner_word.is_none() });
    let mut ledger = ledger();
    wait(&mut ledger, 0, 100 * MS, Some(Place { lock, ..place(5) }), |ledger| {
        for time in 0..100 {
            let holder = HOLDERS[usize::from(time >= 90)];
            // Both are at work all the time, so that only the lock tells them apart.
            HOLDERS.iter().for_each(|&task| ledger.ran(task, time * MS + MS / 2, place(task.tid), MS));
            let at = if owner_word.is_some() { time * MS } else { (time + 1) * MS };
            sign(time, holder).into_iter().for_each(|sign| ledger.add_sign(WAITER.pid, FUTEX, at, sign));
        }
    });
    ledger.set_sampling(false, 100 * MS);
    [Some(11), Some(12), None].map(|holder| (blamed(&ledger, holder) + MS / 2) / MS)
}

#[test]
fn a_lock_is_blamed_on_its_owner_at_each_moment() {
    assert_eq!(blame(Some(0), |_, holder| Some(LockSign::Words { words: [holder.tid, 1, 0], age: 0 })), [90, 10, 0]);
}

#[test]
fn a_lock_without_an_owner_is_blamed_on_each_waker_in_turn() {
    let woke = |time, Task { tid, .. }| [89, 99].contains(&time).then_some(LockSign::Woke { tid, since: 0 });
    assert_eq!(blame(None, woke), [90, 10, 0]);
}

#[test]
fn no_holder_is_guessed() {
    assert_eq!(blame(None, |_, _| None), [0, 0, 100]);
    assert_eq!(blame(Some(0), |_, _| Some(LockSign::Words { words: [77, 11, 12], age: 0 })), [0, 0, 100]);
}
