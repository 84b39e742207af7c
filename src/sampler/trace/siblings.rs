//! Keeps one thread's stops from showing in the other threads of its process.
//!
//! For a signal to the process, the kernel wakes one thread, and for a traced process it does so even
//! if the signal is ignored. Whichever thread comes by first takes the signal, and the woken one's
//! wait is broken all the same.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Tracer;
use super::overflow::OVERFLOW_SIGNAL;
use super::probe::{Probe, is_in_fragile_wait};
use super::ptrace::{self, SignalInfo, signal_bit};
use super::thread::Thread;
use crate::counter::system;
use crate::sampler::{Task, now};

const LONGEST_HOLD: Duration = Duration::from_millis(20);
const FROM_TERMINAL_OR_ALARM: [i32; 5] = [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGWINCH, libc::SIGALRM];
const SHORTEST_SEARCH_INTERVAL_NS: u64 = 10_000_000;
/// Searching for threads to guard takes at most one part in this many of the time.
const SEARCH_TIME_SHARE: u64 = 100;

impl Tracer {
    /// A thread takes any signal that is waiting as it leaves a stop, so it is held until the woken one has.
    pub(super) fn leave_signals_to_siblings(&self, task: Task) {
        let started = Instant::now();
        while self.would_take_a_siblings_signal(task) && started.elapsed() < LONGEST_HOLD {
            std::thread::sleep(Duration::from_micros(20));
        }
    }

    fn would_take_a_siblings_signal(&self, task: Task) -> bool {
        let pending = ptrace::shared_signals(task.tid);
        let takable = if pending == 0 { 0 } else { pending & !ptrace::signal_mask(task.tid).unwrap_or(0) };
        let may_have_been_woken = |tid| {
            let probe = Probe::new(Task { tid, ..task });
            probe.stat().is_some_and(|stat| stat.is_runnable) && takable & !probe.signals("SigBlk") != 0
        };
        takable != 0 && system::threads(task.pid).into_iter().any(may_have_been_woken)
    }

    /// Passes a caught signal to the first thread, if that would have had it without us.
    pub(super) fn hand_back(&mut self, taker: &Thread, signal: i32) -> bool {
        let pid = taker.task.pid;
        let Some((first, info)) = self.threads.get_mut(&pid).zip(SignalInfo::read(taker.task.tid)) else {
            return false;
        };
        let is_for_first = match info.code() {
            // The kernel sends a thread's SIGPIPE in its own name. Real-time signals must stay in order.
            libc::SI_USER => info.sender() != taker.probe.own_pid() && signal <= libc::SIGSYS,
            libc::SI_KERNEL => FROM_TERMINAL_OR_ALARM.contains(&signal),
            _ => false,
        };
        // Two of a kind that wait for one thread become one.
        let is_sent = is_for_first
            && signal != OVERFLOW_SIGNAL
            && first.handed_back.iter().all(|earlier| earlier.signal() != signal)
            && (first.probe.signals("SigBlk") | first.probe.signals("SigPnd")) & signal_bit(signal) == 0
            && ptrace::signal_thread(pid, pid, signal);
        first.handed_back.extend(is_sent.then_some(info));
        is_sent
    }

    /// While a thread is stopped, the signals that it ignores wake its siblings. Those whose waits that
    /// would break are traced too, to be repaired, and are never sampled for it.
    pub(super) fn guard_siblings(&mut self) {
        let started = now();
        if self.follows_all() || started < self.next_search_for_siblings {
            return;
        }
        // A signal to a process is addressed to its first thread, and a child's to its parent.
        let mut addressed = BTreeSet::new();
        for thread in self.threads.values() {
            let is_parent = thread.probe.has_children();
            self.gets_ignored_signals
                .extend((is_parent && !thread.probe.catches(libc::SIGCHLD)).then_some(thread.task.pid));
            addressed.extend((is_parent || thread.task.pid == thread.task.tid).then_some(thread.task.pid));
        }
        for pid in addressed {
            for task in system::threads(pid).into_iter().map(|tid| Task { pid, tid }) {
                if !self.threads.contains_key(&task.tid)
                    && is_in_fragile_wait(task)
                    && ptrace::seize(task.tid, 0).is_ok()
                {
                    self.threads.insert(task.tid, Thread::new(task));
                }
            }
        }
        self.next_search_for_siblings =
            started + SHORTEST_SEARCH_INTERVAL_NS.max((now() - started) * SEARCH_TIME_SHARE);
    }
}

impl Thread {
    /// Makes a signal that was handed back look as it was sent.
    pub fn restore_sender(&mut self, signal: i32) {
        let tid = self.task.tid;
        let sent = self.handed_back.extract_if(.., |info| info.signal() == signal);
        sent.filter(|_| SignalInfo::read(tid).is_some_and(|ours| ours.code() == libc::SI_TKILL))
            .for_each(|info| info.write(tid));
    }
}
