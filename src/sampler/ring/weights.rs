//! Exact weights for samples taken at a frequency.
//!
//! The kernel keeps retuning the period, and for software events a sample often reports the new
//! one: weights have added up to 2.5 times the count. The counter's own progress is exact.

use rustc_hash::FxHashMap;

use crate::sampler::stream::{Body, Progress, Record};

pub struct Weights {
    /// A counter on a whole CPU runs on from one thread to the next.
    is_per_thread: bool,
    /// For each thread, each of its counters as of its last sample.
    previous: FxHashMap<u32, FxHashMap<u64, Progress>>,
}

impl Weights {
    pub fn new(is_per_thread: bool) -> Self {
        Self { is_per_thread, previous: FxHashMap::default() }
    }

    /// `records` are in order.
    pub fn correct(&mut self, mut records: Vec<Record>) -> Vec<Record> {
        for record in &mut records {
            match &mut record.body {
                Body::Sample(sample) => {
                    let Some(progress) = sample.progress else { continue };
                    let counters =
                        self.previous.entry(if self.is_per_thread { sample.task.tid } else { 0 }).or_default();
                    let previous = counters.insert(sample.counter, progress).unwrap_or_default();
                    let Some(advance) = progress.count.checked_sub(previous.count) else { continue };
                    // What lost samples stood for must not be charged to this one.
                    sample.weight = if progress.lost == previous.lost { advance } else { advance.min(sample.weight) };
                }
                Body::Exit(task) => drop(self.previous.remove(&task.tid)),
                _ => {}
            }
        }
        records
    }
}
