//! Self and total cost by function, and by caller and callee. Recursion counts once per sample.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, Item, OffCpu, Visit};
use crate::profile::{EventId, FunctionId, Tally};

/// The 97.5th percentile of the normal distribution.
pub const Z: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub own: Tally,
    pub total: Tally,
    /// The parts of `own` and of `total` that weren't spent running.
    pub own_off_cpu: OffCpu,
    pub total_off_cpu: OffCpu,
}

/// The costs in an event other than a view's own.
pub struct OtherEvent {
    pub id: EventId,
    pub total: Tally,
    /// Its functions, the greatest self cost first.
    pub ranking: Vec<FunctionId>,
    costs: FxHashMap<FunctionId, Cost>,
}

impl OtherEvent {
    pub fn new(id: EventId, tree: &CallTree) -> Self {
        let costs = by_function(tree);
        let ranking = costs.iter().map(|&(function, _)| function).collect();
        Self { id, total: tree.total(), ranking, costs: costs.into_iter().collect() }
    }

    pub fn cost(&self, function: FunctionId) -> Cost {
        self.costs.get(&function).copied().unwrap_or_default()
    }
}

/// `key` gets the index of a node.
fn costs_by<K: Copy + Eq + Hash>(tree: &CallTree, key: impl Fn(usize) -> Option<K>) -> FxHashMap<K, Cost> {
    // `depth` counts how often the key is on the present path, so that only its outermost node adds to the total.
    let mut costs: FxHashMap<K, (Cost, usize)> = FxHashMap::default();
    for visit in tree.walk() {
        let (Visit::Enter(index) | Visit::Leave(index)) = visit;
        let node = &tree.nodes[index];
        let Some((cost, depth)) = key(index).map(|key| costs.entry(key).or_default()) else { continue };
        if matches!(visit, Visit::Leave(_)) {
            *depth -= 1;
            continue;
        }
        cost.own += node.own;
        let children = (node.off_cpu.total() > 0).then(|| tree.children(index)).into_iter().flatten();
        for state in
            children.map(|child| &tree.nodes[child]).filter(|child| matches!(child.item, Item::Waiting | Item::Ready))
        {
            cost.own += state.own;
            cost.own_off_cpu += state.off_cpu;
        }
        if *depth == 0 {
            cost.total += node.total;
            cost.total_off_cpu += node.off_cpu;
        }
        *depth += 1;
    }
    costs.into_iter().map(|(key, (cost, _))| (key, cost)).collect()
}

/// The costs by `key`, the greatest self cost first. Items for which it returns `None` are left out.
pub fn ranked<K: Copy + Ord + Hash>(tree: &CallTree, key: impl Fn(Item) -> Option<K>) -> Vec<(K, Cost)> {
    let mut costs: Vec<_> = costs_by(tree, |index| key(tree.nodes[index].item)).into_iter().collect();
    costs.sort_unstable_by_key(|&(key, cost)| (std::cmp::Reverse((cost.own.weight, cost.total.weight)), key));
    costs
}

pub fn by_function(tree: &CallTree) -> Vec<(FunctionId, Cost)> {
    ranked(tree, |item| if let Item::Function(function) = item { Some(function) } else { None })
}

/// What each callee cost when each caller called it. An outermost function's caller is the root.
pub fn by_arc(tree: &CallTree) -> FxHashMap<(Item, FunctionId), Cost> {
    costs_by(tree, |index| match (tree.nodes[tree.nodes[index].parent].item, tree.nodes[index].item) {
        (Item::Group(_), Item::Function(callee)) => Some((Item::Root, callee)),
        (caller, Item::Function(callee)) => Some((caller, callee)),
        _ => None,
    })
}

/// What each set of functions cost when each caller from outside it led into it.
pub fn by_entry(tree: &CallTree, set_of: impl Fn(Item) -> Option<usize>) -> FxHashMap<(Item, usize), Cost> {
    let mut entries: Vec<Option<(Item, usize)>> = Vec::with_capacity(tree.nodes.len());
    for node in &tree.nodes {
        let inherited = |set| entries.get(node.parent).copied().flatten().filter(|&(_, outer)| outer == set);
        entries.push(set_of(node.item).map(|set| inherited(set).unwrap_or((tree.nodes[node.parent].item, set))));
    }
    costs_by(tree, |index| entries[index])
}

/// Half the width of the 95% interval around `share` of `all`.
pub fn margin(share: f64, all: Tally) -> f64 {
    if all.weight == 0 {
        return 0.0;
    }
    let samples = (all.weight as f64).powi(2) / all.weight_squared;
    let variance = share * (1.0 - share) / samples;
    // The usual formula gives a margin of 0 for shares of 0 and 1. Wilson's doesn't, so the larger one is used.
    let wilson = (variance + (Z / (2.0 * samples)).powi(2)).sqrt() / (1.0 + Z * Z / samples);
    Z * variance.sqrt().max(wilson)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_follows_the_samples_that_carry_weight() {
        let equal = Tally { samples: 400, weight: 400, weight_squared: 400.0 };
        assert!((margin(0.75, equal) - 0.0424).abs() < 0.0001);
        assert!(margin(1.0, equal) > 0.004);
        let one_dominates = Tally { samples: 400, weight: 10_399, weight_squared: 100_000_399.0 };
        assert!(margin(0.75, one_dominates) > 0.5);
    }
}
