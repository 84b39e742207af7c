//! Counts as CSV, with the columns of `perf stat -x`. `docs/counting.md` lists them.

use std::io::{self, Write};
use std::time::Duration;

use super::{MissingKind, Row, Table, derived};
use crate::report::text::{printable, share};

/// A spreadsheet runs a cell that starts like a formula, and takes one that starts with an apostrophe as text.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(text))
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
        // perf gives the standard error of the mean.
        let error = figures.and_then(|figures| {
            Some(
                figures.value.deviation()? / (figures.value.0.len() as f64).sqrt() / figures.value.mean().max(1) as f64,
            )
        });
        cells.push(format!("{:.2}%", 100.0 * error.unwrap_or(0.0)));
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
    let has_scopes = table.rows.iter().any(|row| row.scope != "all");
    for row in &table.rows {
        let time = interval_end.map(|end| format!("{:.9}", end.as_secs_f64()));
        writer
            .write_record(time.into_iter().chain(has_scopes.then(|| as_text(&row.scope))).chain(cells(row, table)))?;
    }
    writer.flush()
}
