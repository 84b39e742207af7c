//! Makes fewer samples stand for all of them, for a reader that can't hold so many.
//!
//! Consecutive samples of one thread form a batch. One of them is drawn, in proportion to its weight, and gets the weight
//! of all. So each thread's total stays exact, and each function's is right on average.

use rustc_hash::FxHashMap;

use crate::profile::{EventId, Sample, Table};

/// `samples` are in the order of time, and so is the result. A batch ends when it weighs as much as its event's entry in
/// `batch_weights`. Only samples for which `kind` is the same share a batch.
pub fn thinned<K: Eq + std::hash::Hash>(
    samples: &[Sample],
    batch_weights: &Table<EventId, u64>,
    kind: impl Fn(&Sample) -> K,
) -> Vec<Sample> {
    // Seeded, so that the same profile always gives the same report.
    let mut random = fastrand::Rng::with_seed(0);
    let (mut kept, mut open) = (Vec::<Sample>::new(), FxHashMap::default());
    for sample in samples {
        let full = batch_weights[sample.event];
        if sample.weight >= full {
            kept.push(*sample);
            continue;
        }
        let batch = open.entry((sample.event, sample.thread, kind(sample))).or_insert(None::<usize>);
        match batch.map(|at| &mut kept[at]).filter(|drawn| drawn.weight < full) {
            Some(drawn) => {
                let weight = drawn.weight.saturating_add(sample.weight);
                let replaces = random.u64(..weight.max(1)) < sample.weight;
                *drawn = Sample { weight, ..if replaces { *sample } else { *drawn } };
            }
            None => {
                *batch = Some(kept.len());
                kept.push(*sample);
            }
        }
    }
    kept.sort_by_key(|sample| sample.microseconds);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{StackId, ThreadId};

    fn weight(samples: &[Sample], is_wanted: impl Fn(&Sample) -> bool) -> u64 {
        samples.iter().filter(|sample| is_wanted(sample)).map(|sample| sample.weight).sum()
    }

    #[test]
    fn threads_keep_their_totals_and_stacks_their_shares_even_in_step_with_the_batches() {
        // Every tenth sample of a thread is in stack 3, and weighs three times as much.
        let sample = |number: u64| Sample {
            microseconds: number,
            thread: ThreadId(number as u32 % 2),
            stack: StackId(if number % 20 < 2 { 3 } else { 2 }),
            weight: if number % 20 < 2 { 3 } else { 1 },
            ..Sample::default()
        };
        let mut all: Vec<_> = (0..200_000).map(sample).collect();
        all.push(Sample { stack: StackId(4), weight: 500, ..sample(200_000) });
        let kept = thinned(&all, &Table::from_iter([12]), |_| ());
        assert_eq!(kept.len(), 20_001);
        assert!(kept.is_sorted_by_key(|sample| sample.microseconds));
        for thread in [0, 1].map(ThreadId) {
            assert_eq!(weight(&kept, |sample| sample.thread == thread), weight(&all, |sample| sample.thread == thread));
        }
        assert!(weight(&kept, |sample| sample.stack == StackId(3)).abs_diff(60_000) < 2400);
        assert_eq!(weight(&kept, |sample| sample.stack == StackId(4)), 500);
    }
}
