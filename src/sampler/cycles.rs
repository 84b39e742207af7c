//! Counts cycles and instructions beside the default clock. They cause no interrupt of their own.
//!
//! They are not in a group with the clock. A sample can read its group only from Linux 6.12 on, and a clock in a group
//! stops whenever the PMU is shared or the thread is on another type of core.

use super::plan::Plan;
use super::stream::{CycleCount, Totals};
use crate::counter::group::{self, Options};
use crate::counter::{Counter, Place, Reading, Start};
use crate::event::Event;
use crate::host;

pub struct CycleCounters {
    /// One of each for each task or CPU. Empty if they didn't open.
    cycles: Vec<Counter>,
    instructions: Vec<Counter>,
    /// A task's time on CPUs that aren't watched would look like time spent waiting for a counter.
    can_scale: bool,
    /// For each type of core, as of the last [`Self::take`].
    reported: Vec<CycleCount>,
}

impl CycleCounters {
    pub fn open(plan: &Plan, launched: Option<u32>, starts_now: bool) -> Self {
        let watch = &plan.watch;
        let cpus = match (&watch.cpus, watch.scope.is_whole_cpus()) {
            (None, false) => vec![None],
            (cpus, _) => cpus.clone().or_else(|| host::online_cpus().ok()).into_iter().flatten().map(Some).collect(),
        };
        let start = if starts_now && watch.scope.is_launched() { Start::AtExec } else { Start::Stopped };
        let anchors = watch.scope.anchors(launched);
        let open = |name: &str| {
            let mut event: Event = name.parse().ok()?;
            event.modifiers.levels = Some(plan.events[0].levels);
            let mut counters = Vec::new();
            for anchor in anchors.iter().filter(|anchor| anchor.is_sampled) {
                let places: Vec<_> = cpus.iter().map(|&cpu| Place { subject: anchor.subject.clone(), cpu }).collect();
                let options = Options { inherit: anchor.inherit, start, ..Options::default() };
                match group::open(std::slice::from_ref(&event), &places, options).ok()?.remove(0) {
                    Err(crate::counter::Error::NoSuchTarget(_)) => {}
                    opened => counters.push(opened.ok()?),
                }
            }
            Some(counters)
        };
        let [cycles, instructions] = ["cycles", "instructions"].map(|name| open(name).unwrap_or_default());
        let can_scale = watch.cpus.is_none() || watch.scope.is_whole_cpus();
        Self { cycles, instructions, can_scale, reported: Vec::new() }
    }

    pub(super) fn set_counting(&self, is_counting: bool) {
        for counter in self.cycles.iter().chain(&self.instructions) {
            let _ = if is_counting { counter.enable() } else { counter.disable() };
        }
    }

    /// The cycles since the last call, and the totals since the start.
    pub(super) fn take(&mut self) -> (Vec<CycleCount>, Totals) {
        let mut now: Vec<CycleCount> = Vec::new();
        for counter in &self.cycles {
            now.resize_with(counter.event().encodings.len(), CycleCount::default);
            let counts = counter.raw_by_encoding().unwrap_or_default();
            for ((sum, count), encoding) in now.iter_mut().zip(counts).zip(&counter.event().encodings) {
                (sum.count, sum.cpus) = (sum.count + count, encoding.pmu.as_ref().map(|pmu| pmu.cpus.clone()));
            }
        }
        let (raw, count) = (now.iter().map(|cycles| cycles.count).sum::<u64>(), self.total(&self.cycles));
        now.iter_mut()
            .for_each(|cycles| cycles.count = (cycles.count as f64 * count as f64 / raw.max(1) as f64) as u64);
        self.reported.resize_with(now.len(), CycleCount::default);
        for (cycles, reported) in now.iter_mut().zip(&mut self.reported) {
            cycles.count = cycles.count.saturating_sub(reported.count);
            reported.count += cycles.count;
        }
        (now, Totals { count, instructions: self.total(&self.instructions), ..Totals::default() })
    }

    fn total(&self, counters: &[Counter]) -> u64 {
        let mut sum = Reading::default();
        for count in counters.iter().filter_map(|counter| counter.read().ok()) {
            sum.value += count.reading.value;
            sum.running_ns += count.reading.running_ns;
            sum.enabled_ns += if self.can_scale { count.reading.enabled_ns } else { 0 };
        }
        sum.scaled().unwrap_or(0)
    }
}
