//! Where in the user's code the threads waited, what for, and who held the locks.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::view::View;
use crate::profile::waits::{OBJECT, WaitKind};
use crate::profile::{Frame, FunctionId, Profile, StackId, Table};

const MOST_PATH_FRAMES: usize = 8;
/// Of the holders, callers and objects of one wait.
const MOST_PARTS: usize = 32;

pub struct Wait<'a> {
    pub place: Frame,
    pub kind: WaitKind,
    pub weight: u64,
    pub threads: usize,
    /// These three are the heaviest first.
    pub objects: Vec<(&'a str, u64)>,
    pub holders: Vec<Path>,
    /// The ways to the place, each from its caller outward.
    pub callers: Vec<Path>,
}

/// The user's frames of a stack, innermost first. There is at least one.
pub struct Path {
    pub frames: Vec<Frame>,
    pub weight: u64,
}

/// The time in which a function of the user's, with the libraries that it called, wasn't waiting.
pub struct Work {
    /// Its hottest line.
    pub place: Frame,
    pub running: u64,
    pub ready: u64,
}

/// How many threads were in each state on average.
#[derive(serde::Serialize)]
pub struct Parallelism {
    pub running: f64,
    pub ready: f64,
    pub waiting: f64,
}

impl Parallelism {
    /// `None` if the time that was sampled is unknown.
    pub fn of(view: &View<'_>) -> Option<Self> {
        let profile = view.profile;
        let end = profile.end.as_ref().filter(|_| profile.has_waits() && !profile.header.is_partly_paused)?;
        let elapsed = match &profile.time {
            None => end.elapsed_ns,
            Some(_) if profile.runs.len() > 1 => return None,
            Some(time) => {
                end.elapsed_ns.min(time.end.saturating_mul(1000)).saturating_sub(time.start.saturating_mul(1000))
            }
        };
        let (all, off_cpu) = (view.tree.total().weight, view.tree.nodes[0].off_cpu);
        let [running, ready, waiting] = [all.saturating_sub(off_cpu.total()), off_cpu.ready, off_cpu.waiting]
            .map(|time| time as f64 / elapsed as f64);
        (elapsed > 0).then_some(Self { running, ready, waiting })
    }
}

/// Finds the user's frames in stacks, in a time that doesn't grow with their depth.
pub struct OwnFrames<'a, F> {
    profile: &'a Profile,
    with_inlined: bool,
    is_own: F,
    /// For each stack, the nearest one at or below it whose top has a frame of the user's.
    nearest: Table<StackId, StackId>,
}

impl<'a, F: Fn(FunctionId) -> bool> OwnFrames<'a, F> {
    pub fn new(profile: &'a Profile, with_inlined: bool, is_own: F) -> Self {
        let has_own =
            |location| profile.frames_shown(location, with_inlined).iter().any(|frame| is_own(frame.function));
        let locations: Table<_, _> = profile.locations.ids().map(has_own).collect();
        let mut nearest: Table<StackId, _> = profile.stacks.ids().collect();
        for (stack, top) in profile.stacks.entries().filter(|(stack, top)| !stack.is_root() && !locations[top.location])
        {
            nearest[stack] = nearest[top.parent];
        }
        Self { profile, with_inlined, is_own, nearest }
    }

    /// Innermost first. Where none is the user's, the innermost of all stands in.
    pub fn of(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        let Self { profile, with_inlined, is_own, nearest } = self;
        let below = |stack: &StackId| Some(nearest[profile.stacks[*stack].parent]);
        let own = std::iter::successors(Some(nearest[stack]), below).take_while(|stack| !stack.is_root());
        let own = own.flat_map(|stack| profile.frames_shown(profile.stacks[stack].location, *with_inlined));
        let stand_in = profile.leaf(stack).filter(|_| nearest[stack].is_root());
        own.filter(|frame| is_own(frame.function))
            .chain(stand_in.map(|leaf| &profile.frames_shown(leaf, *with_inlined)[0]))
            .copied()
    }
}

#[derive(Default)]
struct Sums<'a> {
    weight: u64,
    threads: FxHashSet<(u32, u32)>,
    objects: FxHashMap<&'a str, u64>,
    stacks: FxHashMap<StackId, u64>,
    holders: FxHashMap<StackId, u64>,
}

