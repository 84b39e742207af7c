//! Divides a recording into phases: stretches in which the same functions run on about as many threads.
//!
//! The time is cut into equal slices, and the most alike neighbours are merged until all that are left really differ.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_tree::{CallTree, Item};
use super::costs;
use super::view::View;
use crate::profile::{EventKind, FunctionId, Sample, Tally, TallyKey, ThreadId};

const MOST_SLICES: u64 = 100;
/// A shorter slice has too few samples at the default rate.
const SHORTEST_SLICE_US: u64 = 5000;
const MOST_PHASES: usize = 12;
/// Two stretches differ if a function's share does by this much, or their load by this part of the larger.
const LEAST_DIFFERENCE: f64 = 0.35;
/// Smaller loads are compared with this many threads, so that one which loses half its CPU starts no phase.
const SMALL_LOAD: f64 = 1.7;
/// A stretch with less than this part of another's load is idle beside it.
const IDLE_PART: f64 = 0.1;
/// A difference must also be this many standard errors.
const LEAST_ERRORS: f64 = 3.5;
/// A function with less of a slice can't make a difference.
const LEAST_SHARE: f64 = 0.02;

pub struct Timeline {
    /// The load of each slice.
    pub loads: Vec<f64>,
    /// In microseconds, as are all times here.
    pub span: Range<u64>,
    pub phases: Vec<Phase>,
}

pub struct Phase {
    pub time: Range<u64>,
    pub tally: Tally,
    /// For a clock, how many threads were on a CPU on average. For other events, their number a second.
    pub load: f64,
    /// How many threads have a sample in which they ran.
    pub threads: usize,
    /// The user's functions that most of the phase is in, each called by the one before, and their shares of it.
    pub path: Vec<(FunctionId, f64)>,
    /// The function with the greatest self cost, and its share.
    pub hottest: Option<(FunctionId, f64)>,
}

/// Some consecutive slices.
struct Stretch {
    slices: Range<usize>,
    samples: f64,
    weight: f64,
    /// The weight without waiting.
    busy: f64,
    /// The total weight of the user's functions, and the self weight of the others.
    functions: FxHashMap<FunctionId, f64>,
}

impl Stretch {
    fn load(&self) -> f64 {
        self.busy / self.slices.len() as f64
    }

    /// The largest difference that is more than noise, or 0, and then the largest of all.
    fn difference(&self, other: &Self, small_load: f64) -> (f64, f64) {
        let share =
            |stretch: &Self, function| stretch.functions.get(function).map_or(0.0, |weight| weight / stretch.weight);
        let functions =
            self.functions.keys().chain(other.functions.keys()).filter(|_| self.weight.min(other.weight) > 0.0);
        let of_shares =
            functions.map(|function| (share(self, function) - share(other, function)).abs()).fold(0.0, f64::max);
        let share_error = 0.5 * (1.0 / self.samples + 1.0 / other.samples).sqrt();
        let larger = self.load().max(other.load());
        // Stopping altogether is a change, even for a thread that had only part of a CPU.
        let has_stopped = self.load().min(other.load()) < IDLE_PART * larger;
        let small_load = if has_stopped { IDLE_PART * small_load } else { small_load };
        let of_loads = (self.load() - other.load()).abs() / larger.max(small_load).max(f64::MIN_POSITIVE);
        // The samples that the shorter stretch would have at the greater load.
        let rate = |stretch: &Self| stretch.samples / stretch.slices.len() as f64;
        let load_error = (rate(self).max(rate(other)) * self.slices.len().min(other.slices.len()) as f64).powf(-0.5);
        let real = |difference: f64, error: f64| if difference > LEAST_ERRORS * error { difference } else { 0.0 };
        (real(of_shares, share_error).max(real(of_loads, load_error)), of_shares.max(of_loads))
    }

    fn absorb(&mut self, next: Self) {
        self.slices.end = next.slices.end;
        (self.samples, self.weight, self.busy) =
            (self.samples + next.samples, self.weight + next.weight, self.busy + next.busy);
        next.functions
            .into_iter()
            .for_each(|(function, weight)| *self.functions.entry(function).or_default() += weight);
    }
}

/// A round length, so that the ranges are easy to type.
fn slice_length(span: u64) -> u64 {
    let least = span.div_ceil(MOST_SLICES).max(SHORTEST_SLICE_US);
    let power = 10_u64.pow(least.ilog10());
    [1, 2, 5, 10]
        .map(|factor| power.saturating_mul(factor))
        .into_iter()
        .find(|&length| length >= least)
        .unwrap_or(least)
}

fn tree_of(view: &View<'_>, samples: &[Sample]) -> CallTree {
    let mut tallies: FxHashMap<_, Tally> = FxHashMap::default();
    for sample in samples {
        *tallies.entry(TallyKey { stack: sample.stack, ..TallyKey::default() }).or_default() +=
            Tally::of(sample.weight);
    }
    let mut tallies: Vec<_> = tallies.into_iter().collect();
    tallies.sort_unstable_by_key(|&(key, _)| key);
    view.tree_of_tallies(tallies)
}

