//! The flags that say what to sample, which `run` and `top` share.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::target::TargetArgs;
use super::{events, say, units};
use crate::counter::Pace;
use crate::event;
use crate::record::live::{Choice, Request, Setup};
use crate::sampler::target::Streams;
use crate::sampler::{Schedule, Via};
use crate::symbolize::SearchPath;

/// A prime, so that sampling doesn't fall into step with a program's own timers.
const DEFAULT_HERTZ: u64 = 997;

#[derive(clap::Args)]
pub struct SamplingArgs {
    /// The event to sample; repeat it or use commas for several [default: cycles, or cpu-clock without a PMU]
    #[arg(short, long = "event", value_name = "EVENT")]
    events: Vec<String>,
    /// Samples a second [default: 997]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = units::hertz)]
    frequency: Option<u64>,
    /// Take a sample every N events
    #[arg(short, long, value_name = "N", value_parser = event::parse_count, conflicts_with = "frequency")]
    count: Option<u64>,
    /// How samples are taken
    #[arg(long, value_enum, default_value_t = Way::Auto, ignore_case = true)]
    via: Way,
    /// Sample elapsed time: every thread, whether it runs or waits
    #[arg(long, conflicts_with = "events")]
    wall: bool,
    /// Look for debug files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    symbol_dir: Vec<PathBuf>,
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

    /// For one run with the program's own streams, from its start to its end.
    pub fn request(&self, whom: &TargetArgs) -> Result<Request> {
        let groups = events::parse(&self.events)?;
        let watch = whom.resolve(&groups)?;
        if (self.wall || self.via == Way::Signal) && (watch.scope.is_whole_cpus() || watch.cpus.is_some()) {
            bail!("--wall and --via signal follow threads, not CPUs or cgroups; name a program, or use -p");
        }
        let pace = self.count.map_or(Pace::Frequency(self.frequency.unwrap_or(DEFAULT_HERTZ)), Pace::Period);
        let choice = match self.via {
            Way::Mmap if self.wall => bail!("--wall traces the program, and --via mmap forbids that; drop one of them"),
            _ if self.wall => Choice::Wall,
            // What was attached to is never traced unasked.
            Way::Auto if watch.scope.is_launched() => Choice::Events(groups, Via::Auto),
            Way::Auto | Way::Mmap => Choice::Events(groups, Via::Mmap),
            Way::Signal => Choice::Events(groups, Via::Signal),
        };
        Ok(Request {
            choice,
            pace,
            command: whom.command.clone(),
            words: whom.words(&watch),
            watch,
            streams: Streams::Inherited,
            schedule: Schedule::default(),
            runs: 1,
            counted: None,
        })
    }
}

/// Says so if the best way of sampling couldn't be had.
pub fn announce(request: &Request, setup: &Setup) {
    match &setup.plan.denial {
        Some(denial) => say(format_args!("sampling by timer, without kernel frames or other events, because {denial}")),
        None if setup.is_fallback(request) => say(
            "sampling by signal, without kernel frames, because the rings can't be used here; `pmcprof doctor` says more",
        ),
        None => {}
    }
}

pub fn search_path(directories: &[PathBuf]) -> Result<SearchPath> {
    if let Some(missing) = directories.iter().find(|directory| !directory.is_dir()) {
        bail!("--symbol-dir {} is not a directory; name the one that holds the debug files", missing.display());
    }
    Ok(SearchPath(directories.to_vec()))
}
