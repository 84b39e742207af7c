//! gprof's flat profile, with the sampling error, the total and the other events added.

use std::io::{self, Write};

use super::call_tree::Item;
use super::costs::{self, Cost};
use super::table::Table;
use super::text::{self, grouped, more_rows, printable};
use super::{View, events};
use crate::profile::{EventKind, FunctionId};

const TITLE: &str = "Flat profile";

type Row = (FunctionId, Cost);

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    view.each_part(TITLE, out, |view, out| {
        write_rows(view, view.functions.len(), out, |rows| more_rows(view.functions.len() - rows, "more function"))
    })
}

/// The top of the profile, without the functions that only call others.
pub fn write_summary(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    view.each_part(TITLE, out, |view, out| {
        let busy = view.functions.iter().take_while(|(_, cost)| cost.own.samples > 0).count();
        write_rows(view, busy, out, |_| String::new())
    })
}

/// Of the first `count` functions, as many as the view allows; and those whose calls were counted or that lead another event.
fn write_rows(view: &View<'_>, count: usize, out: &mut dyn Write, footer: impl Fn(usize) -> String) -> io::Result<()> {
    let is_notable = |function: &FunctionId| {
        view.calls.contains_key(function)
            || view.other_events.iter().any(|other| other.ranking.first() == Some(function))
    };
    let (top, rest) = view.functions.split_at(count.min(view.row_limit()));
    let rows: Vec<_> = top.iter().chain(rest.iter().filter(|(function, _)| is_notable(function))).copied().collect();
    let mut table = cost_columns(view, &rows);
    add_calls(&mut table, view, &rows);
    add_other_events(&mut table, view, &rows);
    table.text("name", rows.iter().map(|&(function, _)| view.label(Item::Function(function))));
    table.text("module", rows.iter().map(|&(function, _)| view.module_label(function)));
    write!(out, "{}", view.heading(TITLE))?;
    table.write(out)?;
    write!(out, "{}", footer(rows.len()))
}

/// The columns that every flat format starts with.
pub(super) fn cost_columns<'a, K>(view: &'a View<'_>, rows: &'a [(K, Cost)]) -> Table<'a> {
    let (mut table, width, unit) = (Table::default(), view.amount_width(), view.unit());
    let costs = rows.iter().map(|(_, cost)| cost);
    let shares = costs.clone().map(|cost| view.share(cost.own.weight));
    table.figures(["%", "self"], 6, shares.clone().map(percent));
    table.figures(["±", ""], 4, shares.map(|share| percent(costs::margin(share, view.tree.total()))));
    let mut sum = 0_u64;
    let cumulative = costs.clone().map(move |cost| {
        sum = sum.saturating_add(cost.own.weight);
        view.amount(sum)
    });
    table.figures(["cumulative", unit], width, cumulative);
    table.figures(["self", unit], width, costs.clone().map(|cost| view.amount(cost.own.weight)));
    table.figures(["total", unit], width, costs.clone().map(|cost| view.amount(cost.total.weight)));
    if view.event().kind == EventKind::WallTime {
        let waiting = costs.map(|cost| percent(text::share(cost.total_waiting, cost.total.weight)));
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
    for other in &view.other_events {
        let event = &view.profile.header.events[other.id];
        let cells =
            rows.iter().map(|&(function, _)| text::amount(event, other.cost(function).own.weight, other.total.weight));
        table.figures([&printable(&event.name), &format!("self {}", text::unit(event))], 0, cells);
    }
    for ratio in events::ratios(view) {
        let heading = ratio.heading.clone();
        let cell =
            move |(function, cost): &Row| ratio.of(view, *function, cost).map_or("-".into(), |value| ratio.show(value));
        table.figures([&printable(&heading[0]), &heading[1]], 0, rows.iter().map(cell));
    }
}
