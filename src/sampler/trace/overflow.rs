//! A traced thread's own counters, whose overflows signal it.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use super::logic::{Arming, Moment};
use crate::address::RuntimeAddress;
use crate::counter::{Descriptor, Pace, Place, Request, Ring, Sampling, Start, sample_field};
use crate::event::Levels;
use crate::host;
use crate::sampler::pace::SHORTEST_CLOCK_PERIOD;
use crate::sampler::sampled_event::SampledEvent;
use crate::sampler::stream::{Coverage, kernel_frames};
use crate::sampler::ticks::random_interval;

const RING_BYTES: usize = 32 << 10;
/// An overflow stops its thread within this much of the thread's CPU time.
const STOPPING_NS: u64 = 50_000;
const UNARMED: Arming = Arming { signal: None, is_followed: false, is_in_call: false };

struct Counter {
    event: usize,
    descriptor: Descriptor,
    /// What `descriptor`, a clock, stands in for: an event that can't overflow.
    polled: Option<Descriptor>,
    /// Only for one that overflows in the kernel. It is silent during calls, and this keeps what happened.
    ring: Option<Ring>,
    /// It supplies the kernel's part of a thread that was handed over, but only while that is followed.
    is_optional: bool,
    kind: Kind,
    /// The part of the count that samples stand for.
    charged: u64,
    varied: Option<VariedPeriod>,
}

/// A clock's period is drawn anew at each stop, so that no program stays in step with it.
#[derive(Clone, Copy)]
struct VariedPeriod {
    mean: u64,
    /// The count when it was last drawn.
    start: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Its count includes the time in modes where it doesn't overflow.
    Clock(u64),
    Period(u64),
    Frequency,
}

pub struct Overflows {
    tid: u32,
    counters: Vec<Counter>,
    arming: Arming,
    is_counting: bool,
}

/// A sample to take.
pub struct Due {
    pub event: usize,
    pub weight: u64,
    pub kernel: Vec<RuntimeAddress>,
}

impl Due {
    pub fn new(event: usize, weight: u64) -> Self {
        Self { event, weight, kernel: Vec::new() }
    }
}

impl Overflows {
    /// None of them signals until it is armed.
    ///
    /// In a handover they stand in for the rings. The user stack stays as it is while the thread is in
    /// the kernel, so the stop on the way out completes a kernel stack that a small ring has kept.
    /// Without memory for that ring, the kernel's part is left to the large ones.
    pub fn open(events: &[SampledEvent], tid: u32, is_handover: bool, is_counting: bool) -> io::Result<Self> {
        let mut counters = Vec::new();
        for (index, sampled) in events.iter().enumerate() {
            let open = |levels, is_optional| Counter::open(index, sampled, levels, is_optional, tid);
            if !is_handover {
                counters.extend(open(sampled.levels, false)?);
            } else if sampled.has_user_half() {
                counters.extend(open(Levels::USER, false)?);
                counters.extend(
                    sampled.levels.kernel.then(|| open(Levels::KERNEL, true).ok()).flatten().into_iter().flatten(),
                );
            }
        }
        let mut overflows = Self { tid, counters, arming: UNARMED, is_counting: false };
        overflows.set_counting(is_counting);
        Ok(overflows)
    }

    pub fn owns(&self, fd: i32) -> bool {
        self.counters.iter().any(|counter| counter.fd() == fd)
    }

    fn is_signalling(&self) -> bool {
        self.arming.signal.is_some()
    }

    /// Which of the thread's samples these counters take, in a handover.
    pub fn coverage(&self) -> Coverage {
        let has_kernel_part = self.counters.iter().any(|counter| counter.is_optional);
        match (self.arming.signal, self.arming.is_followed) {
            (None, false) => Coverage::None,
            // Of a counter for user mode, only a clock counts the time in the kernel too.
            (None, true) if self.counters.iter().all(|counter| matches!(counter.kind, Kind::Clock(_))) => Coverage::All,
            (Some(_), true) if has_kernel_part => Coverage::All,
            _ => Coverage::UserMode,
        }
    }

    /// What they have counted so far is in other samples.
    pub fn skip_uncharged(&mut self) {
        self.counters.iter_mut().for_each(|counter| counter.charged = counter.count());
    }

    /// Whether every sample must be taken for the result to be exact.
    pub fn are_exact(&self) -> bool {
        self.counters.iter().any(|counter| matches!(counter.kind, Kind::Period(_)))
    }

    pub fn set_counting(&mut self, is_counting: bool) {
        self.switch(self.arming, is_counting);
    }

    pub fn arm(&mut self, arming: Arming) {
        self.switch(arming, self.is_counting);
    }

    /// This runs at each end of each followed call, so it tells the kernel only what has changed.
    /// A request fails only once the thread is gone.
    fn switch(&mut self, new: Arming, is_counting: bool) {
        let old = std::mem::replace(&mut self.arming, new);
        let was_counting = std::mem::replace(&mut self.is_counting, is_counting);
        for counter in &mut self.counters {
            let runs = |arming: Arming| !counter.is_optional || arming.is_followed && arming.signal.is_some();
            let signal = |arming: Arming| arming.signal.filter(|_| !(arming.is_in_call && counter.ring.is_some()));
            if (is_counting && runs(new)) != (was_counting && runs(old)) {
                let _ = counter.descriptor.set_enabled(is_counting && runs(new));
            }
            if let Some(number) = new.signal.filter(|_| new.signal != old.signal) {
                let _ = counter.descriptor.signal_overflows(number, self.tid);
            }
            if signal(new) != signal(old) || new.signal != old.signal {
                let _ = counter.descriptor.set_signalling(signal(new).is_some());
            }
            if let (Some(_), None, Kind::Clock(period)) = (old.signal, new.signal, counter.kind) {
                // Forgets the kernel's time so far, which no signal stood for.
                counter.charged = counter.charged.max(counter.count().saturating_sub(period));
            }
        }
    }

