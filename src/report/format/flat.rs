//! gprof's flat profile, with the sampling error, the total and the other events added.

use std::io::{self, Write};

use super::amounts::Amounts;
use super::heading::{each_part, heading};
use super::spec::{Format, Output, Writer};
use super::table::{Table, more_rows};
use crate::profile::{EventKind, FunctionId};
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::costs::{self, Cost};
use crate::report::analysis::ratios;
use crate::report::analysis::text::{grouped, printable, share};
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    with_other_events: true,
    ..Format::new("flat", "Functions by their own cost", Output::Text { screenful: 30 }, Writer::Stream(write))
};

const TITLE: &str = "Flat profile";

type Row = (FunctionId, Cost);

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, |view, out| {
        write_rows(view, view.functions.len(), out, |rows| more_rows(view.functions.len() - rows, "more function"))
    })
}

/// The top of the profile, without the functions that only call others.
pub fn write_summary(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, |view, out| {
        let busy = view.functions.iter().take_while(|(_, cost)| cost.own.samples > 0).count();
        write_rows(view, busy, out, |_| String::new())
    })
}

/// Writes the first `count` functions, up to the row limit. A function beyond those gets a row too if its calls were
/// counted, or if it costs most in another event.
fn write_rows(view: &View<'_>, count: usize, out: &mut dyn Write, footer: impl Fn(usize) -> String) -> io::Result<()> {
    let is_notable = |function: &FunctionId| {
        view.calls.contains_key(function) || view.other_measured().any(|other| other.ranking.first() == Some(function))
    };
    let (top, rest) = view.functions.split_at(count.min(view.row_limit()));
    let rows: Vec<_> = top.iter().chain(rest.iter().filter(|(function, _)| is_notable(function))).copied().collect();
    let mut table = cost_columns(view, &rows);
    add_calls(&mut table, view, &rows);
    add_other_events(&mut table, view, &rows);
    table.text("name", rows.iter().map(|&(function, _)| view.name(Item::Function(function))));
    table.text("module", rows.iter().map(|&(function, _)| view.module_name(function)));
    write!(out, "{}", heading(view, TITLE))?;
    table.write(out)?;
    write!(out, "{}", footer(rows.len()))
}

/// The columns that every flat format starts with.
pub fn cost_columns<'a, K>(view: &'a View<'_>, rows: &'a [(K, Cost)]) -> Table<'a> {
    let amounts = Amounts::of(view);
    let (mut table, width, unit) = (Table::default(), amounts.width(), amounts.unit());
    let costs = rows.iter().map(|(_, cost)| cost);
    let shares = costs.clone().map(|cost| view.share(cost.own.weight));
    table.figures(["%", "self"], 6, shares.clone().map(percent));
    table.figures(["±", ""], 4, shares.map(|share| percent(costs::margin(share, view.tree.total()))));
    let mut sum = 0_u64;
    let cumulative = costs.clone().map(move |cost| {
        sum = sum.saturating_add(cost.own.weight);
        amounts.show(sum)
    });
    table.figures(["cumulative", unit], width, cumulative);
    table.figures(["self", unit], width, costs.clone().map(move |cost| amounts.show(cost.own.weight)));
    table.figures(["total", unit], width, costs.clone().map(move |cost| amounts.show(cost.total.weight)));
    if view.event().kind == EventKind::WallTime {
        let waiting = costs.map(|cost| percent(share(cost.total_waiting, cost.total.weight)));
        table.figures(["% total", "waiting"], 0, waiting);
    }
    table
}

fn percent(share: f64) -> String {
    format!("{:.1}", 100.0 * share)
}

fn add_calls<'a>(table: &mut Table<'a>, view: &'a View<'_>, rows: &'a [Row]) {
    if view.calls.is_empty() {
        return;
    }
    let rows = rows.iter().map(|(function, cost)| (view.calls.get(function).map(|calls| calls.total), cost));
    table.figures(["", "calls"], 0, rows.clone().map(|(calls, _)| calls.map(grouped).unwrap_or_default()));
    let units: &[_] =
        if view.event().is_time() { &[(1e9, " s"), (1e6, " ms"), (1e3, " µs"), (0.0, " ns")] } else { &[] };
    let per_call = move |calls: Option<u64>, weight: u64| {
        let Some(each) = calls.filter(|&calls| calls > 0).map(|calls| weight as f64 / calls as f64) else {
            return String::new();
        };
        let (size, unit) = units.iter().copied().find(|&(size, _)| each >= size).unwrap_or((1.0, ""));
        format!("{:.2}{unit}", each / size.max(1.0))
    };
    table.figures(["self", "/call"], 0, rows.clone().map(move |(calls, cost)| per_call(calls, cost.own.weight)));
    table.figures(["total", "/call"], 0, rows.map(move |(calls, cost)| per_call(calls, cost.total.weight)));
}

fn add_other_events<'a>(table: &mut Table<'a>, view: &'a View<'_>, rows: &'a [Row]) {
    // The events of a set are there for their rates.
    for other in view.other_measured().filter(|other| !view.profile.event(other.id).is_in_set) {
        let event = &view.profile.header.events[other.id];
        let amounts = Amounts::new(event, other.total);
        let cells = rows.iter().map(move |&(function, _)| amounts.show(other.cost(function).own.weight));
        table.figures([&printable(&event.name), &format!("self {}", amounts.unit())], 0, cells);
    }
    for ratio in ratios::all(view) {
        let heading = ratio.heading.clone();
        let cell = move |(function, cost): &Row| ratio.show(ratio.of(view, *function, cost));
        table.figures([&printable(&heading[0]), &heading[1]], 0, rows.iter().map(cell));
    }
}
