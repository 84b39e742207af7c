//! What a session is told beforehand, what it tells while it runs, and what it gives at the end.

use std::ffi::OsString;
use std::time::Duration;

use super::stream::{Hint, Record};
use super::target::Census;
use super::trace::TraceReport;

/// When to sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    pub delay: Option<Duration>,
    /// Counted from the end of the delay.
    pub duration: Option<Duration>,
    pub paused: bool,
    pub wait_all: bool,
    /// How often the profile is closed, and another begun.
    pub rotation: Option<Duration>,
}

impl Schedule {
    pub(super) fn begins(&self) -> Duration {
        self.delay.unwrap_or_default()
    }

    pub(super) fn ends(&self) -> Duration {
        self.duration.map_or(Duration::MAX, |duration| self.begins().saturating_add(duration))
    }

    /// Rotations stay on their grid, and none comes so close to the end that it would leave a sliver.
    pub(super) fn rotation_after(&self, time: Duration) -> Duration {
        let due = |interval: Duration| {
            let passed = time.saturating_sub(self.begins()).div_duration_f64(interval).floor();
            let due = self.begins().saturating_add(interval.mul_f64(passed + 1.0));
            Some(due).filter(|due| due.saturating_add(interval / 10) < self.ends())
        };
        self.rotation.and_then(due).unwrap_or(Duration::MAX)
    }

    pub fn samples_from_exec(&self) -> bool {
        self.delay.is_none() && !self.paused
    }
}

/// A change that the user may want to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Started,
    Paused,
    Resumed,
    WaitingForDescendants,
}

/// How far the unwinder is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    Small,
    /// The tracer should sample less.
    Large,
    /// No more stacks fit in memory.
    Full,
}

pub trait Observer: Send {
    /// Must not block.
    fn records(&mut self, records: Vec<Record>);
    fn backlog(&mut self) -> Backlog;
    fn hint(&mut self) -> Option<Hint>;
    fn status(&mut self, status: Status);
    fn has_had_enough(&self) -> bool;
}

pub struct Outcome {
    pub elapsed: Duration,
    /// Whether the recording ended because nothing was left to count.
    pub is_all_gone: bool,
    /// Whether sampling was ever on.
    pub sampled: bool,
    /// Descendants that were still running when the target's end stopped the recording.
    pub survivors: Vec<OsString>,
    /// Programs that the kernel stopped counting because they gained privileges.
    pub escaped: Vec<OsString>,
    pub tracing: TraceReport,
    /// What was wrong with the marks of regions.
    pub region_notes: Vec<String>,
    pub census: Census,
    /// The user and system time of what was attached to, while sampling was on.
    pub attached_cpu: (Duration, Duration),
}
