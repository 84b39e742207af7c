//! Finds out, by trying, how one event can be sampled on this machine.

use std::io;

use super::error::SetupError;
use super::stream::registers;
use super::target::Watch;
use crate::counter::{self, Descriptor, Pace, Place, Request, Sampling, Start, at_permitted_levels, sample_field};
use crate::event::{Encoding, Event, Levels, TYPE_SOFTWARE};
use crate::host;

/// The fields that every counter of a ring asks for. They begin a sample and end any other record.
pub const COMMON_FIELDS: u64 = sample_field::IDENTIFIER | sample_field::TID | sample_field::TIME;
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// The kernel silently stretches a clock's period to this.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;

/// An event, and the form in which the kernel accepts it.
#[derive(Clone, Debug)]
pub struct SampledEvent {
    pub event: Event,
    pub pace: Pace,
    pub levels: Levels,
    /// It can't overflow, so it is read at each tick of a clock.
    pub is_polled: bool,
    /// It counts only together with the event before it.
    pub(super) joins_group: bool,
    pub(super) sampling: Sampling,
}

impl SampledEvent {
    /// Whether a thread's own user-mode counter can stand in for the rings' there.
    pub(super) fn has_user_half(&self) -> bool {
        let is_per_thread = !self.is_polled && self.event.modifiers.cpus.is_none();
        self.levels.user && is_per_thread && !self.event.is_kernel_only() && !self.is_every_fault()
    }

    /// A signal makes some faults start over, so a signal at each would never let them finish.
    pub(super) fn is_every_fault(&self) -> bool {
        self.pace == Pace::Period(1) && self.event.generic_name().as_deref() == Some("page-faults")
    }

    /// For a clock, the nanoseconds between samples.
    pub(super) fn clock_period(&self) -> u64 {
        match self.pace {
            Pace::Period(period) => period,
            Pace::Frequency(hertz) => NANOSECONDS_PER_SECOND / hertz,
        }
    }

    /// `None` if the event isn't counted on this CPU.
    pub(super) fn request_on(&self, cpu: u32) -> Option<Request> {
        let encoding = self.event.encodings.iter().find(|encoding| encoding.is_on(cpu))?;
        let is_wanted = self.event.modifiers.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu));
        is_wanted.then(|| Request {
            inherit: true,
            sampling: self.sampling,
            ..Request::of(&self.event, encoding, self.levels)
        })
    }

    /// Samples a second on a busy CPU, where that can be known.
    pub(super) fn rate(&self) -> Option<u64> {
        rate(&self.event, self.pace)
    }

    /// Opens what takes the samples and, for a polled event, the counter that it reads.
    pub(super) fn open(
        &self,
        request: Request,
        place: &Place,
        leader: Option<&mut Descriptor>,
    ) -> io::Result<(Descriptor, Option<Descriptor>)> {
        if !self.is_polled {
            return Ok((request.open(place, leader)?, None));
        }
        // A clock that signals must not do so in the kernel.
        let levels = if request.sampling.fields == 0 { Levels::USER } else { request.levels };
        let mut clock =
            Request { encoding: Encoding::new(TYPE_SOFTWARE, 0), levels, ..request.clone() }.open(place, None)?;
        let polled = Request {
            start: Start::Running,
            sampling: Sampling { fields: request.sampling.fields & sample_field::TIME, ..Sampling::default() },
            ..request
        }
        .open(place, Some(&mut clock))?;
        Ok((clock, Some(polled)))
    }

    pub(super) fn probe(event: &Event, pace: Pace, joins_group: bool, watch: &Watch) -> Result<Self, SetupError> {
        check_rate(event, pace)?;
        let place = if watch.scope.is_whole_cpus() { Place::for_trying(event) } else { Place::THIS_THREAD };
        let refusal = match at_permitted_levels(event, &place, |levels| newest_accepted(event, pace, levels, &place)) {
            Ok((sampling, levels)) => {
                return Ok(Self { event: event.clone(), pace, levels, is_polled: false, joins_group, sampling });
            }
            Err(refusal @ counter::Error::NotSupported { .. }) => refusal,
            Err(other) => return Err(other.into()),
        };
        let (_, levels) = at_permitted_levels(event, &place, |levels| {
            Request::of(event, &event.encodings[0], levels).open(&place, None)
        })
        .map_err(|_| refusal)?;
        if matches!(pace, Pace::Period(_)) || joins_group {
            return Err(SetupError::Polled(event.name.clone()));
        }
        let fields = sample_fields(levels) | sample_field::READ;
        let sampling = Sampling {
            pace: Some(pace),
            fields,
            registers: registers::SAMPLED_REGISTERS,
            reads_group: true,
            ..Sampling::default()
        };
        Ok(Self { event: event.clone(), pace, levels, is_polled: true, joins_group, sampling })
    }
}

fn sample_fields(levels: Levels) -> u64 {
    COMMON_FIELDS
        | sample_field::REGS_USER
        | sample_field::STACK_USER
        | if levels.kernel { sample_field::CALLCHAIN } else { 0 }
}

fn rate(event: &Event, pace: Pace) -> Option<u64> {
    match pace {
        Pace::Frequency(hertz) => Some(hertz),
        Pace::Period(period) => event.is_clock().then(|| NANOSECONDS_PER_SECOND.div_ceil(period.max(1))),
    }
}

pub(super) fn check_rate(event: &Event, pace: Pace) -> Result<(), SetupError> {
    let mut limit = host::sysctl("perf_event_max_sample_rate").map_or(100_000, i64::unsigned_abs).max(1);
    if event.is_clock() {
        limit = limit.min(NANOSECONDS_PER_SECOND / SHORTEST_CLOCK_PERIOD);
    }
    let Some(rate) = rate(event, pace).filter(|&rate| rate > limit) else { return Ok(()) };
    let remedy = match pace {
        Pace::Frequency(_) => format!("-F {limit} or less"),
        Pace::Period(_) => {
            format!("-c {} or more, since {} counts nanoseconds", NANOSECONDS_PER_SECOND.div_ceil(limit), event.name)
        }
    };
    Err(SetupError::TooFast { rate, limit, remedy })
}

/// Tries the event out, dropping the newest features until the kernel accepts it.
fn newest_accepted(event: &Event, pace: Pace, levels: Levels, place: &Place) -> io::Result<Sampling> {
    let mut fields = sample_fields(levels);
    // With a fixed period, this field would make software events sample every occurrence.
    if matches!(pace, Pace::Frequency(_)) {
        fields |= sample_field::PERIOD;
    }
    let attempt = |extra_fields, count_lost| {
        let sampling = Sampling {
            pace: Some(pace),
            fields: fields | extra_fields,
            registers: registers::SAMPLED_REGISTERS,
            count_lost,
            ..Sampling::default()
        };
        let request = Request { inherit: true, sampling, ..Request::of(event, &event.encodings[0], levels) };
        request.open(place, None).map(|_| sampling)
    };
    let or_older = |error: io::Error, count_lost| match error.raw_os_error() {
        Some(libc::EINVAL) => attempt(0, count_lost),
        _ => Err(error),
    };
    // READ (Linux 6.12) stops threads on one CPU from swapping their progress towards a sample.
    attempt(sample_field::READ, true).or_else(|error| or_older(error, true)).or_else(|error| or_older(error, false))
}
