//! `pmcprof top`.

mod screen;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::profile_file::DEFAULT_PROFILE;
use super::sampling::{self, SamplingArgs};
use super::target::TargetArgs;
use super::units;
use crate::profile::Chunk;
use crate::record;
use crate::record::live::{self, Listener, News, Request, Setup};
use crate::report::analysis::live::Live;
use crate::report::format::top::snapshot;
use crate::sampler::target::{Signals, Streams};
use crate::sampler::{Schedule, Status};
use crate::threads::NoThread;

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

/// Tells the display when to begin, and learns from it when to end.
struct DisplayLink<'a> {
    started: mpsc::Sender<()>,
    has_quit: &'a AtomicBool,
}

impl Listener for DisplayLink<'_> {
    fn hear(&mut self, news: News) {
        if news == News::Session(Status::Started) {
            let _ = self.started.send(());
        }
    }

    fn has_had_enough(&self) -> bool {
        self.has_quit.load(Relaxed)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let is_interactive = io::stdout().is_terminal() && io::stdin().is_terminal();
    let (search, mut signals) = (args.sampling.search_path()?, Signals::catch().context("cannot catch signals")?);
    let request = &Request {
        streams: if is_interactive { Streams::Discarded } else { Streams::Inherited },
        schedule: Schedule { duration: args.duration, ..Schedule::default() },
        with_cycles: false,
        ..args.sampling.request(&args.target)?
    };
    let setup = Setup::new(request)?;
    sampling::announce(request, &setup);
    let ((sink, chunks), (started, has_started)) = (mpsc::channel(), mpsc::channel());
    let has_quit = &AtomicBool::new(false);

    let (run, shown) = std::thread::scope(|scope| -> Result<_> {
        let show = move || {
            let show = if is_interactive { screen::show } else { print_tables };
            let shown = has_started.recv().map_or(Ok(()), |()| show(args, &chunks));
            has_quit.store(true, Relaxed);
            shown
        };
        let display = std::thread::Builder::new().spawn_scoped(scope, show).map_err(NoThread::from)?;
        let (settings, listener) =
            (setup.settings(request, search, Default::default()), &mut DisplayLink { started, has_quit });
        let recording = record::record(live::Live { request, setup, signals: &mut signals, listener }, sink, settings)?;
        let run = recording.outcome?;
        // The display ends when the sink is gone.
        drop(recording.sink?);
        Ok((run, display.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })?;
    // The program was started only to be watched.
    if let Some(mut target) = run.target {
        target.signal(nix::sys::signal::Signal::SIGTERM);
        signals.wait(&mut target, Duration::from_secs(2));
    }
    shown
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
            [&snapshot.title].into_iter().chain(&snapshot.idle).try_for_each(|line| writeln!(out, "{line}"))?;
            writeln!(out, "  self   total  {:50}  module", "name")?;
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
