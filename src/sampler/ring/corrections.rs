//! What has to be put right in the rings' samples once they are in order.

use super::dedup::Duplicates;
use super::handover::Handovers;
use super::weights::Weights;
use crate::sampler::sampled_event::SampledEvent;
use crate::sampler::stream::Record;
use crate::sampler::target::Scope;

pub struct Corrections {
    weights: Weights,
    /// Only for processes that were attached to.
    duplicates: Option<Duplicates>,
    handovers: Handovers,
    /// For each event, whether the tracer samples it in a thread that is handed over.
    is_traced: Vec<bool>,
}

impl Corrections {
    pub fn new(events: &[SampledEvent], scope: &Scope) -> Self {
        Self {
            weights: Weights::new(!scope.is_whole_cpus()),
            duplicates: matches!(scope, Scope::Tasks { .. }).then(Duplicates::default),
            handovers: Handovers::default(),
            is_traced: events.iter().map(SampledEvent::has_user_half).collect(),
        }
    }

    /// The handovers that the tracer's latest `records` leave as they are.
    pub fn lasting_handovers(&self, records: &[Record]) -> Handovers {
        self.handovers.lasting(records)
    }

    pub fn apply(&mut self, mut records: Vec<Record>) -> Vec<Record> {
        records = self.weights.correct(records);
        if let Some(duplicates) = &mut self.duplicates {
            records = duplicates.filter(records);
        }
        self.handovers.filter(records, |event| self.is_traced[event])
    }
}
