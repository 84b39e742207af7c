//! Summarizes the runs of `pmcprof stat` as one row for each event and scope.

use std::time::Duration;

use super::meter::{Label, Missing, MissingKind, Snapshot};
use crate::counter::Count;
use crate::counter::health::Health;
use crate::event::{Event, Modifiers};

/// One run of the target, or one interval of it.
#[derive(Clone)]
pub struct Run {
    pub counts: Snapshot,
    pub elapsed: Duration,
    /// User and system time, known for a launched target once it has ended.
    pub usage: Option<(Duration, Duration)>,
}

/// One quantity's value in each run.
#[derive(Clone, Debug, Default)]
pub struct Series(pub Vec<u64>);

impl Series {
    pub fn mean(&self) -> u64 {
        let runs = self.0.len().max(1) as u128;
        ((self.0.iter().map(|&value| u128::from(value)).sum::<u128>() + runs / 2) / runs) as u64
    }

    /// One run's value, or the mean.
    pub fn of(&self, run: Option<usize>) -> Option<f64> {
        run.map_or(Some(self.mean()), |run| self.0.get(run).copied()).map(|value| value as f64)
    }

    pub fn deviation(&self) -> Option<f64> {
        deviation(&self.0.iter().map(|&value| value as f64).collect::<Vec<_>>())
    }
}

/// The sample standard deviation, given two values or more.
fn deviation(values: &[f64]) -> Option<f64> {
    let runs = values.len() as f64;
    let mean = values.iter().sum::<f64>() / runs;
    (runs > 1.0).then(|| (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (runs - 1.0)).sqrt())
}

pub struct Figures {
    pub value: Series,
    pub raw: Series,
    pub enabled_ns: Series,
    pub running_ns: Series,
    pub includes_kernel: bool,
    /// See [`Count::core_types`].
    pub core_types: Vec<String>,
}

pub struct Row<'a> {
    pub scope: String,
    pub event: &'a Event,
    pub figures: Result<Figures, Missing>,
}

pub struct Table<'a> {
    pub rows: Vec<Row<'a>>,
    pub elapsed_ns: Series,
    pub user_ns: Series,
    pub system_ns: Series,
}

impl<'a> Table<'a> {
    pub fn new(groups: &'a [Vec<Event>], labels: &[Label], runs: &[Run]) -> Self {
        let events: Vec<_> = groups.iter().flatten().collect();
        // Counters with the same label, such as those of one process's threads, share a row.
        let mut rows: Vec<(&Label, Vec<usize>)> = Vec::new();
        let mut positions = std::collections::HashMap::new();
        for (index, label) in labels.iter().enumerate() {
            let position = *positions.entry(label).or_insert(rows.len());
            if position == rows.len() {
                rows.push((label, Vec::new()));
            }
            rows[position].1.push(index);
        }
        let row = |((scope, event), counters): (&Label, Vec<usize>)| Row {
            scope: scope.clone(),
            event: events[*event],
            figures: figures(events[*event], &counters, runs),
        };
        let times = |time: fn(&Run) -> Option<Duration>| {
            Series(runs.iter().filter_map(time).map(|time| time.as_nanos() as u64).collect())
        };
        Self {
            rows: rows.into_iter().map(row).collect(),
            elapsed_ns: times(|run| Some(run.elapsed)),
            user_ns: times(|run| Some(run.usage?.0)),
            system_ns: times(|run| Some(run.usage?.1)),
        }
    }

    /// The standard deviation of a figure that each run gives.
    pub fn deviation_of(&self, figure: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        deviation(&(0..self.elapsed_ns.0.len()).map(figure).collect::<Option<Vec<_>>>()?)
    }
}

fn figures(event: &Event, counters: &[usize], runs: &[Run]) -> Result<Figures, Missing> {
    let mut counts = Vec::new();
    for run in runs {
        let mut count = run.counts[counters[0]].clone()?;
        for index in &counters[1..] {
            let other = run.counts[*index].clone()?.reading;
            count.reading.value += other.value;
            count.reading.enabled_ns += other.enabled_ns;
            count.reading.running_ns += other.running_ns;
        }
        let is_partial = !count.core_types().is_empty();
        // These two times come from counters that weren't started and read at one instant.
        if is_partial && count.reading.running_ns >= count.reading.enabled_ns / 100 * 99 {
            count.reading.enabled_ns = count.reading.running_ns;
        }
        // A running time of 0 is normal for an interval, and for one type of core. Otherwise nothing was counted.
        let has_run = run.usage.is_none() || is_partial || !count.time_running().is_zero();
        counts.extend(count.reading.scaled().filter(|_| has_run).map(|value| (value, count)));
    }
    if event.is_of_cores()
        && counts.iter().all(|(value, _)| *value == 0)
        && let Some(fault) = Some(Health::get()).filter(|&health| health == Health::NeverCounts).and_then(Health::fault)
    {
        return Err(Missing { kind: MissingKind::Unsupported, reason: fault.into() });
    }
    if counts.is_empty() {
        let was_enabled =
            runs.iter().any(|run| run.counts[counters[0]].as_ref().is_ok_and(|count| !count.time_enabled().is_zero()));
        let reason = match event.modifiers {
            Modifiers { pinned: true, .. } => "it is pinned, and the PMU had no room for it; pin fewer events",
            Modifiers { exclusive: true, .. } => "it is exclusive, and the PMU was never free; count it alone",
            _ if !was_enabled => {
                "the kernel counts nothing in a setuid or unreadable program; run as that program's user"
            }
            _ => "other events held the PMU throughout; count fewer at once, or turn off kernel.nmi_watchdog",
        };
        return Err(Missing { kind: MissingKind::Unscheduled, reason: reason.into() });
    }
    let series = |figure: fn(&(u64, Count)) -> u64| Series(counts.iter().map(figure).collect());
    Ok(Figures {
        value: series(|(value, _)| *value),
        raw: series(|(_, count)| count.raw()),
        enabled_ns: series(|(_, count)| count.reading.enabled_ns),
        running_ns: series(|(_, count)| count.reading.running_ns),
        includes_kernel: counts[0].1.includes_kernel(),
        core_types: counts[0].1.core_types().to_vec(),
    })
}

#[cfg(test)]
mod tests {
    use super::Series;

    #[test]
    fn mean_and_deviation() {
        assert_eq!((Series(vec![10, 20, 30]).mean(), Series(vec![10, 20, 30]).deviation()), (20, Some(10.0)));
        assert_eq!((Series(vec![u64::MAX]).mean(), Series(vec![7]).deviation()), (u64::MAX, None));
    }
}
