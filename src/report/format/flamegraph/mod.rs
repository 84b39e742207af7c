//! An interactive SVG, drawn by inferno.

mod finish;
mod lines;

use std::io::{self, Write};

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use rustc_hash::FxHashMap;

use self::lines::{MOST_FRAMES, Side, THINNEST_SHARE, too_deep};
use super::folded;
use super::heading;
use crate::profile::ModuleKind;
use crate::report::analysis::call_tree::{CallTree, Granularity, Item};
use crate::report::analysis::diff::Sides;
use crate::report::analysis::notes;
use crate::report::analysis::text::{printable, share};
use crate::report::analysis::view::View;

/// Frames are drawn up to this depth, however few there are.
const LEAST_DEPTH: usize = 32;
/// Beyond it, only as long as they fill this much of the picture.
const LEAST_FILL: f64 = 0.35;
/// And as long as each row has this much of the total.
const LEAST_ROW_SHARE: f64 = 0.06;

type Rgb = (u8, u8, u8);
/// What each colour stands for. They differ in lightness too, for readers who don't see all colours.
const OWN: (&str, Rgb) = ("your code", (245, 140, 40));
const LIBRARY: (&str, Rgb) = ("libraries", (190, 205, 175));
const KERNEL: (&str, Rgb) = ("kernel", (110, 165, 235));
const MARKER: Rgb = (215, 215, 215);
const DIFFERENCE_LEGEND: [(&str, Rgb); 2] = [("costs more", (255, 130, 130)), ("costs less", (130, 130, 255))];

#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    /// Merge stacks from their leaves.
    pub is_reversed: bool,
    /// Draw the new runs, coloured by their difference from the old ones.
    pub difference: Option<&'a Sides>,
    /// How many frames of a stack to draw. `None` chooses by how full the picture is.
    pub depth: Option<usize>,
}

type Names = FxHashMap<Item, String>;

pub fn write(view: &View<'_>, style: Style<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut names = folded::frame_names(view);
    names.insert(Item::Deeper, view.name(Item::Deeper));
    let weights = view.tree.weights_by_depth();
    // The process is a frame too.
    let depth = style.depth.map_or_else(|| filled_depth(&weights), |depth| depth.saturating_add(1));
    let shaped = |tree: &CallTree| -> io::Result<_> {
        let thinnest = (tree.total().weight as f64 * THINNEST_SHARE) as u64;
        let reversed = style.is_reversed.then(|| tree.reversed(thinnest, MOST_FRAMES).ok_or_else(too_deep));
        Ok(reversed.transpose()?.as_ref().unwrap_or(tree).cut_at(depth))
    };
    let mut options = Options::default();
    // A filter's note gives the number of samples too, and the subtitle has no room for both.
    let mut subtitle = Vec::from_iter(view.profile.filtered_by.is_none().then(|| heading::measurement(view)));
    subtitle.push(heading::quality(view));
    (options.count_name, options.factor) =
        if view.event().is_time() { ("µs".into(), 1e-3) } else { (printable(&view.event().name).into(), 1.0) };
    let (lines, legend) = match style.difference {
        None => {
            // A copy of a large tree doubles the memory.
            let copy = (style.is_reversed || depth < weights.len()).then(|| shaped(&view.tree)).transpose()?;
            (lines::plain(copy.as_ref().unwrap_or(&view.tree), &names, view.options.sort)?, &[OWN, LIBRARY, KERNEL][..])
        }
        Some(Sides { old, new, .. }) => {
            // inferno gets the percentage of a difference wrong under any other factor.
            let factor = std::mem::replace(&mut options.factor, 1.0);
            let [old, new] = [old, new].map(|runs| -> io::Result<_> {
                let tree = view.tree_of(Granularity::Functions, |key| {
                    runs.binary_search(&view.profile.threads[key.thread].run).is_ok()
                });
                Ok(Side { tree: shaped(&tree)?, scale: factor / runs.len() as f64 })
            });
            subtitle = vec![format!(
                "{} per run; own cost rose in red frames and fell in blue ones, if only by noise",
                printable(&view.event().name)
            )];
            (lines::difference(&old?, &new?, &names, view.options.sort)?, &DIFFERENCE_LEGEND[..])
        }
    };
    subtitle.extend(style.is_reversed.then(|| "callers are above their callees".into()));
    let mut remarks: Vec<_> = notes::filters(view).iter().map(|note| printable(note).into_owned()).collect();
    remarks.extend(heading::idle_threads(view));
    remarks.extend(weights.get(depth.saturating_add(1)).map(|&deeper| {
        let percent = 100.0 * share(deeper, weights[0]);
        format!("{percent:.1}% is in stacks of over {} frames, which are shortened; --depth 0 draws all", depth - 1)
    }));

    let mut palette = palette(view, &names);
    // inferno's own sort puts `a.cold` between `a` and `a;b`, and so draws `a` twice. Its chart
    // mode keeps the given order, reversed.
    options.flame_chart = true;
    options.title = heading::command(view);
    options.subtitle = Some(subtitle.join("; "));
    options.deterministic = true;
    options.min_width = 0.0;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    let mut drawn = Vec::new();
    from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut drawn)?;
    finish::write(&drawn, legend, &remarks, out)
}

/// The depth up to which the picture is well filled. `weights` has the weight at each depth.
fn filled_depth(weights: &[u64]) -> usize {
    let areas = weights.iter().take_while(|&&weight| share(weight, weights[0]) >= LEAST_ROW_SHARE).scan(
        0.0,
        |area, &weight| {
            *area += share(weight, weights[0]);
            Some(*area)
        },
    );
    let filled =
        areas.zip(1..).take_while(|&(area, rows)| area >= LEAST_FILL * f64::from(rows)).count().max(LEAST_DEPTH);
    // Shortening takes two rows itself, and isn't worth it for a few.
    if weights.len() <= filled + LEAST_DEPTH / 4 { weights.len() } else { filled }
}

fn palette(view: &View<'_>, names: &Names) -> PaletteMap {
    let mut palette = PaletteMap::default();
    palette.insert("", Color::new(MARKER.0, MARKER.1, MARKER.2));
    // Colours go by name, so where two functions share one, the user's own comes last.
    let mut names: Vec<_> =
        names.iter().map(|(item, name)| (item.function().is_some_and(|id| view.is_own(id)), item, name)).collect();
    names.sort_unstable();
    for (is_own, item, name) in names {
        let (red, green, blue) = match item.function().map(|function| view.profile.module_of(function).kind()) {
            _ if is_own => OWN.1,
            Some(ModuleKind::Kernel) => KERNEL.1,
            Some(ModuleKind::File | ModuleKind::Jit) => LIBRARY.1,
            _ => MARKER,
        };
        // Neighbours differ a little, so that their border shows.
        let shade = (crc32fast::hash(name.as_bytes()) % 30) as u8;
        palette.insert(name, Color::new(red.saturating_add(shade / 2), green + shade, blue.saturating_add(shade / 2)));
    }
    palette
}
