//! The counters of a recording, and the per-CPU buffers that they write to.

mod buffers;
mod corrections;
pub mod decode;
mod dedup;
mod handover;
mod weights;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::buffers::Buffer;
use self::buffers::{CpuBuffers, Drain};
pub use self::corrections::Corrections;
use self::decode::Layout;
use self::handover::Handovers;
use super::error::SetupError;
pub use super::sampled_event::COMMON_FIELDS;
use super::sampled_event::SampledEvent;
use super::stream::{Record, Totals};
use super::target::{Anchor, Watch};
use crate::counter::{self, Descriptor, Place, Request, Sampling, Start, Subject};
use crate::event::{Encoding, Levels};
use crate::host;
use crate::threads::NumaPool;

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;
/// The most stack that the kernel copies into a sample.
const LONGEST_STACK_COPY: usize = 65_528;
/// Room for everything else in a sample.
const SAMPLE_OVERHEAD: usize = 512;
/// After this many passes, any thread that is new has almost surely inherited its counters.
const MOST_ATTACH_PASSES: usize = 6;

struct EventCounter {
    event: usize,
    /// Counters with the same number are enabled for the same time, and share it between them.
    timeline: usize,
    sampler: Descriptor,
    /// What the sampler reads at each tick, for an event that can't overflow.
    polled: Option<Descriptor>,
}

pub struct Rings {
    pool: NumaPool<Drain>,
    drains: Vec<Drain>,
    counters: Vec<EventCounter>,
    task_counters: Vec<Descriptor>,
    /// Where an event is missing on some types of core: how long each task has run on each CPU while sampling was on.
    run_times: Vec<(u32, Descriptor)>,
    events: Vec<SampledEvent>,
    watch: Watch,
    stack_bytes: usize,
}

impl Rings {
    /// With `starts_now`, sampling starts at the launched program's exec or, for other scopes, at once.
    pub fn open(
        events: &[SampledEvent],
        watch: &Watch,
        launched: Option<u32>,
        starts_now: bool,
    ) -> Result<Self, SetupError> {
        // A task's mappings matter wherever it makes them.
        let cpus = host::online_cpus().map_err(SetupError::NoCpus)?;
        let (buffers, stack_bytes) = map_largest(&cpus, wanted_ring_bytes(events, cpus.len()))?;
        let pool = NumaPool::start("drain", &cpus, Drain::run).map_err(SetupError::NoThread)?;
        let (events, watch) = (events.to_vec(), watch.clone());
        let mut rings = Self {
            pool,
            drains: Vec::new(),
            counters: Vec::new(),
            task_counters: Vec::new(),
            run_times: Vec::new(),
            events,
            watch,
            stack_bytes,
        };

        let mut layouts = FxHashMap::default();
        let mut attached = FxHashSet::default();
        for _ in 0..if rings.watch.scope.is_whole_cpus() { 1 } else { MOST_ATTACH_PASSES } {
            for anchor in rings.watch.scope.anchors(launched) {
                if !matches!(anchor.subject, Subject::Task(tid) if !attached.insert(tid)) {
                    match buffers
                        .iter()
                        .try_for_each(|cpu| rings.attach(&anchor, cpu, attached.len(), starts_now, &mut layouts))
                    {
                        Err(counter::Error::NoSuchTarget(_)) => {}
                        attached => attached?,
                    }
                }
            }
        }
        if let Some(idle) =
            (0..rings.events.len()).find(|&event| !rings.counters.iter().any(|counter| counter.event == event))
        {
            return Err(counter::Error::NoSuchTarget(format!(
                "running task or online CPU on which to sample {}",
                rings.events[idle].event.name
            ))
            .into());
        }
        let layouts = Arc::new(layouts);
        rings.drains.resize_with(rings.pool.size(), || Drain { layouts: layouts.clone(), ..Drain::default() });
        buffers.into_iter().for_each(|cpu| rings.drains[rings.pool.worker_of(cpu.cpu)].cpus.push(cpu));
        Ok(rings)
    }

