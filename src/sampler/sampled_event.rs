//! Finds out, by trying, how one event can be sampled on this machine.

use std::io;

use super::error::SetupError;
use super::pace::{self, NANOSECONDS_PER_SECOND};
use super::stream::registers;
use super::target::Watch;
use crate::counter::health::Health;
use crate::counter::{self, Descriptor, Pace, Place, Request, Sampling, Start, at_permitted_levels, sample_field};
use crate::event::sysfs::Sysfs;
use crate::event::{Encoding, Event, Levels, MOST_PRECISE, TYPE_SOFTWARE};

/// The fields that every counter of a ring asks for. They begin a sample and end any other record.
pub const COMMON_FIELDS: u64 = sample_field::IDENTIFIER | sample_field::TID | sample_field::TIME;

/// An event, and the form in which the kernel accepts it.
#[derive(Clone, Debug)]
pub struct SampledEvent {
    pub event: Event,
    /// As the user gave it. The counter may have a period in place of this frequency.
    pub pace: Pace,
    pub levels: Levels,
    /// See [`Event::core_types`].
    pub core_types: Vec<String>,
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
        match self.sampling.pace.unwrap_or(self.pace) {
            Pace::Period(period) => period,
            Pace::Frequency(hertz) => NANOSECONDS_PER_SECOND / hertz,
        }
    }

    /// Whether a tracer may draw each period anew. POWER's PMU would overflow at once after each change.
    pub(super) fn may_vary_period(&self) -> bool {
        self.event.is_clock() && matches!(self.pace, Pace::Frequency(_))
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
        pace::rate(&self.event, self.pace)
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
        let mut clock = Request { encoding: Encoding::new(TYPE_SOFTWARE, 0), levels, precise: 0, ..request.clone() }
            .open(place, None)?;
        let polled = Request {
            start: Start::Running,
            sampling: Sampling { fields: request.sampling.fields & sample_field::TIME, ..Sampling::default() },
            ..request
        }
        .open(place, Some(&mut clock))?;
        Ok((clock, Some(polled)))
    }

    pub(super) fn probe(event: &Event, pace: Pace, joins_group: bool, watch: &Watch) -> Result<Self, SetupError> {
        pace::check(event, pace)?;
        let place = if watch.scope.is_whole_cpus() { Place::for_trying(event) } else { Place::THIS_THREAD };
        let health = if event.is_of_cores() { Health::get() } else { Health::Works };
        let refused = |reason| counter::Error::NotSupported { event: event.name.clone(), reason };
        let refusal = match (most_precise(event, pace, &place), health.fault()) {
            (Ok(_), Some(fault)) if health == Health::NeverCounts => return Err(refused(fault.into()).into()),
            (Ok(_), Some(fault)) if health == Health::NeverInterrupts => refused(fault.into()),
            (Ok((precise, ..)), _) if precise < event.modifiers.precise => {
                return Err(refused(precision_advice(precise)).into());
            }
            (Ok((precise, sampling, levels)), _) => {
                let mut event = event.clone();
                event.modifiers.precise = precise;
                return Ok(Self {
                    core_types: event.core_types(),
                    event,
                    pace,
                    levels,
                    is_polled: false,
                    joins_group,
                    sampling,
                });
            }
            (Err(refusal @ counter::Error::NotSupported { .. }), _) => refusal,
            (Err(other), _) => return Err(other.into()),
        };
        let counts = |levels| try_each_encoding(event, &place, |encoding| Request::of(event, encoding, levels));
        let ((), levels) = at_permitted_levels(event, &place, counts).map_err(|_| refusal)?;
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
        Ok(Self {
            event: event.clone(),
            pace,
            levels,
            core_types: event.core_types(),
            is_polled: true,
            joins_group,
            sampling,
        })
    }
}

fn sample_fields(levels: Levels) -> u64 {
    COMMON_FIELDS
        | sample_field::REGS_USER
        | sample_field::STACK_USER
        | if levels.kernel { sample_field::CALLCHAIN } else { 0 }
}

/// The highest precision, up to the one asked for, at which the event can be sampled.
fn most_precise(event: &Event, pace: Pace, place: &Place) -> Result<(u8, Sampling, Levels), counter::Error> {
    let counter_pace = pace::for_counter(event, pace);
    let mut event = event.clone();
    if event.modifiers.is_most_precise && event.is_hardware() {
        event.modifiers.precise = MOST_PRECISE;
    }
    loop {
        let precise = event.modifiers.precise;
        match at_permitted_levels(&event, place, |levels| newest_accepted(&event, pace, counter_pace, levels, place)) {
            Err(_) if precise > 0 => event.modifiers.precise -= 1,
            outcome => return outcome.map(|(sampling, levels)| (precise, sampling, levels)),
        }
    }
}

fn precision_advice(best: u8) -> String {
    match best {
        0 if Sysfs::default().pmu("ibs_op").is_some() => {
            "AMD's precise sampling (IBS) takes only cycles, and can't leave the kernel out; use cycles:pp without :u, as root or with kernel.perf_event_paranoid 1, or drop the :p".into()
        }
        0 => "this PMU has no precise sampling of it; drop the :p, or write :P for the best there is".into(),
        _ => format!("this PMU samples it with :{} at most; write that, or :P for the best there is", "p".repeat(best.into())),
    }
}

fn try_each_encoding(event: &Event, place: &Place, request: impl Fn(&Encoding) -> Request) -> io::Result<()> {
    let mut here = event.encodings.iter().filter(|encoding| place.cpu.is_none_or(|cpu| encoding.is_on(cpu)));
    here.try_for_each(|encoding| request(encoding).open(place, None).map(drop))
}

/// Tries the event out, dropping the newest features until the kernel accepts it.
fn newest_accepted(
    event: &Event,
    pace: Pace,
    counter_pace: Pace,
    levels: Levels,
    place: &Place,
) -> io::Result<Sampling> {
    let mut fields = sample_fields(levels);
    // With a fixed period, this field would make software events sample every occurrence.
    if matches!(pace, Pace::Frequency(_)) {
        fields |= sample_field::PERIOD;
    }
    let attempt = |extra_fields, count_lost| {
        let sampling = Sampling {
            pace: Some(counter_pace),
            fields: fields | extra_fields,
            registers: registers::SAMPLED_REGISTERS,
            count_lost,
            ..Sampling::default()
        };
        let request = |encoding: &Encoding| Request { inherit: true, sampling, ..Request::of(event, encoding, levels) };
        try_each_encoding(event, place, request).map(|()| sampling)
    };
    let or_older = |error: io::Error, count_lost| match error.raw_os_error() {
        Some(libc::EINVAL) => attempt(0, count_lost),
        _ => Err(error),
    };
    // READ (Linux 6.12) stops threads on one CPU from swapping their progress towards a sample.
    attempt(sample_field::READ, true).or_else(|error| or_older(error, true)).or_else(|error| or_older(error, false))
}
