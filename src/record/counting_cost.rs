//! Measures what counting calls has cost, by the samples that fell in the added code.

use super::processes::AddressSpace;
use crate::profile::{Header, Note, NoteKind};
use crate::sampler::stream::Sample;

/// With a few named functions, less than this share isn't worth a note.
const NOTABLE: f64 = 0.03;
/// Fewer give no estimate.
const FEWEST_SAMPLES: u64 = 20;

/// Weights of the first event.
#[derive(Default)]
pub struct CountingCost {
    counting: u64,
    all: u64,
    samples: u64,
}

impl CountingCost {
    pub fn add(&mut self, sample: &Sample, space: &AddressSpace) {
        let weight = if sample.event == 0 { sample.weight } else { 0 };
        let origin = sample.user.as_ref().and_then(|user| space.origin(user.pc));
        (self.all, self.samples) = (self.all + weight, self.samples + u64::from(weight != 0));
        self.counting += if origin.is_some_and(|(_, origin)| origin.is_counting) { weight } else { 0 };
    }

    pub fn note(&self, header: &Header) -> Option<Note> {
        let (share, event) = (self.counting as f64 / self.all as f64, header.events.first()?);
        let is_wanted = header.events.iter().any(|event| event.is_of_all_functions) || share >= NOTABLE;
        let what = if event.is_time() { "running time" } else { &event.name };
        let amount = if share < 0.01 { "under 1".into() } else { format!("about {:.0}", 100.0 * share) };
        let text = format!("counting calls took {amount}% of the {what}, which is charged to the called functions");
        (is_wanted && self.samples >= FEWEST_SAMPLES).then(|| Note::new(NoteKind::Calls, text))
    }
}
