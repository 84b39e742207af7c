//! Sums of the samples that have the same stack, thread and labels.

use std::ops::AddAssign;

use super::entry_index::EntryIndex;
use super::ids::{EventId, Id, LabelSetId, StackId, ThreadId};

/// A sum of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub samples: u64,
    pub weight: u64,
    /// For the sampling error, which is larger if the weights are unequal.
    pub weight_squared: f64,
}

impl Tally {
    /// One sample.
    pub fn of(weight: u64) -> Self {
        Self { samples: 1, weight, weight_squared: (weight as f64).powi(2) }
    }

    /// A stretch that was timed. It counts as the samples that would have been taken of it, so that its length doesn't
    /// pass for sampling error.
    pub fn timed(weight: u64, period: u64) -> Self {
        let samples = (weight.saturating_add(period / 2) / period.max(1)).max(1);
        Self { samples, weight, weight_squared: weight as f64 * weight.min(period) as f64 }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
        self.weight_squared += other.weight_squared;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// What the samples in one tally have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TallyKey {
    pub event: EventId,
    pub thread: ThreadId,
    pub cpu: u32,
    pub stack: StackId,
    pub labels: LabelSetId,
    pub holder: StackId,
}

/// A tally for each key, in the order in which the keys came.
#[derive(Clone, Debug, Default)]
pub struct Tallies {
    entries: Vec<(TallyKey, Tally)>,
    by_stack: EntryIndex<TallyKey>,
}

impl Tallies {
    #[inline]
    fn position(&self, key: &TallyKey) -> Option<usize> {
        self.by_stack.find(key.stack.index(), key, |entry| self.entries[entry].0 == *key)
    }

    #[inline]
    pub fn add(&mut self, key: TallyKey, tally: Tally) {
        match self.position(&key) {
            Some(entry) => self.entries[entry].1 += tally,
            None => {
                self.by_stack.add(key.stack.index(), key, self.entries.len());
                self.entries.push((key, tally));
            }
        }
    }

    pub fn get(&self, key: &TallyKey) -> Option<Tally> {
        Some(self.entries[self.position(key)?].1)
    }

    pub fn keys(&self) -> impl Iterator<Item = &TallyKey> + Clone {
        self.entries.iter().map(|(key, _)| key)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&TallyKey) -> bool) {
        let before = self.entries.len();
        self.entries.retain(|(key, _)| is_kept(key));
        if self.entries.len() < before {
            self.by_stack = EntryIndex::default();
            self.entries
                .iter()
                .enumerate()
                .for_each(|(entry, (key, _))| self.by_stack.add(key.stack.index(), *key, entry));
        }
    }
}

impl std::ops::Deref for Tallies {
    type Target = [(TallyKey, Tally)];

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl Extend<(TallyKey, Tally)> for Tallies {
    fn extend<I: IntoIterator<Item = (TallyKey, Tally)>>(&mut self, more: I) {
        more.into_iter().for_each(|(key, tally)| self.add(key, tally));
    }
}

impl FromIterator<(TallyKey, Tally)> for Tallies {
    fn from_iter<I: IntoIterator<Item = (TallyKey, Tally)>>(entries: I) -> Self {
        let mut tallies = Self::default();
        tallies.extend(entries);
        tallies
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn they_add_up_as_a_map_does_also_after_some_are_dropped() {
        let (mut random, mut tallies, mut expected) =
            (fastrand::Rng::with_seed(1), Tallies::default(), BTreeMap::new());
        for round in 0..4 {
            for weight in 0..2000 {
                let key = TallyKey { stack: StackId(random.u32(..300)), cpu: random.u32(..4), ..TallyKey::default() };
                tallies.add(key, Tally::of(weight));
                *expected.entry(key).or_default() += Tally::of(weight);
            }
            tallies.retain(|key| key.cpu != round);
            expected.retain(|key, _| key.cpu != round);
            assert_eq!(tallies.len(), expected.len());
            assert!(expected.iter().all(|(key, &tally)| tallies.get(key) == Some(tally)));
            assert_eq!(tallies.get(&TallyKey { cpu: round, ..TallyKey::default() }), None);
        }
    }
}
