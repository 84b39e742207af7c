//! Counts as CSV, with the columns of `perf stat -x`. `docs/counting.md` lists them.

use std::io::{self, Write};
use std::time::Duration;

use super::{MissingKind, Row, Series, Table, derived};
use crate::report::text::{printable, share};

/// A spreadsheet runs a cell that starts like a formula, and takes one that starts with an apostrophe as text.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
}

/// Of the mean, as perf gives it.
fn standard_error(series: Option<&Series>) -> String {
    let error = series
        .and_then(|series| Some(series.deviation()? / (series.0.len() as f64).sqrt() / series.mean().max(1) as f64));
    format!("{:.2}%", 100.0 * error.unwrap_or(0.0))
}

fn cells(row: &Row<'_>, table: &Table<'_>) -> Vec<String> {
    let (figures, is_clock) = (row.figures.as_ref().ok(), row.event.is_clock());
    let value = match &row.figures {
        Ok(figures) if is_clock => format!("{:.2}", figures.value.mean() as f64 / 1e6),
        Ok(figures) => figures.value.mean().to_string(),
        Err(missing) if missing.kind == MissingKind::Unsupported => "<not supported>".into(),
        Err(_) => "<not counted>".into(),
    };
    let mut cells = vec![value, if is_clock { "msec" } else { "" }.into(), as_text(row.event.name())];
    if table.elapsed_ns.0.len() > 1 {
        cells.push(standard_error(figures.map(|figures| &figures.value)));
    }
    let (running, enabled) = figures.map_or((0, 0), |figures| (figures.running_ns.mean(), figures.enabled_ns.mean()));
    cells.extend([
        running.to_string(),
        format!("{:.2}", if enabled == 0 { 100.0 } else { 100.0 * share(running, enabled) }),
    ]);
    let derived = derived::of(row, table).map(|derived| [format!("{:.3}", derived.value), as_text(&derived.unit)]);
    cells.extend(derived.unwrap_or_default());
    cells
}

/// `interval_end` is `None` for the totals.
pub fn write(table: &Table<'_>, interval_end: Option<Duration>, separator: u8, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
    let has_scopes = table.has_scopes();
    for scope in table.rows.chunk_by(|row, next| row.scope == next.scope) {
        let entries = scope[0].entries.as_ref().map(|entries| {
            let spread = (entries.0.len() > 1).then(|| standard_error(Some(entries)));
            [entries.mean().to_string(), String::new(), "entries".into()]
                .into_iter()
                .chain(spread)
                .chain(["0", "100.00", "", ""].map(String::from))
                .collect()
        });
        for cells in entries.into_iter().chain(scope.iter().map(|row| cells(row, table))) {
            let time = interval_end.map(|end| format!("{:.9}", end.as_secs_f64()));
            writer.write_record(time.into_iter().chain(has_scopes.then(|| as_text(&scope[0].scope))).chain(cells))?;
        }
    }
    writer.flush()
}
