//! The call tree from the top down.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::View;
use super::call_tree::Visit;
use super::text::more_rows;

/// Deeper rows give their depth as a number.
const DEEPEST_INDENT: usize = 60;

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}", view.heading("Call tree"))?;
    if view.is_empty() {
        return Ok(());
    }
    // The heaviest rows make a tree by themselves, since a parent is as heavy as its child and comes first.
    let nodes = &view.tree.nodes;
    let mut ranked: Vec<_> = (1..nodes.len()).collect();
    ranked.sort_by_key(|&node| Reverse(nodes[node].total.weight));
    let mut is_shown = vec![false; nodes.len()];
    ranked.iter().take(view.row_limit()).for_each(|&node| is_shown[node] = true);

    let width = view.amount_width();
    writeln!(out, "\n     %  {:>width$}  {:>width$}", "total", "self")?;
    writeln!(out, " total  {unit:>width$}  {unit:>width$}  name", unit = view.unit())?;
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
            let (total, own) = (view.amount(node.total.weight), view.amount(node.own.weight));
            let percent = 100.0 * view.share(node.total.weight);
            writeln!(out, "{percent:6.1}  {total:>width$}  {own:>width$}  {indent}{excess}{}", view.label(node.item))?;
        }
        depth += 1;
    }
    write!(out, "{}", more_rows(ranked.len().saturating_sub(view.row_limit()), "lighter row"))
}