    fn attach(
        &mut self,
        anchor: &Anchor,
        buffers: &CpuBuffers,
        task_number: usize,
        starts_now: bool,
        layouts: &mut FxHashMap<u64, Layout>,
    ) -> Result<(), counter::Error> {
        let place = Place { subject: anchor.subject.clone(), cpu: Some(buffers.cpu) };
        let is_launched = self.watch.scope.is_launched();
        let is_watched = anchor.is_sampled && self.watch.cpus.as_ref().is_none_or(|cpus| cpus.contains(&buffers.cpu));
        let start = if starts_now && is_launched { Start::AtExec } else { Start::Stopped };
        if is_watched && place.is_task() && self.events.iter().any(|sampled| !sampled.core_types.is_empty()) {
            let dummy = Request { inherit: anchor.inherit, start, ..Request::new(Encoding::DUMMY, Levels::USER) };
            self.run_times.extend(dummy.open(&place, None).ok().map(|dummy| (buffers.cpu, dummy)));
        }
        let mut leader = 0;
        for (index, sampled) in self.events.iter().enumerate().filter(|_| is_watched) {
            if !sampled.joins_group {
                leader = self.counters.len();
            }
            let Some(mut request) = sampled.request_on(buffers.cpu) else { continue };
            let refused = |error| counter::Error::of_open(&sampled.event, sampled.levels, &place, error);
            (request.start, request.inherit, request.sampling.stack_bytes) =
                (start, anchor.inherit, self.stack_bytes as u32);
            let (sampler, polled) = sampled
                .open(request, &place, self.counters.get_mut(leader).map(|leader| &mut leader.sampler))
                .map_err(refused)?;
            sampler.share_ring_of(&buffers.samples.owner)?;
            layouts.insert(sampler.id(), Layout::of(sampled, index));
            let timeline = if place.is_task() { task_number } else { self.counters.len() };
            self.counters.push(EventCounter { event: index, timeline, sampler, polled });
        }
        let attempt = |build_ids| {
            let sampling = Sampling { fields: COMMON_FIELDS, tasks: true, build_ids, ..Sampling::default() };
            let start = if is_launched { Start::AtExec } else { Start::Running };
            Request { inherit: true, start, sampling, ..Request::new(Encoding::DUMMY, Levels::USER) }.open(&place, None)
        };
        let counter = attempt(true).or_else(|_| attempt(false)).map_err(|error| match self.events.first() {
            Some(first) => counter::Error::of_open(&first.event, Levels::USER, &place, error),
            None => error.into(),
        })?;
        counter.share_ring_of(&buffers.tasks.owner)?;
        self.task_counters.push(counter);
        Ok(())
    }

    /// How much of the stack a sample holds at most.
    pub fn stack_bytes(&self) -> usize {
        self.stack_bytes
    }

    pub(super) fn set_sampling(&self, enabled: bool) {
        // A counter on a CPU that has gone offline may refuse, which concerns no other.
        self.counters.iter().for_each(|counter| drop(counter.sampler.set_enabled(enabled)));
        self.run_times.iter().for_each(|(_, dummy)| drop(dummy.set_enabled(enabled)));
    }

