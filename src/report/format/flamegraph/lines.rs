//! Spells out a tree's visible stacks for inferno, in the order in which they are drawn.

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;

use super::Names;
use crate::report::analysis::call_tree::CallTree;
use crate::report::analysis::view::Sort;

/// Frames below this share are too thin to see or to click.
pub const THINNEST_SHARE: f64 = 0.0001;
/// inferno needs every stack spelled out in memory.
const MOST_LINE_BYTES: usize = 256 << 20;
/// inferno also holds every frame in memory, and no browser could open more.
pub const MOST_FRAMES: usize = 2_000_000;
const VANISHED: &str = "[only in the base];";

#[derive(Default)]
struct Lines {
    /// Without it, a frame's callees are in the order of their names.
    sort: Option<Sort>,
    kept: Vec<String>,
    bytes: usize,
    frames: usize,
}

pub fn too_deep() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "the stacks are too deep to draw; use --collapse-recursion, --depth or --ignore",
    )
}

impl Lines {
    /// Adds a line for each node that is wide enough and has `weights`, from left to right and parents
    /// first. `weights` is given the node and those of its children that are wide enough.
    fn add(
        &mut self,
        tree: &CallTree,
        names: &Names,
        prefix: &str,
        weights: impl Fn(usize, &[usize]) -> Option<String>,
    ) -> io::Result<()> {
        let nodes = &tree.nodes;
        let thinnest = tree.total().weight as f64 * THINNEST_SHARE;
        let mut path = String::new();
        let mut pending = vec![(0, 0)];
        while let Some((index, parent_length)) = pending.pop() {
            let is_visible = |child: &usize| index == 0 || nodes[*child].total.weight as f64 >= thinnest;
            let mut children: Vec<_> = tree.children(index).filter(is_visible).collect();
            children.sort_unstable_by_key(|&child| {
                let node = &nodes[child];
                let weight = self.sort.map(|sort| if sort == Sort::Own { node.own.weight } else { node.total.weight });
                (Reverse(weight), &names[&node.item])
            });
            path.truncate(parent_length);
            if index != 0 {
                path += if parent_length == 0 { "" } else { ";" };
                path += &names[&nodes[index].item];
                if let Some(line) = weights(index, &children).map(|weights| format!("{prefix}{path} {weights}")) {
                    self.bytes += line.len();
                    self.kept.push(line);
                }
            }
            self.frames += 1;
            if self.bytes + path.len() > MOST_LINE_BYTES || self.frames > MOST_FRAMES {
                return Err(too_deep());
            }
            pending.extend(children.into_iter().rev().map(|child| (child, path.len())));
        }
        Ok(())
    }
}

/// The weight of a node that isn't in the given children.
fn remainder(tree: &CallTree, node: usize, children: impl Iterator<Item = usize>) -> u64 {
    children.fold(tree.nodes[node].total.weight, |rest, child| rest.saturating_sub(tree.nodes[child].total.weight))
}

pub fn plain(tree: &CallTree, names: &Names, sort: Option<Sort>) -> io::Result<Vec<String>> {
    let mut lines = Lines { sort, ..Lines::default() };
    lines.add(tree, names, "", |node, children| {
        let weight = remainder(tree, node, children.iter().copied());
        (weight > 0).then(|| weight.to_string())
    })?;
    Ok(lines.kept)
}

pub struct Side {
    pub tree: CallTree,
    /// Turns a weight into the displayed unit, per run.
    pub scale: f64,
}

impl Side {
    fn scaled(&self, weight: u64) -> u64 {
        (weight as f64 * self.scale).round() as u64
    }

    /// For each node, the one at the same path in `other`.
    fn counterparts(&self, other: &Self) -> Vec<Option<usize>> {
        let places: FxHashMap<_, _> =
            other.tree.nodes.iter().enumerate().map(|(index, node)| ((node.parent, node.item), index)).collect();
        let mut counterparts = vec![Some(0)];
        for node in &self.tree.nodes[1..] {
            counterparts.push(counterparts[node.parent].and_then(|parent| places.get(&(parent, node.item)).copied()));
        }
        counterparts
    }
}

/// Each line has the old weight and the new.
pub fn difference(old: &Side, new: &Side, names: &Names, sort: Option<Sort>) -> io::Result<Vec<String>> {
    let (in_old, in_new) = (new.counterparts(old), old.counterparts(new));
    let mut lines = Lines { sort, ..Lines::default() };
    lines.add(&new.tree, names, "", |node, children| {
        let before = in_old[node].map_or(0, |old_node| {
            let vanished = old.tree.children(old_node).filter(|&child| in_new[child].is_none());
            remainder(&old.tree, old_node, children.iter().filter_map(|&child| in_old[child]).chain(vanished))
        });
        let (before, after) = (old.scaled(before), new.scaled(remainder(&new.tree, node, children.iter().copied())));
        (before > 0 || after > 0).then(|| format!("{before} {after}"))
    })?;
    // A stack without new weight has no width, so those that vanished are drawn apart, at their old width.
    lines.add(&old.tree, names, VANISHED, |node, children| {
        let weight = old.scaled(remainder(&old.tree, node, children.iter().copied()));
        (in_new[node].is_none() && weight > 0).then(|| format!("{} {weight}", weight.saturating_mul(2)))
    })?;
    Ok(lines.kept)
}
