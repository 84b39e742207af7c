//! Samples the waits of `--wall` where there are rings, without stopping anything.
//!
//! Switch records say exactly when each thread is off its CPU, but not where. So at each tick, the threads that have
//! blocked since the last are read through /proc, once for each wait. A thread that stays parked costs nothing more.

mod capture;
mod wakers;

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use self::capture::{Capture, Pause, WaitReader};
use self::wakers::Wakers;
use super::stream::{Body, Hint, Record, Task, ThreadEvent, ThreadState, now};
use super::ticks::Ticks;
use super::waits::Waits;
use crate::host::{self, RunState};

/// Reading waits takes at most one part in this many of the time...
const TIME_SHARE: u64 = 4;
/// ...but may use what it has saved over this long, as when a large pool parks.
const SAVED_NS: u64 = 1_000_000_000;
/// The rings have to be drained in between.
const LONGEST_LOOK_NS: u64 = 4_000_000;
/// So many threads keep their files in /proc open.
const MOST_OPEN_THREADS: usize = 256;

struct Thread {
    reader: WaitReader,
    /// The time of its latest switch. Records of different CPUs can arrive out of order.
    switched: u64,
    state: ThreadState,
}

impl Thread {
    fn is_waiting(&self) -> bool {
        self.state == ThreadState::Waiting
    }
}

pub struct Watcher {
    ticks: Ticks,
    /// `None` while sampling is off.
    due: Option<u64>,
    threads: FxHashMap<u32, Thread>,
    /// Those whose present wait has no sample yet.
    unsampled: FxHashSet<u32>,
    /// Those that have had a CPU since their totals were last read.
    active: FxHashSet<u32>,
    /// The work so far has used its share of the time up to here.
    spent_until: u64,
    waits: Waits,
    wakers: Wakers,
    /// The processes whose waits can't be unwound without a stop for their registers. `None` if nothing may be stopped.
    needs_registers: Option<FxHashSet<u32>>,
    unreadable: FxHashMap<u32, std::ffi::OsString>,
}

impl Watcher {
    pub fn new(period: u64, may_stop: bool) -> Self {
        let (threads, unsampled, active, waits, wakers, unreadable) = Default::default();
        let (ticks, needs_registers) = (Ticks::new(period, fastrand::u64(..)), may_stop.then(Default::default));
        Self {
            ticks,
            due: None,
            threads,
            unsampled,
            active,
            spent_until: 0,
            waits,
            wakers,
            needs_registers,
            unreadable,
        }
    }

    /// Switches have been reported since `since`. Gives the states that `tasks` had then.
    pub fn start(&mut self, since: u64, tasks: Vec<Task>) -> Vec<Record> {
        self.due = Some(self.ticks.after(now()));
        let mut records = vec![Record { time: since, body: Body::Sampling(true) }];
        for task in tasks {
            let Some(stat) = host::stat(task.tid).filter(|stat| !stat.is_exiting) else { continue };
            let state = if stat.state == RunState::Runnable { ThreadState::Running } else { ThreadState::Waiting };
            let events = std::iter::once(ThreadEvent::Switched(state)).chain(self.thread(task).reader.totals());
            records.extend(events.map(|event| Record { time: since, body: Body::Thread(task, event) }));
        }
        self.observe(&mut records);
        records
    }

    pub fn stop(&mut self) -> Vec<Record> {
        let mut records = self.conclude();
        records.push(Record { time: now(), body: Body::Sampling(false) });
        (self.due, self.threads, self.unsampled, self.waits) = Default::default();
        self.wakers.close();
        records
    }

    pub fn until_due(&self) -> Duration {
        self.due.map_or(Duration::MAX, |due| Duration::from_nanos(due.saturating_sub(now())))
    }

    fn thread(&mut self, task: Task) -> &mut Thread {
        let keeps_files = self.threads.len() < MOST_OPEN_THREADS;
        self.threads.entry(task.tid).or_insert_with(|| {
            self.wakers.add_thread(task);
            Thread { reader: WaitReader::new(task, keeps_files), switched: 0, state: ThreadState::Ready }
        })
    }

    /// Takes note of new records from the rings and the tracer, and adds the wake-ups.
    pub fn observe(&mut self, records: &mut Vec<Record>) {
        if self.due.is_none() {
            return;
        }
        records.extend(self.wakers.take_records());
        records.sort_by_key(|record| record.time);
        for Record { time, body } in records {
            match body {
                Body::Thread(task, ThreadEvent::Switched(state)) => self.switched(*task, *state, *time),
                Body::Sample(sample) if sample.wait.is_some() => {
                    self.thread(sample.task).reader.take_registers(sample, *time)
                }
                Body::Thread(task, ThreadEvent::Held) => {
                    if let Some(thread) = self.threads.get_mut(&task.tid) {
                        thread.reader.note_pause(*time, Pause::Stopped);
                    }
                }
                Body::Exec { task, .. } => {
                    self.forget(task.tid);
                    self.wakers.forget_process(task.pid);
                    self.needs_registers.iter_mut().for_each(|processes| _ = processes.remove(&task.pid));
                }
                Body::Exit(task) => self.forget(task.tid),
                _ => {}
            }
        }
    }

