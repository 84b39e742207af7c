//! Keeps the tracer awake for a stop that it can predict.
//!
//! Waking an idle CPU takes as long as the rest of a stop, and the thread waits for that too. So the
//! tracer naps, wakes a little early and polls, if no one else needs its CPU.

use std::cell::Cell;
use std::time::Duration;

use nix::sched::sched_getcpu;

use crate::host::Load;
use crate::sampler::stream::now;

/// Covers the lateness of our own timer.
const LEAD_NS: u64 = 90_000;
const PATIENCE_NS: u64 = 50_000;
/// Polling takes at most one part in this many of the time.
const TIME_SHARE: u64 = 6;
/// KVM gives away the core of a CPU that has idled for 200 µs, and getting it back can take a millisecond.
const NAP_NS: u64 = 160_000;
const LOAD_INTERVAL_NS: u64 = 500_000;
/// How long before the polling the naps begin.
const NAPPING_NS: u64 = 1_000_000;

/// Predicts a thread's next overflow signal from how long it ran between the last ones.
#[derive(Default)]
pub struct StopPredictor {
    resumed: u64,
    relative_period: Option<f64>,
    /// As they would have been at the mean period.
    lengths: [u64; 8],
}

impl StopPredictor {
    /// Gives the time of the next stop, if the shorter of the last runs were alike. The longer ones
    /// include our own lateness. The next period is `relative_period` times the mean.
    pub fn record(&mut self, stopped: u64, resumed: u64, relative_period: f64) -> Option<u64> {
        self.lengths.rotate_right(1);
        let length = stopped.saturating_sub(std::mem::replace(&mut self.resumed, resumed));
        self.lengths[0] = (length as f64 / self.relative_period.replace(relative_period).unwrap_or(1.0)) as u64;
        let mut sorted = self.lengths;
        sorted.sort_unstable();
        let [_, short, usual, long, ..] = sorted;
        (short > 0 && long - short < LEAD_NS).then(|| resumed + (usual as f64 * relative_period) as u64)
    }
}

#[derive(Clone, Copy)]
pub struct ExpectedStop {
    pub tid: u32,
    pub cpu: u32,
    pub time: u64,
}

impl ExpectedStop {
    /// On the thread's own CPU, the tracer would keep it from getting to the stop.
    fn is_elsewhere(&self) -> bool {
        sched_getcpu().is_ok_and(|cpu| cpu != self.cpu as usize)
    }
}

pub struct BusyPoll {
    expected: Option<ExpectedStop>,
    awaits_call_stop: bool,
    not_before: u64,
    cpus: usize,
    load: Load,
    /// When it was last read, and whether a CPU was spare then.
    last_load: Cell<(u64, bool)>,
}

impl BusyPoll {
    /// For the calling thread.
    pub fn new() -> Self {
        // Otherwise its timers may be late by more than half the lead.
        let _ = nix::sys::prctl::set_timerslack(1000);
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            expected: None,
            awaits_call_stop: false,
            not_before: 0,
            cpus,
            load: Load::open(),
            last_load: Cell::default(),
        }
    }

    pub fn expect(&mut self, stop: ExpectedStop) {
        let is_next = self.expected.is_none_or(|other| other.tid == stop.tid || stop.time < other.time);
        if is_next && stop.time >= self.not_before {
            self.expected = Some(stop);
        }
    }

    /// How long the tracer may sleep.
    pub fn until_due(&self) -> Duration {
        let Some(stop) = self.expected.filter(ExpectedStop::is_elsewhere) else { return Duration::MAX };
        let until_polling = stop.time.saturating_sub(now() + LEAD_NS);
        let naps = until_polling > NAP_NS && self.has_spare_cpu();
        Duration::from_nanos(if naps { until_polling.saturating_sub(NAPPING_NS).max(NAP_NS) } else { until_polling })
    }

    /// A followed thread has just been resumed. Most calls are short, and most come in bursts.
    pub fn expect_call_stop(&mut self) {
        self.awaits_call_stop = true;
    }

    /// If a stop is about to come, calls `poll` until that finds one. A look that is due at `next_look` ends the polling.
    pub fn poll<T>(&mut self, next_look: u64, poll: impl FnMut() -> Option<T>) -> Option<T> {
        let started = now();
        let is_call_stop = std::mem::take(&mut self.awaits_call_stop) && started >= self.not_before;
        let time = match is_call_stop {
            true => started,
            false => {
                self.expected.take_if(|stop| stop.time <= started + LEAD_NS).filter(ExpectedStop::is_elsewhere)?.time
            }
        };
        if !self.has_spare_cpu() {
            return None;
        }
        let deadline = (time.max(started) + PATIENCE_NS).min(if is_call_stop { next_look } else { u64::MAX });
        let found = std::iter::repeat_with(poll).find(|found| found.is_some() || now() > deadline).flatten();
        // Sleeping instead would have cost about as much.
        if !(is_call_stop && found.is_some()) {
            self.not_before = started + (now() - started) * TIME_SHARE;
        }
        found
    }

    fn has_spare_cpu(&self) -> bool {
        let time = now();
        if time - self.last_load.get().0 > LOAD_INTERVAL_NS {
            self.last_load.set((time, self.load.runnable_threads().is_some_and(|threads| threads <= self.cpus)));
        }
        self.last_load.get().1
    }
}

