//! Looks at each traced thread on a timer, and stops those that are due.

use std::time::Duration;

use super::overflow::OVERFLOW_SIGNAL;
use super::ptrace::{self, signal_bit};
use super::thread::Thread;
use super::{Pacing, Tracer};
use crate::sampler::{Body, now};

/// With more threads than this, those that wait are looked at less often.
const LOOKS_PER_TICK: u64 = 16;
/// A running thread that has had no signal for this many ticks may be blocking it.
const SILENT_TICKS: u64 = 3;

impl Tracer {
    /// Returns how long until the next look is due.
    pub fn look(&mut self) -> Duration {
        if !self.is_sampling {
            return Duration::MAX;
        }
        self.guard_siblings();
        let time = now();
        let due: Vec<_> =
            self.threads.values().filter(|thread| thread.next_look <= time).map(|thread| thread.task.tid).collect();
        for tid in due {
            let Some(mut thread) = self.threads.remove(&tid) else { continue };
            let ticks = self.look_at(&mut thread, time);
            // One grid for all threads keeps the wake-ups few.
            thread.next_look = (time / self.tick + ticks) * self.tick;
            self.threads.insert(tid, thread);
        }
        self.threads
            .values()
            .map(|thread| Duration::from_nanos(thread.next_look.saturating_sub(now())))
            .min()
            .unwrap_or(Duration::MAX)
    }

    /// Returns in how many ticks to look again.
    fn look_at(&mut self, thread: &mut Thread, time: u64) -> u64 {
        let is_signalled = matches!(self.pacing, Pacing::Signal | Pacing::Handover) && !thread.is_masked;
        let idle_ticks =
            (1 + self.threads.len() as u64 / LOOKS_PER_TICK).max(if is_signalled { SILENT_TICKS } else { 1 });
        if is_signalled && time - thread.last_signal.min(time) < SILENT_TICKS * self.tick {
            return SILENT_TICKS;
        }
        if !self.refresh(thread) || thread.is_interrupted {
            return idle_ticks;
        }
        // Waiting for us is no part of the program's time.
        if thread.stat.is_held && !thread.is_suspended && self.pacing == Pacing::Wall {
            thread.last_look = time;
            return 1;
        }
        if !thread.stat.is_runnable {
            let usage = thread.probe.usage();
            if !thread.stat.is_held && thread.repair.is_none() {
                thread.wait.look(thread.task, &thread.probe, usage);
            }
            self.look_at_waiting(thread, usage.turns);
            if !thread.stat.is_held {
                self.offer_escort(thread, usage.turns);
            }
            return idle_ticks;
        }
        // One that is stopped again before it has had a CPU would never get on.
        if thread.repair.is_some() || thread.turns_at_sample == Some(thread.probe.usage().turns) {
            return 1;
        }
        if is_signalled {
            let bit = signal_bit(OVERFLOW_SIGNAL);
            if thread.overflows.is_none()
                || thread.probe.signals("SigPnd") & bit == 0
                || thread.probe.signals("SigBlk") & bit == 0
            {
                return SILENT_TICKS;
            }
            self.set_masked(thread, true);
        }
        self.refresh_maps(thread);
        // Unless a signal woke it, that wait is over. The stop may break the next, which must not be shortened by it.
        thread.wait.forget_if(|| !thread.probe.has_signal_to_take());
        thread.is_interrupted = ptrace::interrupt(thread.task.tid).is_ok();
        self.vigil.expect(thread.stopping_at(time));
        1
    }

    /// Returns whether the thread still exists.
    pub(super) fn refresh(&mut self, thread: &mut Thread) -> bool {
        let Some(stat) = thread.probe.stat() else { return false };
        thread.memory_may_have_changed |= stat.memory_stamp != thread.stat.memory_stamp;
        if stat.name != thread.stat.name {
            self.describe(Body::Rename { task: thread.task, name: stat.name.clone() });
        }
        (thread.stat, thread.last_refresh) = (stat, now());
        true
    }

    pub(super) fn refresh_maps(&mut self, thread: &mut Thread) {
        if let Some(maps) = self.maps.as_mut().filter(|_| thread.memory_may_have_changed) {
            thread.memory_may_have_changed = !maps.refresh(thread.task, &mut self.records);
        }
    }
}
