//! gprof's call graph: each function between its callers and its callees, weighted by real stacks.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use super::heading::{each_part, heading};
use super::spec::{Format, Output, Writer};
use super::table::more_rows;
use crate::profile::FunctionId;
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::costs::{self, Cost};
use crate::report::analysis::text::grouped;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    is_sortable: true,
    ..Format::new(
        "graph",
        "Each function with its callers and callees",
        Output::Text { screenful: 20 },
        Writer::Stream(write),
    )
};

type Arcs = FxHashMap<FunctionId, Vec<(Item, Cost)>>;

const TITLE: &str = "Call graph";

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, write_part)
}

fn write_part(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}", heading(view, TITLE))?;
    if view.functions.is_empty() {
        return Ok(());
    }
    let mut arcs = costs::by_arc(&view.tree);
    let mut entries: FxHashMap<_, _> = view.functions.iter().copied().collect();
    // A counted call is shown even if no sample has it.
    for (&callee, calls) in &view.calls {
        for (caller, _) in calls.callers() {
            arcs.entry((caller, callee)).or_default();
            if let Item::Function(caller) = caller {
                entries.entry(caller).or_default();
            }
        }
    }
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_by_key(|(function, cost)| (Reverse(cost.total.weight), cost.own.weight, Reverse(*function)));
    view.sort(&mut entries, |&function| function);
    let indices: FxHashMap<_, _> =
        entries.iter().zip(1..).map(|((function, _), index)| (Item::Function(*function), index)).collect();
    let (mut callers, mut callees) = (Arcs::default(), Arcs::default());
    for ((caller, callee), cost) in arcs {
        callers.entry(callee).or_default().push((caller, cost));
        if let Item::Function(caller) = caller {
            callees.entry(caller).or_default().push((Item::Function(callee), cost));
        }
    }

    let amounts = Amounts::of(view);
    let width = amounts.width().max("children".len());
    let called_width = view.calls.values().map(|calls| 2 * grouped(calls.total).len() + 1).max();
    let column = |text: &str| called_width.map_or(String::new(), |width| format!("{text:>0$}  ", width.max(6)));
    let called = |caller: Option<Item>, callee: Item| {
        let calls = if let Item::Function(callee) = callee { view.calls.get(&callee) } else { None };
        column(&calls.map_or(String::new(), |calls| match caller {
            Some(caller) => format!("{}/{}", grouped(calls.by(caller)), grouped(calls.total)),
            None => grouped(calls.total),
        }))
    };
    let line = |index: &str, indent: &str, item: Item, cost: &Cost, called: String| {
        let place = match item {
            Item::Function(function) if indent.is_empty() => {
                format!(" [{}]  {}", indices[&item], view.module_name(function))
            }
            Item::Function(_) => format!(" [{}]", indices[&item]),
            _ => String::new(),
        };
        let children = amounts.show(cost.total.weight.saturating_sub(cost.own.weight));
        let percent = 100.0 * view.share(cost.total.weight);
        format!(
            "{index:7} {percent:7.1}  {:>width$}  {children:>width$}  {called}{indent}{}{place}",
            amounts.show(cost.own.weight),
            view.name(item)
        )
    };
    writeln!(out, "\nAbove a function are its callers, with its cost when each called it. Below are its callees.")?;
    writeln!(out, "\n{:7} {:>7}  {:>width$}  {:>width$}", "", "%", "self", "children")?;
    writeln!(
        out,
        "{:7} {:>7}  {unit:>width$}  {unit:>width$}  {}name",
        "index",
        "total",
        column("called"),
        unit = amounts.unit()
    )?;
    for (function, cost) in entries.iter().take(view.row_limit()) {
        let sorted = |arcs: &mut Arcs| {
            let mut arcs = arcs.remove(function).unwrap_or_default();
            arcs.sort_unstable_by_key(|(item, cost)| (cost.total.weight, *item));
            arcs
        };
        let item = Item::Function(*function);
        for (caller, cost) in sorted(&mut callers) {
            writeln!(out, "{}", line("", "    ", caller, &cost, called(Some(caller), item)))?;
        }
        writeln!(out, "{}", line(&format!("[{}]", indices[&item]), "", item, cost, called(None, item)))?;
        for (callee, cost) in sorted(&mut callees).into_iter().rev() {
            writeln!(out, "{}", line("", "    ", callee, &cost, called(Some(item), callee)))?;
        }
        writeln!(out, "{:-<60}", "")?;
    }
    write!(out, "{}", more_rows(entries.len().saturating_sub(view.row_limit()), "more function"))
}