impl Timeline {
    /// `samples` are of the view's event. `None` if there are none.
    pub fn new(view: &View<'_>, mut samples: Vec<Sample>) -> Option<Self> {
        samples.sort_unstable_by_key(|sample| sample.microseconds);
        let (profile, last) = (view.profile, samples.last()?.microseconds);
        // The runs of several files all start at 0, so their elapsed times don't add up to an end.
        let elapsed = profile.end.as_ref().filter(|_| profile.runs.len() == 1).map_or(0, |end| end.elapsed_ns / 1000);
        let wanted = profile.time.clone().unwrap_or(0..u64::MAX);
        let span = wanted.start..wanted.end.min(elapsed.max(last.saturating_add(1)));
        let length = slice_length(span.end.saturating_sub(span.start));
        let count = span.end.saturating_sub(span.start).div_ceil(length) as usize;
        let edge = |slice: usize| span.start.saturating_add(length.saturating_mul(slice as u64));
        let within = |slices: &Range<usize>| {
            let [first, end] =
                [slices.start, slices.end].map(|at| samples.partition_point(|sample| sample.microseconds < edge(at)));
            &samples[first..end]
        };
        // Turns a weight per microsecond into a load.
        let scale = if view.event().is_time() { 1e-3 } else { 1e6 };
        // The last slice can be shorter than the time that its one sample stands for.
        let duration =
            |slices: &Range<usize>| (edge(slices.end).min(span.end) - edge(slices.start)).max(length / 2) as f64;

        let slice = |index: usize| {
            let slices = index..index + 1;
            let tree = tree_of(view, within(&slices));
            let (total, waiting) = (tree.total(), tree.nodes[0].off_cpu.total());
            let weights = costs::by_function(&tree).into_iter().map(|(function, cost)| {
                (function, if view.is_own(function) { cost.total.weight } else { cost.own.weight } as f64)
            });
            let functions = weights.filter(|&(_, weight)| weight > LEAST_SHARE * total.weight as f64).collect();
            let busy = total.weight.saturating_sub(waiting) as f64 * length as f64 / duration(&slices);
            Stretch { slices, samples: total.samples as f64, weight: total.weight as f64, busy, functions }
        };
        let mut stretches: Vec<_> = (0..count).map(slice).collect();
        let loads = stretches.iter().map(|slice| scale * slice.load() / length as f64).collect();
        merge(&mut stretches, if view.event().is_time() { SMALL_LOAD * length as f64 / scale } else { 0.0 });

        let phase = |Stretch { slices, .. }: Stretch| {
            let (samples, tree) = (within(&slices), tree_of(view, within(&slices)));
            let (tally, waiting) = (tree.total(), tree.nodes[0].off_cpu.total());
            let is_running = |sample: &&Sample| {
                view.event().kind != EventKind::WallTime
                    || profile.leaf(sample.stack) == profile.walk(sample.stack).next()
            };
            let task = |thread: ThreadId| (profile.threads[thread].run, profile.threads[thread].tid);
            let threads: FxHashSet<_> = samples.iter().filter(is_running).map(|sample| task(sample.thread)).collect();
            let share = |weight: u64| weight as f64 / tally.weight.max(1) as f64;
            Phase {
                time: edge(slices.start)..edge(slices.end).min(wanted.end),
                tally,
                load: scale * tally.weight.saturating_sub(waiting) as f64 / duration(&slices),
                threads: threads.len(),
                path: main_path(view, &tree).into_iter().map(|(function, weight)| (function, share(weight))).collect(),
                hottest: costs::by_function(&tree).first().map(|&(function, cost)| (function, share(cost.own.weight))),
            }
        };
        let phases = stretches.into_iter().map(phase).collect();
        Some(Self { loads, span: span.start..edge(count).min(wanted.end), phases })
    }
}

fn merge(stretches: &mut Vec<Stretch>, small_load: f64) {
    loop {
        let cost = |at: usize| {
            let (left, right) = (&stretches[at], &stretches[at + 1]);
            let (real, any) = left.difference(right, small_load);
            let (a, b) = (left.slices.len() as f64, right.slices.len() as f64);
            // A slice or two are most often the border between two phases.
            let must_stay = real >= LEAST_DIFFERENCE && a.min(b) > 2.0;
            // Small stretches merge first, which averages their noise away.
            (must_stay, any * any * a * b / (a + b), at)
        };
        let cheapest =
            (0..stretches.len().saturating_sub(1)).map(cost).min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let Some((_, _, at)) = cheapest.filter(|&(must_stay, ..)| !must_stay || stretches.len() > MOST_PHASES) else {
            return;
        };
        let next = stretches.remove(at + 1);
        stretches[at].absorb(next);
    }
}

/// Follows the heaviest calls while they hold half of the whole, and until one of the user's functions is found.
fn main_path(view: &View<'_>, tree: &CallTree) -> Vec<(FunctionId, u64)> {
    let totals: FxHashMap<_, _> = costs::by_function(tree).into_iter().collect();
    let (mut path, mut seen, mut node) = (Vec::new(), FxHashSet::default(), 0);
    while let Some(child) = tree.children(node).next() {
        node = child;
        let Item::Function(function) = tree.nodes[node].item else { continue };
        if view.is_own(function) && seen.insert(function) {
            let weight = totals[&function].total.weight;
            if weight < tree.total().weight / 2 && !path.is_empty() {
                break;
            }
            path.push((function, weight));
        }
    }
    path
}
