//! The counts of calls that differ between two profiles. They have no sampling error, so every change is real.

use rustc_hash::{FxHashMap, FxHashSet};

use super::view::View;
use crate::profile::{FunctionId, RunId};

pub struct ChangedCalls {
    pub function: FunctionId,
    /// Old and new, per run. `None` if it wasn't called, was inlined everywhere, or couldn't be patched.
    pub calls: [Option<f64>; 2],
}

impl ChangedCalls {
    pub fn amount(&self) -> f64 {
        self.calls[1].unwrap_or(0.0) - self.calls[0].unwrap_or(0.0)
    }
}

/// The largest change first. `None` unless both sides have counted the same.
pub fn between(view: &View<'_>, sides: [&[RunId]; 2]) -> Option<Vec<ChangedCalls>> {
    let profile = view.profile;
    let side_of: FxHashMap<_, _> = (0..2).flat_map(|side| sides[side].iter().map(move |&run| (run, side))).collect();
    let counted = profile.tallies.iter().filter(|(key, _)| !profile.event(key.event).is_sampled());
    let counted =
        counted.filter_map(|(key, tally)| Some((key, tally, *side_of.get(&profile.threads[key.thread].run)?)));
    let present: FxHashSet<_> = counted.clone().map(|(key, _, side)| (key.event, side)).collect();
    let mut sums: FxHashMap<FunctionId, [Option<u64>; 2]> = FxHashMap::default();
    for (key, tally, side) in counted.filter(|(key, _, side)| present.contains(&(key.event, 1 - side))) {
        let Some(entry) = profile.walk(key.stack).next() else { continue };
        let sum = sums.entry(profile.function_at(entry, false)).or_default()[side].get_or_insert(0);
        *sum = sum.saturating_add(tally.weight);
    }
    let change = |(&function, sums): (&FunctionId, &[Option<u64>; 2])| ChangedCalls {
        function,
        calls: [0, 1].map(|side| sums[side].map(|sum| sum as f64 / sides[side].len() as f64)),
    };
    // A function without a name has another address in another build.
    let is_matched =
        |change: &ChangedCalls| !profile.functions[change.function].is_unnamed || !change.calls.contains(&None);
    let mut changes: Vec<_> =
        sums.iter().map(change).filter(|change| change.amount() != 0.0).filter(is_matched).collect();
    changes.sort_by(|a, b| b.amount().abs().total_cmp(&a.amount().abs()).then(a.function.cmp(&b.function)));
    (!sums.is_empty()).then_some(changes)
}
