//! The page's counted calls.

use std::collections::BTreeMap;

use serde::Serialize;

use super::tables::{Name, Tables};
use crate::profile::Sample;
use crate::report::analysis::view::View;

/// More calls than this are added up without their times.
const MOST_TIMED: usize = 200_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Columns {
    counts: Vec<Count>,
    /// A function, and its calls whose records were lost.
    lost: Vec<(u32, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Count {
    time: Option<u64>,
    event: u32,
    thread: u32,
    callee: u32,
    caller: u32,
    /// The function that `caller` is inlined into, or else the same.
    outer_caller: u32,
    calls: u64,
}

impl Columns {
    pub fn new(view: &View<'_>, counted: &[Sample], tables: &mut Tables<'_>) -> Self {
        let profile = view.profile;
        let has_time = |sample: &Sample| !profile.event(sample.event).is_of_all_functions;
        let keeps_times = counted.iter().filter(|sample| has_time(sample)).count() <= MOST_TIMED;
        let (mut sums, mut named) = (BTreeMap::<Count, u64>::new(), BTreeMap::new());
        // A filter may have dropped the calls from the tallies.
        for sample in counted.iter().filter(|sample| profile.tallies.get(&sample.key()).is_some()) {
            let mut locations = profile.walk(sample.stack);
            let Some(entry) = locations.next() else { continue };
            let (callee, site) = (tables.function(Name::Function(profile.function_at(entry, false))), locations.next());
            let [caller, outer_caller] = [!view.options.no_inline, false].map(|with_inlined| {
                tables.function(
                    site.map_or(Name::Truncated, |site| Name::Function(profile.function_at(site, with_inlined))),
                )
            });
            let (time, thread) =
                ((keeps_times && has_time(sample)).then_some(sample.microseconds), tables.thread(sample.thread));
            let sum = sums
                .entry(Count { time, event: sample.event.0, thread, callee, caller, outer_caller, calls: 0 })
                .or_default();
            *sum = sum.saturating_add(sample.weight);
            named.extend(has_time(sample).then_some((sample.event, callee)));
        }
        let lost = named.into_iter().map(|(event, callee)| (callee, profile.summaries[event].unsampled()));
        Self {
            counts: sums.into_iter().map(|(count, calls)| Count { calls, ..count }).collect(),
            lost: lost.filter(|&(_, calls)| calls > 0 && profile.filtered_by.is_none()).collect(),
        }
    }
}
