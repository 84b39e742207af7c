//! gprof's flat profile, with the sampling error, the total and the other events added.

use std::io::{self, Write};

use super::amounts::Amounts;
use super::heading::{each_part, heading};
use super::spec::{Format, Needs, Output, Writer};
use super::table::{Table, more_rows};
use crate::profile::{EventKind, FunctionId};
use crate::report::analysis::costs::{self, Cost};
use crate::report::analysis::ratios;
use crate::report::analysis::text::{clipped, grouped, printable, share};
use crate::report::analysis::view::{Sort, View};

pub const FORMAT: Format = Format {
    needs: Needs::Costs,
    with_other_events: true,
    is_sortable: true,
    ..Format::new("flat", "Functions by their own cost", Output::Text { screenful: 30 }, Writer::Stream(write))
};

pub const TITLE: &str = "Flat profile";

type Row = (FunctionId, Cost);

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, |view, out| {
        let rows = rows(view, view.functions.len().min(view.row_limit()));
        write!(out, "{}", heading(view, TITLE))?;
        table(view, &rows, None).write(out)?;
        write!(out, "{}", more_rows(view.functions.len() - rows.len(), "more function"))
    })
}

/// The first `count` functions. One beyond those gets a row too if `--calls` named it, or if it costs most in
/// another event.
pub fn rows(view: &View<'_>, count: usize) -> Vec<Row> {
    let is_notable = |function: &FunctionId| {
        view.is_named_for_calls(*function) || view.other_measured().any(|other| other.ranking.first() == Some(function))
    };
    let (top, rest) = view.functions.split_at(count);
    top.iter().chain(rest.iter().filter(|(function, _)| is_notable(function))).copied().collect()
}

/// With a `width`, names are cut to keep the rows within it, as far as the columns of figures allow.
pub fn table<'a>(view: &'a View<'_>, rows: &'a [Row], width: Option<usize>) -> Table<'a> {
    const WIDEST_MODULE: usize = 20;
    const NARROWEST_NAME: usize = 30;
    let mut table = cost_columns(view, rows);
    add_ranks(&mut table, view, rows);
    add_calls(&mut table, view, rows);
    add_other_events(&mut table, view, rows);
    let module_width = if width.is_some() { WIDEST_MODULE } else { usize::MAX };
    let modules =
        rows.iter().map(move |&(function, _)| clipped(&view.module_name(function), module_width).into_owned());
    let taken = table.width() + 4 + modules.clone().map(|name| name.chars().count()).fold("module".len(), usize::max);
    let name_width = width.map_or(usize::MAX, |width| width.saturating_sub(taken).max(NARROWEST_NAME));
    table.text("name", rows.iter().map(move |&(function, _)| view.name_within(function, name_width)));
    table.text("module", modules);
    table
}

/// The columns that every flat format starts with.
pub fn cost_columns<'a, K>(view: &'a View<'_>, rows: &'a [(K, Cost)]) -> Table<'a> {
    let amounts = Amounts::of(view);
    let (mut table, width, unit) = (Table::default(), amounts.width(), amounts.unit());
    let costs = rows.iter().map(|(_, cost)| cost);
    let shares = costs.clone().map(|cost| view.share(cost.own.weight));
    if view.options.sort == Some(Sort::Total) {
        table.figures(["%", "total"], 6, costs.clone().map(|cost| percent(view.share(cost.total.weight))));
    }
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
        let waiting = costs.clone().map(|cost| percent(share(cost.total_off_cpu.waiting, cost.total.weight)));
        table.figures(["% total", "waiting"], 0, waiting);
        if view.tree.nodes[0].off_cpu.ready > 0 {
            table.figures(
                ["", "ready"],
                0,
                costs.map(|cost| percent(share(cost.total_off_cpu.ready, cost.total.weight))),
            );
        }
    }
    table
}

pub fn percent(share: f64) -> String {
    format!("{:.1}", 100.0 * share)
}

fn add_ranks<'a>(table: &mut Table<'a>, view: &'a View<'_>, rows: &'a [Row]) {
    let Some(ranks) = view.ranks() else { return };
    let (amounts, is_total) = (Amounts::of(view), view.options.sort == Some(Sort::Total));
    let (spreads, cost) = (
        rows.iter().map(move |&(function, _)| ranks.of_function(function)[usize::from(is_total)]),
        if is_total { "total" } else { "self" },
    );
    table.figures(["least", cost], 0, spreads.clone().map(move |spread| amounts.show(spread.least)));
    table.figures(["mean", cost], 0, spreads.clone().map(move |spread| amounts.show(spread.mean)));
    table.figures(["most", cost], 0, spreads.clone().map(move |spread| amounts.show(spread.most)));
    table.figures(
        ["in", "rank"],
        0,
        spreads.map(|spread| if spread.most > 0 { spread.most_rank.to_string() } else { String::new() }),
    );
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