    /// Overflows that coincide send just one signal, so the counts decide.
    pub fn take_due(&mut self, moment: Moment) -> Vec<Due> {
        let is_signalling = self.is_signalling();
        let mut due = Vec::new();
        for counter in &mut self.counters {
            let (is_concerned, has_fired) = match moment {
                Moment::Overflow(fd) => (true, fd == counter.fd()),
                Moment::InCall | Moment::CallEnd if is_signalling => (counter.ring.is_some(), false),
                Moment::InCall | Moment::Interrupted(_) => (!counter.is_optional, false),
                Moment::CallEnd | Moment::Blocked | Moment::Ready | Moment::Held => (false, false),
            };
            if is_concerned {
                counter.take_due(has_fired, is_signalling, &mut due);
            }
        }
        due
    }

    /// How long the present period is, as a multiple of the mean.
    pub fn relative_period(&self) -> f64 {
        let relative = |counter: &Counter| match (&counter.varied, counter.kind) {
            (Some(varied), Kind::Clock(period)) => Some(period as f64 / varied.mean as f64),
            _ => None,
        };
        self.counters.iter().find_map(relative).unwrap_or(1.0)
    }

    /// Each counter's event and total.
    pub fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        self.counters.iter().map(|counter| (counter.event, counter.count()))
    }
}

impl Counter {
    /// One for each type of core.
    fn open(
        event: usize,
        sampled: &SampledEvent,
        levels: Levels,
        is_optional: bool,
        tid: u32,
    ) -> io::Result<Vec<Self>> {
        let kind = match (sampled.event.is_clock(), sampled.pace) {
            (true, _) => Kind::Clock(sampled.clock_period()),
            (false, Pace::Period(period)) => Kind::Period(period),
            (false, Pace::Frequency(_)) => Kind::Frequency,
        };
        let fields = if is_optional { sample_field::CALLCHAIN } else { 0 };
        let sampling = Sampling { pace: sampled.sampling.pace, fields, ..Sampling::default() };
        let open = |encoding| {
            // The stop comes late however precise the overflow is, and AMD's precise events can't leave out the kernel.
            let request = Request {
                start: Start::Stopped,
                sampling,
                precise: 0,
                ..Request::of(&sampled.event, encoding, levels)
            };
            let (descriptor, polled) = sampled.open(request, &Place::task(tid), None)?;
            let has_ring = levels.kernel && polled.is_none();
            let ring = has_ring.then(|| Ring::map(&descriptor, RING_BYTES.max(host::page_bytes()))).transpose()?;
            let varied = sampled.may_vary_period().then(|| VariedPeriod { mean: sampled.clock_period(), start: 0 });
            Ok(Self { event, descriptor, polled, ring, is_optional, kind, charged: 0, varied })
        };
        sampled.event.encodings.iter().map(open).collect()
    }

    fn fd(&self) -> i32 {
        self.descriptor.as_fd().as_raw_fd()
    }

    fn count(&self) -> u64 {
        self.polled.as_ref().unwrap_or(&self.descriptor).read().map_or(0, |reading| reading.value)
    }

    /// Starts a new period. Returns the count that the old one had run on by, between its overflow and this stop.
    fn vary_period(&mut self) -> u64 {
        let (Some(VariedPeriod { mean, start }), Kind::Clock(old)) = (self.varied, self.kind) else { return 0 };
        let (count, period) =
            (self.count(), random_interval(mean, &mut fastrand::Rng::new()).max(SHORTEST_CLOCK_PERIOD));
        if self.descriptor.set_period(period).is_err() {
            return 0;
        }
        (self.varied, self.kind) = (Some(VariedPeriod { mean, start: count }), Kind::Clock(period));
        // A larger rest is the drift between the kernel's timer and its clock.
        count.saturating_sub(start).checked_rem(old).filter(|&rest| rest < STOPPING_NS).unwrap_or(0)
    }

    fn take_due(&mut self, has_fired: bool, is_signalling: bool, due: &mut Vec<Due>) {
        let mut stacks = Vec::new();
        if let Some(ring) = &mut self.ring {
            ring.drain(|kind, _, body| {
                let words = body.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
                stacks.extend((kind == Ring::SAMPLE).then(|| kernel_frames(words.skip(1))));
            });
        }
        let overflows = if self.ring.is_some() { stacks.len() as u64 } else { has_fired.into() };
        let uncharged = || self.count().saturating_sub(self.charged);
        let mut weight = match self.kind {
            Kind::Period(period) => uncharged() / period * period,
            _ if !is_signalling => uncharged(),
            Kind::Clock(period) => period * overflows,
            Kind::Frequency if overflows > 0 => uncharged(),
            Kind::Frequency => 0,
        };
        if has_fired && is_signalling && weight > 0 {
            weight += self.vary_period();
        }
        self.charged += weight;
        stacks.retain(|stack| !stack.is_empty());
        stacks.resize(stacks.len().max(1), Vec::new());
        let each = weight / stacks.len() as u64;
        due.extend(stacks.into_iter().map(|kernel| Due { event: self.event, weight: each, kernel }));
    }
}
