//! Ratios between two events of a profile, such as instructions per cycle.

use super::costs::Cost;
use super::view::View;
use crate::profile::{EventId, FunctionId, Quantity};

/// With fewer samples of the divisor, a ratio is mostly noise.
const FEWEST_SAMPLES: u64 = 20;

/// One event's self cost over another's.
#[derive(Clone)]
pub struct Ratio {
    pub key: String,
    pub heading: [String; 2],
    dividend: EventId,
    divisor: EventId,
    /// A table shows the ratio times this, such as 100 for a percentage.
    pub scale: f64,
}

/// The ratios that the events of `view` allow.
pub fn all(view: &View<'_>) -> Vec<Ratio> {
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
    /// The ratio for one function, whose cost in the view's own event is `cost`.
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
}
