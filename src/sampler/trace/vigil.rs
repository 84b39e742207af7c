//! Keeps the tracer awake for a stop that it can foresee.
//!
//! Waking an idle CPU takes as long as the rest of a stop, and the thread waits for that too. So the
//! tracer wakes a little early and polls, if no one else needs its CPU.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::sampler::now;

/// Covers the lateness of our own timer.
const LEAD_NS: u64 = 90_000;
const PATIENCE_NS: u64 = 50_000;
/// Polling takes at most one part in this many of the time.
const TIME_SHARE: u64 = 6;

/// How long a thread runs from one overflow signal to the next.
#[derive(Default)]
pub struct Rhythm {
    resumed: u64,
    length: u64,
}

impl Rhythm {
    /// Gives the time of the next stop, if the last two runs were alike.
    pub fn beat(&mut self, stopped: u64, resumed: u64) -> Option<u64> {
        let before = std::mem::replace(self, Self { resumed, length: stopped.saturating_sub(self.resumed) });
        (self.length.abs_diff(before.length) < LEAD_NS).then(|| resumed + self.length.min(before.length))
    }
}

pub struct Vigil {
    /// A thread, and when it will stop.
    expected: Option<(u32, u64)>,
    not_before: u64,
    cpus: usize,
    load: Option<File>,
}

impl Vigil {
    /// For the calling thread.
    pub fn new() -> Self {
        // Otherwise its timers may be late by more than half the lead.
        let _ = nix::sys::prctl::set_timerslack(1000);
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Self { expected: None, not_before: 0, cpus, load: File::open("/proc/loadavg").ok() }
    }

    pub fn expect(&mut self, tid: u32, time: u64) {
        if time >= self.not_before && self.expected.is_none_or(|(other, earlier)| other == tid || time < earlier) {
            self.expected = Some((tid, time));
        }
    }

    /// How long the tracer may sleep.
    pub fn until_due(&self) -> Duration {
        self.expected.map_or(Duration::MAX, |(_, time)| Duration::from_nanos(time.saturating_sub(now() + LEAD_NS)))
    }

    /// If a stop is about to come, calls `poll` until that finds one.
    pub fn keep<T>(&mut self, poll: impl FnMut() -> Option<T>) -> Option<T> {
        let started = now();
        let (_, time) = self.expected.take_if(|(_, time)| *time <= started + LEAD_NS)?;
        if self.runnable_threads()? > self.cpus {
            return None;
        }
        let deadline = time.max(started) + PATIENCE_NS;
        let found = std::iter::repeat_with(poll).find(|found| found.is_some() || now() > deadline).flatten();
        self.not_before = started + (now() - started) * TIME_SHARE;
        found
    }

    /// On the whole machine, this one included.
    fn runnable_threads(&self) -> Option<usize> {
        let mut line = [0; 64];
        let length = self.load.as_ref()?.read_at(&mut line, 0).ok()?;
        str::from_utf8(&line[..length]).ok()?.split([' ', '/']).nth(3)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_thread_is_foreseen() {
        let mut rhythm = Rhythm::default();
        let stops = [5_000, 6_050, 7_110, 9_000, 10_050].map(|microseconds: u64| microseconds * 1000);
        let foreseen = stops.map(|stopped| rhythm.beat(stopped, stopped + 50_000));
        assert_eq!(foreseen, [None, None, Some(8_160_000), None, None]);
    }

    #[test]
    fn polling_needs_a_spare_cpu_and_ends_without_a_stop() {
        let polls = |cpus| {
            let (mut vigil, mut polls) = (Vigil { cpus, ..Vigil::new() }, 0);
            vigil.expect(1, now());
            let found = vigil.keep(|| {
                polls += 1;
                None::<()>
            });
            assert_eq!((found, vigil.until_due()), (None, Duration::MAX));
            polls
        };
        assert_eq!(polls(0), 0);
        assert!(polls(usize::MAX) > 0);
    }
}
