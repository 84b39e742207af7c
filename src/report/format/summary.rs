//! The first screen after a run: the hottest functions, the user's own behind them, and the way to the hottest line.

use std::io::{self, Write};

use super::amounts::Amounts;
use super::flat::{self, percent};
use super::heading::{each_part, heading};
use super::waits;
use crate::profile::{Frame, FunctionId};
use crate::report::analysis;
use crate::report::analysis::own_costs::{FunctionCost, LineCost, OwnLines};
use crate::report::analysis::text::{clipped, counted, share, wrapped};
use crate::report::analysis::view::View;
use crate::report::analysis::waits::Wait;

pub const WIDTH: usize = 100;
const MOST_ROWS: usize = 10;
const FEWEST_ROWS: usize = 3;
const MOST_WAITS: usize = 5;
/// Less would show as 0.0%.
const LEAST_WORK_SHARE: f64 = 0.0005;
const MOST_OWN_ROWS: usize = 5;
/// From this share of self cost in libraries, the flat profile no longer shows what the user can change.
const LIBRARY_SHARE: f64 = 0.35;
/// An own function with less isn't worth a row.
const LEAST_OWN_SHARE: f64 = 0.01;
const LONGEST_PATH: usize = 12;

/// What the user may want to look at next.
#[derive(Default)]
pub struct Leads {
    /// The costliest of their own functions, if it has lines.
    pub own: Option<FunctionId>,
    pub libraries_dominate: bool,
    pub has_waits: bool,
}

/// Writes at most `height` lines of [`WIDTH`] columns, unless the view is split or has many columns or counted functions.
pub fn write(view: &View<'_>, height: usize, out: &mut dyn Write) -> io::Result<Leads> {
    if view.options.by.is_some() {
        each_part(view, flat::TITLE, out, |view, out| {
            write!(out, "{}", heading(view, flat::TITLE))?;
            write_flat(view, MOST_ROWS, out)
        })?;
        return Ok(Leads::default());
    }
    let mut waits = analysis::waits::all(view, MOST_WAITS);
    waits.retain(|wait| view.share(wait.weight) >= LEAST_OWN_SHARE);
    if !waits.is_empty() {
        write_with_waits(view, &waits, height, out)?;
        return Ok(Leads { has_waits: true, ..Leads::default() });
    }
    let lines = OwnLines::new(view);
    let mut own = lines.by_function();
    own.retain(|cost| view.share(cost.weight) >= LEAST_OWN_SHARE);
    let in_libraries = view.functions.iter().filter(|&&(function, _)| !view.is_own(function));
    let libraries_dominate = in_libraries.map(|(_, cost)| view.share(cost.own.weight)).sum::<f64>() >= LIBRARY_SHARE;
    let leads = Leads {
        own: own.first().map(|cost| cost.hottest.line).filter(|line| line.line != 0).map(|line| line.function),
        has_waits: false,
        libraries_dominate: libraries_dominate && !own.is_empty(),
    };
    let path = own.first().map_or(Vec::new(), |cost| hottest_path(view, &lines, cost.hottest));
    own.truncate(if libraries_dominate { MOST_OWN_ROWS } else { 0 });

    // The flat profile has an empty line and two of headings. The rest has an empty line, and the own rows a title.
    let extra_rows = flat::rows(view, busy_functions(view).min(FEWEST_ROWS)).len().saturating_sub(FEWEST_ROWS);
    let room = height.saturating_sub(3 + extra_rows + path.len() + usize::from(!path.is_empty()));
    // Notes say how far to trust the rest, so the own rows give way to them.
    let heading = fitted_heading(view, flat::TITLE, room.saturating_sub(FEWEST_ROWS));
    let room = room.saturating_sub(heading.len() + usize::from(!own.is_empty()));
    own.truncate((room / 2).min(room.saturating_sub(FEWEST_ROWS)));

    heading.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    write_flat(view, room.saturating_sub(own.len()).clamp(FEWEST_ROWS, MOST_ROWS), out)?;
    let gap = (!path.is_empty()).then(String::new);
    gap.into_iter().chain(own_rows(view, &own)).chain(path).try_for_each(|line| writeln!(out, "{line}"))?;
    Ok(leads)
}

/// The longest waits, and then the functions that ran most.
fn write_with_waits(view: &View<'_>, waits: &[Wait<'_>], height: usize, out: &mut dyn Write) -> io::Result<()> {
    const TABLE_HEADING: usize = 3;
    let mut work = analysis::waits::work(view);
    let running = work.iter().fold(0, |sum: u64, work| sum.saturating_add(work.running));
    work.retain(|work| share(work.running, running) >= LEAST_OWN_SHARE && view.share(work.running) >= LEAST_WORK_SHARE);
    let counted: Vec<_> =
        view.functions.iter().filter(|(function, _)| view.is_named_for_calls(*function)).copied().collect();
    let counted: Vec<_> = flat::table(view, &counted, Some(WIDTH)).lines().collect();

    let kept = counted.len() + if work.is_empty() { 0 } else { TABLE_HEADING + work.len().min(FEWEST_ROWS) };
    let mut lines = fitted_heading(view, waits::TITLE, height.saturating_sub(kept + TABLE_HEADING + 1));
    let detail = waits::Detail { lines_each: 2, frames: 2, has_callers: false };
    for (index, wait) in waits::lines(view, waits, detail).into_iter().enumerate() {
        if index > 1 && lines.len() + wait.len() + kept > height {
            break;
        }
        lines.extend(wait.iter().map(|line| clipped(line, WIDTH).into_owned()));
    }
    work.truncate(height.saturating_sub(lines.len() + counted.len() + TABLE_HEADING).min(MOST_OWN_ROWS));
    lines
        .into_iter()
        .chain(waits::work_table(view, &work).lines())
        .chain(counted)
        .try_for_each(|line| writeln!(out, "{line}"))
}

