//! An interactive SVG, drawn by inferno.

use std::io::{self, Write};

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use rustc_hash::FxHashMap;

use super::folded::{self, KERNEL_SUFFIX};
use super::heading;
use crate::report::analysis::call_tree::{CallTree, Granularity, Item};
use crate::report::analysis::diff::Sides;
use crate::report::analysis::notes;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;

/// Frames below this share are too thin to see or to click.
const THINNEST_SHARE: f64 = 0.0001;
/// inferno needs every stack spelled out in memory.
const MOST_LINE_BYTES: usize = 256 << 20;
/// inferno also holds every frame in memory, and no browser could open more.
const MOST_FRAMES: usize = 2_000_000;
const VANISHED: &str = "[only in the base];";

#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    /// Merge stacks from their leaves.
    pub is_reversed: bool,
    /// Draw the new runs, coloured by their difference from the old ones.
    pub difference: Option<&'a Sides>,
}

type Names = FxHashMap<Item, String>;

#[derive(Default)]
struct Lines {
    kept: Vec<String>,
    bytes: usize,
    frames: usize,
}

fn too_deep() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the stacks are too deep to draw; leave the deepest out with --ignore")
}

pub fn write(view: &View<'_>, style: Style<'_>, out: &mut dyn Write) -> io::Result<()> {
    let names = folded::frame_names(view);
    let reversed = |tree: &CallTree| {
        tree.reversed((tree.total().weight as f64 * THINNEST_SHARE) as u64, MOST_FRAMES).ok_or_else(too_deep)
    };
    let mut options = Options::default();
    // A filter's note gives the number of samples too, and the subtitle has no room for both.
    let mut subtitle = Vec::from_iter(view.profile.filtered_by.is_none().then(|| heading::measurement(view)));
    subtitle.push(heading::quality(view));
    (options.count_name, options.factor) =
        if view.event().is_time() { ("µs".into(), 1e-3) } else { (printable(&view.event().name).into(), 1.0) };
    let lines = match style.difference {
        None if style.is_reversed => plain_lines(&reversed(&view.tree)?, &names)?,
        None => plain_lines(&view.tree, &names)?,
        Some(Sides { old, new }) => {
            // inferno gets the percentage of a difference wrong under any other factor.
            let factor = std::mem::replace(&mut options.factor, 1.0);
            let [old, new] = [old, new].map(|runs| -> io::Result<_> {
                let tree = view.tree_of(Granularity::Functions, |key| {
                    runs.binary_search(&view.profile.threads[key.thread].run).is_ok()
                });
                Ok(Side {
                    tree: if style.is_reversed { reversed(&tree)? } else { tree },
                    scale: factor / runs.len() as f64,
                })
            });
            subtitle = vec![format!(
                "{} per run; own cost rose in red frames and fell in blue ones, if only by noise",
                printable(&view.event().name)
            )];
            difference_lines(&old?, &new?, &names)?
        }
    };
    subtitle.extend(style.is_reversed.then(|| "callers are above their callees".into()));
    subtitle.extend(notes::hidden(view).map(|note| printable(&note).into()));

    let mut palette = palette(&names);
    // inferno's own sort puts `a.cold` between `a` and `a;b`, and so draws `a` twice. Its chart
    // mode keeps the given order, reversed.
    options.flame_chart = true;
    options.title = heading::command(view);
    options.subtitle = Some(subtitle.join("; "));
    options.deterministic = true;
    options.min_width = 0.0;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    from_lines(&mut options, lines.kept.iter().rev().map(String::as_str), out)
}

fn palette(names: &Names) -> PaletteMap {
    let mut palette = PaletteMap::default();
    for (item, name) in names {
        let shade = (crc32fast::hash(name.as_bytes()) % 40) as u8;
        let color = match item {
            Item::Function(_) if name.ends_with(KERNEL_SUFFIX) => Color::new(100 + shade, 160 + shade, 235),
            Item::Function(_) => continue,
            _ => Color::new(200, 200, 200),
        };
        palette.insert(name, color);
    }
    palette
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
            children.sort_unstable_by_key(|&child| &names[&nodes[child].item]);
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

fn plain_lines(tree: &CallTree, names: &Names) -> io::Result<Lines> {
    let mut lines = Lines::default();
    lines.add(tree, names, "", |node, children| {
        let weight = remainder(tree, node, children.iter().copied());
        (weight > 0).then(|| weight.to_string())
    })?;
    Ok(lines)
}

struct Side {
    tree: CallTree,
    /// Turns a weight into the displayed unit, per run.
    scale: f64,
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
fn difference_lines(old: &Side, new: &Side, names: &Names) -> io::Result<Lines> {
    let (in_old, in_new) = (new.counterparts(old), old.counterparts(new));
    let mut lines = Lines::default();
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
    Ok(lines)
}
