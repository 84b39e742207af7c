//! Counts as a table for people.

use std::io::{self, Write};
use std::time::Duration;

use super::{Figures, MissingKind, Row, Series, Table, derived, topdown};
use crate::report::analysis::topdown::SHARES;
use crate::report::text::{counted, grouped, printable, share};

pub fn write(table: &Table<'_>, command: &str, out: &mut dyn Write) -> io::Result<()> {
    let runs = table.elapsed_ns.0.len() as u64;
    let repeats =
        if runs > 1 { format!(", mean of {} ± standard deviation", counted(runs, "run")) } else { String::new() };
    writeln!(out, "\nCounts: {command}{repeats}\n")?;
    write_rows(table, "", out)?;
    writeln!(out)?;
    for (series, name) in [(&table.elapsed_ns, "elapsed"), (&table.user_ns, "user"), (&table.system_ns, "system")] {
        if series.0.is_empty() {
            continue;
        }
        writeln!(out, "{:>18.4} s {}  {name}", series.mean() as f64 / 1e9, spread(series, runs))?;
    }
    let notes = [notes(table), table.notes.clone()].concat();
    if !notes.is_empty() {
        writeln!(out)?;
    }
    notes.iter().try_for_each(|note| writeln!(out, "Note: {}", printable(note)))
}

pub fn write_interval(table: &Table<'_>, end: Duration, out: &mut dyn Write) -> io::Result<()> {
    write_rows(table, &format!("{:9.3} s", end.as_secs_f64()), out)
}

fn spread(series: &Series, runs: u64) -> String {
    match series.deviation() {
        Some(deviation) => format!(" ±{:5.1}%", 100.0 * deviation / series.mean().max(1) as f64),
        None => " ".repeat(if runs > 1 { 8 } else { 0 }),
    }
}

fn write_rows(table: &Table<'_>, prefix: &str, out: &mut dyn Write) -> io::Result<()> {
    let width = table.rows.iter().map(|row| row.event.name().len()).max().unwrap_or(0);
    let runs = table.elapsed_ns.0.len() as u64;
    let scoped = if table.has_scopes() { &table.rows[..] } else { &[] };
    let scope_width = scoped.iter().map(|row| printable(&row.scope).chars().count()).max().unwrap_or(0);
    for (index, row) in table.rows.iter().enumerate() {
        let is_first = index == 0 || table.rows[index - 1].scope != row.scope;
        let gap = if index > 0 && prefix.is_empty() { "\n" } else { "" };
        let space = if prefix.is_empty() || scope_width == 0 { "" } else { "  " };
        let prefix =
            format!("{prefix}{space}{:scope_width$}", if scope_width == 0 { "".into() } else { printable(&row.scope) });
        if let Some(entries) = row.entries.as_ref().filter(|_| is_first) {
            writeln!(out, "{gap}{prefix}{:>18}   {}  entries", grouped(entries.mean()), spread(entries, runs))?;
        }
        let (amount, spread) = match &row.figures {
            Ok(figures) if row.event.is_clock() => {
                (format!("{:.2} ms", figures.value.mean() as f64 / 1e6), spread(&figures.value, runs))
            }
            Ok(figures) => (format!("{}   ", grouped(figures.value.mean())), spread(&figures.value, runs)),
            Err(missing) if missing.kind == MissingKind::Unscheduled => {
                ("never scheduled   ".into(), spread(&Series::default(), runs))
            }
            Err(missing) => (format!("{}   ", missing.status().replace('-', " ")), spread(&Series::default(), runs)),
        };
        let line =
            format!("{prefix}{amount:>21}{spread}  {:width$}  {}", printable(row.event.name()), remarks(row, table));
        writeln!(out, "{}", line.trim_end())?;
    }
    for topdown::Topdown { scope, shares, deviations } in topdown::of(table) {
        let share = |index: usize| {
            let deviation = deviations[index].map_or(String::new(), |deviation| format!(" ±{:.1}", 100.0 * deviation));
            format!("{:.1}{deviation}% {}", 100.0 * shares[index], SHARES[index].1)
        };
        let scope = if scope_width == 0 { String::new() } else { format!(" of {}", printable(scope)) };
        let start = if prefix.is_empty() { "\n".into() } else { format!("{prefix}  ") };
        writeln!(out, "{start}Top-down{scope}: {}", [0, 1, 2, 3].map(share).join(", "))?;
    }
    Ok(())
}

fn remarks(row: &Row<'_>, table: &Table<'_>) -> String {
    let mut remarks = derived::of(row, table).map_or(String::new(), |derived::Derived { value, unit, deviation }| {
        let show = |figure: f64| if value >= 1000.0 { grouped(figure.round() as u64) } else { format!("{figure:.2}") };
        let deviation = deviation.map_or(String::new(), |deviation| format!(" ±{}", show(deviation)));
        format!("{:>13}{deviation}{}{unit}", show(value), if unit.starts_with('%') { "" } else { " " })
    });
    if let Ok(figures) = &row.figures
        && figures.raw.0 != figures.value.0
    {
        remarks += &format!(
            "  (scaled; counted {:.1}% of the time)",
            100.0 * share(figures.running_ns.mean(), figures.enabled_ns.mean())
        );
    }
    remarks
}

/// What a count leaves out, although its name doesn't say so.
fn gaps(row: &Row<'_>, figures: &Figures) -> Vec<String> {
    let lacks_kernel = !figures.includes_kernel && row.event.modifiers.levels.is_none() && !row.event.is_clock();
    let lacks_cores = figures.core_types.first().is_some_and(|pmu| !row.event.name().starts_with(pmu));
    let kernel = lacks_kernel.then(|| "counted in user mode only, since the kernel is off limits".into());
    let types = figures.core_types.join(" and ");
    let cores = lacks_cores.then(|| format!("counted only on {types}, and work on other cores is missing"));
    let is_one_mode = row.event.modifiers.levels.is_some_and(|levels| !(levels.user && levels.kernel));
    let clock = (is_one_mode && row.event.is_clock())
        .then(|| "a clock counts user and kernel time alike, whatever :u or :k says".into());
    kernel.into_iter().chain(clock).chain(cores).collect()
}

/// Each reason once, with the events that it concerns.
fn notes(table: &Table<'_>) -> Vec<String> {
    let mut reasons: Vec<(String, Vec<&str>)> = Vec::new();
    for row in &table.rows {
        for reason in
            row.figures.as_ref().map_or_else(|missing| vec![missing.reason.clone()], |figures| gaps(row, figures))
        {
            match reasons.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, events)) if events.contains(&row.event.name()) => {}
                Some((_, events)) => events.push(row.event.name()),
                None => reasons.push((reason, vec![row.event.name()])),
            }
        }
    }
    reasons.into_iter().map(|(reason, events)| format!("{}: {reason}", events.join(", "))).collect()
}
