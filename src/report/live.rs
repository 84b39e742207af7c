//! A recording in progress, as `top` shows it: what happened lately counts most.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::call_tree::Item;
use super::costs::{self, Cost};
use super::{Options, View};
use crate::profile::{Chunk, End, EventId, FunctionId, ModuleId, Note, NoteKind, Profile, Tally, TallyKey, Writer};

/// A sample counts half as much after this long.
const HALF_LIFE: Duration = Duration::from_secs(2);
/// Decayed weights are tallied in these fractions of an event.
const PRECISION: f64 = 256.0;
/// How many of the latest samples can be saved.
const MOST_KEPT_SAMPLES: usize = 1_000_000;

#[derive(Default)]
pub struct Live {
    profile: Profile,
    /// Samples and their weight.
    recent: FxHashMap<TallyKey, (f64, f64)>,
    /// Everything that a saved profile refers to.
    chunks: VecDeque<Chunk>,
    kept_samples: usize,
    has_dropped_samples: bool,
}

#[derive(Clone)]
pub struct Row {
    /// `None` for a stack's root.
    pub function: Option<(ModuleId, String)>,
    pub name: String,
    pub module: String,
    pub own: f64,
    pub total: f64,
}

#[derive(Default)]
pub struct Snapshot {
    pub title: String,
    pub rows: Vec<Row>,
    pub callers: Vec<Row>,
    pub callees: Vec<Row>,
}

impl Live {
    pub fn add(&mut self, chunk: Chunk) {
        if chunk.header.is_some() {
            *self = Self::default();
        }
        let _ = self.profile.add(chunk.clone(), |sample, _| {
            let (samples, weight) = self
                .recent
                .entry(TallyKey { event: sample.event, stack: sample.stack, ..TallyKey::default() })
                .or_default();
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

    /// `opened` is the function whose callers and callees are wanted.
    pub fn snapshot(&self, event: EventId, opened: Option<&(ModuleId, String)>) -> Snapshot {
        if event >= self.profile.header.events.next_id() {
            return Snapshot::default();
        }
        let mut profile = self.profile.clone();
        let tally = |(key, (samples, weight)): (&TallyKey, &(f64, f64))| {
            (*key, Tally { samples: samples.ceil() as u64, weight: (weight * PRECISION) as u64, weight_squared: 1.0 })
        };
        profile.tallies = self.recent.iter().map(tally).collect();
        profile.finish();
        let view = View::new(&profile, Options { event, ..Options::default() });
        // A function's number can change between snapshots, and its module and label don't.
        let identity =
            |function: FunctionId| (profile.functions[function].module, view.label(Item::Function(function)));
        let row = |item: Item, cost: &Cost| {
            let function = if let Item::Function(function) = item { Some(function) } else { None };
            let module = function.map(|function| view.module_label(function)).unwrap_or_default();
            Row {
                function: function.map(identity),
                name: view.label(item),
                module,
                own: view.share(cost.own.weight),
                total: view.share(cost.total.weight),
            }
        };
        let samples = super::text::counted(profile.summaries[event].sampled.samples, "sample");
        let mut snapshot = Snapshot {
            title: format!(
                "{}: {samples} of {}; {}",
                view.command(),
                super::text::printable(&view.event().name),
                view.quality()
            ),
            rows: view.functions.iter().map(|(function, cost)| row(Item::Function(*function), cost)).collect(),
            ..Snapshot::default()
        };
        let opened = opened.and_then(|opened| {
            view.functions.iter().map(|(function, _)| *function).find(|&function| identity(function) == *opened)
        });
        for ((caller, callee), cost) in opened.map(|_| costs::by_arc(&view.tree)).unwrap_or_default() {
            snapshot.callers.extend((Some(callee) == opened).then(|| row(caller, &cost)));
            snapshot
                .callees
                .extend((Some(caller) == opened.map(Item::Function)).then(|| row(Item::Function(callee), &cost)));
        }
        [&mut snapshot.callers, &mut snapshot.callees]
            .into_iter()
            .for_each(|rows| rows.sort_by(|a, b| b.total.total_cmp(&a.total)));
        snapshot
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
