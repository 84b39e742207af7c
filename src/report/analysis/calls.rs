//! The calls that `run --calls` or `--all-calls` counted, by function and by caller.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::call_tree::Item;
use super::groups::Group;
use crate::profile::{EventInfo, FunctionId, Note, NoteKind, Profile};

#[derive(Default)]
pub struct Calls {
    pub total: u64,
    /// Calls whose caller is unknown are under [`Item::Truncated`].
    by_caller: FxHashMap<Item, u64>,
}

impl Calls {
    pub fn by(&self, caller: Item) -> u64 {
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
        self.by_caller.insert(caller, self.by(caller).saturating_add(calls));
    }
}

/// Calls whose records were lost belong to no thread or time, so they are added only if
/// `is_everything` says that `groups` cover the whole profile.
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
    for (event, callee) in
        counted.into_iter().filter(|&(event, _)| is_everything && !profile.event(event).is_of_all_functions)
    {
        by_function.entry(callee).or_default().add(Item::Truncated, profile.summaries[event].unsampled());
    }
    by_function
}

/// Drops the calls of the events that can't answer a question, and says why.
pub fn leave_out(profile: &mut Profile, is_unfit: impl Fn(&EventInfo) -> bool, reason: &str) {
    let (events, before) = (&profile.header.events, profile.tallies.len());
    profile.tallies.retain(|key| !is_unfit(&events[key.event]));
    if profile.tallies.len() < before {
        profile.notes.insert(0, Note::new(NoteKind::Filter, format!("calls are left out, since {reason}")));
    }
}
