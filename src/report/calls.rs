//! The calls that `run --calls` counted, by function and by caller.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::View;
use super::call_tree::Item;
use super::groups::Group;
use super::text::{counted, grouped};
use crate::profile::{FunctionId, Profile};

/// A counted call takes some microseconds, which shows once calls are less than this far apart.
const DISTORTING_INTERVAL_NS: u64 = 100_000;

#[derive(Default)]
pub struct Calls {
    pub total: u64,
    /// Those whose caller is unknown are under [`Item::Truncated`].
    by_caller: FxHashMap<Item, u64>,
}

impl Calls {
    pub fn from(&self, caller: Item) -> u64 {
        self.by_caller.get(&caller).copied().unwrap_or(0)
    }

    /// The most frequent first.
    pub fn callers(&self) -> Vec<(Item, u64)> {
        let mut callers: Vec<_> =
            self.by_caller.iter().map(|(&item, &calls)| (item, calls)).filter(|&(_, calls)| calls > 0).collect();
        callers.sort_unstable_by_key(|&(item, calls)| (Reverse(calls), item));
        callers
    }

    fn add(&mut self, caller: Item, calls: u64) {
        self.total = self.total.saturating_add(calls);
        self.by_caller.insert(caller, self.from(caller).saturating_add(calls));
    }
}

/// Calls whose records were lost belong to no thread or time, so they count only if `groups` is everything.
pub fn by_function(
    profile: &Profile,
    groups: &[Group],
    with_inlined: bool,
    is_everything: bool,
) -> FxHashMap<FunctionId, Calls> {
    let mut by_function: FxHashMap<FunctionId, Calls> = FxHashMap::default();
    let mut counted = FxHashMap::default();
    let tallies = groups.iter().flat_map(|group| &group.tallies);
    for (key, tally) in tallies.filter(|(key, _)| !profile.event(key.event).is_sampled()) {
        let mut locations = profile.walk(key.stack);
        let Some(callee) = locations.next().map(|entry| profile.function_at(entry, false)) else { continue };
        let caller =
            locations.next().map_or(Item::Truncated, |site| Item::Function(profile.function_at(site, with_inlined)));
        by_function.entry(callee).or_default().add(caller, tally.weight);
        counted.entry(key.event).or_insert(callee);
    }
    for (event, callee) in counted.into_iter().filter(|_| is_everything) {
        by_function.entry(callee).or_default().add(Item::Truncated, profile.summaries[event].unsampled());
    }
    by_function
}

pub fn caveats(view: &View<'_>) -> Vec<String> {
    let (profile, mut caveats) = (view.profile, Vec::new());
    if view.calls.is_empty() {
        return caveats;
    }
    let events = || profile.header.events.iter().zip(profile.summaries.iter()).filter(|(event, _)| !event.is_sampled());
    for (event, summary) in events().filter(|(_, summary)| summary.unsampled() > 0) {
        let is_exact = profile.filtered_by.is_none() && view.options.by.is_none();
        caveats.push(format!(
            "the records of {} of {} {} were lost, so the counts by caller are too low{}",
            grouped(summary.unsampled()),
            grouped(summary.totals.count),
            event.name,
            if is_exact { "; the total is exact" } else { ", as are those of any part" }
        ));
    }
    let inlined = profile.locations.ids().flat_map(|location| profile.frames(location).iter().rev().skip(1));
    let inlined: FxHashSet<_> = inlined.map(|frame| frame.function).collect();
    for &(function, _) in
        view.functions.iter().filter(|(function, _)| view.calls.contains_key(function) && inlined.contains(function))
    {
        caveats
            .push(format!("{} is also inlined, and only real calls are counted", view.label(Item::Function(function))));
    }
    let calls = events().fold(0_u64, |sum, (_, summary)| sum.saturating_add(summary.totals.count));
    if view.event().is_time()
        && calls > 1000
        && profile.end.as_ref().is_some_and(|end| end.elapsed_ns / calls < DISTORTING_INTERVAL_NS)
    {
        caveats.push(format!(
            "counting {} slowed them, which inflates their time; take times from a run without --calls",
            counted(calls, "call")
        ));
    }
    caveats
}
