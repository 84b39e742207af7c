//! A traced thread's own counters, whose overflows signal it.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use crate::address::RuntimeAddress;
use crate::counter::{Descriptor, Pace, Place, Request, Ring, Sampling, Start, sample_field, system};
use crate::event::Levels;
use crate::sampler::{SampledEvent, decode};

/// Ignored by default, so that one still on its way does no harm if pmcprof dies.
pub const OVERFLOW_SIGNAL: i32 = libc::SIGURG;
const KERNEL_STACK_RING_BYTES: usize = 32 << 10;

struct Counter {
    event: usize,
    descriptor: Descriptor,
    /// What `descriptor`, a clock, stands in for: an event that can't overflow.
    polled: Option<Descriptor>,
    ring: Option<Ring>,
    kind: Kind,
    /// The part of the count that samples stand for.
    charged: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Its count includes the kernel's time, in which it doesn't overflow.
    Clock(u64),
    Period(u64),
    Frequency,
}

#[derive(Default)]
pub struct Overflows(Vec<Counter>);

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
    pub fn open(events: &[SampledEvent], tid: u32, is_enabled: bool) -> io::Result<Self> {
        Self::open_at(events.iter().enumerate(), tid, is_enabled, |sampled| (sampled.levels, false))
    }

    /// Stands in for the rings. The user stack stays as it is while the thread is in the kernel,
    /// so the stop on the way out completes a kernel stack that a small ring has kept. Without
    /// memory for that ring, the kernel's part is left to the large ones.
    pub fn take_over(events: &[SampledEvent], tid: u32, is_enabled: bool) -> io::Result<Self> {
        let events = || events.iter().enumerate().filter(|(_, sampled)| sampled.has_user_half());
        Self::open_at(events(), tid, is_enabled, |sampled| (sampled.levels, sampled.levels.kernel))
            .or_else(|_| Self::open_at(events(), tid, is_enabled, |_| (Levels::USER, false)))
    }

    fn open_at<'a>(
        events: impl Iterator<Item = (usize, &'a SampledEvent)>,
        tid: u32,
        is_enabled: bool,
        levels_and_ring: impl Fn(&SampledEvent) -> (Levels, bool),
    ) -> io::Result<Self> {
        let mut counters = Vec::new();
        for (index, sampled) in events {
            let kind = match (sampled.event.is_clock(), sampled.pace) {
                (true, _) => Kind::Clock(sampled.clock_period()),
                (false, Pace::Period(period)) => Kind::Period(period),
                (false, Pace::Frequency(_)) => Kind::Frequency,
            };
            let (levels, has_ring) = levels_and_ring(sampled);
            for encoding in &sampled.event.encodings {
                let fields = if has_ring { sample_field::CALLCHAIN } else { 0 };
                let request = Request {
                    start: if is_enabled { Start::Running } else { Start::Stopped },
                    sampling: Sampling { pace: Some(sampled.pace), fields, ..Sampling::default() },
                    ..Request::of(&sampled.event, encoding, levels)
                };
                let (descriptor, polled) = sampled.open(request, &Place::task(tid), None)?;
                let ring = has_ring
                    .then(|| Ring::map(&descriptor, KERNEL_STACK_RING_BYTES.max(system::page_bytes())))
                    .transpose()?;
                descriptor.signal_overflows(OVERFLOW_SIGNAL, tid)?;
                counters.push(Counter { event: index, descriptor, polled, ring, kind, charged: 0 });
            }
        }
        Ok(Self(counters))
    }

    pub fn covers_kernel(&self) -> bool {
        self.0.iter().any(|counter| counter.ring.is_some())
    }

    pub fn owns(&self, fd: i32) -> bool {
        self.0.iter().any(|counter| counter.descriptor.as_fd().as_raw_fd() == fd)
    }

    pub fn set_enabled(&self, enabled: bool) {
        self.0.iter().for_each(|counter| drop(counter.descriptor.set_enabled(enabled)));
    }

    pub fn set_signalling(&self, signalling: bool) {
        self.0.iter().for_each(|counter| drop(counter.descriptor.set_signalling(signalling)));
    }

    /// Whether every sample must be taken for the result to be exact.
    pub fn are_exact(&self) -> bool {
        self.0.iter().any(|counter| matches!(counter.kind, Kind::Period(_)))
    }

    /// `fired` is the descriptor that signalled, if one did. Overflows that coincide send just one
    /// signal, so the counts decide. A thread that blocks the signal is stopped anywhere but where
    /// its kernel stacks were taken.
    pub fn take_due(&mut self, fired: Option<i32>, is_masked: bool) -> Vec<Due> {
        let mut due = Vec::new();
        for counter in &mut self.0 {
            let mut kernel_stacks = Vec::new();
            if let Some(ring) = &mut counter.ring {
                ring.drain(|kind, _, body| {
                    kernel_stacks
                        .extend((kind == decode::SAMPLE && !is_masked).then(|| decode::kernel_stack(body)).flatten())
                });
            }
            let has_fired = fired == Some(counter.descriptor.as_fd().as_raw_fd());
            let read = || counter.polled.as_ref().unwrap_or(&counter.descriptor).read();
            let uncharged = || read().map_or(0, |reading| reading.value.saturating_sub(counter.charged));
            let weight = match counter.kind {
                Kind::Period(period) => uncharged() / period * period,
                _ if is_masked => uncharged(),
                Kind::Clock(period) if counter.ring.is_some() => period * kernel_stacks.len() as u64,
                Kind::Clock(period) if has_fired => period,
                Kind::Frequency if has_fired || !kernel_stacks.is_empty() => uncharged(),
                Kind::Clock(_) | Kind::Frequency => 0,
            };
            counter.charged += weight;
            kernel_stacks.resize(kernel_stacks.len().max(1), Vec::new());
            let each = weight / kernel_stacks.len() as u64;
            due.extend(kernel_stacks.into_iter().map(|kernel| Due { event: counter.event, weight: each, kernel }));
        }
        due
    }

    /// Forgets the kernel's time so far, which no signal stood for.
    pub fn start_polling(&mut self) {
        for counter in &mut self.0 {
            if let (Kind::Clock(period), Ok(reading)) =
                (counter.kind, counter.polled.as_ref().unwrap_or(&counter.descriptor).read())
            {
                counter.charged = counter.charged.max(reading.value.saturating_sub(4 * period));
            }
        }
    }

    /// Each counter's event and total.
    pub fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().filter_map(|counter| {
            Some((counter.event, counter.polled.as_ref().unwrap_or(&counter.descriptor).read().ok()?.value))
        })
    }
}
