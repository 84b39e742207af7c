//! The phases of a run, each with a range for `--time`.

use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::flat::percent;
use super::heading::{each_part, heading};
use super::spec::{Format, Needs, Output, Writer};
use super::table::Table;
use crate::profile::{FunctionId, Sample};
use crate::report::analysis::limits;
use crate::report::analysis::phases::{Phase, Timeline};
use crate::report::analysis::text::grouped;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    needs: Needs::Timeline,
    check_size: limits::check_stacks,
    ..Format::new(
        "timeline",
        "The phases of the run, and what ran in each",
        Output::Text { screenful: 30 },
        Writer::Stream(write),
    )
};

const TITLE: &str = "Timeline";
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NAME_WIDTH: usize = 28;
/// Below this many busy threads, a phase is a wait.
const IDLE_LOAD: f64 = 0.05;

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, |view, out| {
        write!(out, "{}", heading(view, TITLE))?;
        let keys: FxHashSet<_> = view.tallies().map(|&(key, _)| key).collect();
        let samples = view.profile.timeline.iter().filter(|sample: &&Sample| keys.contains(&sample.key()));
        let Some(timeline) = Timeline::new(view, samples.copied().collect()) else { return Ok(()) };
        write_chart(view, &timeline, out)?;
        write_phases(view, &timeline.phases, out)?;
        let heaviest = timeline.phases.iter().max_by_key(|phase| phase.tally.weight).filter(|_| view.whole.is_none());
        heaviest
            .map_or(Ok(()), |phase| writeln!(out, "\nTo see one phase: pmcprof report --time {}", range(&phase.time)))
    })
}

fn seconds(microseconds: u64) -> String {
    format!("{}s", microseconds as f64 / 1e6)
}

fn range(time: &Range<u64>) -> String {
    format!("{}..{}", seconds(time.start), seconds(time.end))
}

fn load(view: &View<'_>, load: f64) -> String {
    if view.event().is_time() { format!("{load:.1}") } else { grouped(load.round() as u64) }
}

/// One character for each slice, and below it each phase's number where it starts.
fn write_chart(view: &View<'_>, Timeline { loads, span, phases }: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let most = loads.iter().copied().fold(if view.event().is_time() { 1.0 } else { f64::MIN_POSITIVE }, f64::max);
    let level =
        |load: &f64| ((load / most * 8.0).round() as usize).checked_sub(1).map_or('·', |level| LEVELS[level.min(7)]);
    let what = if view.event().is_time() { "Busy threads" } else { "Events a second" };
    writeln!(
        out,
        "\n{what} from {} to {}, where a full block is {}:",
        seconds(span.start),
        seconds(span.end),
        load(view, most)
    )?;
    writeln!(out, "{}", loads.iter().map(level).collect::<String>())?;
    let mut marks = String::new();
    for (number, phase) in (1..).zip(phases) {
        let column = (phase.time.start - span.start) as f64 / (span.end - span.start) as f64 * loads.len() as f64;
        marks = format!("{marks:0$}{number}", column.round() as usize);
    }
    writeln!(out, "{marks}")
}

fn write_phases(view: &View<'_>, phases: &[Phase], out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::default();
    table.figures(["", "phase"], 0, (1..phases.len() + 1).map(|number| number.to_string()));
    table.text("--time", phases.iter().map(|phase| range(&phase.time)));
    table.figures(["% of", "total"], 0, phases.iter().map(|phase| percent(view.share(phase.tally.weight))));
    let heading = if view.event().is_time() { ["threads", "busy"] } else { ["events", "a second"] };
    table.figures(heading, 0, phases.iter().map(|phase| load(view, phase.load)));
    table.figures(["threads", "seen"], 0, phases.iter().map(|phase| phase.threads.to_string()));
    table.text("mostly in", phases.iter().map(|phase| describe(view, phase, phases)));
    table.write(out)
}

/// `load > parse 93%; memcpy 40% itself`.
fn describe(view: &View<'_>, phase: &Phase, all: &[Phase]) -> String {
    let name = |function: FunctionId| view.plain_name_within(function, NAME_WIDTH);
    let is_idle = |phase: &Phase| view.event().is_time() && phase.load < IDLE_LOAD;
    if is_idle(phase) && view.share(phase.tally.weight) < IDLE_LOAD || phase.tally.samples == 0 {
        return if view.event().is_time() { "waiting" } else { "nothing" }.into();
    }
    // What another phase shares, such as `main`, says nothing about this one.
    let has_same_path = |other: &Phase| other.path.iter().map(|step| step.0).eq(phase.path.iter().map(|step| step.0));
    let others = || all.iter().filter(|other| !has_same_path(other) && (is_idle(phase) || !is_idle(other)));
    let is_shared = |function| others().any(|other| other.path.iter().any(|step| step.0 == function));
    let first =
        phase.path.iter().map(|step| step.0).find(|&function| !is_shared(function) && !all.iter().all(has_same_path));
    let last = phase.path.last().copied();
    let own = last.map(|(last, share)| {
        let start = first.filter(|&first| first != last).map(|first| name(first) + " > ");
        format!("{}{} {:.0}%", start.unwrap_or_default(), name(last), 100.0 * share)
    });
    let hottest = phase.hottest.filter(|&(function, _)| last.is_none_or(|(last, _)| last != function));
    let hottest = hottest.map(|(function, share)| format!("{} {:.0}% itself", name(function), 100.0 * share));
    let waiting = is_idle(phase).then(|| "waiting".to_owned());
    [waiting, own, hottest].into_iter().flatten().collect::<Vec<_>>().join("; ")
}
