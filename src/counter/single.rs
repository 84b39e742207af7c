//! One event's counter. It may consist of several kernel counters, one for each thread or type of core.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::group::Options;
use super::overflow::{Handler, Overflow, Queue, Route};
use super::user_page::UserPage;
use super::{Count, Descriptor, Error, Reading};
use crate::event::sysfs::Sysfs;
use crate::event::{Event, Levels};

#[derive(Debug)]
pub(super) struct Part {
    pub place: usize,
    /// The position of its encoding among the event's.
    pub encoding: usize,
    /// Shared if it also leads its group.
    pub descriptor: Arc<Descriptor>,
}

/// One event of a set of [`Counters`](crate::Counters).
///
/// If the event has a `:period=N`, `poll` reports the counter readable once after each overflow,
/// and [`Counter::overflows`] says where they happened.
pub struct Counter {
    /// One for each part, if overflows go to a signal.
    routes: Vec<Route>,
    /// With only the encodings that are counted.
    event: Event,
    name: Arc<str>,
    levels: Levels,
    /// See [`Count::core_types`].
    core_types: Arc<[String]>,
    /// Never empty, and sorted by place.
    parts: Vec<Part>,
    /// The counters that lead its group at each place and on each PMU. Empty if it is in no group.
    leaders: Arc<[Arc<Descriptor>]>,
    is_in_pinned_group: bool,
    has_group_reads: bool,
    inherits: bool,
    /// Subtracted from each reading, since the kernel's reset keeps the count of exited children and both times.
    baseline: [AtomicU64; 3],
    /// One for each part, or none.
    pages: Vec<UserPage>,
    queue: Option<Queue>,
}

impl Counter {
    pub(super) fn new(
        event: Event,
        levels: Levels,
        parts: Vec<Part>,
        leaders: Arc<[Arc<Descriptor>]>,
        is_in_pinned_group: bool,
        options: Options,
    ) -> Self {
        // The register of a top-down metric holds shares, and no count.
        let is_readable_in_place = options.is_own_thread
            && event.is_hardware()
            && event.modifiers.period.is_none()
            && !event.encodings.iter().any(|encoding| encoding.needs_slots);
        let map_pages = || {
            let is_hybrid = Sysfs::default().hybrid_cores().is_some();
            parts.iter().map(|part| UserPage::map(&part.descriptor, is_hybrid)).collect::<Option<_>>()
        };
        Self {
            routes: Vec::new(),
            name: event.name.as_str().into(),
            core_types: event.core_types().into(),
            has_group_reads: options.has_group_reads() && !event.encodings.iter().any(|encoding| encoding.needs_slots),
            pages: is_readable_in_place.then(map_pages).flatten().unwrap_or_default(),
            event,
            levels,
            parts,
            leaders,
            is_in_pinned_group,
            inherits: options.inherit,
            baseline: Default::default(),
            queue: None,
        }
    }

    /// Keeps overflows in rings. `index` is the counter's position in its set.
    pub(super) fn collect_overflows(&mut self, index: usize) -> Result<(), Error> {
        self.queue = Some(Queue::new(index, &self.parts.iter().map(|part| &*part.descriptor).collect::<Vec<_>>())?);
        Ok(())
    }

    pub(super) fn signal_overflows(
        &mut self,
        index: usize,
        signal: i32,
        tid: u32,
        handler: &Handler,
    ) -> Result<(), Error> {
        for part in &self.parts {
            self.routes.push(Route::open(&part.descriptor, index, signal, tid, handler.clone())?);
        }
        Ok(())
    }

    pub(super) fn stop_signalling(&mut self) {
        self.routes.drain(..).zip(&self.parts).for_each(|(route, part)| route.close(&part.descriptor));
    }

    pub(crate) fn event(&self) -> &Event {
        &self.event
    }

    /// The unscaled count of each of the event's encodings, since it was opened.
    pub(crate) fn raw_by_encoding(&self) -> io::Result<Vec<u64>> {
        let mut counts = vec![0; self.event.encodings.len()];
        for part in &self.parts {
            counts[part.encoding] += part.descriptor.read()?.value;
        }
        Ok(counts)
    }

    /// The event's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts this counter alone.
    pub fn enable(&self) -> Result<(), Error> {
        // An enabled member starts only when its group is next scheduled, so restart the group.
        self.set_leaders_enabled(false)?;
        self.set_parts_enabled(true)?;
        Ok(self.set_leaders_enabled(true)?)
    }

    /// Stops this counter alone. It keeps its count.
    pub fn disable(&self) -> Result<(), Error> {
        Ok(self.set_parts_enabled(false)?)
    }

    /// Sets this counter to 0, running or not.
    pub fn reset(&self) -> Result<(), Error> {
        self.parts.iter().try_for_each(|part| part.descriptor.reset(false))?;
        Ok(self.take_baseline()?)
    }

