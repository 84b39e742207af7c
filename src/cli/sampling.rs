//! The flags that say what to sample, and the set-up that `run` and `top` share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::target::TargetArgs;
use super::{events, say, units};
use crate::calls::Calls;
use crate::counter::Pace;
use crate::event;
use crate::profile::limits::LARGEST_CHUNK;
use crate::profile::{EventInfo, EventKind, Header};
use crate::record::CountedFunctions;
use crate::sampler::ring::Rings;
use crate::sampler::target::{self, Scope, Streams, Target};
use crate::sampler::{Pacing, Plan, SampledEvent, Via};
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

/// Counters that are open, on a program that hasn't started yet.
pub struct Setup {
    pub plan: Plan,
    pub rings: Option<Rings>,
    pub target: Option<Target>,
    pub calls: Option<Calls>,
    pub header: Header,
    pub is_traced_unasked: bool,
}

impl SamplingArgs {
    pub fn search_path(&self) -> Result<SearchPath> {
        search_path(&self.symbol_dir)
    }

    pub fn set_up(
        &self,
        whom: &TargetArgs,
        counted: Option<&Arc<CountedFunctions>>,
        starts_now: bool,
        streams: Streams,
    ) -> Result<Setup> {
        let plan = self.plan(whom)?;
        target::raise_own_limits();
        let calls = counted.map(|counted| Calls::open(counted.clone(), plan.events.len(), starts_now)).transpose()?;
        let target = (!whom.command.is_empty()).then(|| Target::fork(&whom.command, streams)).transpose()?;
        let (plan, rings) = plan.open_rings(target.as_ref().map(Target::pid), starts_now)?;
        check_spare_descriptors()?;
        let is_traced_unasked = self.via == Way::Auto && !self.wall && !plan.uses_rings();
        let mut header = header(whom.words(&plan.watch), &plan);
        header.events.extend(counted.iter().flat_map(|counted| counted.names()).map(|name| EventInfo {
            name: format!("calls of {name}"),
            period: 1,
            kind: EventKind::Calls,
            ..EventInfo::default()
        }));
        Ok(Setup { plan, rings, target, calls, header, is_traced_unasked })
    }

    fn plan(&self, whom: &TargetArgs) -> Result<Plan> {
        let groups = events::parse(&self.events)?;
        let watch = whom.resolve(&groups)?;
        if (self.wall || self.via == Way::Signal) && (watch.scope.is_whole_cpus() || watch.cpus.is_some()) {
            bail!("--wall and --via signal follow threads, not CPUs or cgroups; name a program, or use -p");
        }
        let pace = self.count.map_or(Pace::Frequency(self.frequency.unwrap_or(DEFAULT_HERTZ)), Pace::Period);
        let via = match self.via {
            Way::Mmap if self.wall => bail!("--wall traces the program, and --via mmap forbids that; drop one of them"),
            _ if self.wall => return Ok(Plan::wall(pace, watch)?),
            // What was attached to is never traced unasked.
            Way::Auto if watch.scope.is_launched() => Via::Auto,
            Way::Auto | Way::Mmap => Via::Mmap,
            Way::Signal => Via::Signal,
        };
        Ok(Plan::new(&groups, pace, via, &watch)?)
    }
}

impl Setup {
    /// Says so if the best way of sampling couldn't be had.
    pub fn announce(&self) {
        match &self.plan.denial {
            Some(denial) => {
                say(format_args!("sampling by timer, without kernel frames or other events, because {denial}"))
            }
            None if self.is_traced_unasked => say(
                "sampling by signal, without kernel frames, because the rings can't be used here; `pmcprof doctor` says more",
            ),
            None => {}
        }
    }
}

pub fn search_path(directories: &[PathBuf]) -> Result<SearchPath> {
    if let Some(missing) = directories.iter().find(|directory| !directory.is_dir()) {
        bail!("--symbol-dir {} is not a directory; name the one that holds the debug files", missing.display());
    }
    Ok(SearchPath(directories.to_vec()))
}

/// A recording opens the target's files as it goes. With room for hardly any, it is better not begun.
fn check_spare_descriptors() -> std::io::Result<()> {
    const SPARE: usize = 24;
    let root = std::fs::File::open("/")?;
    (1..SPARE).map(|_| root.try_clone()).collect::<Result<Vec<_>, _>>().map(drop)
}

fn header(mut command: Vec<String>, plan: &Plan) -> Header {
    let mut bytes = 0;
    let is_beyond_room = |word: &String| {
        bytes += word.len() + 4;
        bytes > LARGEST_CHUNK / 4
    };
    if let Some(first) = command.iter().position(is_beyond_room) {
        command.splice(first.., ["…".into()]);
    }
    let info = |sampled: &SampledEvent| {
        let (period, frequency) = match sampled.pace {
            Pace::Period(period) => (period, 0),
            Pace::Frequency(frequency) => (0, frequency),
        };
        EventInfo {
            name: sampled.event.name.clone(),
            kind: match plan.pacing {
                Some(Pacing::Wall) => EventKind::WallTime,
                _ if sampled.event.is_clock() => EventKind::CpuTime,
                _ => EventKind::Occurrences,
            },
            period,
            frequency,
            excludes_kernel: !sampled.levels.kernel,
            excludes_user: !sampled.levels.user,
            is_polled: sampled.is_polled,
            generic_name: sampled.event.generic_name().unwrap_or_default(),
        }
    };
    Header {
        command,
        events: plan.events.iter().map(info).collect(),
        started_unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
        architecture: std::env::consts::ARCH.into(),
        recorder: concat!("pmcprof ", env!("CARGO_PKG_VERSION")).into(),
        covers_whole_cpus: matches!(plan.watch.scope, Scope::Everything),
    }
}
