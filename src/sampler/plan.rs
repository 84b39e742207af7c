//! Chooses the events and the way of sampling for a recording.

use super::error::SetupError;
use super::ring::Rings;
use super::sampled_event::{SampledEvent, check_rate};
use super::target::{Streams, Target, Watch};
use super::trace::{self, Pacing};
use crate::counter::{self, Pace, Place, Sampling, diagnosis};
use crate::event::{Event, Levels};
use crate::threads;

/// How the user wants samples taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Auto,
    Mmap,
    Signal,
}

pub struct Plan {
    pub events: Vec<SampledEvent>,
    /// `None` if nothing may be traced.
    pub pacing: Option<Pacing>,
    /// The default event was wanted, and the machine can't sample cycles.
    pub lacks_pmu: bool,
    /// Why there are no counters at all.
    pub denial: Option<String>,
    pub watch: Watch,
}

impl Plan {
    /// With no events given, takes the best clock.
    pub fn new(groups: &[Vec<Event>], pace: Pace, via: Via, watch: &Watch) -> Result<Self, SetupError> {
        let named = |name: &str| name.parse::<Event>().map_err(counter::Error::from);
        if let Some(denial) = diagnosis::total_denial().filter(|_| via != Via::Mmap) {
            match &*groups.concat() {
                [] => return Self::timed(named("cpu-clock")?, pace, Pacing::Timer, Some(denial), watch.clone()),
                // A timer can't tell user from kernel time.
                [clock] if clock.is_clock() && clock.modifiers.levels.is_none() => {
                    return Self::timed(clock.clone(), pace, Pacing::Timer, Some(denial), watch.clone());
                }
                _ => {}
            }
        }
        if groups.is_empty() {
            return match Self::new(&[vec![named("cycles")?]], pace, via, watch) {
                Ok(cycles) if !cycles.events[0].is_polled => Ok(cycles),
                _ => Ok(Self { lacks_pmu: true, ..Self::new(&[vec![named("cpu-clock")?]], pace, via, watch)? }),
            };
        }
        let mut events = Vec::new();
        for group in groups {
            for (index, event) in group.iter().enumerate() {
                events.push(SampledEvent::probe(
                    event,
                    event.modifiers.period.map_or(pace, Pace::Period),
                    index > 0,
                    watch,
                )?);
            }
            if group.len() > 1 {
                counter::group::open(group, &[Place::THIS_THREAD], Default::default())?;
            }
        }
        let plan = Self {
            events,
            pacing: (via == Via::Auto).then_some(Pacing::Handover),
            lacks_pmu: false,
            denial: None,
            watch: watch.clone(),
        };
        if via == Via::Signal { plan.by_signal() } else { Ok(plan) }
    }

    /// Samples every thread, whether it runs or waits.
    pub fn wall(pace: Pace, watch: Watch) -> Result<Self, SetupError> {
        let clock = "cpu-clock".parse::<Event>().map_err(counter::Error::from)?;
        Self::timed(Event { name: "wall-clock".into(), ..clock }, pace, Pacing::Wall, None, watch)
    }

    fn timed(
        event: Event,
        pace: Pace,
        pacing: Pacing,
        denial: Option<String>,
        watch: Watch,
    ) -> Result<Self, SetupError> {
        let pace = event.modifiers.period.map_or(pace, Pace::Period);
        check_rate(&event, pace)?;
        let event = SampledEvent {
            event,
            pace,
            levels: Levels::ALL,
            is_polled: false,
            joins_group: false,
            sampling: Sampling::default(),
        };
        Ok(Self { events: vec![event], pacing: Some(pacing), lacks_pmu: false, denial, watch })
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