fn add<K: Eq + Hash>(sums: &mut FxHashMap<K, u64>, key: K, weight: u64) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(weight);
}

fn heaviest<K: Ord + Copy>(sums: FxHashMap<K, u64>, most: usize) -> Vec<(K, u64)> {
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|&(key, weight)| (Reverse(weight), key));
    sums.truncate(most);
    sums
}

/// Adds up the stacks whose paths begin with the same `depth` functions. Each group shows its heaviest stack's path.
fn paths<I: Iterator<Item = Frame>>(
    stacks: FxHashMap<StackId, u64>,
    depth: usize,
    frames: impl Fn(StackId) -> I,
) -> Vec<Path> {
    let (mut paths, mut positions) = (Vec::new(), FxHashMap::default());
    for (stack, weight) in heaviest(stacks, usize::MAX) {
        let frames: Vec<_> = frames(stack).take(MOST_PATH_FRAMES).collect();
        let key: Vec<_> = frames.iter().take(depth).map(|frame| frame.function).collect();
        let position = *positions.entry(key).or_insert(paths.len());
        paths.extend((position == paths.len()).then_some(Path { frames, weight: 0 }));
        paths[position].weight = paths[position].weight.saturating_add(weight);
    }
    paths.retain(|path| !path.frames.is_empty());
    paths.sort_by_key(|path| Reverse(path.weight));
    paths.truncate(MOST_PARTS);
    paths
}

/// The `most` longest, the longest first.
pub fn all<'a>(view: &'a View<'_>, most: usize) -> Vec<Wait<'a>> {
    const TELLING_CALLERS: usize = 3;
    let profile = view.profile;
    if !profile.has_waits() {
        return Vec::new();
    }
    let own = OwnFrames::new(profile, !view.options.no_inline, |function| view.is_own(function));
    let mut rows: FxHashMap<_, Sums<'a>> = FxHashMap::default();
    for (key, tally) in view.tallies().filter(|(key, _)| profile.is_waiting(key.stack)) {
        let Some(place) = own.of(key.stack).next() else { continue };
        let (sums, thread) =
            (rows.entry((place, profile.wait_kind(key.labels))).or_default(), &profile.threads[key.thread]);
        sums.weight = sums.weight.saturating_add(tally.weight);
        sums.threads.insert((thread.run.0, thread.tid));
        add(&mut sums.stacks, key.stack, tally.weight);
        add(&mut sums.holders, key.holder, tally.weight);
        profile.label(key.labels, OBJECT).into_iter().for_each(|object| add(&mut sums.objects, object, tally.weight));
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_unstable_by_key(|(key, sums)| (Reverse(sums.weight), *key));
    let wait = |((place, kind), sums): (_, Sums<'a>)| Wait {
        place,
        kind,
        weight: sums.weight,
        threads: sums.threads.len().div_ceil(profile.runs.len().max(1)),
        objects: heaviest(sums.objects, MOST_PARTS),
        holders: paths(sums.holders, 1, |stack| own.of(stack)),
        callers: paths(sums.stacks, TELLING_CALLERS, |stack| own.of(stack).skip(1)),
    };
    rows.into_iter().take(most).map(wait).collect()
}

/// The functions that ran, the longest first.
pub fn work(view: &View<'_>) -> Vec<Work> {
    let profile = view.profile;
    let own = OwnFrames::new(profile, !view.options.no_inline, |function| view.is_own(function));
    let (mut running, mut ready) = (FxHashMap::default(), FxHashMap::default());
    for (key, tally) in view.tallies().filter(|(key, _)| !profile.is_waiting(key.stack)) {
        match own.of(key.stack).next() {
            Some(place) if profile.is_ready(key.stack) => add(&mut ready, place.function, tally.weight),
            Some(place) => add(&mut running, place, tally.weight),
            None => {}
        }
    }
    let mut functions = FxHashMap::default();
    for (place, weight) in heaviest(running, usize::MAX) {
        let new = || Work { place, running: 0, ready: ready.get(&place.function).copied().unwrap_or(0) };
        let work = functions.entry(place.function).or_insert_with(new);
        work.running = work.running.saturating_add(weight);
    }
    let mut work: Vec<_> = functions.into_values().collect();
    work.sort_unstable_by_key(|work| (Reverse(work.running), work.place));
    work
}
