//! gprof's cycles: the sets of functions in which each has called every other, directly or not.

use std::cmp::Reverse;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::call_tree::Item;
use super::costs::{self, Cost};
use super::view::View;
use crate::profile::FunctionId;

/// Inlined functions are parts of their callers here.
#[derive(Default)]
pub struct Cycle {
    pub cost: Cost,
    /// Those outside it, with the calls that they made and what those cost. The costliest comes last.
    pub callers: Vec<(Item, u64, Cost)>,
    /// With the calls that they had from each other. The costliest comes first.
    pub members: Vec<(FunctionId, u64, Cost)>,
}

/// The costliest first. There are none unless all calls were counted.
pub fn all(view: &View<'_>) -> Vec<Cycle> {
    if !view.has_all_calls() {
        return Vec::new();
    }
    let view = view.without_inlining();
    let mut graph = DiGraphMap::<FunctionId, u64, FxBuildHasher>::new();
    for (&callee, calls) in &view.calls {
        graph.extend(
            calls.callers().into_iter().filter_map(|(caller, count)| Some((caller.function()?, callee, count))),
        );
    }
    let sets: Vec<_> = kosaraju_scc(&graph).into_iter().filter(|members| members.len() > 1).collect();
    let cycle_of: FxHashMap<_, _> =
        sets.iter().enumerate().flat_map(|(index, set)| set.iter().map(move |&member| (member, index))).collect();
    let cycle_at = |item: Item| cycle_of.get(&item.function()?).copied();
    let own_costs: FxHashMap<_, _> = view.functions.iter().copied().collect();
    let whole_costs: FxHashMap<_, _> = costs::ranked(&view.tree, cycle_at).into_iter().collect();
    let entry_costs = costs::by_entry(&view.tree, cycle_at);
    let cycle = |(index, set): (usize, &Vec<FunctionId>)| {
        let (mut members, mut outside) = (Vec::new(), FxHashMap::<Item, u64>::default());
        for member in set {
            let all = view.calls.get(member).map_or(Vec::new(), |calls| calls.callers());
            let (inner, outer): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|&(caller, _)| cycle_at(caller) == Some(index));
            for (caller, count) in outer {
                let sum = outside.entry(caller).or_default();
                *sum = sum.saturating_add(count);
            }
            let calls = inner.iter().fold(0_u64, |sum, (_, count)| sum.saturating_add(*count));
            members.push((*member, calls, own_costs.get(member).copied().unwrap_or_default()));
        }
        let cost = |caller| entry_costs.get(&(caller, index)).copied().unwrap_or_default();
        let mut callers: Vec<_> = outside.into_iter().map(|(caller, calls)| (caller, calls, cost(caller))).collect();
        callers.sort_unstable_by_key(|&(caller, calls, cost)| (cost.total.weight, calls, caller));
        members.sort_unstable_by_key(|&(member, calls, cost)| (Reverse((cost.own.weight, calls)), member));
        Cycle { cost: whole_costs.get(&index).copied().unwrap_or_default(), callers, members }
    };
    let mut cycles: Vec<_> = sets.iter().enumerate().map(cycle).collect();
    cycles.sort_unstable_by_key(|cycle| (Reverse(cycle.cost.total.weight), cycle.members[0].0));
    cycles
}
