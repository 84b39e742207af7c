//! Chooses the events and the way of sampling for a recording.

use super::error::SetupError;
use super::pace::{self, DEFAULT_HERTZ};
use super::ring::Rings;
use super::sampled_event::SampledEvent;
use super::target::{Streams, Target, Watch};
use super::trace::{self, Pacing};
use crate::counter::health::Health;
use crate::counter::{self, Pace, Place, Sampling, diagnosis, hybrid};
use crate::event::{Event, Levels};
use crate::threads;

/// How the user wants samples taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Auto,
    Mmap,
    Signal,
}

/// Where a plan had to depart from the usual one.
pub enum Departure {
    /// There are no counters at all, for this reason.
    Timer(String),
    /// The default has no cycles, because of this fault of the PMU.
    NoCycles(&'static str),
    /// A period without an event means cycles, and here it has to mean nanoseconds.
    PeriodOfClock(Option<&'static str>),
    LowerRate {
        hertz: u64,
        limit: u64,
    },
}

pub struct Plan {
    pub events: Vec<SampledEvent>,
    /// Cycles and instructions are counted beside the one event, a clock.
    pub counts_cycles: bool,
    /// `None` if nothing may be traced.
    pub pacing: Option<Pacing>,
    pub departures: Vec<Departure>,
    pub watch: Watch,
}

fn named(name: &str) -> Result<Event, SetupError> {
    Ok(name.parse().map_err(counter::Error::from)?)
}

impl Plan {
    /// With no events or no pace given, takes the default.
    pub fn new(groups: &[Vec<Event>], pace: Option<Pace>, via: Via, watch: &Watch) -> Result<Self, SetupError> {
        if let Some(denial) = diagnosis::total_denial().filter(|_| via != Via::Mmap) {
            let clock = match &*groups.concat() {
                [] => Some(named("cpu-clock")?),
                // A timer can't tell user from kernel time.
                [clock] if clock.is_clock() && clock.modifiers.levels.is_none() => Some(clock.clone()),
                _ => None,
            };
            if let Some(clock) = clock {
                let plan = Self::timed(clock, pace, Pacing::Timer, watch.clone())?;
                return Ok(Self { departures: vec![Departure::Timer(denial)], ..plan });
            }
        }
        if groups.is_empty() {
            return Self::by_default(pace, via, watch);
        }
        let (hertz, mut events) = (pace::default_hertz(), Vec::new());
        for group in groups {
            for (index, event) in hybrid::narrowed_together(group)?.iter().enumerate() {
                let pace = event.modifiers.period.map(Pace::Period).or(pace).unwrap_or(Pace::Frequency(hertz));
                events.push(SampledEvent::probe(event, pace, index > 0, watch)?);
            }
            if group.len() > 1 {
                counter::group::open(group, &[Place::THIS_THREAD], Default::default())?;
            }
        }
        let is_lowered = pace.is_none()
            && hertz < DEFAULT_HERTZ
            && events.iter().any(|sampled| sampled.pace == Pace::Frequency(hertz));
        let plan = Self {
            events,
            counts_cycles: false,
            pacing: (via == Via::Auto).then_some(Pacing::Handover),
            departures: Vec::from_iter(is_lowered.then(|| Departure::LowerRate { hertz, limit: pace::kernel_limit() })),
            watch: watch.clone(),
        };
        if via == Via::Signal { plan.by_signal() } else { Ok(plan) }
    }

    /// A clock, since the kernel can't turn cycles into seconds.
    fn by_default(pace: Option<Pace>, via: Via, watch: &Watch) -> Result<Self, SetupError> {
        let (health, has_period) = (Health::get(), matches!(pace, Some(Pace::Period(_))));
        if has_period && health == Health::Works {
            return Self::new(&[vec![named("cycles")?]], pace, via, watch);
        }
        let mut plan = Self::new(&[vec![named("cpu-clock")?]], pace, via, watch)?;
        plan.counts_cycles = health == Health::Works;
        plan.departures.extend(match has_period {
            true => Some(Departure::PeriodOfClock(health.fault())),
            false => health.fault().map(Departure::NoCycles),
        });
        Ok(plan)
    }

    /// Samples every thread, whether it runs or waits: by rings and their switch records, or else as its tracer.
    pub fn wall(pace: Option<Pace>, via: Via, watch: &Watch) -> Result<Self, SetupError> {
        let clock = Event { name: "wall-clock".into(), ..named("cpu-clock")? };
        let denial = diagnosis::total_denial().filter(|_| via == Via::Auto);
        if via == Via::Signal || denial.is_some() {
            let plan = Self::timed(clock, pace, Pacing::Wall, watch.clone())?;
            return Ok(Self { departures: Vec::from_iter(denial.map(Departure::Timer)), ..plan });
        }
        let mut plan = Self::new(&[vec![clock]], pace, via, watch)?;
        plan.events[0].sampling.switches = true;
        Ok(plan)
    }

    /// Whether it is for `--wall`, by rings.
    pub fn has_switches(&self) -> bool {
        self.events.iter().any(|sampled| sampled.sampling.switches)
    }

    pub fn is_wall(&self) -> bool {
        self.has_switches() || self.pacing == Some(Pacing::Wall)
    }

    /// Whether a clock's counter has the very period that the user gave.
    pub fn has_fixed_clock(&self) -> bool {
        let is_fixed = |sampled: &SampledEvent| sampled.event.is_clock() && sampled.sampling.pace == Some(sampled.pace);
        self.events.iter().any(is_fixed)
    }

    fn timed(event: Event, pace: Option<Pace>, pacing: Pacing, watch: Watch) -> Result<Self, SetupError> {
        let pace = event.modifiers.period.map(Pace::Period).or(pace).unwrap_or(Pace::Frequency(DEFAULT_HERTZ));
        pace::check_timer(&event, pace)?;
        let event = SampledEvent {
            event,
            pace,
            levels: Levels::ALL,
            core_types: Vec::new(),
            is_polled: false,
            joins_group: false,
            sampling: Sampling::default(),
        };
        Ok(Self { events: vec![event], counts_cycles: false, pacing: Some(pacing), departures: Vec::new(), watch })
    }

    /// How many events the profile has before those of counted calls.
    pub fn event_count(&self) -> usize {
        self.events.len() + usize::from(self.counts_cycles)
    }

    /// Leaves the kernel out unless it was asked for, since a signal there breaks system calls.
    pub fn by_signal(mut self) -> Result<Self, SetupError> {
        if self.events.iter().any(SampledEvent::is_every_fault) {
            return Err(SetupError::EveryFault);
        }
        for SampledEvent { event, levels, is_polled, .. } in &mut self.events {
            if event.modifiers.cpus.is_some() || event.generic_name().as_deref() == Some("context-switches") {
                return Err(SetupError::NotBySignal(event.name.clone()));
            }
            if event.modifiers.levels.is_none() && !event.is_kernel_only() && !*is_polled {
                *levels = Levels::USER;
            }
        }
        Ok(Self { pacing: Some(Pacing::Signal), ..self })
    }

    pub fn uses_rings(&self) -> bool {
        matches!(self.pacing, None | Some(Pacing::Handover))
    }

    /// Opens the rings that the plan needs. Without lockable memory, `auto` goes on by signal.
    pub fn open_rings(self, launched: Option<u32>, starts_now: bool) -> Result<(Self, Option<Rings>), SetupError> {
        let by_signal = |plan: Self| {
            // Task records are better than reading /proc, and needn't be had.
            let rings = plan
                .watch
                .scope
                .is_launched()
                .then(|| Rings::open(&[], &plan.watch, launched, starts_now).ok())
                .flatten();
            Ok((plan, rings))
        };
        if !self.uses_rings() {
            return by_signal(self);
        }
        match Rings::open(&self.events, &self.watch, launched, starts_now) {
            Err(SetupError::NoLockedMemory) if self.pacing.is_some() && self.has_switches() => {
                by_signal(Self::wall(Some(self.events[0].pace), Via::Signal, &self.watch)?)
            }
            Err(SetupError::NoLockedMemory) if self.pacing.is_some() => by_signal(self.by_signal()?),
            // Before Linux 6.12, an inherited clock can't read its group.
            Err(_) if self.pacing.is_some() && self.events.iter().any(|sampled| sampled.is_polled) => {
                by_signal(self.by_signal()?)
            }
            rings => Ok((self, Some(rings?))),
        }
    }
}

/// Traces a child that never starts, to see whether that is allowed.
pub fn try_tracing() -> Result<(), String> {
    let child = Target::fork(&["true".into()], Streams::Inherited).map_err(|error| error.to_string())?;
    let pid = child.pid();
    // The tracing ends with the thread.
    let thread = threads::spawn("tracer", move || trace::try_seizing(pid)).map_err(|error| error.to_string())?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
