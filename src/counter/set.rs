//! A set of counters, and its groups.

use super::{Builder, Count, Counter, Counts, Error};
use crate::event::position_of;

/// The members of a larger group are read one by one.
const GROUP_WORDS: usize = 24;

/// Counters that are attached to one target. Any number of sets may be open at once, and dropping
/// one detaches it.
///
/// A child of `fork` must neither use nor drop its parent's counters.
#[derive(Debug)]
pub struct Counters(pub(super) Vec<Counter>);

impl Counters {
    /// Opens stopped counters on the calling thread. Each item is an event, a comma-separated
    /// list, or a `{group}` whose members always count together.
    pub fn open(events: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        Self::builder(events).open()
    }

    /// Like [`Counters::open`], with more settings.
    pub fn builder(events: impl IntoIterator<Item = impl AsRef<str>>) -> Builder {
        Builder::new(events.into_iter().map(|event| event.as_ref().to_owned()).collect())
    }

    /// Counts `work` alone, and leaves the counters stopped, also if it panics.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Counts), Error> {
        struct StopOnPanic<'a>(&'a Counters);
        impl Drop for StopOnPanic<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    let _ = self.0.disable();
                }
            }
        }
        self.disable()?;
        let before = self.read()?;
        let _guard = StopOnPanic(self);
        self.enable()?;
        let result = work();
        self.disable()?;
        let counts = self.read()?.iter().zip(&before).map(|(after, before)| after.since(before)).collect();
        Ok((result, Counts(counts)))
    }

    /// Starts all counters.
    pub fn enable(&self) -> Result<(), Error> {
        self.groups().try_for_each(enable)
    }

    /// Stops all counters. They keep their counts.
    pub fn disable(&self) -> Result<(), Error> {
        self.groups().try_for_each(disable)
    }

    /// Sets all counters to 0, running or not.
    pub fn reset(&self) -> Result<(), Error> {
        self.groups().try_for_each(reset)
    }

    /// Starts the group that has `event`, at one instant.
    pub fn enable_group(&self, event: &str) -> Result<(), Error> {
        enable(self.group_of(event)?)
    }

    /// Stops the group that has `event`, at one instant.
    pub fn disable_group(&self, event: &str) -> Result<(), Error> {
        disable(self.group_of(event)?)
    }

    /// Sets the group that has `event` to 0.
    pub fn reset_group(&self, event: &str) -> Result<(), Error> {
        reset(self.group_of(event)?)
    }

    /// The counts since the counters were opened or reset.
    pub fn read(&self) -> Result<Counts, Error> {
        self.0.iter().map(Counter::read).collect::<Result<Vec<Count>, _>>().map(Counts)
    }

    /// Calls `visit` with each counter and its [`Counter::value`], as cheaply as possible. A group takes one system call
    /// at most, unless it is inherited or has had to share the hardware. Nothing is allocated.
    #[inline]
    pub fn read_values(&self, mut visit: impl FnMut(&Counter, Option<u64>)) -> Result<(), Error> {
        for group in self.groups() {
            let mut words = [0; GROUP_WORDS];
            let in_place = group
                .iter()
                .zip(&mut words)
                .map_while(|(counter, word)| counter.value_in_place().map(|value| *word = value));
            let values = match in_place.count() {
                count if count == group.len() => &words[..count],
                _ => Counter::values_of(group, &mut words).unwrap_or_default(),
            };
            for (index, counter) in group.iter().enumerate() {
                visit(counter, values.get(index).map_or_else(|| counter.value(), |&value| Ok(Some(value)))?);
            }
        }
        Ok(())
    }

    /// One counter, found as by [`Counts::get`].
    pub fn counter(&self, event: &str) -> Option<&Counter> {
        Some(&self.0[position_of(self.0.iter().map(Counter::name), event)?])
    }

    /// All counters, in the order in which their events were given.
    pub fn counters(&self) -> &[Counter] {
        &self.0
    }

    /// Stops and closes the counters, and returns their last counts.
    pub fn detach(self) -> Result<Counts, Error> {
        self.disable()?;
        self.read()
    }

    fn groups(&self) -> impl Iterator<Item = &[Counter]> {
        self.0.chunk_by(|a, b| a.is_grouped() && a.is_grouped_with(b))
    }

    fn group_of(&self, event: &str) -> Result<&[Counter], Error> {
        let counter = self.counter(event);
        let group = self
            .groups()
            .find(|group| counter.is_some_and(|counter| group.as_ptr_range().contains(&std::ptr::from_ref(counter))));
        group.ok_or_else(|| Error::Invalid(format!("this set has no counter of {event}")))
    }
}

impl Drop for Counters {
    /// One counter's handler may be reading another counter.
    fn drop(&mut self) {
        self.0.iter_mut().for_each(Counter::stop_signalling);
    }
}

fn enable(group: &[Counter]) -> Result<(), Error> {
    group[0].set_leaders_enabled(false)?;
    group.iter().try_for_each(|counter| counter.set_parts_enabled(true))?;
    Ok(group[0].set_leaders_enabled(true)?)
}

fn disable(group: &[Counter]) -> Result<(), Error> {
    group[0].set_leaders_enabled(false)?;
    Ok(group.iter().try_for_each(|counter| counter.set_parts_enabled(false))?)
}

fn reset(group: &[Counter]) -> Result<(), Error> {
    if !group[0].is_grouped() {
        return group[0].reset();
    }
    group[0].reset_leaders()?;
    Ok(group.iter().try_for_each(Counter::take_baseline)?)
}
