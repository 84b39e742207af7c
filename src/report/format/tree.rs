//! The call tree from the top down.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::amounts::Amounts;
use super::heading::heading;
use super::spec::{Format, Output, Writer};
use super::table::more_rows;
use crate::report::analysis::call_tree::Visit;
use crate::report::analysis::view::View;

pub const FORMAT: Format =
    Format::new("tree", "The call tree from the top down", Output::Text { screenful: 60 }, Writer::Stream(write));

/// Deeper rows give their depth as a number.
const DEEPEST_INDENT: usize = 60;

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}", heading(view, "Call tree"))?;
    if view.is_empty() {
        return Ok(());
    }
    // A shown row's parent is always shown too: it is at least as heavy, and the stable sort keeps it first.
    let nodes = &view.tree.nodes;
    let mut ranked: Vec<_> = (1..nodes.len()).collect();
    ranked.sort_by_key(|&node| Reverse(nodes[node].total.weight));
    let mut is_shown = vec![false; nodes.len()];
    ranked.iter().take(view.row_limit()).for_each(|&node| is_shown[node] = true);

    let amounts = Amounts::of(view);
    let width = amounts.width();
    writeln!(out, "\n     %  {:>width$}  {:>width$}", "total", "self")?;
    writeln!(out, " total  {unit:>width$}  {unit:>width$}  name", unit = amounts.unit())?;
    let mut depth = 0;
    for visit in view.tree.walk() {
        let Visit::Enter(index) = visit else {
            depth -= 1;
            continue;
        };
        if is_shown[index] {
            let node = &nodes[index];
            let indent = "  ".repeat(depth.min(DEEPEST_INDENT));
            let excess = if depth > DEEPEST_INDENT { format!("({depth}) ") } else { String::new() };
            let (total, own) = (amounts.show(node.total.weight), amounts.show(node.own.weight));
            let percent = 100.0 * view.share(node.total.weight);
            writeln!(out, "{percent:6.1}  {total:>width$}  {own:>width$}  {indent}{excess}{}", view.name(node.item))?;
        }
        depth += 1;
    }
    write!(out, "{}", more_rows(ranked.len().saturating_sub(view.row_limit()), "lighter row"))
}
