//! `pmcprof stat`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::events::EventDir;
use super::output::{self, PendingFile, cannot_write};
use super::progress::Progress;
use super::stat_scopes::{self, Split};
use super::target::TargetArgs;
use super::{OWN_FAILURE, say, units};
use crate::event::{self, Event};
use crate::report::text::command_line;
use crate::sampler::target::{self, Ending, Signals, Streams, Target, Watch};
use crate::sets::{self, Purpose};
use crate::stat::{self, ByRegion, Meter, RegionMeter, Run, Table};

const DEFAULT_EVENTS: &str =
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";

/// Count the events of a program with all its threads and children, or of whatever is running already
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof stat ./prog ARGS                             Time, faults, cycles, instructions and branches
  pmcprof stat --repeat 10 -e instructions:u ./prog    With the mean and the spread
  pmcprof stat -d -e topdown ./prog                    What holds the CPU up, and the caches' miss rates
  pmcprof stat --by region ./prog                      For each region that the program marks
  pmcprof stat -e '{cache-references,cache-misses}' --interval 1s ./prog")]
pub struct Args {
    /// The events to count; repeat it or use commas for several, and {a,b} for a group. The sets ipc, cache, branches, tlb and topdown give rates
    #[arg(short, long = "event", value_name = "EVENT", default_value = DEFAULT_EVENTS, hide_default_value = true)]
    events: Vec<String>,
    /// Add the cache set; twice, the tlb set too
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    #[command(flatten)]
    event_dir: EventDir,
    /// Run the program this many times
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = event::parse_count)]
    repeat: u64,
    /// Also print the counts of each interval, such as 500ms
    #[arg(short = 'I', long, value_name = "T", value_parser = units::positive_duration, conflicts_with = "repeat")]
    interval: Option<Duration>,
    /// Print JSON, one object a line
    #[arg(short, long, alias = "json-output")]
    json: bool,
    /// Print perf's CSV, with this character between the fields
    #[arg(short = 'x', long, value_name = "SEP", value_parser = units::separator, conflicts_with = "json")]
    field_separator: Option<u8>,
    /// Write the counts to this file [default: stderr]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Count each of these on its own; a region for any program, the others for -p, -t, -a and -C
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Split>,
    /// Stop counting after this long
    #[arg(long, value_name = "T", value_parser = units::positive_duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    fn is_for_scripts(&self) -> bool {
        self.json || self.field_separator.is_some()
    }
}

/// Where the counts go. A failure to write doesn't abandon the target.
struct Printer {
    out: Box<dyn Write>,
    /// Takes its name once the target has started.
    pending: Option<PendingFile>,
    error: Option<io::Error>,
}

impl Printer {
    fn new(args: &Args) -> Result<Self> {
        let mut printer = Self { out: Box::new(io::stderr()), pending: None, error: None };
        match &args.output {
            Some(path) if output::is_stdout(path) => printer.out = Box::new(io::stdout()),
            Some(path) => {
                output::refuse_to_replace_profile(path)?;
                let pending = PendingFile::create(path, output::SHARED).map_err(|error| cannot_write(path, &error))?;
                (printer.out, printer.pending) = (Box::new(pending.file.try_clone()?), Some(pending));
            }
            None => {}
        }
        Ok(printer)
    }

    fn print(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let mut text = Vec::new();
        let written = write(&mut text)
            .and_then(|()| self.pending.take().map_or(Ok(()), PendingFile::commit))
            .and_then(|()| self.out.write_all(&text));
        self.error = self.error.take().or(written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe));
    }
}

