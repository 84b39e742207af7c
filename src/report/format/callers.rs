//! Call trees from the bottom up: for one function, or for all by their self cost.

use std::io::{self, Write};

use super::amounts::Amounts;
use super::flat::percent;
use super::heading::{family_name, heading};
use super::spec::{Format, Output, Writer};
use super::table::{Table, more_rows};
use crate::profile::Frame;
use crate::report::analysis::call_tree::{CallTree, Item, Visit};
use crate::report::analysis::callers::{self, Callers};
use crate::report::analysis::limits;
use crate::report::analysis::lookup::Family;
use crate::report::analysis::text::share;
use crate::report::analysis::view::View;

pub const INVERTED: Format = Format {
    check_size: limits::check_stacks,
    ..Format::new(
        "inverted",
        "Functions by their own cost, each with the lines that call it",
        Output::Text { screenful: 60 },
        Writer::Stream(write_inverted),
    )
};

const MOST_OWN_LINES: usize = 10;
const DEEPEST_INDENT: usize = 30;

fn write_inverted(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let tree = callers::inverted(view).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    write!(out, "{}", heading(view, "Inverted tree"))?;
    if view.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nEach function's self cost, and below it the lines that it was called from.")?;
    write_tree(view, &tree, out)
}

pub fn write(view: &View<'_>, family: &Family, callers: &Callers, out: &mut dyn Write) -> io::Result<()> {
    let (name, amounts) = (family_name(view, family), Amounts::of(view));
    write!(out, "{}", heading(view, "Callers"))?;
    let (module, of_all) = (view.module_name(family.head), percent(view.share(callers.total.weight)));
    writeln!(out, "\n{name} in {module}: {of_all}% of the profile, with what it calls. Shares below are of that.")?;

    let lines =
        &callers.own_lines[..callers.own_lines.len().min(view.options.rows.map_or(usize::MAX, |_| MOST_OWN_LINES))];
    if !lines.is_empty() {
        write!(out, "\nThe nearest lines of your own code:")?;
    }
    let mut table = Table::default();
    table.figures(["", "%"], 6, lines.iter().map(|cost| percent(share(cost.weight, callers.total.weight))));
    table.figures(["", amounts.unit()], amounts.width(), lines.iter().map(|cost| amounts.show(cost.weight)));
    table.text("line", lines.iter().map(|cost| view.place(cost.line).unwrap_or("?".into())));
    table.text("name", lines.iter().map(|cost| view.name(Item::Line(cost.line))));
    let through = |function| view.plain_name_within(function, 40);
    table.text("through", lines.iter().map(|cost| cost.through.map(through).unwrap_or_default()));
    table.write(out)?;
    write!(out, "{}", more_rows(callers.own_lines.len() - lines.len(), "more line"))?;
    writeln!(out, "\nAll callers, each below the function that it calls:")?;
    write_tree(view, &callers.tree, out)
}

fn called_from(view: &View<'_>, frame: Frame) -> String {
    let name = view.name(Item::Line(frame));
    view.place(frame).map_or(name.clone(), |place| format!("{name}  {place}"))
}

/// A chain of single callers stays at one depth, so that it doesn't run off the screen. `+` begins each of several.
fn write_tree(view: &View<'_>, tree: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    let (is_shown, more) = callers::shown_nodes(view, tree);
    let (amounts, nodes) = (Amounts::of(view), &tree.nodes);
    let width = amounts.width();
    writeln!(out, "{:>6}  {:>width$}  name", "%", amounts.unit())?;
    let mut indents: Vec<usize> = Vec::new();
    for visit in tree.walk() {
        let Visit::Enter(index) = visit else {
            indents.pop();
            continue;
        };
        let node = &nodes[index];
        let is_branch = node.parent != 0 && tree.children(node.parent).len() > 1;
        let indent = indents.last().map_or(0, |&outer| (outer + usize::from(is_branch)).max(1));
        indents.push(indent);
        let name = match node.item {
            _ if !is_shown[index] => continue,
            Item::Line(frame) => called_from(view, frame),
            Item::Function(function) => format!("{}  {}", view.name(node.item), view.module_name(function)),
            other => view.name(other),
        };
        let mark = match indent {
            0 => String::new(),
            _ => "  ".repeat(indent.min(DEEPEST_INDENT) - 1) + if is_branch { "+ " } else { "  " },
        };
        let part = percent(share(node.total.weight, tree.total().weight));
        writeln!(out, "{part:>6}  {:>width$}  {mark}{name}", amounts.show(node.total.weight))?;
    }
    write!(out, "{}", more_rows(more, "lighter row"))
}
