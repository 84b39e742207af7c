//! What changed between two profiles, and which changes are more than noise.

use rustc_hash::FxHashMap;

use super::notes;
use super::statistics::{Change, Observations};
use super::view::View;
use crate::profile::{FunctionId, Note, NoteKind, Profile, RunId, Tally};

/// The chance that any interval of a comparison misses its true change.
const RISK: f64 = 0.05;
/// The part of `RISK` that the total's interval gets. The functions' intervals share the rest.
const TOTAL_PART_OF_RISK: f64 = 0.2;
/// A function can fail the gate only if it has at least this share of the new total.
const LEAST_GATED_SHARE: f64 = 0.02;

/// The runs of a sum that are compared.
pub struct Sides {
    pub old: Vec<RunId>,
    pub new: Vec<RunId>,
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
        Self { old, new }
    }
}

pub struct Row {
    /// `None` for the total.
    pub function: Option<FunctionId>,
    pub change: Change,
    pub fails: bool,
}

pub struct Comparison<'a> {
    pub view: &'a View<'a>,
    pub sides: &'a Sides,
    /// The file names of the old profile and the new.
    pub names: [String; 2],
    /// The percentage above which a change fails.
    pub limit: Option<f64>,
    pub total: Row,
    /// Real changes first, and the largest first.
    pub functions: Vec<Row>,
}

impl<'a> Comparison<'a> {
    pub fn new(view: &'a View<'a>, sides: &'a Sides, names: [String; 2], limit: Option<f64>) -> Self {
        let profile = view.profile;
        let mut costs: FxHashMap<FunctionId, FxHashMap<RunId, f64>> = FxHashMap::default();
        let mut totals = profile.runs.map(|_| Tally::default());
        for &(key, tally) in view.tallies() {
            let run = profile.threads[key.thread].run;
            totals[run] += tally;
            if let Some(leaf) = profile.leaf(key.stack) {
                let function = profile.function_at(leaf, !view.options.no_inline);
                *costs.entry(function).or_default().entry(run).or_default() += tally.weight as f64;
            }
        }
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
        let exceeds =
            |change: &Change| limit.is_some_and(|limit| change.amount() - change.margin > change.old * limit / 100.0);

        let row = |(&function, by_run): (&FunctionId, &FxHashMap<RunId, f64>)| {
            // Sharing the risk mostly by size keeps a thousand small functions from hiding a change in a large one.
            let share = by_run.values().sum::<f64>() / view.tree.total().weight.max(1) as f64;
            let risk = RISK * (1.0 - TOTAL_PART_OF_RISK) * (0.8 * share + 0.2 / costs.len() as f64);
            let change = change(&|run| by_run.get(&run).copied().unwrap_or(0.0), risk);
            // A new function may be an old one renamed, unless the total rose too.
            let is_comparable = change.old > 0.0 || total.amount() > total.margin;
            let fails = exceeds(&change) && is_comparable && change.new >= LEAST_GATED_SHARE * total.new;
            Row { function: Some(function), change, fails }
        };
        let mut functions: Vec<_> = costs.iter().map(row).filter(|row| row.change.old + row.change.new > 0.0).collect();
        functions.sort_by(|a, b| {
            let by_size = b.change.amount().abs().total_cmp(&a.change.amount().abs());
            b.change.is_real().cmp(&a.change.is_real()).then(by_size).then(a.function.cmp(&b.function))
        });
        Self {
            view,
            sides,
            names,
            limit,
            total: Row { function: None, change: total, fails: exceeds(&total) },
            functions,
        }
    }

    pub fn fails(&self) -> bool {
        self.total.fails || self.functions.iter().any(|row| row.fails)
    }

    /// Whether it is known how much runs vary.
    pub fn knows_spread(&self) -> bool {
        self.sides.old.len() > 1 || self.sides.new.len() > 1
    }

    pub fn notes(&self) -> Vec<String> {
        let spread = match (self.sides.old.len(), self.sides.new.len()) {
            (1, 1) => Some(
                "with single runs only sampling error is known, and not how much runs vary; record both with --repeat 5",
            ),
            (1, _) | (_, 1) => Some(
                "one profile has a single run, which is taken to vary as the other's do; record both with --repeat 5",
            ),
            _ => None,
        };
        spread.map(String::from).into_iter().chain(notes::texts(self.view)).collect()
    }
}

impl Row {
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
