//! Opens the counters for one run, and forks its program.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

use crate::calls::Counting;
use crate::counter::Pace;
use crate::event::Event;
use crate::profile::limits::LARGEST_CHUNK;
use crate::profile::{EventInfo, EventKind, Header};
use crate::record::{Gauges, Settings};
use crate::sampler::ring::Rings;
use crate::sampler::target::{self, Scope, Streams, Target, Watch};
use crate::sampler::{CallCounter, CycleCounters, Plan, Regions, SampledEvent, Schedule, Via};
use crate::symbolize::{KernelSymbols, SearchPath};

/// What the user wants recorded.
pub struct Request {
    pub choice: Choice,
    /// `None` is the default.
    pub pace: Option<Pace>,
    /// Whether the default events include cycles.
    pub with_cycles: bool,
    pub watch: Watch,
    /// Empty if no program is launched.
    pub command: Vec<OsString>,
    /// What the profile calls the target.
    pub words: Vec<String>,
    pub streams: Streams,
    pub schedule: Schedule,
    pub runs: u64,
    pub counted: Option<Counting>,
    pub marks: Marks,
}

/// What to do with the program's marks of regions.
pub enum Marks {
    Ignore,
    /// Where that leaves the program as it is, and the system allows it.
    TakeIfOffered,
    /// The user has asked for regions. Those that are named turn sampling on.
    Take(Vec<String>),
}

pub enum Choice {
    /// In their groups. With none, the default is taken.
    Events(Vec<Vec<Event>>, Via),
    Wall(Via),
}

/// Counters that are open, on a program that hasn't started yet.
pub struct Setup {
    pub plan: Plan,
    pub(super) rings: Option<Rings>,
    pub(super) cycles: Option<CycleCounters>,
    pub(super) regions: Option<Regions>,
    pub(super) target: Option<Target>,
    pub(super) calls: Option<Box<dyn CallCounter>>,
}

impl Setup {
    pub fn new(request: &Request) -> Result<Self> {
        let Request { choice, pace, watch, command, streams, schedule, counted, .. } = request;
        let mut plan = match choice {
            Choice::Events(groups, via) => Plan::new(groups, *pace, *via, watch)?,
            Choice::Wall(via) => Plan::wall(*pace, *via, watch)?,
        };
        plan.counts_cycles &= request.with_cycles;
        target::raise_own_limits();
        let starts_now = schedule.samples_from_exec();
        let calls = counted.as_ref().map(|counted| counted.open(plan.event_count(), starts_now)).transpose()?;
        let target = (!command.is_empty()).then(|| Target::fork(command, *streams)).transpose()?;
        let (plan, rings) = plan.open_rings(target.as_ref().map(Target::pid), starts_now)?;
        let cycles =
            plan.counts_cycles.then(|| CycleCounters::open(&plan, target.as_ref().map(Target::pid), starts_now));
        let regions = match &request.marks {
            Marks::TakeIfOffered if watch.scope.is_launched() => Regions::open(&watch.scope, &[]).ok(),
            Marks::Ignore | Marks::TakeIfOffered => None,
            Marks::Take(wanted) => Some(Regions::open(&watch.scope, wanted)?),
        };
        check_spare_descriptors()?;
        Ok(Self { plan, rings, cycles, regions, target, calls })
    }

    /// The program that is launched or, where that is what is watched, the first running process.
    pub fn pid(&self) -> Option<u32> {
        self.plan
            .watch
            .scope
            .running_processes()
            .and_then(|pids| pids.first().copied())
            .or(self.target.as_ref().map(Target::pid))
    }

    /// Whether every thread is traced although the user didn't ask for that.
    pub fn is_fallback(&self, request: &Request) -> bool {
        matches!(request.choice, Choice::Events(_, Via::Auto)) && !self.plan.uses_rings()
    }

    /// For the recording that begins with this run.
    pub fn settings(&self, request: &Request, search: SearchPath, gauges: Arc<Gauges>) -> Settings {
        if self.plan.uses_rings() && self.plan.events.iter().any(|sampled| sampled.levels.kernel) {
            KernelSymbols::read_ahead();
        }
        let mut header = header(request.words.clone(), &self.plan);
        header.is_partly_paused = !request.schedule.samples_from_exec();
        header.is_rotated = request.schedule.rotation.is_some();
        header.events.extend(request.counted.iter().flat_map(Counting::events));
        Settings {
            header,
            search,
            has_switches: self.plan.has_switches(),
            spares_sanitizers: self.is_fallback(request),
            gauges,
        }
    }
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
            kind: match () {
                () if plan.is_wall() => EventKind::WallTime,
                _ if sampled.event.is_clock() => EventKind::CpuTime,
                _ => EventKind::Occurrences,
            },
            period,
            frequency,
            excludes_kernel: !sampled.levels.kernel,
            excludes_user: !sampled.levels.user,
            is_polled: sampled.is_polled,
            generic_name: sampled.event.generic_name().unwrap_or_default(),
            core_types: sampled.core_types.clone(),
            is_in_set: sampled.event.role.is_in_set,
            topdown: sampled.event.role.topdown,
            ..EventInfo::default()
        }
    };
    let cycles = plan.counts_cycles.then(|| EventInfo {
        name: "cycles".into(),
        generic_name: "cycles".into(),
        kind: EventKind::Occurrences,
        is_estimated: true,
        ..info(&plan.events[0])
    });
    Header {
        command,
        events: plan.events.iter().map(info).chain(cycles).collect(),
        started_unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
        architecture: std::env::consts::ARCH.into(),
        recorder: concat!("pmcprof ", env!("CARGO_PKG_VERSION")).into(),
        covers_whole_cpus: matches!(plan.watch.scope, Scope::Everything),
        ..Header::default()
    }
}