    fn switched(&mut self, task: Task, state: ThreadState, time: u64) {
        let thread = self.thread(task);
        if state == ThreadState::Waiting {
            thread.reader.note_pause(time, Pause::Blocked);
        }
        if time < thread.switched {
            return;
        }
        thread.switched = time;
        let has_woken = std::mem::replace(&mut thread.state, state) == ThreadState::Waiting;
        if has_woken || state == ThreadState::Running {
            self.active.insert(task.tid);
        }
        if has_woken {
            self.unsampled.remove(&task.tid);
            self.waits.end(task.tid);
        }
        if state == ThreadState::Waiting {
            self.unsampled.insert(task.tid);
        }
    }

    fn forget(&mut self, tid: u32) {
        self.threads.remove(&tid);
        self.unsampled.remove(&tid);
        self.waits.end(tid);
        self.wakers.forget_thread(tid);
    }

    /// The work of one tick. `stop` asks the tracer for a thread's registers, and says whether they will come.
    pub fn look(&mut self, mut stop: impl FnMut(Task) -> bool) -> Vec<Record> {
        let (started, mut records) = (now(), Vec::new());
        self.waits.read_owners(&mut records);
        // Where there isn't time for all, a wait's chance grows with its length.
        let mut waiting: Vec<_> = self.unsampled.iter().copied().collect();
        let age = |tid: &u32| self.threads.get(tid).map_or(0, |thread| started.saturating_sub(thread.switched));
        waiting.sort_by_cached_key(|tid| std::cmp::Reverse(fastrand::u64(..=age(tid))));
        let allowed = (started.saturating_sub(self.spent_until) / TIME_SHARE).min(LONGEST_LOOK_NS);
        for tid in waiting.into_iter().take_while(|_| now() - started < allowed) {
            self.sample(tid, &mut stop, &mut records);
        }
        let ended = now();
        self.spent_until = self.spent_until.max(started.saturating_sub(SAVED_NS)) + (ended - started) * TIME_SHARE;
        self.due = Some(self.ticks.after(ended));
        records
    }

    fn sample(&mut self, tid: u32, stop: &mut impl FnMut(Task) -> bool, records: &mut Vec<Record>) {
        let Some(Thread { reader, .. }) = self.threads.get_mut(&tid) else { return };
        let task = reader.task();
        let needs_registers = self.needs_registers.as_ref().is_some_and(|processes| processes.contains(&task.pid));
        self.unsampled.remove(&tid);
        let stop = || {
            // The stop ends this part of the wait, so a lock's owner is read before it.
            if let Some(call) = host::blocked_call(tid) {
                self.waits.describe(task, &call, false);
                self.waits.read_owners(records);
            }
            stop(task)
        };
        if needs_registers && reader.ask_for_registers(stop) {
            return;
        }
        match reader.capture(&mut self.waits) {
            Capture::Sampled(record) => {
                records.push(record);
                self.waits.read_owners(records);
            }
            Capture::Moved => {}
            Capture::Unreadable => {
                _ = self.unreadable.entry(task.pid).or_insert_with(|| host::name(task.pid).unwrap_or_default())
            }
            Capture::Gone => self.forget(tid),
        }
    }

    /// The records that end a batch.
    pub fn conclude(&mut self) -> Vec<Record> {
        let mut records = Vec::new();
        for tid in std::mem::take(&mut self.active) {
            // The wait that the tracer has broken is settled once its sample has come.
            let Some(thread) = self.threads.get(&tid).filter(|thread| !thread.reader.awaits_stop()) else { continue };
            let (task, totals, time) = (thread.reader.task(), thread.reader.totals(), now());
            records.extend(totals.map(|event| Record { time, body: Body::Thread(task, event) }));
            self.active.extend((thread.state == ThreadState::Running).then_some(tid));
        }
        records.extend(self.due.map(|_| Record { time: now(), body: Body::Sampling(true) }));
        records
    }

    pub fn take_hint(&mut self, hint: &Hint) {
        let tid = match *hint {
            Hint::NeedsRegisters(task) | Hint::RegistersAreUseless(task) | Hint::OtherMemory(task, _) => task.tid,
            _ => 0,
        };
        match (hint, self.threads.get_mut(&tid)) {
            (Hint::NeedsRegisters(task), Some(thread)) => {
                let Some(processes) = &mut self.needs_registers else { return };
                processes.insert(task.pid);
                self.unsampled.extend((thread.is_waiting() && thread.reader.may_be_stopped()).then_some(tid));
            }
            (Hint::RegistersAreUseless(_), Some(thread)) => thread.reader.never_stop(),
            (Hint::OtherMemory(_, memory), Some(thread)) => thread.reader.also_copy(memory.clone()),
            (&Hint::WatchWakers(task, trap), _) => {
                let threads = self.threads.values().map(|thread| thread.reader.task());
                self.wakers.add_trap(task.pid, trap, threads.filter(|other| other.pid == task.pid));
            }
            (Hint::SampleWaitsAgain, _) => {
                self.unsampled
                    .extend(self.threads.iter().filter(|(_, thread)| thread.is_waiting()).map(|(tid, _)| tid));
            }
            _ => {}
        }
    }

    /// The names of the processes whose waits this user may not read.
    pub fn into_unreadable(self) -> Vec<std::ffi::OsString> {
        self.unreadable.into_values().collect()
    }
}
