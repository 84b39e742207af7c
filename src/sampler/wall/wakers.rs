//! Finds out which thread wakes the waiters of a lock that has no recorded owner.
//!
//! The kernel tells that only to root. But a thread's own breakpoints need no privilege, and a lock is woken through
//! code or memory that its waiters show. Each hit costs the thread some microseconds, so a busy lock is watched in turns.

use rustc_hash::FxHashMap;

use crate::counter::{Descriptor, Pace, Place, Request, Ring, Sampling, Start, sample_field};
use crate::event::{Encoding, Levels};
use crate::host;
use crate::sampler::ring::decode::word;
use crate::sampler::stream::{Body, LockSign, Record, Task, Trap, now, registers};
use crate::sampler::waits::woken_futex;

/// A CPU has four breakpoints, and `--calls` or a debugger may want one.
const MOST_TRAPS: usize = 3;
/// Each takes locked memory and descriptors.
const MOST_THREADS: usize = 512;
const RING_BYTES: usize = 8 << 10;
/// A process may have a hit this often on average, which slows one thread by a few percent...
const NANOSECONDS_PER_HIT: u64 = 250_000;
/// ...and use up the hits of this much time at once.
const SAVED_NS: u64 = 100_000_000;

struct Process {
    traps: Vec<Trap>,
    /// Since when its traps have been on. `None` while they rest.
    since: Option<u64>,
    spent_until: u64,
}

struct Thread {
    task: Task,
    /// The first owns the ring.
    breakpoints: Vec<(Trap, Descriptor)>,
    ring: Ring,
}

#[derive(Default)]
pub struct Wakers {
    processes: FxHashMap<u32, Process>,
    threads: FxHashMap<u32, Thread>,
}

fn open(tid: u32, trap: Trap, is_on: bool) -> Option<Descriptor> {
    let sampling = Sampling {
        pace: Some(Pace::Period(1)),
        fields: sample_field::IDENTIFIER | sample_field::TIME | sample_field::REGS_USER,
        registers: registers::CALL_REGISTERS,
        ..Sampling::default()
    };
    let encoding = match trap {
        Trap::Call(address) => Encoding::execution_of(address.wrapping_sub(registers::CALL_LEAD_BYTES)),
        Trap::Write(address) if cfg!(target_arch = "x86_64") => Encoding::writes_to(address),
        // Elsewhere an atomic write may be a loop that each trap sends back to its start.
        Trap::Write(_) => return None,
    };
    let start = if is_on { Start::Running } else { Start::Stopped };
    Request { start, sampling, ..Request::new(encoding, Levels::USER) }.open(&Place::task(tid), None).ok()
}

impl Wakers {
    pub fn add_trap(&mut self, pid: u32, trap: Trap, threads: impl Iterator<Item = Task>) {
        let new = || Process { traps: Vec::new(), since: Some(now()), spent_until: 0 };
        let process = self.processes.entry(pid).or_insert_with(new);
        if process.traps.len() < MOST_TRAPS && !process.traps.contains(&trap) {
            process.traps.push(trap);
            threads.for_each(|task| self.add_thread(task));
        }
    }

    /// Sets the traps of its process that the thread lacks. Where that fails, its wake-ups stay unseen.
    pub fn add_thread(&mut self, task: Task) {
        let Some(Process { traps, since, .. }) = self.processes.get(&task.pid) else { return };
        for &trap in traps {
            let has_room = self.threads.len() < MOST_THREADS;
            let opened = || open(task.tid, trap, since.is_some());
            match self.threads.get_mut(&task.tid) {
                Some(Thread { breakpoints, .. }) if breakpoints.iter().all(|(set, _)| *set != trap) => {
                    let shared = opened().filter(|new| new.share_ring_of(&breakpoints[0].1).is_ok());
                    breakpoints.extend(shared.map(|new| (trap, new)));
                }
                None if has_room => {
                    let Some(first) = opened() else { continue };
                    let Ok(ring) = Ring::map(&first, RING_BYTES.max(host::page_bytes())) else { return };
                    self.threads.insert(task.tid, Thread { task, breakpoints: vec![(trap, first)], ring });
                }
                _ => {}
            }
        }
    }

    /// Call [`Self::take_records`] first, for its last wake-up.
    pub fn forget_thread(&mut self, tid: u32) {
        let Some(Thread { task: Task { pid, .. }, .. }) = self.threads.remove(&tid) else { return };
        if pid == tid && self.threads.values().all(|thread| thread.task.pid != pid) {
            self.forget_process(pid);
        }
    }

    pub fn forget_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// The traps are set again as threads are added.
    pub fn close(&mut self) {
        self.threads.clear();
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        let (time, mut records) = (now(), Vec::new());
        for Thread { task, breakpoints, ring } in self.threads.values_mut().filter(|thread| !thread.ring.is_empty()) {
            let Some(process) = self.processes.get_mut(&task.pid) else { continue };
            let sign = LockSign::Woke { tid: task.tid, since: process.since.unwrap_or(time) };
            ring.drain(|_, _, body| {
                process.spent_until = process.spent_until.max(time.saturating_sub(SAVED_NS)) + NANOSECONDS_PER_HIT;
                let found = woken(breakpoints, body);
                records.extend(
                    found.map(|(time, address)| Record { time, body: Body::Lock { pid: task.pid, address, sign } }),
                );
            });
        }
        for (&pid, process) in &mut self.processes {
            let should_be_on = process.spent_until + if process.since.is_some() { 0 } else { SAVED_NS / 2 } < time;
            if should_be_on != process.since.is_some() {
                let breakpoints = self
                    .threads
                    .values()
                    .filter(|thread| thread.task.pid == pid)
                    .flat_map(|thread| &thread.breakpoints);
                // This fails only for a thread that has ended.
                breakpoints.for_each(|(_, breakpoint)| drop(breakpoint.set_enabled(should_be_on)));
                process.since = should_be_on.then(now);
            }
        }
        records
    }
}

/// The time of a hit, and the futex that it wakes. A hit has an id, a time, the registers' ABI and three registers.
fn woken(breakpoints: &[(Trap, Descriptor)], hit: &[u8]) -> Option<(u64, u64)> {
    let [id, time, _, first, second, third] = [0, 1, 2, 3, 4, 5].map(|index| word(hit, index));
    let address = match breakpoints.iter().find(|(_, breakpoint)| Some(breakpoint.id()) == id)?.0 {
        Trap::Write(address) => address,
        Trap::Call(_) => {
            let [number, address, operation] = registers::call_from_sample([first?, second?, third?]);
            woken_futex(number.cast_signed(), address, operation)?
        }
    };
    Some((time?, address))
}
