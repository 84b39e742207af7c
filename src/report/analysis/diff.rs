//! What changed between two profiles, and which changes are more than noise.

use rustc_hash::FxHashMap;

use super::changed_calls::{self, ChangedCalls};
use super::statistics::{Change, Observations};
use super::view::{Sort, View};
use super::{costs, notes};
use crate::profile::{FunctionId, Note, NoteKind, Profile, Quantity, RunId, Table, Tally};

/// The chance that any interval of a comparison's costs misses its true change.
const RISK: f64 = 0.05;
/// The part of `RISK` that the total's interval gets. The functions' share the rest, and the elapsed time's gets as much again.
const TOTAL_PART_OF_RISK: f64 = 0.2;
/// A function can fail the gate only if it has at least this share of the new total.
const LEAST_GATED_SHARE: f64 = 0.02;
/// With single runs, a time has to rise by this factor to fail the gate. Two runs of one build can differ by nearly that.
pub const SINGLE_RUN_FACTOR: f64 = 2.0;
/// And a function has to rise by this share of the old total.
const SINGLE_RUN_SHARE: f64 = 0.15;
/// Elapsed time is given the error of a clock that ticks once in this many nanoseconds.
const ELAPSED_RESOLUTION: f64 = 1e6;

/// The runs of a sum that are compared.
pub struct Sides {
    pub old: Vec<RunId>,
    pub new: Vec<RunId>,
    /// The first run of the new profile, even if it is left out.
    pub first_new_run: RunId,
}

impl Sides {
    /// Runs that were cut short are left out if their side has whole ones. A note says what was done.
    pub fn new(profile: &mut Profile, first_new_run: RunId) -> Self {
        let (old, new) = profile.runs.ids().partition(|&run| run < first_new_run);
        let [old, new] = [("old", old), ("new", new)].map(|(name, runs): (_, Vec<RunId>)| {
            let whole: Vec<_> = runs.iter().copied().filter(|&run| !profile.runs[run].is_cut_short).collect();
            let mut note = |text: String| profile.notes.push(Note::new(NoteKind::Comparison, text));
            if whole.is_empty() {
                note(format!("the {name} recording was cut short, so its costs are too low; record it again"));
                return runs;
            } else if whole.len() < runs.len() {
                note(format!("a run of the {name} profile was cut short, and is left out"));
            }
            whole
        });
        Self { old, new, first_new_run }
    }

    /// What single runs can't tell.
    pub fn note(&self) -> Option<&'static str> {
        match (self.old.len(), self.new.len()) {
            (1, 1) => Some(
                "single runs can't tell how much runs vary, so ± is only the sampling error; record both with --repeat 5",
            ),
            (1, _) | (_, 1) => Some(
                "one profile has a single run, which is taken to vary as the other's do; record both with --repeat 5",
            ),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Total,
    Elapsed,
    Function(FunctionId),
}

/// How a row fares under `--fail-above`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Passed,
    /// It is over the limit, but by no more than single runs can differ.
    Undecided,
    Failed,
}

pub struct Row {
    pub subject: Subject,
    pub change: Change,
    pub gate: Gate,
}

pub struct Comparison<'a> {
    pub view: &'a View<'a>,
    pub sides: &'a Sides,
    /// The file names of the old profile and the new.
    pub names: [String; 2],
    /// The percentage above which a change fails.
    pub limit: Option<f64>,
    pub total: Row,
    /// Where the event is a clock, and whole runs of a launched program are compared.
    pub elapsed: Option<Row>,
    /// Real changes first, and the largest first.
    pub functions: Vec<Row>,
    /// Where both profiles have counted calls.
    pub calls: Option<Vec<ChangedCalls>>,
}

