//! `pmcprof top`.

mod screen;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::profile_file::DEFAULT_PROFILE;
use super::sampling::{SamplingArgs, Setup};
use super::target::TargetArgs;
use super::units;
use crate::profile::Chunk;
use crate::record::{Conclusion, Destination, Recorder};
use crate::report::analysis::live::Live;
use crate::report::format::top::snapshot;
use crate::sampler::stream::{Hint, Record};
use crate::sampler::target::{Signals, Streams};
use crate::sampler::{Backlog, Observer, Schedule, Session, Status};

/// Watch the hottest functions live
#[derive(clap::Args)]
#[command(after_help = "\
Keys: arrows select, Enter shows callers and callees, s sorts by self or total, / filters,
e switches event, p pauses, w saves the profile, q quits. Without a terminal it prints tables.

Examples:
  pmcprof top -p 1234
  pmcprof top -a")]
pub struct Args {
    #[command(flatten)]
    sampling: SamplingArgs,
    /// How often to update
    #[arg(short = 'I', long, value_name = "T", default_value = "1s", value_parser = units::positive_duration)]
    interval: Duration,
    /// End after this long
    #[arg(long, value_name = "T", value_parser = units::positive_duration)]
    duration: Option<Duration>,
    /// How many rows each table has, without a terminal
    #[arg(short = 'n', long, default_value = "15")]
    rows: usize,
    /// Where the w key saves the profile
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PROFILE)]
    output: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
}

struct Watcher<'a> {
    recorder: Recorder,
    has_quit: &'a AtomicBool,
    started: mpsc::Sender<()>,
}

impl Observer for Watcher<'_> {
    fn records(&mut self, records: Vec<Record>) {
        self.recorder.push(records);
    }

    fn backlog(&self) -> Backlog {
        self.recorder.backlog()
    }

    fn hint(&mut self) -> Option<Hint> {
        self.recorder.hint()
    }

    fn status(&mut self, _: Status) {
        let _ = self.started.send(());
    }

    fn has_had_enough(&self) -> bool {
        self.has_quit.load(Relaxed)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let is_interactive = io::stdout().is_terminal() && io::stdin().is_terminal();
    let (search, mut signals) = (args.sampling.search_path()?, Signals::catch().context("cannot catch signals")?);
    let setup = args.sampling.set_up(
        &args.target,
        None,
        true,
        if is_interactive { Streams::Discarded } else { Streams::Inherited },
    )?;
    setup.announce();
    let Setup { plan, rings, mut target, header, is_traced_unasked, .. } = setup;
    let ((chunk_sender, chunks), (started, has_started)) = (mpsc::channel(), mpsc::channel());
    let recorder = Recorder::start(Destination::Live(chunk_sender), header, search, is_traced_unasked)?;
    let has_quit = &AtomicBool::new(false);

    let shown = std::thread::scope(|scope| -> Result<_> {
        let display = scope.spawn(move || {
            let show = if is_interactive { screen::show } else { print_tables };
            let shown = has_started.recv().map_or(Ok(()), |()| show(args, &chunks));
            has_quit.store(true, Relaxed);
            shown
        });
        let mut watcher = Watcher { recorder, has_quit, started };
        let schedule = Schedule { duration: args.duration, ..Schedule::default() };
        Session::new(target.as_mut(), &mut signals, &mut watcher, &plan, rings).record(schedule, None)?;
        watcher.recorder.finish(Conclusion::default())?;
        Ok(display.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    // The program was started only to be watched.
    if let Some(target) = target.as_mut().filter(|_| shown.is_ok()) {
        target.signal(nix::sys::signal::Signal::SIGTERM);
        signals.wait(target, Duration::from_secs(2));
    }
    shown?
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
        .context("cannot draw")
}

fn print_tables(args: &Args, chunks: &Receiver<Chunk>) -> io::Result<()> {
    let mut live = Live::default();
    let mut due = Instant::now() + args.interval;
    loop {
        let is_over = match chunks.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(chunk) => {
                live.add(chunk);
                continue;
            }
            Err(error) => error == RecvTimeoutError::Disconnected,
        };
        let mut out = io::stdout().lock();
        for snapshot in live.events().map(|event| snapshot(&live, event, None)) {
            writeln!(out, "{}\n  self   total  {:50}  module", snapshot.title, "name")?;
            for row in snapshot.rows.iter().take(if args.rows == 0 { usize::MAX } else { args.rows }) {
                writeln!(out, "{:5.1}%  {:5.1}%  {:50}  {}", 100.0 * row.own, 100.0 * row.total, row.name, row.module)?;
            }
            writeln!(out)?;
        }
        if is_over {
            return Ok(());
        }
        live.age(args.interval);
        due = Instant::now().max(due + args.interval);
    }
}
