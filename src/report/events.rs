//! The events beside a view's own, and the ratios between events.

use rustc_hash::FxHashMap;

use super::View;
use super::call_tree::CallTree;
use super::costs::{self, Cost};
use super::text::{amount, counted, printable};
use crate::profile::{Profile, Tally};

/// With fewer samples of the divisor, a ratio is mostly noise.
const FEWEST_SAMPLES: u64 = 20;

pub struct OtherEvent {
    pub index: usize,
    pub total: Tally,
    /// Its functions, the greatest self cost first.
    pub ranking: Vec<u32>,
    costs: FxHashMap<u32, Cost>,
}

impl OtherEvent {
    pub fn new(index: usize, tree: &CallTree) -> Self {
        let costs = costs::by_function(tree);
        let ranking = costs.iter().map(|&(function, _)| function).collect();
        Self { index, total: tree.total(), ranking, costs: costs.into_iter().collect() }
    }

    pub fn cost(&self, function: u32) -> Cost {
        self.costs.get(&function).copied().unwrap_or_default()
    }

    /// `40,000 events, 400 samples of page-faults, 0 lost`.
    pub fn measurement(&self, profile: &Profile) -> String {
        let event = &profile.header.events[self.index];
        format!(
            "{} {}, {} of {}, {} lost",
            amount(event, self.total.weight, self.total.weight),
            if event.is_time { "s CPU" } else { "events" },
            counted(self.total.samples, "sample"),
            printable(&event.name),
            profile.events[self.index].totals.lost
        )
    }
}

/// One event's self cost over another's.
#[derive(Clone)]
pub struct Ratio {
    pub key: String,
    pub heading: [String; 2],
    dividend: usize,
    divisor: usize,
    /// From the ratio to the figure in a table.
    scale: f64,
}

pub fn ratios(view: &View<'_>) -> Vec<Ratio> {
    let events = &view.profile.header.events;
    let shown = || [view.options.event].into_iter().chain(view.other_events.iter().map(|other| other.index));
    let ratio = |dividend: usize| {
        let (event, name) = (&events[dividend], events[dividend].generic_name.as_str());
        let is_alike = |other: &usize| {
            (events[*other].excludes_kernel, events[*other].excludes_user)
                == (event.excludes_kernel, event.excludes_user)
        };
        let find = |name: &str| shown().filter(is_alike).find(|&other| events[other].generic_name == name);
        let over = |divisor: usize, heading: [&str; 2], scale| Ratio {
            key: format!("{}/{}", event.name, events[divisor].name),
            heading: heading.map(String::from),
            dividend,
            divisor,
            scale,
        };
        if name == "instructions" {
            return Some(over(find("cycles")?, ["instructions", "per cycle"], 1.0));
        }
        let missed = name.strip_suffix("-misses")?;
        let accesses = match missed {
            "cache" => "cache-references".into(),
            _ => format!("{missed}{}", if missed.ends_with('h') { "es" } else { "s" }),
        };
        let rate = find(&accesses).map(|divisor| over(divisor, [missed, "% missed"], 100.0));
        rate.or_else(|| Some(over(find("instructions")?, [name, "per 1k instr."], 1000.0)))
    };
    shown().filter_map(ratio).collect()
}

impl Ratio {
    /// `cost` is the function's in the view's own event.
    pub fn of(&self, view: &View<'_>, function: u32, cost: &Cost) -> Option<f64> {
        let own = |event: usize| {
            let position = view.other_events.binary_search_by_key(&event, |other| other.index);
            position.map_or(cost.own, |position| view.other_events[position].cost(function).own)
        };
        // Events that took turns on the counters each saw a different part of the run.
        let scaled = |event: usize| {
            let totals = &view.profile.events[event].totals;
            let part = if totals.enabled_ns == 0 { 1.0 } else { totals.running_ns as f64 / totals.enabled_ns as f64 };
            own(event).weight as f64 / part
        };
        Some(scaled(self.dividend) / scaled(self.divisor))
            .filter(|ratio| ratio.is_finite() && own(self.divisor).samples >= FEWEST_SAMPLES)
    }

    pub fn show(&self, value: f64) -> String {
        format!("{:.2}", value * self.scale)
    }
}