#[cfg(test)]
mod tests {
    use nix::sched::{CpuSet, sched_setaffinity};
    use nix::unistd::Pid;

    use super::*;

    /// In microseconds, after runs of these lengths.
    fn predicted_length(lengths: &[u64]) -> Option<u64> {
        let (mut predictor, mut resumed) = (StopPredictor::default(), 0);
        let predict = |length: &u64| {
            let stopped = resumed + length * 1000;
            resumed = stopped + 50_000;
            predictor.record(stopped, resumed, 1.0).map(|time| (time - resumed) / 1000)
        };
        lengths.iter().map(predict).collect::<Vec<_>>().pop().flatten()
    }

    #[test]
    fn only_a_steady_thread_is_predicted() {
        assert_eq!(predicted_length(&[1000, 1400, 1010, 2000, 1020, 1030, 1700, 3000]), Some(1020));
        assert_eq!(predicted_length(&[100, 300, 500, 700, 900, 1100, 1300, 1500]), None);
        assert_eq!(predicted_length(&[1000, 1000, 1000]), None);
    }

    #[test]
    fn a_varied_period_is_predicted_too() {
        let (mut predictor, mut time, mut predicted) = (StopPredictor::default(), 0, None);
        for relative_period in [0.5, 1.5, 0.75, 1.25].repeat(3) {
            predicted = predictor.record(time, time, relative_period);
            time += (1e6 * relative_period) as u64;
        }
        assert_eq!(predicted, Some(time));
    }

    /// For a machine of `cpus`, whose thread will stop in `delay` nanoseconds.
    fn expecting(cpus: usize, is_elsewhere: bool, delay: u64) -> BusyPoll {
        let (cpu, mut only) = (sched_getcpu().unwrap(), CpuSet::new());
        only.set(cpu).unwrap();
        sched_setaffinity(Pid::from_raw(0), &only).unwrap();
        let mut busy_poll = BusyPoll { cpus, ..BusyPoll::new() };
        busy_poll.expect(ExpectedStop { tid: 1, cpu: cpu as u32 + u32::from(is_elsewhere), time: now() + delay });
        busy_poll
    }

    #[test]
    fn polling_needs_a_spare_cpu_that_is_not_the_threads_and_ends_without_a_stop() {
        let polls = |cpus, is_elsewhere| {
            let (mut busy_poll, mut polls) = (expecting(cpus, is_elsewhere, 0), 0);
            let found = busy_poll.poll(u64::MAX, || {
                polls += 1;
                None::<()>
            });
            assert_eq!((found, busy_poll.until_due()), (None, Duration::MAX));
            polls
        };
        assert_eq!([polls(0, true), polls(usize::MAX, false)], [0, 0]);
        assert!(polls(usize::MAX, true) > 0);
    }

    #[test]
    fn naps_are_only_for_the_last_millisecond_on_another_cpu() {
        let sleep = |is_elsewhere, delay| expecting(usize::MAX, is_elsewhere, delay).until_due();
        assert!(sleep(true, NAPPING_NS) <= Duration::from_nanos(NAP_NS));
        assert!(sleep(true, 60_000 * NAPPING_NS) > Duration::from_secs(30));
        assert_eq!(sleep(false, NAPPING_NS), Duration::MAX);
    }
}