/// The functions that don't only call others.
fn busy_functions(view: &View<'_>) -> usize {
    view.functions.iter().take_while(|(_, cost)| cost.own.samples > 0).count()
}

fn write_flat(view: &View<'_>, most_rows: usize, out: &mut dyn Write) -> io::Result<()> {
    flat::table(view, &flat::rows(view, busy_functions(view).min(most_rows)), Some(WIDTH)).write(out)
}

/// The heading, wrapped. Notes that don't fit are counted, and never just dropped.
fn fitted_heading(view: &View<'_>, title: &str, height: usize) -> Vec<String> {
    const FEWEST_NOTES: usize = 2;
    let mut paragraphs: Vec<_> = heading(view, title).lines().map(|line| wrapped(line, WIDTH)).collect();
    let (mut lines, mut left_out) = (paragraphs.iter().map(Vec::len).sum::<usize>(), 0);
    let notes = paragraphs.iter().filter(|lines| lines[0].starts_with("Note: ")).count();
    while lines + usize::from(left_out > 0) > height && notes - left_out > FEWEST_NOTES {
        (lines, left_out) = (lines - paragraphs.pop().map_or(0, |last| last.len()), left_out + 1);
    }
    let rest = (left_out > 0).then(|| format!("Note: `pmcprof report` has {}", counted(left_out as u64, "more note")));
    paragraphs.into_iter().flatten().chain(rest).collect()
}

fn own_rows(view: &View<'_>, costs: &[FunctionCost]) -> Vec<String> {
    const WIDEST_NAME: usize = 34;
    const WIDEST_PLACE: usize = 24;
    let amounts = Amounts::of(view);
    let cells = |cost: &FunctionCost| {
        let place = view.place(cost.hottest.line).unwrap_or_default();
        [view.name_within(cost.hottest.line.function, WIDEST_NAME), end_of(&place, WIDEST_PLACE)]
    };
    let cells: Vec<_> = costs.iter().map(cells).collect();
    let [names, places] = [0, 1].map(|column| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let row = |(cost, [name, place]): (&FunctionCost, [String; 2])| {
        let unit = if view.event().is_time() { " s" } else { "" };
        let amount = format!("{:>1$}{unit}", amounts.show(cost.weight), amounts.show(costs[0].weight).len());
        let row = format!("{:>6}%  {amount}  {name:names$}  {place:places$}", percent(view.share(cost.weight)));
        let room = WIDTH.saturating_sub(row.chars().count() + "  in ".len());
        let through = cost.hottest.through.map(|function| format!("  in {}", view.plain_name_within(function, room)));
        (row + &through.unwrap_or_default()).trim_end().to_owned()
    };
    let title = (!costs.is_empty())
        .then(|| "Your own functions, with the libraries that they call, and their hottest lines:".into());
    title.into_iter().chain(costs.iter().zip(cells).map(row)).collect()
}

/// The end of `parser.c:40` matters most.
fn end_of(text: &str, width: usize) -> String {
    match text.chars().count().checked_sub(width) {
        None | Some(0) => text.into(),
        Some(excess) => ['…'].into_iter().chain(text.chars().skip(excess + 1)).collect(),
    }
}

/// Up to two lines. The outermost frames give way first.
fn hottest_path(view: &View<'_>, lines: &OwnLines, hottest: LineCost) -> Vec<String> {
    const NAME_WIDTH: usize = 32;
    let step = |&frame: &Frame| {
        let name = view.plain_name_within(frame.function, NAME_WIDTH);
        view.place(frame).map_or(name.clone(), |place| format!("{name} ({})", end_of(&place, NAME_WIDTH)))
    };
    let path = lines.path_to(hottest.line, LONGEST_PATH);
    let mut steps: Vec<_> = path.iter().rev().map(step).collect();
    steps.extend(hottest.through.map(|function| view.plain_name_within(function, NAME_WIDTH)));
    // For Rust a note says the same.
    let has_lines =
        path.iter().any(|frame| frame.line != 0) || view.profile.module_of(hottest.line.function).built_by_rustc;
    let without_lines = if has_lines { "" } else { "; build with -g for lines" };
    let from = |first: usize| {
        let start = if first > 0 { "… > " } else { "" };
        wrapped(&format!("Hottest path: {start}{}{without_lines}", steps[first..].join(" > ")), WIDTH)
    };
    (0..steps.len()).map(from).find(|lines| lines.len() <= 2).unwrap_or_default()
}
