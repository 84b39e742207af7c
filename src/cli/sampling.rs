//! The flags that say what to sample, which `run` and `top` share.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::events::EventDir;
use super::target::TargetArgs;
use super::{habits, mention, units};
use crate::counter::Pace;
use crate::event;
use crate::record::live::{Choice, Marks, Request, Setup};
use crate::sampler::target::Streams;
use crate::sampler::{Departure, Pacing, Schedule, Via};
use crate::sets::{self, Purpose};
use crate::symbolize::SearchPath;

#[derive(clap::Args)]
pub struct SamplingArgs {
    /// The event to sample; repeat it or use commas for several. The sets ipc, cache, branches, tlb and topdown give each function its rates [default: cpu-clock, with cycles counted where a PMU works]
    #[arg(short, long = "event", value_name = "EVENT")]
    events: Vec<String>,
    #[command(flatten)]
    event_dir: EventDir,
    /// Samples a second, or max [default: 997]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = units::frequency)]
    frequency: Option<u64>,
    /// Take a sample every N events
    #[arg(short, long, value_name = "N", value_parser = event::parse_count, conflicts_with = "frequency")]
    count: Option<u64>,
    /// How samples are taken
    #[arg(long, value_enum, default_value_t = Way::Auto, ignore_case = true)]
    via: Way,
    /// Sample elapsed time: what each thread waits for, and who holds its locks
    #[arg(long, conflicts_with = "events")]
    wall: bool,
    /// Look for debug files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    symbol_dir: Vec<PathBuf>,
    #[command(flatten)]
    _perf: habits::PerfRecord,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Way {
    /// Rings, signals for threads with deep stacks, and a timer where counters are forbidden
    Auto,
    /// Only rings: nothing is ever traced, and stacks over 64 KiB are cut
    Mmap,
    /// Stop each thread by a signal on overflow, as its tracer
    Signal,
}

impl SamplingArgs {
    pub fn search_path(&self) -> Result<SearchPath> {
        search_path(&self.symbol_dir)
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.symbol_dir.iter_mut().chain(&mut self.event_dir.event_dir)
    }

    /// For one run with the program's own streams, from its start to its end.
    pub fn request(&self, whom: &TargetArgs) -> Result<Request> {
        self.event_dir.apply()?;
        let groups = sets::expand(&self.events, Purpose::Sampling { has_frequency: self.count.is_none() })?;
        let watch = whom.resolve(&groups)?;
        if (self.wall || self.via == Way::Signal) && (watch.scope.is_whole_cpus() || watch.cpus.is_some()) {
            bail!("--wall and --via signal follow threads, not CPUs or cgroups; name a program, or use -p");
        }
        let pace = self.count.map(Pace::Period).or(self.frequency.map(Pace::Frequency));
        let choice = match self.via {
            Way::Auto if self.wall => Choice::Wall(Via::Auto),
            Way::Mmap if self.wall => Choice::Wall(Via::Mmap),
            Way::Signal if self.wall => Choice::Wall(Via::Signal),
            // What was attached to is never traced unasked.
            Way::Auto if watch.scope.is_launched() => Choice::Events(groups, Via::Auto),
            Way::Auto | Way::Mmap => Choice::Events(groups, Via::Mmap),
            Way::Signal => Choice::Events(groups, Via::Signal),
        };
        Ok(Request {
            choice,
            pace,
            with_cycles: true,
            command: whom.command.clone(),
            words: whom.words(&watch),
            watch,
            streams: Streams::Inherited,
            schedule: Schedule::default(),
            runs: 1,
            counted: None,
            marks: Marks::Ignore,
        })
    }
}

/// Says so if the best way of sampling couldn't be had.
pub fn announce(request: &Request, setup: &Setup) {
    for departure in &setup.plan.departures {
        mention(match departure {
            Departure::Timer(denial) => {
                format!("sampling by timer, without kernel frames or other events, because {denial}")
            }
            Departure::NoCycles(fault) => format!("sampling cpu-clock without cycles, because {fault}"),
            Departure::PeriodOfClock(fault) => {
                format!(
                    "-c counts nanoseconds of cpu-clock, because {}",
                    fault.unwrap_or("there is no cycle counter here")
                )
            }
            Departure::LowerRate { hertz, limit } => {
                format!(
                    "sampling at {hertz} Hz, because kernel.perf_event_max_sample_rate is {limit}; the kernel lowers it when interrupts are slow"
                )
            }
        });
    }
    if setup.is_fallback(request) && setup.plan.pacing == Some(Pacing::Signal) {
        mention(
            "sampling by signal, without kernel frames, because the rings can't be used here; `pmcprof doctor` says more",
        );
    }
}

pub fn search_path(directories: &[PathBuf]) -> Result<SearchPath> {
    if let Some(missing) = directories.iter().find(|directory| !directory.is_dir()) {
        bail!("--symbol-dir {} is not a directory; name the one that holds the debug files", missing.display());
    }
    Ok(SearchPath(directories.to_vec()))
}
