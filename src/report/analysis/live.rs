//! A recording in progress, for `top`. Weights decay, so recent samples count most.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::profile::{Chunk, End, EventId, Note, NoteKind, Profile, Tally, TallyKey, Writer};

/// A sample counts half as much after this long.
const HALF_LIFE: Duration = Duration::from_secs(2);
/// Tallies hold integers, so decayed weights are multiplied by this to keep their fractions.
const PRECISION: f64 = 256.0;
/// How many of the latest samples can be saved.
const MOST_KEPT_SAMPLES: usize = 1_000_000;

#[derive(Default)]
pub struct Live {
    profile: Profile,
    /// The decayed number of samples, and their decayed weight.
    recent: FxHashMap<TallyKey, (f64, f64)>,
    /// The chunks for `save`. The oldest lose their samples, but keep the entries that later ones refer to.
    chunks: VecDeque<Chunk>,
    kept_samples: usize,
    has_dropped_samples: bool,
}

impl Live {
    pub fn add(&mut self, chunk: Chunk) {
        if chunk.header.is_some() {
            *self = Self::default();
        }
        let _ = self.profile.add(chunk.clone(), |sample, profile| {
            // Idle threads are found one by one.
            let (thread, labels) =
                if profile.has_waits() { (sample.thread, sample.labels) } else { Default::default() };
            let key = TallyKey { event: sample.event, stack: sample.stack, thread, labels, ..TallyKey::default() };
            let (samples, weight) = self.recent.entry(key).or_default();
            (*samples, *weight) = (*samples + 1.0, *weight + sample.weight as f64);
            None
        });
        self.kept_samples += chunk.samples.len();
        self.chunks.push_back(chunk);
        for old in &mut self.chunks {
            if self.kept_samples <= MOST_KEPT_SAMPLES {
                break;
            }
            self.kept_samples -= std::mem::take(&mut old.samples).len();
            old.totals.clear();
            self.has_dropped_samples = true;
        }
        self.chunks.retain(|chunk| *chunk != Chunk::default());
    }

    pub fn age(&mut self, elapsed: Duration) {
        let factor = 0.5_f64.powf(elapsed.div_duration_f64(HALF_LIFE));
        self.recent.retain(|_, (samples, weight)| {
            (*samples, *weight) = (*samples * factor, *weight * factor);
            *samples > 0.05
        });
    }

    pub fn events(&self) -> impl Iterator<Item = EventId> + use<> {
        self.profile.header.events.ids()
    }

    /// The profile so far, with decayed weights in its tallies.
    pub fn recent(&self) -> Profile {
        let mut profile = self.profile.clone();
        let tally = |(key, (samples, weight)): (&TallyKey, &(f64, f64))| {
            (*key, Tally { samples: samples.ceil() as u64, weight: (weight * PRECISION) as u64, weight_squared: 1.0 })
        };
        profile.tallies = self.recent.iter().map(tally).collect();
        profile.finish();
        profile
    }

    /// Writes the samples so far, undecayed, as an ordinary profile.
    pub fn save(&self, output: impl Write) -> io::Result<()> {
        let mut writer = Writer::new(output)?;
        self.chunks.iter().try_for_each(|chunk| writer.append(chunk))?;
        let text = "top keeps only the latest million samples, and the rest of the total is older";
        let notes = Vec::from_iter(self.has_dropped_samples.then(|| Note::new(NoteKind::Loss, text)));
        writer.append(&Chunk { notes, end: Some(End::default()), ..Chunk::default() })
    }
}
