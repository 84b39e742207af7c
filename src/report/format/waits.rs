//! Each place in the user's code that waits: for what, for how long, and for a lock who held it.

use std::io::{self, Write};

use super::amounts::Amounts;
use super::flat::percent;
use super::heading::{each_part, heading};
use super::spec::{Format, Output, Writer};
use super::table::{Table, more_rows};
use crate::profile::Frame;
use crate::profile::waits::WaitKind;
use crate::report::analysis::text::{clipped, printable, share};
use crate::report::analysis::view::View;
use crate::report::analysis::waits::{self, Path, Wait, Work};

pub const FORMAT: Format = Format::new(
    "waits",
    "Where the program waited, what for, and who held each lock; needs run --wall",
    Output::Text { screenful: 10 },
    Writer::Stream(write),
);

pub const TITLE: &str = "Waits";
const NAME_WIDTH: usize = 36;
/// A smaller part of a wait gets no line.
const LEAST_PART: f64 = 0.03;

/// How much is said about each wait.
#[derive(Clone, Copy)]
pub struct Detail {
    /// Of its objects, holders and callers.
    pub lines_each: usize,
    pub frames: usize,
    pub has_callers: bool,
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, |view, out| {
        write!(out, "{}", heading(view, TITLE))?;
        let waits = waits::all(view, usize::MAX);
        let shown = &waits[..waits.len().min(view.row_limit())];
        let detail = Detail { lines_each: 4, frames: 4, has_callers: true };
        lines(view, shown, detail).into_iter().flatten().try_for_each(|line| writeln!(out, "{line}"))?;
        match waits.is_empty() {
            true if view.profile.has_waits() => writeln!(out, "\nNo thread waited."),
            true => {
                writeln!(out, "\nThis profile has no waits, only time on a CPU; record one with `pmcprof run --wall`.")
            }
            false => write!(out, "{}", more_rows(waits.len() - shown.len(), "more place")),
        }
    })
}

/// The table's heading, and then the lines of each wait.
pub fn lines(view: &View<'_>, waits: &[Wait<'_>], detail: Detail) -> Vec<Vec<String>> {
    let (amounts, mut table) = (Amounts::of(view), Table::default());
    table.figures(["% of", "total"], 6, waits.iter().map(|wait| percent(view.share(wait.weight))));
    table.figures(["waiting", amounts.unit()], 0, waits.iter().map(move |wait| amounts.show(wait.weight)));
    table.figures(["", "threads"], 0, waits.iter().map(|wait| wait.threads.to_string()));
    table.text("kind", waits.iter().map(|wait| wait.kind.name().to_owned()));
    let indent = " ".repeat(table.width().saturating_sub("kind".len()).min(27));
    table.text("where", waits.iter().map(|wait| step(view, wait.place)));
    let mut rows = table.lines();
    let heading: Vec<_> = rows.by_ref().take(3).collect();
    let with_details = |(row, wait)| {
        let details = details(view, wait, detail).into_iter().map(|line| format!("{indent}{line}"));
        [row].into_iter().chain(details).collect()
    };
    [heading].into_iter().chain(rows.zip(waits).map(with_details)).collect()
}

/// The table of the functions that ran.
pub fn work_table<'a>(view: &'a View<'_>, work: &'a [Work]) -> Table<'a> {
    let (amounts, mut table) = (Amounts::of(view), Table::default());
    table.figures(["% of", "total"], 6, work.iter().map(|work| percent(view.share(work.running))));
    table.figures(["running", amounts.unit()], 0, work.iter().map(move |work| amounts.show(work.running)));
    table.figures(["ready", amounts.unit()], 0, work.iter().map(move |work| amounts.show(work.ready)));
    table.text("where", work.iter().map(|work| step(view, work.place)));
    table
}

fn step(view: &View<'_>, frame: Frame) -> String {
    let name = view.plain_name_within(frame.function, NAME_WIDTH);
    view.place(frame).map_or(name.clone(), |place| format!("{name} ({})", clipped(&place, NAME_WIDTH)))
}

fn details(view: &View<'_>, wait: &Wait<'_>, detail: Detail) -> Vec<String> {
    let path = |path: &Path| {
        let callers = path
            .frames
            .iter()
            .take(detail.frames)
            .skip(1)
            .map(|frame| view.plain_name_within(frame.function, NAME_WIDTH));
        ([step(view, path.frames[0])].into_iter().chain(callers).collect::<Vec<_>>().join(" < "), path.weight)
    };
    let mut lines = Vec::new();
    let mut add = |verb: &str, parts: Vec<(String, u64)>| {
        let parts = parts.into_iter().map(|(text, weight)| (text, share(weight, wait.weight)));
        let parts = parts.filter(|&(_, part)| part >= LEAST_PART).take(detail.lines_each);
        lines.extend(parts.map(|(text, part)| format!("{:3.0}% {verb} {text}", 100.0 * part)));
    };
    add("on", wait.objects.iter().map(|&(object, weight)| (printable(object).into(), weight)).collect());
    let blamed = wait.holders.iter().fold(0, |sum: u64, holder| sum.saturating_add(holder.weight));
    let unknown =
        (wait.kind == WaitKind::Lock).then(|| ("an unknown holder".into(), wait.weight.saturating_sub(blamed)));
    let mut holders: Vec<_> = wait.holders.iter().map(path).chain(unknown).collect();
    holders.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
    add("held by", holders);
    add("called from", wait.callers.iter().filter(|_| detail.has_callers).map(path).collect());
    lines
}
