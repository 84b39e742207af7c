//! The lines that say what a report is of, and how far to trust it.

use std::io::{self, Write};

use super::amounts::Amounts;
use crate::profile::EventKind;
use crate::report::analysis::costs::OtherEvent;
use crate::report::analysis::text::{command_line, counted, grouped, printable, share};
use crate::report::analysis::view::View;
use crate::report::analysis::{notes, ratios};

pub fn command(view: &View<'_>) -> String {
    command_line(&view.profile.header.command)
}

/// `2.41 s CPU, 2,403 samples of cpu-clock at 997 Hz`.
pub fn measurement(view: &View<'_>) -> String {
    let (event, total) = (view.event(), view.tree.total());
    let name = printable(&event.name);
    let amount = Amounts::of(view).show(total.weight)
        + &match event.kind {
            EventKind::WallTime => {
                format!(" s in all threads, {:.1}% of it waiting", 100.0 * view.share(view.tree.nodes[0].total_waiting))
            }
            EventKind::CpuTime => " s CPU".into(),
            EventKind::Occurrences | EventKind::Calls => " events".into(),
        };
    let runs = Some(view.profile.runs.len()).filter(|&runs| runs > 1).map(|runs| format!(" in {runs} runs"));
    let amount = amount + &runs.unwrap_or_default();
    let pace = match event.period {
        0 if event.frequency == 0 => " at several rates".into(),
        0 => format!(" at {} Hz", grouped(event.frequency)),
        period => format!(", one per {}{}", grouped(period), if event.is_time() { " ns" } else { "" }),
    };
    format!("{amount}, {} of {name}{pace}", counted(total.samples, "sample"))
}

/// `99.8% of stacks are whole, 0 samples lost`.
pub fn quality(view: &View<'_>) -> String {
    let event = &view.profile.summaries[view.options.event];
    let lost = format!("{} lost", counted(event.totals.lost, "sample"));
    // Rounded down, so that 100% means all.
    match ((event.sampled.samples - event.truncated).saturating_mul(1000)).checked_div(event.sampled.samples) {
        Some(whole) => format!("{}.{}% of stacks are whole, {lost}", whole / 10, whole % 10),
        None => lost,
    }
}

/// The lines that open every text format.
pub fn heading(view: &View<'_>, title: &str) -> String {
    if let Some((by, whole)) = view.options.by.zip(view.whole) {
        let (total, title) = (view.tree.total(), by.title(&view.groups[0].key));
        return format!(
            "\n{title}: {:.1}% of all, {}\n",
            100.0 * share(total.weight, whole.weight),
            counted(total.samples, "sample")
        );
    }
    let mut heading = format!("{title}: {}, {}\n{}\n", command(view), measurement(view), quality(view));
    for other in view.other_measured() {
        heading += &format!("Also {}\n", other_measurement(view, other));
    }
    let rates: Vec<_> =
        ratios::all(view).iter().filter_map(|ratio| Some(ratio.describe(ratio.overall(view)?))).collect();
    if let Some(overall) = (!rates.is_empty()).then(|| rates.join(", ")).or_else(|| counted_cycles(view)) {
        heading += &format!("Overall: {}\n", printable(&overall));
    }
    for note in notes::texts(view) {
        heading += &format!("Note: {note}\n");
    }
    heading
}

/// `1.85 instructions per cycle, in 7,234,120,551 cycles`. These counts are of the whole recording.
fn counted_cycles(view: &View<'_>) -> Option<String> {
    let mut totals = view.profile.summaries.iter().map(|summary| &summary.totals);
    let cycles = totals.find(|totals| totals.instructions > 0 && totals.count > 0)?;
    let filters = if view.profile.filtered_by.is_some() { " before any filter" } else { "" };
    let rate = share(cycles.instructions, cycles.count);
    Some(format!("{rate:.2} instructions per cycle, in {}{filters}", counted(cycles.count, "cycle")))
}

/// Calls `write` for the view or, under `--by`, for each part below one heading.
pub fn each_part(
    view: &View<'_>,
    title: &str,
    out: &mut dyn Write,
    write: impl Fn(&View<'_>, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if view.options.by.is_none() {
        return write(view, out);
    }
    write!(out, "{}", heading(view, title))?;
    view.parts().try_for_each(|(_, part)| write(&part, out))
}

/// `40,000 events, 400 samples of page-faults, 0 lost`.
fn other_measurement(view: &View<'_>, other: &OtherEvent) -> String {
    let event = view.profile.event(other.id);
    format!(
        "{} {}, {} of {}, {} lost",
        Amounts::new(event, other.total).show(other.total.weight),
        if event.is_time() { "s CPU" } else { "events" },
        counted(other.total.samples, "sample"),
        printable(&event.name),
        view.profile.summaries[other.id].totals.lost
    )
}
