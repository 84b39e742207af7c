//! Drops the ring's samples of a thread while the tracer takes them, so that none counts twice.

use rustc_hash::FxHashMap;

use crate::sampler::stream::{Body, Coverage, Record, Taken};

#[derive(Clone, Default)]
pub struct Handovers {
    traced: FxHashMap<u32, Coverage>,
}

impl Handovers {
    /// Whether the tracer takes such a sample of the thread.
    pub fn covers(&self, tid: u32, is_in_kernel: bool) -> bool {
        self.traced
            .get(&tid)
            .is_some_and(|&coverage| coverage == Coverage::All || coverage == Coverage::UserMode && !is_in_kernel)
    }

    /// Those that the tracer's latest `records` leave as they are.
    pub fn lasting(&self, records: &[Record]) -> Self {
        let mut lasting = self.clone();
        for record in records {
            if let Body::Traced { task, .. } | Body::Untraced(task) = record.body {
                lasting.traced.remove(&task.tid);
            }
        }
        lasting
    }

    /// `records` are in order. `is_traced` says which events the tracer samples.
    pub fn filter(&mut self, mut records: Vec<Record>, is_traced: impl Fn(usize) -> bool) -> Vec<Record> {
        records.retain(|record| {
            match &record.body {
                Body::Traced { task, coverage } => drop(self.traced.insert(task.tid, *coverage)),
                Body::Untraced(task) => drop(self.traced.remove(&task.tid)),
                Body::Sample(sample)
                    if matches!(sample.taken, Taken::Ring | Taken::Precisely) && is_traced(sample.event) =>
                {
                    return !self.covers(sample.task.tid, !sample.kernel.is_empty());
                }
                _ => {}
            }
            true
        });
        records
    }
}