    /// Readable when a ring needs draining. One hangs up when a launched program's last task is gone.
    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let owners =
            self.drains.iter().flat_map(|drain| &drain.cpus).flat_map(|cpu| [&cpu.tasks.owner, &cpu.samples.owner]);
        owners.chain(self.task_counters.first().filter(|_| self.watch.scope.is_launched())).map(AsFd::as_fd)
    }

    pub(super) fn drain(&mut self, with_stacks: bool, handovers: &Handovers) -> Vec<Record> {
        self.drains
            .iter_mut()
            .for_each(|drain| (drain.with_stacks, drain.handovers) = (with_stacks, handovers.clone()));
        self.drains = self.pool.run(std::mem::take(&mut self.drains), Drain::has_work);
        self.drains.iter_mut().flat_map(|drain| drain.records.drain(..)).collect()
    }

    pub(super) fn totals(&self) -> Vec<Totals> {
        let of_event = |(index, sampled): (usize, &SampledEvent)| {
            let reported = |figures: fn(&Drain) -> &FxHashMap<usize, u64>| {
                self.drains.iter().filter_map(|drain| figures(drain).get(&index)).sum()
            };
            let mut totals = Totals { throttled: reported(|drain| &drain.throttled), ..Totals::default() };
            let mut enabled: FxHashMap<usize, u64> = FxHashMap::default();
            for counter in self.counters.iter().filter(|counter| counter.event == index) {
                let reading = counter.polled.as_ref().unwrap_or(&counter.sampler).read().unwrap_or_default();
                totals.count += reading.value;
                totals.lost += reading.lost;
                totals.running_ns += reading.running_ns;
                let longest = enabled.entry(counter.timeline).or_default();
                *longest = reading.enabled_ns.max(*longest);
            }
            // Time on a CPU that wasn't watched would look like time spent waiting for a counter.
            let is_partial = self.watch.cpus.is_some() || sampled.event.modifiers.cpus.is_some();
            let own_cpus = self.run_times.iter().filter(|(cpu, _)| sampled.request_on(*cpu).is_some());
            totals.enabled_ns = match self.watch.scope.is_whole_cpus() {
                false if !sampled.core_types.is_empty() => {
                    own_cpus.map(|(_, dummy)| dummy.read().unwrap_or_default().running_ns).sum()
                }
                false if is_partial => totals.running_ns,
                _ => enabled.values().sum(),
            };
            // Kernels before 6.0 tell of losses only through LOST records.
            if !sampled.sampling.count_lost {
                totals.lost = reported(|drain| &drain.lost);
            }
            totals
        };
        self.events.iter().enumerate().map(of_event).collect()
    }
}

/// Enough for about a tenth of a second of samples, within a budget for the whole machine.
fn wanted_ring_bytes(events: &[SampledEvent], cpus: usize) -> usize {
    let rate: u64 = events.iter().map(|event| event.rate().unwrap_or(10_000)).sum();
    let wanted = (rate as usize / 10).saturating_mul(LONGEST_STACK_COPY).clamp(2 * MIB, 64 * MIB).next_power_of_two();
    wanted.min((256 * MIB / cpus.max(1)).next_power_of_two().max(MIB))
}

/// The largest buffers that can be locked, and how much stack a sample in them may hold.
fn map_largest(cpus: &[u32], mut ring_bytes: usize) -> Result<(Vec<CpuBuffers>, usize), SetupError> {
    while ring_bytes >= (32 * KIB).max(host::page_bytes()) {
        // A ring with room for fewer than eight samples loses them at every hiccup.
        let stack_bytes = LONGEST_STACK_COPY.min(ring_bytes / 8 - SAMPLE_OVERHEAD);
        let task_bytes = (ring_bytes / 16).clamp(64 * KIB, MIB).min(ring_bytes / 4).max(host::page_bytes());
        let map = |&cpu: &u32| -> io::Result<_> {
            let samples = Buffer::map(Buffer::owner_on(cpu, ring_bytes / 4)?, ring_bytes);
            let tasks = Buffer::map(Buffer::owner_on(cpu, 1)?, task_bytes);
            Ok(samples.zip(tasks).map(|(samples, tasks)| CpuBuffers { cpu, tasks, samples, losses: 0 }))
        };
        if let Some(buffers) = cpus.iter().map(map).collect::<io::Result<Option<_>>>().map_err(counter::Error::from)? {
            return Ok((buffers, stack_bytes));
        }
        ring_bytes /= 2;
    }
    Err(SetupError::NoLockedMemory)
}
