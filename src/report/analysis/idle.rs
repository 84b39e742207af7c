//! Sets aside the waits of a pool of parked threads, which would otherwise be nearly all of a `--wall` profile.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ownership;
use super::text::share;
use super::waits::OwnFrames;
use crate::profile::waits::{IdlePool, WaitKind};
use crate::profile::{Frame, ModuleKind, Profile, Tally, TallyKey};

/// Fewer threads drown nothing, and their waits may be the answer.
const SMALLEST_POOL: usize = 8;
/// An idle thread runs for less than this share of its time...
const MOST_RUNNING: f64 = 0.01;
/// ...and spends this much of it waiting in one place.
const LEAST_PARKED: f64 = 0.9;

#[derive(Default)]
struct Thread {
    all: Tally,
    running: Tally,
    waits: FxHashMap<(Frame, WaitKind), Vec<TallyKey>>,
    ready: Vec<TallyKey>,
}

/// What those threads did besides stays. Nothing is set aside if it would leave nothing to look at.
pub fn set_aside(profile: &mut Profile) {
    if !profile.has_waits() || profile.threads.len() < SMALLEST_POOL {
        return;
    }
    let is_own = profile.own_functions.clone().unwrap_or_else(|| ownership::own_functions(profile));
    let own = OwnFrames::new(profile, true, |function| is_own.get(function.0 as usize) == Some(&true));
    let task = |key: &TallyKey| (profile.threads[key.thread].run, profile.threads[key.thread].tid);
    let place = |key: &TallyKey| {
        // Whoever waits for these has work to do.
        let kind =
            Some(profile.wait_kind(key.labels)).filter(|kind| ![WaitKind::Lock, WaitKind::Disk].contains(kind))?;
        let is_seen = profile.leaf(key.stack).is_some_and(|leaf| profile.module_at(leaf).kind() != ModuleKind::Unknown);
        Some((own.of(key.stack).next().filter(|_| is_seen && profile.is_waiting(key.stack))?, kind))
    };
    let mut threads: FxHashMap<_, Thread> = FxHashMap::default();
    for &(ref key, tally) in profile.tallies.iter().filter(|(key, _)| profile.event(key.event).is_sampled()) {
        let thread = threads.entry(task(key)).or_default();
        thread.all += tally;
        match place(key) {
            Some(place) => thread.waits.entry(place).or_default().push(*key),
            None if profile.is_ready(key.stack) => thread.ready.push(*key),
            None if profile.is_waiting(key.stack) => {}
            None => thread.running += tally,
        }
    }
    let sum = |keys: &[TallyKey]| keys.iter().filter_map(|key| profile.tallies.get(key)).sum::<Tally>();
    let mut pools: FxHashMap<_, (usize, Vec<TallyKey>)> = FxHashMap::default();
    let thread_count = threads.len();
    for Thread { all, running, waits, ready } in threads.into_values() {
        let parked = waits.into_iter().find(|(_, keys)| share(sum(keys).weight, all.weight) >= LEAST_PARKED);
        if let Some((place, keys)) = parked.filter(|_| share(running.weight, all.weight) < MOST_RUNNING) {
            let (threads, all_keys) = pools.entry(place).or_default();
            *threads += 1;
            all_keys.extend(keys);
            all_keys.extend(ready.into_iter().filter(|key| own.of(key.stack).next() == Some(place.0)));
        }
    }
    let runs = profile.runs.len().max(1);
    pools.retain(|_, (threads, _)| *threads >= SMALLEST_POOL * runs);
    let pool = |(&(place, kind), (threads, keys)): (&_, &(usize, Vec<_>))| IdlePool {
        place,
        kind,
        threads: threads / runs,
        waited: sum(keys),
    };
    let mut idle: Vec<_> = pools.iter().map(pool).collect();
    if pools.values().map(|(threads, _)| threads).sum::<usize>() < thread_count {
        idle.sort_unstable_by_key(|pool| (Reverse(pool.threads), pool.place));
        let set_aside: FxHashSet<_> = pools.into_values().flat_map(|(_, keys)| keys).collect();
        profile.tallies.retain(|key| !set_aside.contains(key));
        profile.idle_pools = idle;
    }
}
