//! A comparison for people: as plain text, or as Markdown for a pull request.

use std::io::{self, Write};

use super::{Comparison, Row};
use crate::profile::RunId;
use crate::report::call_tree::Item;
use crate::report::table::Table;
use crate::report::text::{counted, grouped, more_rows, printable};

const HEADINGS: [&str; 5] = ["old", "new", "change", "±", "%"];

pub fn write(comparison: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (view, rows) = (comparison.view, comparison.shown());
    writeln!(out, "{}\n{}", comparison.title(&|name| name), comparison.conclusion())?;
    comparison.notes().iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
    let mut table = Table::default();
    for (index, heading) in HEADINGS.into_iter().enumerate() {
        let heading = if heading == "%" { ["change", "%"] } else { [heading, view.unit()] };
        table.figures(heading, 0, rows.iter().map(move |row| comparison.figures(row)[index].clone()));
    }
    table.text("verdict", rows.iter().map(|row| verdict(row)));
    table.text("name", rows.iter().map(|row| comparison.name(row)));
    table.text(
        "module",
        rows.iter().map(|row| row.function.map(|function| view.module_label(function)).unwrap_or_default()),
    );
    table.write(out)?;
    write!(out, "{}", more_rows(comparison.functions.len() + 1 - rows.len(), "more function"))?;
    comparison.gate(&|name| name).map_or(Ok(()), |gate| writeln!(out, "\n{gate}"))
}

pub fn write_markdown(comparison: &Comparison<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (view, rows) = (comparison.view, comparison.shown());
    writeln!(out, "**{}**\n\n{}.\n", comparison.conclusion(), comparison.title(&code))?;
    comparison.gate(&code).map_or(Ok(()), |gate| writeln!(out, "{gate}\n"))?;
    writeln!(out, "| Function | Module | Old {0} | New {0} | Change | ± | % | Verdict |", view.unit())?;
    writeln!(out, "|---|---|--:|--:|--:|--:|--:|---|")?;
    for row in &rows {
        // In a table, even code ends at a bar.
        let cell = |name: String| code(name).replace('|', "\\|");
        let names = row.function.map_or("Total |".into(), |function| {
            format!("{} | {}", cell(comparison.name(row)), cell(view.module_label(function)))
        });
        let verdict = if row.change.is_real() { format!("**{}**", verdict(row)) } else { verdict(row) };
        writeln!(out, "| {names} | {} | {verdict} |", comparison.figures(row).join(" | "))?;
    }
    write!(out, "{}", more_rows(comparison.functions.len() + 1 - rows.len(), "more function"))?;
    comparison.notes().into_iter().try_for_each(|note| writeln!(out, "\nNote: {}", code(note)))
}

/// A code span, in which nothing is markup.
fn code(text: String) -> String {
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let space = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

fn verdict(row: &Row) -> String {
    format!("{}{}", row.verdict(), if row.fails { ", fails" } else { "" })
}

/// Sets off text that came from outside.
type Quote<'a> = &'a dyn Fn(String) -> String;

impl Comparison<'_> {
    /// The total, and as many functions as the view allows. Real changes are never left out.
    fn shown(&self) -> Vec<&Row> {
        let rows = self
            .functions
            .iter()
            .enumerate()
            .take_while(|(index, row)| *index < self.view.row_limit() || row.change.is_real());
        [&self.total].into_iter().chain(rows.map(|(_, row)| row)).collect()
    }

    fn name(&self, row: &Row) -> String {
        row.function.map_or("[total]".into(), |function| self.view.label(Item::Function(function)))
    }

    fn title(&self, quote: Quote<'_>) -> String {
        let side = |name: &str, runs: &[RunId]| {
            format!("{} ({})", quote(printable(name).into()), counted(runs.len() as u64, "run"))
        };
        format!(
            "Self cost in {} per run, from {} to {}",
            quote(printable(&self.view.event().name).into()),
            side(&self.names[0], &self.sides.old),
            side(&self.names[1], &self.sides.new)
        )
    }

    fn conclusion(&self) -> String {
        let count = |verdict| self.functions.iter().filter(|row| row.verdict() == verdict).count() as u64;
        let total = match self.total.change.relative() {
            _ if !self.total.change.is_real() => "The total is the same, within noise".into(),
            Some(relative) => format!("The total is {:.1}% {}", 100.0 * relative.abs(), self.total.verdict()),
            None => "The total is worse".into(),
        };
        match (count("worse"), count("better")) {
            (0, 0) => format!("{total}; no function has surely changed"),
            (worse, better) => format!("{total}; {} got worse and {better} better", counted(worse, "function")),
        }
    }

    fn gate(&self, quote: Quote<'_>) -> Option<String> {
        let limit = self.limit?;
        let failed = [&self.total].into_iter().chain(&self.functions).filter(|row| row.fails);
        let failed: Vec<_> = failed.map(|row| quote(self.name(row))).collect();
        Some(match failed.is_empty() {
            true => format!("Passed: nothing that matters is surely more than {limit}% worse"),
            false => format!("Failed: surely more than {limit}% worse: {}", failed.join(", ")),
        })
    }

    /// In the order of [`HEADINGS`].
    fn figures(&self, row: &Row) -> [String; 5] {
        let change = row.change;
        let amount = |cost: f64| {
            if self.view.event().is_time() { format!("{:.3}", cost / 1e9) } else { grouped(cost.round() as u64) }
        };
        [
            amount(change.old),
            amount(change.new),
            format!("{}{}", if change.amount() < 0.0 { "-" } else { "+" }, amount(change.amount().abs())),
            amount(change.margin),
            change.relative().map_or("new".into(), |relative| format!("{:+.1}", 100.0 * relative)),
        ]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn backticks_in_a_name_cannot_end_its_span() {
        assert_eq!(["a<b>", "a``b`"].map(|name| super::code(name.into())), ["`a<b>`", "``` a``b` ```"]);
    }
}
