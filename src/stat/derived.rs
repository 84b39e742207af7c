//! The figure shown beside a count: its ratio to another count, or its rate.

use super::{Figures, Row, Table};
use crate::event::Origin;

pub struct Derived {
    pub value: f64,
    pub unit: String,
    /// Between runs.
    pub deviation: Option<f64>,
}

pub fn of(row: &Row<'_>, table: &Table<'_>) -> Option<Derived> {
    let deviation = table.deviation_of(|run| Some(in_run(row, table, Some(run))?.value));
    Some(Derived { deviation, ..in_run(row, table, None)? })
}

/// Of the means, if `run` is `None`.
fn in_run(row: &Row<'_>, table: &Table<'_>, run: Option<usize>) -> Option<Derived> {
    let figures = row.figures.as_ref().ok()?;
    let count = figures.value.of(run)?;
    let first = |is_wanted: &dyn Fn(&Row<'_>, &Figures) -> bool| {
        let mut in_scope = table.rows_beside(row);
        let found = in_scope.find_map(|other| other.figures.as_ref().ok().filter(|others| is_wanted(other, others)))?;
        found.value.of(run).filter(|&value| value > 0.0)
    };
    let cpu_time = || first(&|other, _| other.event.is_clock()).filter(|_| figures.core_types.is_empty());
    let includes_user = |row: &Row<'_>| row.event.modifiers.levels.is_none_or(|levels| levels.user);
    // A ratio means something only between counts of the same modes and cores.
    let count_of = |name: &str| {
        first(&|other, others| {
            other.event.generic_name().as_deref() == Some(name)
                && others.includes_kernel == figures.includes_kernel
                && others.core_types == figures.core_types
                && includes_user(other) == includes_user(row)
        })
    };
    let derived = |value: f64, unit: &str| Derived { value, unit: unit.into(), deviation: None };
    let percent_of = |name: &str| Some(derived(100.0 * count / count_of(name)?, &format!("% of {name}")));
    let name = row.event.generic_name().unwrap_or_default();
    let ratio = match (name.as_str(), &row.event.origin) {
        (_, Origin::Sysfs { scale: Some((scale, unit)), .. }) => Some(derived(count * scale, unit)),
        ("task-clock" | "cpu-clock", _) if row.entries.is_some() => {
            let entries = row.entries.as_ref()?.of(run).filter(|&entries| entries > 0.0)?;
            return Some(derived(count / 1e3 / entries, "µs per entry"));
        }
        ("task-clock" | "cpu-clock", _) => {
            return Some(derived(count / table.elapsed_ns.of(run)?.max(1.0), "CPUs used"));
        }
        ("cycles" | "ref-cycles", _) => cpu_time().map(|time| derived(count / time, "GHz")),
        ("instructions", _) => count_of("cycles").map(|cycles| derived(count / cycles, "instructions per cycle")),
        ("stalled-cycles-frontend" | "stalled-cycles-backend", _) => percent_of("cycles"),
        ("branch-misses", _) => percent_of("branches"),
        ("cache-misses", _) => percent_of("cache-references"),
        (name, _) => name
            .strip_suffix("-misses")
            .and_then(|access| percent_of(&format!("{access}{}", if access.ends_with('h') { "es" } else { "s" }))),
    };
    let per_instructions = || {
        let instructions =
            count_of("instructions").filter(|_| row.event.role.is_in_set && name.ends_with("-misses"))?;
        Some(derived(1000.0 * count / instructions, "per 1k instructions"))
    };
    ratio.or_else(per_instructions).or_else(|| Some(derived(count * 1e9 / cpu_time()?, "per CPU second")))
}
