//! A comparison for people: as plain text, or as Markdown for a pull request.

use std::io::{self, Write};

use super::amounts::Amounts;
use super::table::{Table, more_rows};
use crate::profile::RunId;
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::changed_calls::ChangedCalls;
use crate::report::analysis::diff::{Comparison, Gate, Row, SINGLE_RUN_FACTOR, Subject, Verdict};
use crate::report::analysis::text::{counted, grouped, printable};

const HEADINGS: [&str; 5] = ["old", "new", "change", "±", "%"];

pub fn write(comparison: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (view, rows) = (comparison.view, shown(comparison));
    writeln!(out, "{}\n{}", title(comparison, &|name| name), conclusion(comparison))?;
    comparison.notes().iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
    let mut table = Table::default();
    for (index, heading) in HEADINGS.into_iter().enumerate() {
        let heading = if heading == "%" { ["change", "%"] } else { [heading, Amounts::of(view).unit()] };
        table.figures(heading, 0, rows.iter().map(move |row| figures(comparison, row)[index].clone()));
    }
    table.text("verdict", rows.iter().map(|row| verdict(row)));
    table.text("name", rows.iter().map(|row| name(comparison, row)));
    table.text(
        "module",
        rows.iter().map(|row| row.function().map(|function| view.module_name(function)).unwrap_or_default()),
    );
    table.write(out)?;
    write!(out, "{}", more_rows(comparison.rows().count() - rows.len(), "more function"))?;
    write_calls(comparison, out)?;
    gate(comparison, &|name| name).map_or(Ok(()), |gate| writeln!(out, "\n{gate}"))
}

fn write_calls(Comparison { view, calls, .. }: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Some(all) = calls else { return Ok(()) };
    writeln!(out, "\n{}", calls_title(all))?;
    let (rows, mut table) = (&all[..all.len().min(view.row_limit())], Table::default());
    for (index, heading) in HEADINGS.into_iter().take(3).enumerate() {
        table.figures([heading, "calls"], 0, rows.iter().map(move |row| call_figures(row)[index].clone()));
    }
    table.text("name", rows.iter().map(|row| view.name(Item::Function(row.function))));
    table.text("module", rows.iter().map(|row| view.module_name(row.function)));
    table.write(out)?;
    write!(out, "{}", more_rows(all.len() - rows.len(), "more function"))
}

fn calls_title(changed: &[ChangedCalls]) -> String {
    match changed.len() {
        0 => "No count of calls has changed".into(),
        count => format!("The calls per run have changed for {}", counted(count as u64, "function")),
    }
}

/// Old, new and the change.
fn call_figures(row: &ChangedCalls) -> [String; 3] {
    // A mean of several runs need not be whole.
    let amount = |calls: f64| {
        if calls < 100.0 && calls.fract() != 0.0 { format!("{calls:.1}") } else { grouped(calls.round() as u64) }
    };
    let [old, new] = row.calls.map(|calls| calls.map_or("-".into(), amount));
    [old, new, format!("{}{}", if row.amount() < 0.0 { "-" } else { "+" }, amount(row.amount().abs()))]
}

fn write_calls_as_markdown(Comparison { view, calls, .. }: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Some(all) = calls else { return Ok(()) };
    writeln!(out, "\n{}.", calls_title(all))?;
    if !all.is_empty() {
        writeln!(out, "\n| Function | Module | Old calls | New calls | Change |\n|---|---|--:|--:|--:|")?;
    }
    for row in all.iter().take(view.row_limit()) {
        let names = [view.name(Item::Function(row.function)), view.module_name(row.function)].map(cell);
        writeln!(out, "| {} | {} |", names.join(" | "), call_figures(row).join(" | "))?;
    }
    write!(out, "{}", more_rows(all.len().saturating_sub(view.row_limit()), "more function"))
}

/// A `|` ends a Markdown table cell, even inside a code span.
fn cell(name: String) -> String {
    code(name).replace('|', "\\|")
}

pub fn write_markdown(comparison: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (view, rows) = (comparison.view, shown(comparison));
    writeln!(out, "**{}**\n\n{}.\n", conclusion(comparison), title(comparison, &code))?;
    gate(comparison, &code).map_or(Ok(()), |gate| writeln!(out, "{gate}\n"))?;
    writeln!(out, "| Function | Module | Old {0} | New {0} | Change | ± | % | Verdict |", Amounts::of(view).unit())?;
    writeln!(out, "|---|---|--:|--:|--:|--:|--:|---|")?;
    for row in &rows {
        let names = row
            .function()
            .map_or(if row.subject == Subject::Total { "Total |" } else { "Elapsed |" }.into(), |function| {
                format!("{} | {}", cell(name(comparison, row)), cell(view.module_name(function)))
            });
        let verdict = if row.change.is_real() { format!("**{}**", verdict(row)) } else { verdict(row) };
        writeln!(out, "| {names} | {} | {verdict} |", figures(comparison, row).join(" | "))?;
    }
    write!(out, "{}", more_rows(comparison.rows().count() - rows.len(), "more function"))?;
    write_calls_as_markdown(comparison, out)?;
    comparison.notes().into_iter().try_for_each(|note| writeln!(out, "\nNote: {}", code(note)))
}

