//! Summarizes the runs of `pmcprof stat` as one row for each event and scope.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use indexmap::IndexSet;

use super::meter::{Label, Missing, MissingKind, Snapshot, difference};
use super::regions::ByRegion;
use crate::counter::health::Health;
use crate::counter::{Count, Reading};
use crate::event::{Event, Modifiers};

/// One run of the target, or one interval of it.
#[derive(Clone)]
pub struct Run {
    pub counts: Snapshot,
    /// Under `--by region`, these take the place of `counts`.
    pub regions: ByRegion,
    pub notes: Vec<String>,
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
    /// If the scope is a region, how often it was entered.
    pub entries: Option<Series>,
}

pub struct Table<'a> {
    pub rows: Vec<Row<'a>>,
    /// From each scope's first row to its last.
    scopes: HashMap<String, Range<usize>>,
    pub notes: Vec<String>,
    pub elapsed_ns: Series,
    pub user_ns: Series,
    pub system_ns: Series,
}

impl<'a> Table<'a> {
    pub fn new(groups: &'a [Vec<Event>], labels: &[Label], runs: &[Run]) -> Self {
        let events: Vec<_> = groups.iter().flatten().collect();
        // Counters with the same label, such as those of one process's threads, share a row.
        let mut rows: Vec<(&Label, Vec<usize>)> = Vec::new();
        let mut positions = HashMap::new();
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
            figures: figures(events[*event], &counters, runs.iter().map(|run| (&run.counts, run.usage.is_some()))),
            entries: None,
        };
        let notes: IndexSet<_> = runs.iter().flat_map(|run| run.notes.iter().cloned()).collect();
        let times = |time: fn(&Run) -> Option<Duration>| {
            Series(runs.iter().filter_map(time).map(|time| time.as_nanos() as u64).collect())
        };
        let rows: Vec<_> = rows.into_iter().map(row).chain(rows_of_regions(&events, runs)).collect();
        let mut scopes = HashMap::new();
        for (index, row) in rows.iter().enumerate() {
            scopes.entry(row.scope.clone()).or_insert(index..index).end = index + 1;
        }
        Self {
            rows,
            scopes,
            notes: notes.into_iter().collect(),
            elapsed_ns: times(|run| Some(run.elapsed)),
            user_ns: times(|run| Some(run.usage?.0)),
            system_ns: times(|run| Some(run.usage?.1)),
        }
    }

    /// Whether rows need their scope beside them.
    pub fn has_scopes(&self) -> bool {
        self.rows.iter().any(|row| row.scope != "all" || row.entries.is_some())
    }

    /// The rows that have the same scope.
    pub fn rows_beside(&self, row: &Row<'_>) -> impl Iterator<Item = &Row<'a>> {
        self.rows[self.scopes[&row.scope].clone()].iter().filter(move |other| other.scope == row.scope)
    }

    /// The standard deviation of a figure that each run gives.
    pub fn deviation_of(&self, figure: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        deviation(&(0..self.elapsed_ns.0.len()).map(figure).collect::<Option<Vec<_>>>()?)
    }
}

fn rows_of_regions<'a>(events: &[&'a Event], runs: &[Run]) -> Vec<Row<'a>> {
    let (mut rows, mut seen) = (Vec::new(), IndexSet::new());
    for (name, first) in runs.iter().flat_map(|run| &run.regions).filter(|(name, _)| seen.insert(*name)) {
        // A run that didn't enter the region counted nothing in it.
        let zeros = difference(&first.counts, &first.counts);
        let in_runs = runs.iter().map(|run| run.regions.get(name));
        let entries = Series(in_runs.clone().map(|region| region.map_or(0, |region| region.entries)).collect());
        let counts = in_runs.map(|region| (region.map_or(&zeros, |region| &region.counts), false));
        rows.extend(events.iter().enumerate().map(|(index, &event)| Row {
            scope: name.clone(),
            event,
            figures: figures(event, &[index], counts.clone()),
            entries: Some(entries.clone()),
        }));
    }
    rows
}

/// `runs` has each run's counts, and whether they are of a program's whole life.
fn figures<'a>(
    event: &Event,
    counters: &[usize],
    mut runs: impl Iterator<Item = (&'a Snapshot, bool)> + Clone,
) -> Result<Figures, Missing> {
    let mut counts = Vec::new();
    for (run, is_whole_life) in runs.clone() {
        let mut count = run[counters[0]].clone()?;
        for index in &counters[1..] {
            count.reading.add(&Reading { is_evicted: false, ..run[*index].clone()?.reading });
        }
        let is_partial = !count.core_types().is_empty();
        // These two times come from counters that weren't started and read at one instant.
        if is_partial && count.reading.running_ns >= count.reading.enabled_ns / 100 * 99 {
            count.reading.enabled_ns = count.reading.running_ns;
        }
        // A running time of 0 is normal for an interval, and for one type of core. Otherwise nothing was counted.
        let has_run = !is_whole_life || is_partial || !count.time_running().is_zero();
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
            runs.any(|(run, _)| run[counters[0]].as_ref().is_ok_and(|count| !count.time_enabled().is_zero()));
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
