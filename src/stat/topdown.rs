//! The top-down shares of each scope.

use super::{Row, Table};
use crate::report::analysis::topdown::Slots;

pub struct Topdown<'a> {
    pub scope: &'a str,
    pub shares: [f64; 4],
    /// Between runs.
    pub deviations: [Option<f64>; 4],
}

pub fn of<'a>(table: &'a Table<'_>) -> Vec<Topdown<'a>> {
    let mut rows: Vec<_> = table.rows.iter().filter(|row| row.event.role.topdown.is_some()).collect();
    // Stable, and a scope's first row keeps its place.
    let order: std::collections::HashMap<_, _> =
        rows.iter().enumerate().rev().map(|(index, row)| (&row.scope, index)).collect();
    rows.sort_by_key(|row| order[&row.scope]);
    let of_scope = |rows: &[&'a Row<'_>]| {
        let shares = |run| {
            let add = |slots: Slots, row: &&Row<'_>| {
                Some(slots.with(row.event.role.topdown?, row.figures.as_ref().ok()?.value.of(run)?))
            };
            rows.iter().try_fold(Slots::default(), add)?.shares()
        };
        let deviations = std::array::from_fn(|share| table.deviation_of(|run| Some(shares(Some(run))?[share])));
        Some(Topdown { scope: &rows[0].scope, shares: shares(None)?, deviations })
    };
    rows.chunk_by(|a, b| a.scope == b.scope).filter_map(of_scope).collect()
}