impl<'a> Comparison<'a> {
    pub fn new(view: &'a View<'a>, sides: &'a Sides, names: [String; 2], limit: Option<f64>) -> Self {
        let profile = view.profile;
        let (costs, totals) = costs_by_run(view);
        let sample_weight = |all: Tally| (all.weight > 0).then(|| all.weight_squared / all.weight as f64);
        let weights = [&sides.old, &sides.new].map(|runs| {
            let own = sample_weight(runs.iter().map(|&run| totals[run]).sum());
            own.or(sample_weight(view.tree.total())).unwrap_or(1.0)
        });
        let change = |cost: &dyn Fn(RunId) -> f64, risk: f64| {
            let side = |runs: &[RunId], sample_weight| Observations {
                costs: runs.iter().map(|&run| cost(run)).collect(),
                sample_weight,
            };
            Change::between(&side(&sides.old, weights[0]), &side(&sides.new, weights[1]), risk)
        };

        // The counter's total is better than the samples': it includes what couldn't be sampled, such as the kernel.
        let is_counted = profile.filtered_by.is_none() && !profile.header.covers_whole_cpus;
        let run_total = |run: RunId| {
            let counted = if is_counted { profile.runs[run].count(view.options.event) } else { 0 };
            counted.max(totals[run].weight) as f64
        };
        let total = change(&run_total, RISK * TOTAL_PART_OF_RISK);
        let varies = view.event().is_time() || view.event().quantity() == Some(Quantity::Cycles);
        let is_single = varies && sides.old.len() == 1 && sides.new.len() == 1;
        let gate = |change: &Change| match change.new - change.margin {
            least if limit.is_none_or(|limit| least <= change.old * (1.0 + limit / 100.0)) => Gate::Passed,
            least if is_single && least <= change.old * SINGLE_RUN_FACTOR => Gate::Undecided,
            _ => Gate::Failed,
        };

        let all_costs = costs.values().flat_map(|by_run| by_run.values()).sum::<f64>().max(1.0);
        let row = |(&function, by_run): (&FunctionId, &FxHashMap<RunId, f64>)| {
            // Sharing the risk mostly by size keeps a thousand small functions from hiding a change in a large one.
            let share = by_run.values().sum::<f64>() / all_costs;
            let risk = RISK * (1.0 - TOTAL_PART_OF_RISK) * (0.8 * share + 0.2 / costs.len() as f64);
            let change = change(&|run| by_run.get(&run).copied().unwrap_or(0.0), risk);
            // A new function may be an old one renamed, unless the total rose too.
            let has_risen = total.amount() > total.margin;
            let gate = match gate(&change) {
                _ if change.old == 0.0 && !has_risen || change.new < LEAST_GATED_SHARE * total.new => Gate::Passed,
                // One hiccup of the machine can double a small function, but adds little to the total.
                Gate::Failed if is_single && change.amount() < SINGLE_RUN_SHARE * total.old => Gate::Undecided,
                gate => gate,
            };
            Row { subject: Subject::Function(function), change, gate }
        };
        let mut functions: Vec<_> = costs.iter().map(row).filter(|row| row.change.old + row.change.new > 0.0).collect();
        functions.sort_by(|a, b| {
            let by_size = b.change.amount().abs().total_cmp(&a.change.amount().abs());
            b.change.is_real().cmp(&a.change.is_real()).then(by_size).then(a.subject.cmp(&b.subject))
        });
        let row = |subject, change| Row { subject, change, gate: gate(&change) };
        let elapsed = elapsed_change(view, sides).map(|change| row(Subject::Elapsed, change));
        let calls = changed_calls::between(view, [&sides.old, &sides.new]);
        Self { view, sides, names, limit, total: row(Subject::Total, total), elapsed, functions, calls }
    }

    /// The total and the elapsed time.
    pub fn overall_rows(&self) -> impl Iterator<Item = &Row> {
        [&self.total].into_iter().chain(&self.elapsed)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.overall_rows().chain(&self.functions)
    }

    /// The worst of all rows.
    pub fn gate(&self) -> Gate {
        self.rows().map(|row| row.gate).max().unwrap_or(Gate::Passed)
    }

    /// Whether functions are compared with what they call.
    pub fn is_inclusive(&self) -> bool {
        self.view.options.sort == Some(Sort::Total)
    }

    /// Whether it is known how much runs vary.
    pub fn knows_spread(&self) -> bool {
        self.sides.old.len() > 1 || self.sides.new.len() > 1
    }

    pub fn notes(&self) -> Vec<String> {
        self.sides.note().map(String::from).into_iter().chain(notes::texts(self.view)).collect()
    }
}

type CostsByRun = FxHashMap<FunctionId, FxHashMap<RunId, f64>>;

/// Each function's cost in each run, and each run's samples.
fn costs_by_run(view: &View<'_>) -> (CostsByRun, Table<RunId, Tally>) {
    let (profile, mut costs) = (view.profile, CostsByRun::default());
    let mut tallies = profile.runs.map(|_| Vec::new());
    view.tallies().for_each(|&(key, tally)| tallies[profile.threads[key.thread].run].push((key, tally)));
    let totals = tallies.map(|tallies| tallies.iter().map(|&(_, tally)| tally).sum());
    for (run, tallies) in tallies.entries() {
        let mut add =
            |function, tally: Tally| *costs.entry(function).or_default().entry(run).or_default() += tally.weight as f64;
        if view.options.sort == Some(Sort::Total) {
            let by_function = costs::by_function(&view.tree_of_tallies(tallies.clone()));
            by_function.into_iter().for_each(|(function, cost)| add(function, cost.total));
        } else {
            let leaves = tallies.iter().filter_map(|&(key, tally)| Some((profile.leaf(key.stack)?, tally)));
            leaves.for_each(|(leaf, tally)| add(profile.function_at(leaf, !view.options.no_inline), tally));
        }
    }
    (costs, totals)
}

pub fn elapsed_change(view: &View<'_>, sides: &Sides) -> Option<Change> {
    let profile = view.profile;
    let side = |runs: &[RunId]| {
        let time = |&run: &RunId| profile.runs[run].elapsed_ns.filter(|&time| time > 0).map(|time| time as f64);
        let mut costs: Vec<_> = runs.iter().map(time).collect::<Option<_>>()?;
        // An older file gives each run the mean, which says nothing of their spread.
        costs.dedup();
        Some(Observations { costs, sample_weight: ELAPSED_RESOLUTION })
    };
    let (old, new) = side(&sides.old).zip(side(&sides.new))?;
    (view.event().is_time() && profile.filtered_by.is_none())
        .then(|| Change::between(&old, &new, RISK * TOTAL_PART_OF_RISK))
}

impl Row {
    pub fn function(&self) -> Option<FunctionId> {
        if let Subject::Function(function) = self.subject { Some(function) } else { None }
    }

    pub fn verdict(&self) -> Verdict {
        match self.change.is_real() {
            false => Verdict::Noise,
            true if self.change.amount() > 0.0 => Verdict::Worse,
            true => Verdict::Better,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Noise,
    Worse,
    Better,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Noise => "noise",
            Self::Worse => "worse",
            Self::Better => "better",
        }
    }
}