    /// The count, with the times that say how far to trust it.
    #[inline]
    pub fn read(&self) -> Result<Count, Error> {
        let reading = self.since_reset()?;
        Ok(Count { name: self.name.clone(), levels: self.levels, core_types: self.core_types.clone(), reading })
    }

    /// The [`Count::value`] alone. Like [`Counter::raw`] it can do without a system call, as long as the counter has
    /// never had to share the hardware.
    #[inline]
    pub fn value(&self) -> Result<Option<u64>, Error> {
        match self.value_in_place() {
            Some(value) => Ok(Some(value)),
            None => Ok(self.since_reset()?.value_on(&self.core_types)),
        }
    }

    #[inline]
    pub(super) fn value_in_place(&self) -> Option<u64> {
        UserPage::sum(&self.pages).filter(|sum| sum.is_whole).map(|sum| sum.count)
    }

    /// The values of a group's members by one system call, where the group has a single dummy leader.
    #[inline]
    pub(super) fn values_of<'a>(group: &[Self], words: &'a mut [u64]) -> Option<&'a [u64]> {
        let [leader] = &*group.first()?.leaders else { return None };
        group.iter().all(|counter| counter.has_group_reads).then_some(())?;
        leader.read_members(words).filter(|values| values.len() == group.len())
    }

    #[inline]
    fn since_reset(&self) -> io::Result<Reading> {
        let [value, enabled_ns, running_ns] = self.baseline.each_ref().map(|part| part.load(Relaxed));
        Ok(self.total()?.since(&Reading { value, enabled_ns, running_ns, ..Reading::default() }))
    }

    /// The unscaled 64-bit count, as cheaply as possible. A thread reads its own hardware counter
    /// with no system call (by `rdpmc`) where the kernel allows that.
    #[inline]
    pub fn raw(&self) -> Result<u64, Error> {
        if let Some(sum) = UserPage::sum(&self.pages) {
            return Ok(sum.count);
        }
        let mut value = 0;
        for part in &self.parts {
            value += part.descriptor.read()?.value;
        }
        Ok(value.saturating_sub(self.baseline[0].load(Relaxed)))
    }

    /// Takes the overflows since the last call, oldest first. About 4,000 can wait (on a hybrid
    /// CPU, 2,700 from each type of core), and later ones
    /// are dropped. It is empty if the event has no period, or its overflows go to a signal.
    pub fn overflows(&self) -> Vec<Overflow> {
        self.queue.as_ref().map_or(Vec::new(), Queue::take)
    }

    pub(super) fn is_grouped_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.leaders, &other.leaders)
    }

    pub(super) fn is_grouped(&self) -> bool {
        !self.leaders.is_empty()
    }

    pub(super) fn set_leaders_enabled(&self, enabled: bool) -> io::Result<()> {
        self.leaders.iter().try_for_each(|leader| leader.set_enabled(enabled))
    }

    pub(super) fn set_parts_enabled(&self, enabled: bool) -> io::Result<()> {
        self.parts.iter().try_for_each(|part| part.descriptor.set_enabled(enabled))
    }

    pub(super) fn reset_leaders(&self) -> io::Result<()> {
        self.leaders.iter().try_for_each(|leader| leader.reset(true))
    }

    pub(super) fn take_baseline(&self) -> io::Result<()> {
        let now = self.total()?;
        let values = [if self.inherits { now.value } else { 0 }, now.enabled_ns, now.running_ns];
        self.baseline.iter().zip(values).for_each(|(part, value)| part.store(value, Relaxed));
        Ok(())
    }

    #[inline]
    fn total(&self) -> io::Result<Reading> {
        let mut total = Reading::default();
        for types_of_core in self.parts.chunk_by(|a, b| a.place == b.place) {
            // These parts are enabled together, and each runs while the task is on its type of core.
            let mut enabled_ns = 0;
            for part in types_of_core {
                let reading = part.descriptor.read()?;
                total.value += reading.value;
                total.running_ns += reading.running_ns;
                total.is_evicted |= reading.is_evicted;
                enabled_ns = reading.enabled_ns.max(enabled_ns);
            }
            total.enabled_ns += enabled_ns;
        }
        if self.is_in_pinned_group && !total.is_evicted {
            // Members of a pinned group don't show its eviction themselves.
            total.is_evicted = self.leaders.iter().any(|leader| leader.read().is_ok_and(|reading| reading.is_evicted));
        }
        Ok(total)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.stop_signalling();
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_ref().and_then(Queue::descriptor).unwrap_or_else(|| self.parts[0].descriptor.as_fd())
    }
}

impl std::fmt::Debug for Counter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Counter").field("name", &self.name).finish_non_exhaustive()
    }
}
