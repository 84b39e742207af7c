//! Drops the second copy of each sample of a thread that has two sets of counters.
//!
//! A thread that is born while its process is being attached to may inherit counters and then be
//! given its own as well. The kernel doesn't say whether it has, so the first counter to sample it keeps it.

use rustc_hash::FxHashMap;

use crate::sampler::stream::{Body, Record};

#[derive(Default)]
pub struct Duplicates {
    /// For each thread, the counter that samples each event on each CPU.
    owners: FxHashMap<u32, FxHashMap<(usize, u32), u64>>,
    /// For each event, how much of its counters' total is counted twice.
    surplus: FxHashMap<usize, u64>,
}

impl Duplicates {
    pub fn filter(&mut self, mut records: Vec<Record>) -> Vec<Record> {
        records.retain(|record| match &record.body {
            Body::Sample(sample) if sample.wait.is_none() => {
                let owner = *self
                    .owners
                    .entry(sample.task.tid)
                    .or_default()
                    .entry((sample.event, sample.cpu))
                    .or_insert(sample.counter);
                if owner != sample.counter {
                    *self.surplus.entry(sample.event).or_default() += sample.weight;
                }
                owner == sample.counter
            }
            Body::Exit(task) => {
                self.owners.remove(&task.tid);
                true
            }
            _ => true,
        });
        for record in &mut records {
            if let Body::Totals(totals) = &mut record.body {
                self.surplus
                    .iter()
                    .for_each(|(&event, &surplus)| totals[event].count = totals[event].count.saturating_sub(surplus));
            }
        }
        records
    }
}
