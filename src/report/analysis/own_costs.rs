//! Charges each cost to the nearest line of the user's own code, which is what they can change.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, Granularity, Item};
use super::view::View;
use crate::profile::{Frame, FunctionId, Tally};

/// A tree by line, and the way from each node down to the user's code.
pub struct OwnLines {
    pub tree: CallTree,
    /// For each node, the nearest one of the user's: itself or a caller. It is the root if there is none.
    nearest: Vec<u32>,
    /// For each node of a library, the one that the user's code called on the way to it.
    entries: Vec<u32>,
}

/// What one line costs, by itself and through libraries.
#[derive(Clone, Copy)]
pub struct LineCost {
    pub line: Frame,
    pub weight: u64,
    /// The library function that most of it is in, as the line calls it.
    pub through: Option<FunctionId>,
}

pub struct FunctionCost {
    pub weight: u64,
    pub hottest: LineCost,
}

impl OwnLines {
    pub fn new(view: &View<'_>) -> Self {
        let tree = view.tree_of(Granularity::Lines, |_| true);
        let (mut nearest, mut entries) = (vec![0], vec![0]);
        for (index, node) in (1..).zip(&tree.nodes[1..]) {
            let is_own = node.item.function().is_some_and(|function| view.is_own(function));
            let is_called_by_own = nearest[node.parent] as usize == node.parent;
            entries.push(if is_called_by_own { index } else { entries[node.parent] });
            nearest.push(if is_own { index } else { nearest[node.parent] });
        }
        Self { tree, nearest, entries }
    }

    fn frame(&self, node: usize) -> Option<Frame> {
        if let Item::Line(frame) = self.tree.nodes[node].item { Some(frame) } else { None }
    }

    /// Charges each cost to the nearest own line at or below its node. The costliest line comes first.
    pub fn by_line(&self, costs: impl Iterator<Item = (usize, Tally)>) -> Vec<LineCost> {
        let mut lines: FxHashMap<Frame, FxHashMap<Option<FunctionId>, u64>> = FxHashMap::default();
        for (node, tally) in costs {
            let nearest = self.nearest[node] as usize;
            let Some(line) = self.frame(nearest) else { continue };
            let entry = self.frame(self.entries[node] as usize).filter(|_| nearest != node);
            let weight = lines.entry(line).or_default().entry(entry.map(|frame| frame.function)).or_default();
            *weight = weight.saturating_add(tally.weight);
        }
        let cost = |(line, parts): (Frame, FxHashMap<_, u64>)| {
            let weight = parts.values().fold(0, |sum: u64, &part| sum.saturating_add(part));
            let through = parts.into_iter().find(|&(_, part)| part > weight / 2).and_then(|(through, _)| through);
            LineCost { line, weight, through }
        };
        let mut lines: Vec<_> = lines.into_iter().map(cost).collect();
        lines.sort_unstable_by_key(|cost| (Reverse(cost.weight), cost.line));
        lines
    }

    /// The user's functions, with their self cost and that of the libraries that they call. The costliest comes first.
    pub fn by_function(&self) -> Vec<FunctionCost> {
        let (mut functions, mut positions) = (Vec::new(), FxHashMap::default());
        for line in self.by_line(self.tree.leaves()) {
            let position = *positions.entry(line.line.function).or_insert(functions.len());
            functions.extend((position == functions.len()).then_some(FunctionCost { weight: 0, hottest: line }));
            let function = &mut functions[position];
            function.weight = function.weight.saturating_add(line.weight);
            // Code that the compiler merged has no line, and points nowhere.
            if function.hottest.line.line == 0 && line.line.line != 0 {
                function.hottest = line;
            }
        }
        functions.sort_by_key(|function| Reverse(function.weight));
        functions
    }

    /// The own lines by which most of the cost of `line` is reached, from `line` outward. Recursion is passed over.
    pub fn path_to(&self, line: Frame, most_frames: usize) -> Vec<Frame> {
        let at_line = |(node, tally): (usize, Tally)| Some((self.nearest[node] as usize, tally.weight));
        let mut costs: Vec<_> =
            self.tree.leaves().filter_map(at_line).filter(|&(node, _)| self.frame(node) == Some(line)).collect();
        let mut path = vec![line];
        while path.len() < most_frames {
            let mut weights: FxHashMap<Option<Frame>, u64> = FxHashMap::default();
            let mut skipped = FxHashMap::default();
            for (node, weight) in &mut costs {
                *node = self.caller_outside(*node, &path, &mut skipped);
                let sum = weights.entry(self.frame(*node)).or_default();
                *sum = sum.saturating_add(*weight);
            }
            let Some((Some(caller), _)) = weights.into_iter().max_by_key(|&(caller, weight)| (weight, caller)) else {
                break;
            };
            costs.retain(|&(node, _)| self.frame(node) == Some(caller));
            path.push(caller);
        }
        path
    }

    /// The nearest own caller of `node` whose function isn't in `path`. `known` saves walking a deep recursion again.
    fn caller_outside(&self, mut node: usize, path: &[Frame], known: &mut FxHashMap<usize, usize>) -> usize {
        let mut passed = Vec::new();
        while self.frame(node).is_some_and(|frame| path.iter().any(|seen| seen.function == frame.function)) {
            passed.push(node);
            node = known.get(&node).copied().unwrap_or(self.nearest[self.tree.nodes[node].parent] as usize);
        }
        known.extend(passed.into_iter().map(|from| (from, node)));
        node
    }
}
