//! The values that are read from counters.

use std::sync::Arc;
use std::time::Duration;

use super::Reading;
use crate::event::{Levels, position_of};

/// One counter's reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Count {
    pub(crate) name: Arc<str>,
    pub(crate) levels: Levels,
    pub(crate) core_types: Arc<[String]>,
    pub(crate) reading: Reading,
}

impl Reading {
    /// The value as if the counter had run for all of the time that it was enabled.
    pub(crate) fn scaled(&self) -> Option<u64> {
        let Self { value, enabled_ns, running_ns, is_evicted, .. } = *self;
        match running_ns {
            _ if is_evicted => None,
            _ if running_ns >= enabled_ns => Some(value),
            0 => None,
            _ => u64::try_from(u128::from(value) * u128::from(enabled_ns) / u128::from(running_ns)).ok(),
        }
    }

    /// See [`Count::value`].
    #[inline]
    pub(super) fn value_on(&self, core_types: &[String]) -> Option<u64> {
        Self { enabled_ns: if core_types.is_empty() { self.enabled_ns } else { 0 }, ..*self }.scaled()
    }

    pub(crate) fn add(&mut self, more: &Self) {
        self.value += more.value;
        self.enabled_ns += more.enabled_ns;
        self.running_ns += more.running_ns;
        self.is_evicted |= more.is_evicted;
    }

    #[inline]
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
            ..*self
        }
    }
}

impl Count {
    /// The event's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The count, scaled up if the counter had to share the hardware with others. `None` if it
    /// was enabled but never scheduled on the hardware.
    ///
    /// A count of only some [types of core](Count::core_types) is never scaled, since time on the
    /// others can't be told from time spent waiting for a counter.
    pub fn value(&self) -> Option<u64> {
        self.reading.value_on(&self.core_types)
    }

    /// On a hybrid CPU where some cores can't count the event, the PMUs of those that can, such
    /// as `cpu_core`. Otherwise it is empty.
    pub fn core_types(&self) -> &[String] {
        &self.core_types
    }

    /// The count before scaling.
    pub fn raw(&self) -> u64 {
        self.reading.value
    }

    /// How long the counter was enabled while its target ran.
    pub fn time_enabled(&self) -> Duration {
        Duration::from_nanos(self.reading.enabled_ns)
    }

    /// How much of that time it was on the hardware.
    pub fn time_running(&self) -> Duration {
        Duration::from_nanos(self.reading.running_ns)
    }

    /// Whether events in the kernel are included. An event without `:u` or `:k` includes them
    /// only where that is permitted.
    pub fn includes_kernel(&self) -> bool {
        self.levels.kernel
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self { reading: self.reading.since(&earlier.reading), ..self.clone() }
    }
}

/// The readings of a set of counters, in the order in which their events were given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts(pub(super) Vec<Count>);

impl Counts {
    /// The [`Count::value`] of an event. Letter case doesn't matter, and modifiers may be left
    /// out where that is unambiguous. `None` if there is no such event, or it was never scheduled.
    pub fn get(&self, event: &str) -> Option<u64> {
        self.0[position_of(self.0.iter().map(Count::name), event)?].value()
    }

    /// Every reading in full.
    pub fn iter(&self) -> std::slice::Iter<'_, Count> {
        self.0.iter()
    }
}

impl<'a> IntoIterator for &'a Counts {
    type Item = &'a Count;
    type IntoIter = std::slice::Iter<'a, Count>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_scaled_and_no_turn_is_not_zero() {
        let value = |value, enabled_ns, running_ns| {
            Count {
                name: "".into(),
                levels: Levels::ALL,
                core_types: [].into(),
                reading: Reading { value, enabled_ns, running_ns, ..Reading::default() },
            }
            .value()
        };
        assert_eq!([value(1 << 60, 4000, 1000), value(0, 4000, 0), value(0, 0, 0)], [Some(1 << 62), None, Some(0)]);
    }
}
