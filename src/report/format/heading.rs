//! The lines that say what a report is of, and how far to trust it.

use std::io::{self, Write};

use super::amounts::Amounts;
use crate::profile::{EventInfo, EventKind, Tally, Unit, name_parts};
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::costs::OtherEvent;
use crate::report::analysis::lookup::Family;
use crate::report::analysis::text::{command_line, counted, grouped, printable, share};
use crate::report::analysis::view::View;
use crate::report::analysis::{hints, notes, ratios, waits};

pub fn command(view: &View<'_>) -> String {
    match (&view.profile.header.command[..], &view.profile.header.import) {
        ([], Some(import)) => format!("imported from {}", printable(&import.format)),
        (command, _) => command_line(command),
    }
}

/// `2.41 s in 2,403 samples of cpu-clock at 997 Hz`.
pub fn measurement(view: &View<'_>) -> String {
    let (event, total) = (view.event(), view.tree.total());
    if let Some(sum) = imported_sum(view, event, total) {
        return sum;
    }
    let name = printable(&event.name);
    let amount = Amounts::of(view).show(total.weight)
        + &match event.kind {
            EventKind::WallTime => {
                format!(
                    " s in all threads, {:.1}% of it waiting",
                    100.0 * view.share(view.tree.nodes[0].off_cpu.waiting)
                )
            }
            EventKind::CpuTime | EventKind::OtherTime => " s".into(),
            EventKind::Bytes => " bytes".into(),
            EventKind::Occurrences | EventKind::Calls => " events".into(),
        };
    let amount = amount + if event.kind == EventKind::CpuTime { " in" } else { "," };
    let pace = match event.period {
        0 if event.frequency == 0 && view.profile.header.import.is_some() => String::new(),
        0 if event.frequency == 0 => " at several rates".into(),
        0 => format!(" at {} Hz", grouped(event.frequency)),
        period => format!(", one per {}{}", grouped(period), if event.is_time() { " ns" } else { "" }),
    };
    format!("{amount} {} of {name}{pace}", counted(total.samples, "sample"))
}

/// `1.76 s of cpu` or `285 samples`, for a format that has no more than that.
fn imported_sum(view: &View<'_>, event: &EventInfo, total: Tally) -> Option<String> {
    view.profile.import_that(|import| import.lacks_quality)?;
    let unit = match event.unit() {
        Unit::Nanoseconds => " s of",
        Unit::Bytes => " bytes of",
        Unit::Count => "",
    };
    Some(format!("{}{unit} {}", Amounts::new(event, total).show(total.weight), printable(&event.name)))
}

/// `2.45 s elapsed, 2.43 s CPU (2.30 s user, 0.13 s system), 1 thread, exit status 0`, as far as the profile knows them.
fn run_figures(view: &View<'_>) -> Option<String> {
    let (profile, end) = (view.profile, view.profile.end.as_ref().filter(|end| end.elapsed_ns > 0)?);
    let decimals = if end.elapsed_ns < 1_000_000_000 { 3 } else { 2 };
    let seconds = |time: u64| format!("{:.decimals$} s", time as f64 / 1e9);
    let runs = Some(profile.runs.len()).filter(|&runs| runs > 1).map(|runs| format!(" in {runs} runs"));
    let longest = profile.runs.iter().filter_map(|run| run.elapsed_ns).max().filter(|&time| time > 0);
    let mut parts =
        vec![match longest.filter(|_| view.ranks().is_some_and(|ranks| ranks.each.len() == profile.runs.len())) {
            Some(longest) => format!("{} elapsed in the longest rank", seconds(longest)),
            None => format!("{} elapsed{}", seconds(end.elapsed_ns), runs.unwrap_or_default()),
        }];
    parts.extend(hints::cpu_ns(profile).map(|cpu| match cpu == end.cpu_ns() {
        true => format!("{} CPU ({} user, {} system)", seconds(cpu), seconds(end.user_ns), seconds(end.system_ns)),
        false => format!("{} CPU", seconds(cpu)),
    }));
    let processes = if end.processes > 1 { format!(" in {} processes", grouped(end.processes)) } else { String::new() };
    parts.extend((end.threads > 0).then(|| counted(end.threads, "thread") + &processes));
    parts.extend(match end.signal.map(|number| nix::sys::signal::Signal::try_from(number).map_err(|_| number)) {
        Some(Ok(signal)) => Some(format!("ended by {signal}")),
        Some(Err(number)) => Some(format!("ended by signal {number}")),
        None => end.exit_code.map(|code| format!("exit status {code}")),
    });
    Some(parts.join(", "))
}

