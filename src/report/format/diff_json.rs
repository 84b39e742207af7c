//! A comparison for programs. `docs/comparing.md` lists the keys, and none may go or change its meaning.

use std::io::{self, Write};

use serde::Serialize;

use super::json::unit_name;
use crate::profile::FunctionId;
use crate::report::analysis::changed_calls::ChangedCalls;
use crate::report::analysis::diff::{Comparison, Gate, Row};
use crate::report::analysis::view::View;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    event: &'a str,
    unit: &'static str,
    old: Side<'a>,
    new: Side<'a>,
    knows_spread: bool,
    fail_above: Option<f64>,
    failed: bool,
    undecided: bool,
    cost: &'static str,
    notes: Vec<String>,
    total: Figures,
    elapsed: Option<Figures>,
    functions: Vec<Function<'a, Figures>>,
    calls: Option<Vec<Function<'a, Calls>>>,
}

#[derive(Serialize)]
struct Calls {
    old: Option<f64>,
    new: Option<f64>,
    change: f64,
}

#[derive(Serialize)]
struct Side<'a> {
    file: &'a str,
    runs: usize,
}

#[derive(Serialize)]
struct Function<'a, F> {
    name: &'a str,
    full_name: &'a str,
    module: &'a str,
    #[serde(flatten)]
    figures: F,
}

#[derive(Serialize)]
struct Figures {
    old: f64,
    new: f64,
    change: f64,
    margin: f64,
    relative: Option<f64>,
    significant: bool,
    verdict: &'static str,
    failed: bool,
}

fn figures(row: &Row) -> Figures {
    let change = row.change;
    Figures {
        old: change.old,
        new: change.new,
        change: change.amount(),
        margin: change.margin,
        relative: change.relative(),
        significant: change.is_real(),
        verdict: row.verdict().name(),
        failed: row.gate == Gate::Failed,
    }
}

fn function<'a, F>(view: &'a View<'_>, function: FunctionId, figures: F) -> Function<'a, F> {
    let (name, full_name) = (view.names.name(function), &view.profile.functions[function].name);
    Function { name, full_name, module: view.profile.module_of(function).name(), figures }
}

pub fn write(comparison: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Comparison { view, sides, names, .. } = comparison;
    let cost = |row: &Row| Some(function(view, row.function()?, figures(row)));
    let calls = |changed: &ChangedCalls| {
        let [old, new] = changed.calls;
        function(view, changed.function, Calls { old, new, change: changed.amount() })
    };
    let report = Report {
        schema: 1,
        event: &view.event().name,
        unit: unit_name(view.event().unit()),
        old: Side { file: &names[0], runs: sides.old.len() },
        new: Side { file: &names[1], runs: sides.new.len() },
        knows_spread: comparison.knows_spread(),
        fail_above: comparison.limit,
        failed: comparison.gate() == Gate::Failed,
        undecided: comparison.gate() == Gate::Undecided,
        cost: if comparison.is_inclusive() { "total" } else { "self" },
        notes: comparison.notes(),
        total: figures(&comparison.total),
        elapsed: comparison.elapsed.as_ref().map(figures),
        functions: comparison.functions.iter().take(view.row_limit()).filter_map(cost).collect(),
        calls: comparison.calls.as_ref().map(|all| all.iter().take(view.row_limit()).map(calls).collect()),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}
