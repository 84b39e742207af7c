//! Who is responsible for a function's cost, and from which lines.

use std::cmp::Reverse;

use super::call_tree::{CallTree, Granularity, Item};
use super::limits::TooLarge;
use super::lookup::Family;
use super::own_costs::{LineCost, OwnLines};
use super::view::View;
use crate::profile::Tally;

/// Callers with less than this share of the cost that is being explained are left out.
const THINNEST_SHARE: f64 = 0.001;
const MOST_NODES: usize = 5_000_000;

pub struct Callers {
    /// The function's total cost.
    pub total: Tally,
    /// The nearest lines of the user's own code above it.
    pub own_lines: Vec<LineCost>,
    /// Upside down, with the function as the root's one child.
    pub tree: CallTree,
}

impl Callers {
    pub fn new(view: &View<'_>, family: &Family) -> Result<Self, TooLarge> {
        let lines = OwnLines::new(view);
        let starts = outermost_nodes(&lines.tree, family);
        let total: Tally = starts.iter().map(|&(_, tally)| tally).sum();
        let own_lines = lines.by_line(starts.iter().map(|&(node, tally)| (lines.tree.nodes[node].parent, tally)));
        let tree = lines.tree.upward_from(starts, |_| Item::Function(family.head), thinnest(total), MOST_NODES);
        Ok(Self { total, own_lines, tree: tree.ok_or(TooLarge::Stacks)? })
    }
}

fn thinnest(total: Tally) -> u64 {
    (total.weight as f64 * THINNEST_SHARE) as u64
}

/// The family's nodes that aren't inside another of them, with their totals. So recursion counts once.
pub fn outermost_nodes(tree: &CallTree, family: &Family) -> Vec<(usize, Tally)> {
    let (mut is_inside, mut found) = (vec![false], Vec::new());
    for (index, node) in tree.nodes.iter().enumerate().skip(1) {
        let is_member = node.item.function().is_some_and(|function| family.members.contains(&function));
        found.extend((is_member && !is_inside[node.parent]).then_some((index, node.total)));
        is_inside.push(is_member || is_inside[node.parent]);
    }
    found
}

/// Every function by its self cost, each with its callers' lines below it.
pub fn inverted(view: &View<'_>) -> Result<CallTree, TooLarge> {
    let tree = view.tree_of(Granularity::Lines, |_| true);
    let whole_function = |item: Item| item.function().map_or(item, Item::Function);
    tree.upward_from(tree.leaves().collect(), whole_function, thinnest(tree.total()), MOST_NODES)
        .ok_or(TooLarge::Stacks)
}

/// Which nodes of an upside-down tree to show, and how many more there are. A shown node's parent is shown too.
///
/// Near callers come before far ones. The start-up code below the user's outermost function tells nothing, and is left out.
pub fn shown_nodes(view: &View<'_>, tree: &CallTree) -> (Vec<bool>, usize) {
    let nodes = &tree.nodes;
    let is_own = |index: usize| nodes[index].item.function().is_some_and(|function| view.is_own(function));
    let mut leads_to_own: Vec<_> =
        (0..nodes.len()).map(|index| is_own(index) || nodes[index].item == Item::Truncated).collect();
    (1..nodes.len()).rev().for_each(|index| leads_to_own[nodes[index].parent] |= leads_to_own[index]);
    // How far each node's callers are beyond the first of the user's frames. They count for less with each step.
    let (mut distances, mut ranked) = (vec![0_u64], Vec::new());
    for (index, node) in nodes.iter().enumerate().skip(1) {
        let distance = distances[node.parent];
        distances.push(distance + u64::from(distance > 0 || is_own(index)));
        let is_plain_group = matches!(node.item, Item::Group(_)) && view.options.by.is_none();
        if !is_plain_group && (distance == 0 || leads_to_own[index]) {
            ranked.push((Reverse(node.total.weight / (1 + distance).pow(2)), index));
        }
    }
    ranked.sort_unstable();
    let mut is_shown = vec![false; nodes.len()];
    ranked.iter().take(view.row_limit()).for_each(|&(_, index)| is_shown[index] = true);
    (is_shown, ranked.len().saturating_sub(view.row_limit()))
}
