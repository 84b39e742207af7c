//! Follows the system calls of a thread whose waits a sibling's stops could break.
//!
//! A sibling that leaves a stop can take the ignored signal that woke the thread, which then has no
//! stop of its own to be repaired at. Following gives it one. That costs two stops a call, so it is
//! rationed, and kept to processes that such signals come to.

use super::Tracer;
use super::probe::is_in_fragile_wait;
use super::ptrace;
use super::thread::Thread;
use crate::sampler::arch::Context;
use crate::sampler::now;

/// As many stops as sampling makes by default.
const NANOSECONDS_PER_STOP: u64 = 1_000_000;
const MOST_SAVED_NS: u64 = 100 * NANOSECONDS_PER_STOP;

#[derive(Default)]
pub struct Escort {
    pub is_on: bool,
    /// The stops so far have used the ration up to this time.
    used_until: u64,
    /// The thread's turns in the last wait that needed no escort.
    robust_wait: Option<u64>,
}

impl Escort {
    fn count_stop(&mut self, time: u64) {
        self.used_until = self.used_until.max(time.saturating_sub(MOST_SAVED_NS)) + NANOSECONDS_PER_STOP;
        self.is_on = self.used_until <= time;
    }

    fn may_begin(&self, time: u64) -> bool {
        !self.is_on && self.used_until + MOST_SAVED_NS <= time
    }
}

impl Tracer {
    /// For a thread that has just been seen waiting.
    pub(super) fn offer_escort(&self, thread: &mut Thread, turns: u64) {
        let is_exposed = thread.stat.has_siblings && self.gets_ignored_signals.contains(&thread.task.pid);
        if is_exposed && thread.escort.may_begin(now()) && thread.escort.robust_wait != Some(turns) {
            // One that is being repaired is followed already.
            thread.escort.is_on = thread.repair.is_some()
                || is_in_fragile_wait(thread.task)
                    && (thread.is_interrupted || ptrace::interrupt(thread.task.tid).is_ok());
            thread.escort.robust_wait = (!thread.escort.is_on).then_some(turns);
        }
    }
}

impl Thread {
    /// At either end of a system call that isn't being repaired. `will_stop` if a sample's stop is to follow.
    pub fn escort_call(&mut self, will_stop: bool) {
        if !self.escort.is_on {
            return;
        }
        self.escort.count_stop(now());
        let Ok(stop) = ptrace::system_call_stop(self.task.tid) else { return };
        if stop.entered.is_some() {
            // On the way back into a wait that has been sampled, this stop takes one more turn.
            self.sampled_wait =
                self.sampled_wait.filter(|&turns| turns == self.probe.usage().turns).map(|turns| turns + 1);
        } else if !will_stop && let Ok(context) = Context::read(self.task.tid) {
            self.repair(context);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_thread_with_few_calls_keeps_its_escort() {
        let stops_until_it_ends = |interval: u64| {
            let mut escort = Escort { is_on: true, ..Escort::default() };
            let time = |stop: u64| MOST_SAVED_NS + stop * interval;
            let last = (0..10_000).find(|&stop| {
                escort.count_stop(time(stop));
                !escort.is_on
            })?;
            assert!(
                !escort.may_begin(time(last) + MOST_SAVED_NS / 2) && escort.may_begin(time(last) + 2 * MOST_SAVED_NS)
            );
            Some(last)
        };
        assert_eq!([1000, NANOSECONDS_PER_STOP].map(stops_until_it_ends), [Some(100), None]);
    }
}
