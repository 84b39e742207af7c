//! The events beside a view's own, and the ratios between events.

use rustc_hash::FxHashMap;

use super::View;
use super::call_tree::CallTree;
use super::costs::{self, Cost};
use super::text::{amount, counted, printable};
use crate::profile::{EventId, FunctionId, Profile, Quantity, Tally};

/// With fewer samples of the divisor, a ratio is mostly noise.
const FEWEST_SAMPLES: u64 = 20;

pub struct OtherEvent {
    pub id: EventId,
    pub total: Tally,
    /// Its functions, the greatest self cost first.
    pub ranking: Vec<FunctionId>,
    costs: FxHashMap<FunctionId, Cost>,
}

impl OtherEvent {
    pub fn new(id: EventId, tree: &CallTree) -> Self {
        let costs = costs::by_function(tree);
        let ranking = costs.iter().map(|&(function, _)| function).collect();
        Self { id, total: tree.total(), ranking, costs: costs.into_iter().collect() }
    }

    pub fn cost(&self, function: FunctionId) -> Cost {
        self.costs.get(&function).copied().unwrap_or_default()
    }

    /// `40,000 events, 400 samples of page-faults, 0 lost`.
    pub fn measurement(&self, profile: &Profile) -> String {
        let event = &profile.header.events[self.id];
        format!(
            "{} {}, {} of {}, {} lost",
            amount(event, self.total.weight, self.total.weight),
            if event.is_time() { "s CPU" } else { "events" },
            counted(self.total.samples, "sample"),
            printable(&event.name),
            profile.summaries[self.id].totals.lost
        )
    }
}

/// One event's self cost over another's.
#[derive(Clone)]
pub struct Ratio {
    pub key: String,
    pub heading: [String; 2],
    dividend: EventId,
    divisor: EventId,
    /// From the ratio to the figure in a table.
    scale: f64,
}

pub fn ratios(view: &View<'_>) -> Vec<Ratio> {
    let events = &view.profile.header.events;
    let ratio = |dividend: EventId| {
        let modes = |event: EventId| (events[event].excludes_kernel, events[event].excludes_user);
        let over = |quantity, heading: [&str; 2], scale| {
            let is_divisor =
                |&event: &EventId| modes(event) == modes(dividend) && events[event].quantity() == Some(quantity);
            let divisor = view.shown_events().find(is_divisor)?;
            let key = format!("{}/{}", events[dividend].name, events[divisor].name);
            Some(Ratio { key, heading: heading.map(String::from), dividend, divisor, scale })
        };
        match events[dividend].quantity()? {
            Quantity::Instructions => over(Quantity::Cycles, ["instructions", "per cycle"], 1.0),
            Quantity::Misses(what) => over(Quantity::Accesses(what), [what, "% missed"], 100.0)
                .or_else(|| over(Quantity::Instructions, [&events[dividend].generic_name, "per 1k instr."], 1000.0)),
            Quantity::Cycles | Quantity::Accesses(_) => None,
        }
    };
    view.shown_events().filter_map(ratio).collect()
}

impl Ratio {
    /// `cost` is the function's in the view's own event.
    pub fn of(&self, view: &View<'_>, function: FunctionId, cost: &Cost) -> Option<f64> {
        let own = |event: EventId| {
            let position = view.other_events.binary_search_by_key(&event, |other| other.id);
            position.map_or(cost.own, |position| view.other_events[position].cost(function).own)
        };
        // Events that took turns on the counters each saw a different part of the run.
        let scaled = |event: EventId| {
            let totals = &view.profile.summaries[event].totals;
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