/// The name of the function as it is written, even if only a body in it was sampled.
pub fn family_name(view: &View<'_>, family: &Family) -> String {
    let name = |function| view.profile.functions[function].name.as_str();
    let is_one_name = family.members.iter().all(|&member| name(member) == name(family.head));
    match name_parts::written_in(name(family.head)) {
        _ if is_one_name => view.name(Item::Function(family.head)),
        outer => printable(&name_parts::plain(outer.unwrap_or(name(family.head)))).into(),
    }
}

/// `99.8% of stacks are whole, 0 samples lost`.
pub fn quality(view: &View<'_>) -> String {
    if view.profile.import_that(|import| import.lacks_quality).is_some() {
        return "cut stacks and lost samples aren't known".into();
    }
    let event = &view.profile.summaries[view.options.event];
    let lost = format!("{} lost", counted(event.totals.lost, "sample"));
    // Rounded down, so that 100% means all.
    match ((event.sampled.samples - event.truncated).saturating_mul(1000)).checked_div(event.sampled.samples) {
        Some(whole) => format!("{}.{}% of stacks are whole, {lost}", whole / 10, whole % 10),
        None => lost,
    }
}

/// `Idle, and left out: 200 threads in worker (condition, pool.c:12)`.
pub fn idle_threads(view: &View<'_>) -> Option<String> {
    const NAME_WIDTH: usize = 30;
    let (first, others) = view.profile.idle_pools.split_first()?;
    let name = view.plain_name_within(first.place.function, NAME_WIDTH);
    let place = view.place(first.place).map(|place| format!(", {place}")).unwrap_or_default();
    let elsewhere: usize = others.iter().map(|pool| pool.threads).sum();
    let others = if elsewhere > 0 { format!(", and {elsewhere} elsewhere") } else { String::new() };
    Some(format!("Idle, and left out: {} threads in {name} ({}{place}){others}", first.threads, first.kind.name()))
}

/// The lines about the run and its samples.
pub fn figures(view: &View<'_>) -> Vec<String> {
    let parallelism = waits::Parallelism::of(view).map(|waits::Parallelism { running, ready, waiting }| {
        format!("On average, {running:.2} threads ran, {ready:.2} were ready without a CPU, and {waiting:.2} waited")
    });
    let samples = format!("{}; {}", measurement(view), quality(view));
    run_figures(view).into_iter().chain([samples]).chain(parallelism).chain(balance(view)).collect()
}

/// `3 ranks on 1 host: least 0.30, mean 0.60, most 0.90 s outside MPI; the slowest is rank 2 on node7, at 1.50 times the mean`.
fn balance(view: &View<'_>) -> Option<String> {
    let (ranks, amounts) = (view.ranks()?, Amounts::of(view));
    let [least, mean, most] = [ranks.work.least, ranks.work.mean, ranks.work.most].map(|weight| amounts.show(weight));
    let unit = if view.event().is_time() { " s" } else { "" };
    let outside = if ranks.each.iter().any(|rank| rank.in_mpi > 0) { " outside MPI" } else { "" };
    let slowest = ranks.each.iter().find(|rank| rank.rank == ranks.work.most_rank)?;
    Some(format!(
        "{} on {}: least {least}, mean {mean}, most {most}{unit}{outside}; the slowest is rank {} on {}, at {:.2} times the mean",
        counted(ranks.each.len() as u64, "rank"),
        counted(ranks.hosts as u64, "host"),
        slowest.rank,
        printable(&slowest.host),
        share(ranks.work.most, ranks.work.mean)
    ))
}

/// `Overall: 1.85 ±0.12 instructions per cycle`.
pub fn overall_rates(view: &View<'_>) -> Option<String> {
    let rates: Vec<_> =
        ratios::all(view).iter().filter_map(|ratio| Some(ratio.describe(ratio.overall(view)?))).collect();
    let overall = (!rates.is_empty()).then(|| rates.join(", ")).or_else(|| counted_cycles(view))?;
    Some(format!("Overall: {}", printable(&overall)))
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
    let mut heading = format!("{title}: {}\n", command(view));
    heading.extend(figures(view).into_iter().map(|line| line + "\n"));
    heading.extend(idle_threads(view).map(|text| text + "; --idle includes them\n"));
    for other in view.other_measured() {
        heading += &format!("Also {}\n", other_measurement(view, other));
    }
    heading.extend(overall_rates(view).map(|line| line + "\n"));
    for hint in hints::all(view) {
        heading += &format!("Hint: {hint}\n");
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
    if let Some(sum) = imported_sum(view, event, other.total) {
        return sum;
    }
    format!(
        "{} {}, {} of {}, {} lost",
        Amounts::new(event, other.total).show(other.total.weight),
        if event.is_time() { "s CPU" } else { "events" },
        counted(other.total.samples, "sample"),
        printable(&event.name),
        view.profile.summaries[other.id].totals.lost
    )
}
