//! The figure that makes a count meaningful: a ratio to another count, or a rate.

use super::{Row, Table};
use crate::event::Origin;

pub struct Derived {
    pub value: f64,
    pub unit: String,
}

pub fn of(row: &Row<'_>, table: &Table<'_>) -> Option<Derived> {
    let figures = row.figures.as_ref().ok()?;
    let count = figures.value.mean() as f64;
    // A ratio means something only between counts of the same modes.
    let other = |name: &str, is_time: bool| {
        let matches = |other: &&Row<'_>| match other.figures.as_ref() {
            Ok(_) if is_time => other.event.is_clock(),
            Ok(others) => {
                other.event.generic_name().as_deref() == Some(name)
                    && others.includes_kernel == figures.includes_kernel
                    && other.event.modifiers.levels.is_none_or(|levels| levels.user)
                        == row.event.modifiers.levels.is_none_or(|levels| levels.user)
            }
            Err(_) => false,
        };
        Some(
            table
                .rows
                .iter()
                .filter(|other| other.scope == row.scope)
                .find(matches)?
                .figures
                .as_ref()
                .ok()?
                .value
                .mean() as f64,
        )
        .filter(|&value| value > 0.0)
    };
    let derived = |value: f64, unit: &str| Derived { value, unit: unit.into() };
    let percent_of = |name: &str| Some(derived(100.0 * count / other(name, false)?, &format!("% of {name}")));
    let name = row.event.generic_name().unwrap_or_default();
    let ratio = match (name.as_str(), &row.event.origin) {
        (_, Origin::Sysfs { scale: Some((scale, unit)), .. }) => Some(derived(count * scale, unit)),
        ("task-clock" | "cpu-clock", _) => {
            return Some(derived(count / table.elapsed_ns.mean().max(1) as f64, "CPUs used"));
        }
        ("cycles" | "ref-cycles", _) => other("", true).map(|time| derived(count / time, "GHz")),
        ("instructions", _) => other("cycles", false).map(|cycles| derived(count / cycles, "instructions per cycle")),
        ("stalled-cycles-frontend" | "stalled-cycles-backend", _) => percent_of("cycles"),
        ("branch-misses", _) => percent_of("branches"),
        ("cache-misses", _) => percent_of("cache-references"),
        (name, _) => name
            .strip_suffix("-misses")
            .and_then(|access| percent_of(&format!("{access}{}", if access.ends_with('h') { "es" } else { "s" }))),
    };
    ratio.or_else(|| Some(derived(count * 1e9 / other("", true)?, "per CPU second")))
}