pub fn run(args: &Args) -> Result<u8> {
    args.event_dir.apply()?;
    let details = ["cache", "tlb"].into_iter().take(args.detailed.into()).map(String::from);
    let groups = sets::expand(&args.events.iter().cloned().chain(details).collect::<Vec<_>>(), Purpose::Counting)?;
    let watch = args.target.resolve(&groups)?;
    stat_scopes::check(&watch, &groups, args.by)?;
    if args.repeat > 1 && !watch.scope.is_launched() {
        bail!("--repeat runs a program again, and this watches something else; use --interval");
    }
    let mut printer = Printer::new(args)?;
    let mut signals = Signals::catch().context("cannot catch signals")?;
    target::raise_own_limits();

    let mut runs = Vec::new();
    let mut labels = Vec::new();
    let ending = loop {
        let mut target = (!args.target.command.is_empty())
            .then(|| Target::fork(&args.target.command, Streams::Inherited))
            .transpose()?;
        let meter = stat_scopes::open(&watch, &args.target, target.as_ref().map(Target::pid), &groups, args.by)?;
        if let Some(denial) = meter.total_denial().filter(|_| !watch.scope.is_launched()) {
            bail!("counting is not permitted: {}", denial.reason);
        }
        // Counters of the whole program would compete with the regions' for the PMU.
        let (meter, regions) = match args.by {
            Some(Split::Region) => (Meter::default(), Some(stat_scopes::open_regions(&watch, &groups)?)),
            _ => (meter, None),
        };
        meter.labels().clone_into(&mut labels);
        let (done, repeat) = (runs.len(), args.repeat);
        let progress = (args.interval.is_none() && !args.is_for_scripts())
            .then(|| Progress::lines(move || format!("counting, run {} of {repeat}", done + 1)));
        let run = count(args, &watch, &groups, (&meter, regions), target.as_mut(), &mut signals, &mut printer)?;
        let ending = target.as_mut().map_or(Ending::default(), |target| signals.wait_for_end(target));
        drop(progress);
        runs.push(run);
        if runs.len() as u64 == args.repeat {
            break ending;
        } else if ending.exit_code != 0 || signals.was_interrupted() {
            if !args.is_for_scripts() || args.output.is_some() {
                say(format_args!(
                    "stopped after run {} of {}, which exited with {}",
                    runs.len(),
                    args.repeat,
                    ending.exit_code
                ));
            }
            break ending;
        }
    };
    let (table, words) = (Table::new(&groups, &labels, &runs), args.target.words(&watch));
    printer.print(|out| match args.field_separator {
        // In perf's CSV, totals would be taken for another interval.
        Some(_) if args.interval.is_some() => Ok(()),
        Some(separator) => stat::csv::write(&table, None, separator, out),
        None if args.json => stat::json::write(&table, None, out),
        None => stat::text::write(&table, &command_line(&words), out),
    });
    // CSV has no place for them.
    table.notes.iter().filter(|_| args.field_separator.is_some()).for_each(say);
    if let Some((error, path)) = printer.error.zip(args.output.as_ref()) {
        say(cannot_write(path, &error));
        return Ok(if ending.exit_code == 0 { OWN_FAILURE } else { ending.exit_code as u8 });
    }
    Ok(ending.exit_code as u8)
}

fn count(
    args: &Args,
    watch: &Watch,
    groups: &[Vec<Event>],
    (meter, region_meter): (&Meter, Option<RegionMeter>),
    mut target: Option<&mut Target>,
    signals: &mut Signals,
    printer: &mut Printer,
) -> Result<Run> {
    let (first, started) = (meter.read()?, Instant::now());
    let mut previous = (Duration::ZERO, first.clone(), ByRegion::new());
    if let Some(target) = &mut target {
        target.start()?;
    }
    let end = args.duration.unwrap_or(Duration::MAX);
    // Ticks stay on their grid however long printing takes.
    let tick_after = |time: Duration| {
        args.interval.map_or(Duration::MAX, |interval| interval * (time.div_duration_f64(interval) as u32 + 1))
    };
    loop {
        let due = tick_after(previous.0).min(end);
        signals.pause(target.as_deref(), due.saturating_sub(started.elapsed()));
        let (ending, elapsed) = (target.as_mut().and_then(|target| target.ending()), started.elapsed());
        let is_over = ending.is_some()
            || elapsed >= end
            || target.is_none() && signals.was_interrupted()
            || watch.scope.is_gone();
        if !is_over && elapsed < due {
            continue;
        }
        let (counts, regions) = (meter.read()?, region_meter.as_ref().map(RegionMeter::read).unwrap_or_default());
        if args.interval.is_some() {
            let interval = Run {
                counts: stat::difference(&counts, &previous.1),
                regions: stat::regions_since(&regions, &previous.2),
                notes: Vec::new(),
                elapsed: elapsed - previous.0,
                usage: None,
            };
            let table = Table::new(groups, meter.labels(), &[interval]);
            printer.print(|out| match args.field_separator {
                Some(separator) => stat::csv::write(&table, Some(elapsed), separator, out),
                None if args.json => stat::json::write(&table, Some(elapsed), out),
                None => stat::text::write_interval(&table, elapsed, out),
            });
        }
        if is_over {
            let usage = ending.filter(|_| watch.scope.is_launched()).map(|ending| (ending.user, ending.system));
            let notes = region_meter.map(|meter| meter.notes(&regions)).unwrap_or_default();
            return Ok(Run { counts: stat::difference(&counts, &first), regions, notes, elapsed, usage });
        }
        previous = (elapsed, counts, regions);
    }
}
