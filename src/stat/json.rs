//! Counts as JSON. `docs/counting.md` lists the keys. Scripts rely on them, so keys may only be added.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Figures, Row, Series, Table, derived, topdown};
use crate::report::analysis::topdown::SHARES;

fn row(row: &Row<'_>, table: &Table<'_>) -> Value {
    let figures = row.figures.as_ref().ok();
    let mean = |series: fn(&Figures) -> &Series| figures.map(|figures| series(figures).mean());
    json!({
        "event": row.event.name(),
        "unit": if row.event.is_clock() { "ns" } else { "count" },
        "scope": row.scope,
        "entries": row.entries.as_ref().map(Series::mean),
        "status": row.figures.as_ref().map_or_else(super::Missing::status, |_| "counted"),
        "reason": row.figures.as_ref().err().map(|missing| &missing.reason),
        "kernel": figures.map(|figures| figures.includes_kernel),
        "value": mean(|figures| &figures.value),
        "raw": mean(|figures| &figures.raw),
        "enabled_ns": mean(|figures| &figures.enabled_ns).unwrap_or(0),
        "running_ns": mean(|figures| &figures.running_ns).unwrap_or(0),
        "values": figures.map(|figures| &figures.value.0),
        "stddev": figures.and_then(|figures| figures.value.deviation()),
        "derived": derived::of(row, table).map(|derived| json!({"value": derived.value, "unit": derived.unit, "stddev": derived.deviation})),
        "core_types": figures.map(|figures| &figures.core_types).filter(|types| !types.is_empty()),
    })
}

fn topdown(topdown: &topdown::Topdown<'_>) -> Value {
    let by_key = |figures: [Option<f64>; 4]| {
        Value::from_iter(SHARES.iter().zip(figures).map(|((key, _), figure)| (*key, figure)))
    };
    json!({"scope": topdown.scope, "shares": by_key(topdown.shares.map(Some)), "stddev": by_key(topdown.deviations)})
}

/// Writes one line. `interval_end` is `None` for the totals.
pub fn write(table: &Table<'_>, interval_end: Option<Duration>, out: &mut dyn Write) -> io::Result<()> {
    let time = |series: &Series| (!series.0.is_empty()).then(|| series.mean());
    let report = json!({
        "schema": 1,
        "interval_end_ns": interval_end.map(|end| end.as_nanos() as u64),
        "runs": table.elapsed_ns.0.len(),
        "elapsed_ns": time(&table.elapsed_ns),
        "elapsed_stddev_ns": table.elapsed_ns.deviation(),
        "user_ns": time(&table.user_ns),
        "system_ns": time(&table.system_ns),
        "counts": table.rows.iter().map(|entry| row(entry, table)).collect::<Vec<_>>(),
        "notes": table.notes,
        "topdown": topdown::of(table).iter().map(topdown).collect::<Vec<_>>(),
    });
    writeln!(out, "{report}")
}
