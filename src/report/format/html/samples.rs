//! The page's samples, thinned if a browser couldn't keep up with all of them.

use serde::Serialize;

use super::tables::{Numbering, Tables, number};
use crate::profile::waits::{OBJECT, TIMED};
use crate::profile::{EventId, Profile, Sample, Table};
use crate::report::analysis::limits::TooLarge;
use crate::report::analysis::text::printable;
use crate::report::analysis::thinning::thinned;
use crate::report::analysis::view::View;

/// Each choice in the page goes over the samples and over the frames of the call tree, so these bound its delay.
const MOST_SAMPLES: usize = 1_200_000;
const MOST_FRAMES: usize = 1_500_000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Columns {
    /// The microseconds since the sample before.
    time_step: Vec<u64>,
    event: Vec<u32>,
    thread: Vec<u32>,
    stack: Vec<u32>,
    weight: Vec<u64>,
    /// These two are empty unless the profile has waits.
    label: Vec<u32>,
    holder: Vec<u32>,
    labels: Vec<Label>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Label {
    kind: &'static str,
    object: String,
    is_timed: bool,
    is_idle: bool,
}

pub struct Kept {
    pub columns: Columns,
    /// How many samples the page has, and how many the profile has.
    pub counts: (usize, usize),
    /// What a sample of each event stands for at least. It is 0 without thinning.
    pub batch_weights: Table<EventId, u64>,
}

/// The waits of idle pools were taken out of the tallies.
fn is_idle(profile: &Profile, sample: &Sample) -> bool {
    !profile.idle_pools.is_empty() && profile.tallies.get(&sample.key()).is_none()
}

pub fn fitted<'a>(view: &View<'a>, mut all: Vec<Sample>) -> Result<(Tables<'a>, Kept), TooLarge> {
    let profile = view.profile;
    all.sort_by_key(|sample| sample.microseconds);
    let mut sums = profile.summaries.map(|_| (0.0, 0.0));
    for sample in &all {
        sums[sample.event] = (sums[sample.event].0 + sample.weight as f64, sums[sample.event].1 + 1.0);
    }
    // How many samples become one.
    let mut factor = all.len().div_ceil(MOST_SAMPLES).max(1);
    loop {
        let batch_weights =
            sums.map(|&(weight, count)| if factor > 1 { (factor as f64 * weight / count) as u64 } else { 0 });
        let fewer =
            (factor > 1).then(|| thinned(&all, &batch_weights, |sample| (sample.labels, is_idle(profile, sample))));
        let (samples, mut tables) = (fewer.as_ref().unwrap_or(&all), Tables::new(view));
        match Columns::new(samples, &mut tables) {
            Ok(columns) => return Ok((tables, Kept { columns, counts: (samples.len(), all.len()), batch_weights })),
            Err(_) if factor >= all.len() => return Err(TooLarge::Page),
            // Stacks share fewer frames as samples get fewer, so the part that fitted understates the need.
            Err(fitting) => {
                factor = (factor * samples.len() / fitting.max(1)).clamp(factor + factor.div_ceil(3), 2 * all.len())
            }
        }
    }
}

impl Columns {
    /// If the samples are too many, it says how many fitted.
    fn new(samples: &[Sample], tables: &mut Tables<'_>) -> Result<Self, usize> {
        let (profile, mut columns, mut labels, mut now) = (tables.profile, Self::default(), Numbering::default(), 0);
        for (index, sample) in samples.iter().enumerate() {
            columns.time_step.push(sample.microseconds - std::mem::replace(&mut now, sample.microseconds));
            columns.event.push(sample.event.0);
            columns.thread.push(tables.thread(sample.thread));
            columns.stack.push(tables.stack(sample.thread, sample.stack));
            columns.weight.push(sample.weight);
            if profile.has_waits() {
                columns.label.push(number(&mut labels, (sample.labels, is_idle(profile, sample))));
                columns.holder.push(if sample.holder.is_root() {
                    0
                } else {
                    tables.stack(sample.thread, sample.holder)
                });
            }
            if index >= MOST_SAMPLES || tables.size > MOST_FRAMES {
                return Err(index);
            }
        }
        let label = |(labels, is_idle)| Label {
            kind: profile.wait_kind(labels).name(),
            object: printable(profile.label(labels, OBJECT).unwrap_or_default()).into(),
            is_timed: profile.label(labels, TIMED).is_some(),
            is_idle,
        };
        Ok(Self { labels: labels.into_iter().map(label).collect(), ..columns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Thread;
    use crate::profile::tests::{builder, built};
    use crate::report::analysis::view::Options;

    /// Each of `stacks` is a recursion of its own, and has as many samples. Gives what the page keeps, and its frames.
    fn fit(stacks: u64, depth: usize, samples: usize) -> Result<(Kept, usize), TooLarge> {
        let (mut builder, module) = builder();
        let thread = builder.add_thread(Thread::default());
        let mut kinds = Vec::new();
        for address in 0..stacks {
            let location = builder.add_location(module, address);
            let stack = builder.stack(true, std::iter::repeat_n(location, depth));
            kinds.push(Sample { thread, stack, weight: 10, ..Sample::default() });
        }
        let (profile, all) = (built(builder), kinds.into_iter().cycle().take(samples).collect());
        fitted(&View::new(&profile, Options::default()), all).map(|(tables, kept)| (kept, tables.size))
    }

    #[test]
    fn too_many_samples_or_frames_are_thinned_and_keep_their_weight() {
        for (stacks, depth, samples, expected) in
            [(2, 1, 1000, 1000), (2, 1, MOST_SAMPLES + 2, MOST_SAMPLES / 2 + 1), (160, 10_000, 160, 80)]
        {
            let (kept, frames) = fit(stacks, depth, samples).unwrap();
            assert_eq!((kept.counts, kept.columns.weight.iter().sum()), ((expected, samples), 10 * samples as u64));
            assert!(frames <= MOST_FRAMES);
        }
    }

    #[test]
    fn one_stack_that_is_too_deep_is_refused() {
        assert_eq!(fit(1, MOST_FRAMES + 1, 5).err(), Some(TooLarge::Page));
    }
}