/// A code span, in which nothing is markup.
fn code(text: String) -> String {
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let space = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

fn verdict(row: &Row) -> String {
    format!("{}{}", row.verdict().name(), if row.gate == Gate::Failed { ", fails" } else { "" })
}

/// Marks up text that came from outside, such as a name.
type Quote<'a> = &'a dyn Fn(String) -> String;

/// The total, and as many functions as the view allows. Real changes are never left out.
fn shown<'a>(comparison: &'a Comparison<'_>) -> Vec<&'a Row> {
    let rows = comparison
        .functions
        .iter()
        .enumerate()
        .take_while(|(index, row)| *index < comparison.view.row_limit() || row.change.is_real());
    comparison.overall_rows().chain(rows.map(|(_, row)| row)).collect()
}

fn name(comparison: &Comparison<'_>, row: &Row) -> String {
    match row.subject {
        Subject::Total => "[total]".into(),
        Subject::Elapsed => "[elapsed]".into(),
        Subject::Function(function) => comparison.view.name(Item::Function(function)),
    }
}

fn title(comparison: &Comparison<'_>, quote: Quote<'_>) -> String {
    let side = |name: &str, runs: &[RunId]| {
        format!("{} ({})", quote(printable(name).into()), counted(runs.len() as u64, "run"))
    };
    format!(
        "{} cost in {} per run, from {} to {}",
        if comparison.is_inclusive() { "Total" } else { "Self" },
        quote(printable(&comparison.view.event().name).into()),
        side(&comparison.names[0], &comparison.sides.old),
        side(&comparison.names[1], &comparison.sides.new)
    )
}

fn conclusion(comparison: &Comparison<'_>) -> String {
    let count = |verdict| comparison.functions.iter().filter(|row| row.verdict() == verdict).count() as u64;
    let total = match comparison.total.change.relative() {
        _ if !comparison.total.change.is_real() => "The total is the same, within noise".into(),
        Some(relative) => format!("The total is {:.1}% {}", 100.0 * relative.abs(), comparison.total.verdict().name()),
        None => "The total is worse".into(),
    };
    // It is news only if it differs from the total's.
    let elapsed =
        comparison.elapsed.as_ref().filter(|row| row.change.is_real() && row.verdict() != comparison.total.verdict());
    let total = elapsed.map_or(total.clone(), |row| {
        let percent = 100.0 * row.change.relative().unwrap_or(0.0).abs();
        format!("{total}, but the elapsed time is {percent:.1}% {}", row.verdict().name())
    });
    match (count(Verdict::Worse), count(Verdict::Better)) {
        (0, 0) => format!("{total}; no function has surely changed"),
        (worse, better) => format!("{total}; {} got worse and {better} better", counted(worse, "function")),
    }
}

/// Whether `--fail-above` passed, if it was given.
fn gate(comparison: &Comparison<'_>, quote: Quote<'_>) -> Option<String> {
    let limit = comparison.limit?;
    let gate = comparison.gate();
    let rows: Vec<_> =
        comparison.rows().filter(|row| row.gate == gate).map(|row| quote(name(comparison, row))).collect();
    let is_only_elapsed = comparison.rows().all(|row| (row.gate == gate) == (row.subject == Subject::Elapsed));
    let advice = if is_only_elapsed { "; `pmcprof run --wall` shows what it waits for" } else { "" };
    Some(match gate {
        Gate::Passed => format!("Passed: nothing that matters is surely more than {limit}% worse"),
        Gate::Undecided => format!(
            "Can't tell: more than {limit}% worse here: {}; single runs fail only at {SINGLE_RUN_FACTOR} times the old cost, so record both with --repeat 5",
            rows.join(", ")
        ),
        Gate::Failed => format!("Failed: surely more than {limit}% worse: {}{advice}", rows.join(", ")),
    })
}

/// In the order of [`HEADINGS`].
fn figures(comparison: &Comparison<'_>, row: &Row) -> [String; 5] {
    let change = row.change;
    let amount = |cost: f64| {
        if comparison.view.event().is_time() { format!("{:.3}", cost / 1e9) } else { grouped(cost.round() as u64) }
    };
    [
        amount(change.old),
        amount(change.new),
        format!("{}{}", if change.amount() < 0.0 { "-" } else { "+" }, amount(change.amount().abs())),
        amount(change.margin),
        change.relative().map_or("new".into(), |relative| format!("{:+.1}", 100.0 * relative)),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn backticks_in_a_name_cannot_end_its_span() {
        assert_eq!(["a<b>", "a``b`"].map(|name| super::code(name.into())), ["`a<b>`", "``` a``b` ```"]);
    }
}
