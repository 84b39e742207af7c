//! Rates that follow from several events of a profile, such as instructions per cycle, each with its margin.

use super::costs::{Cost, Z};
use super::topdown::{SHARES, Slots};
use super::view::View;
use crate::profile::{EventId, FunctionId, Quantity, Tally};

/// With fewer samples of the divisor, a ratio is mostly noise.
const FEWEST_SAMPLES: u64 = 20;

#[derive(Clone)]
pub struct Ratio {
    pub key: String,
    /// What is measured, and in which unit.
    pub heading: [String; 2],
    formula: Formula,
    /// A table shows the ratio times this, such as 100 for a percentage.
    scale: f64,
}

#[derive(Clone)]
enum Formula {
    Quotient { dividend: EventId, divisor: EventId },
    Topdown { share: usize, events: Vec<(EventId, [f64; 5])> },
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub value: f64,
    /// Half the width of its 95% interval.
    pub margin: f64,
}

/// The ratios that the events of `view` allow.
pub fn all(view: &View<'_>) -> Vec<Ratio> {
    let events = &view.profile.header.events;
    let ratio = |dividend: EventId| {
        let reach =
            |event: EventId| (events[event].excludes_kernel, events[event].excludes_user, &events[event].core_types);
        let over = |quantity, heading: [&str; 2], scale| {
            let is_divisor =
                |&event: &EventId| reach(event) == reach(dividend) && events[event].quantity() == Some(quantity);
            let divisor = view.measured_events().find(is_divisor)?;
            let key = format!("{}/{}", events[dividend].name, events[divisor].name);
            Some(Ratio {
                key,
                heading: heading.map(String::from),
                formula: Formula::Quotient { dividend, divisor },
                scale,
            })
        };
        match events[dividend].quantity()? {
            Quantity::Instructions => over(Quantity::Cycles, ["instructions", "per cycle"], 1.0),
            Quantity::Misses(what) => over(Quantity::Accesses(what), [what, "% missed"], 100.0)
                .or_else(|| over(Quantity::Instructions, [&events[dividend].generic_name, "per 1k instr."], 1000.0)),
            Quantity::Cycles | Quantity::Accesses(_) => None,
        }
    };
    let topdown: Vec<_> = view.measured_events().filter_map(|event| Some((event, events[event].topdown?))).collect();
    let share = |(share, (key, name)): (usize, (&str, &str))| Ratio {
        key: key.into(),
        heading: [name, "% of slots"].map(String::from),
        formula: Formula::Topdown { share, events: topdown.clone() },
        scale: 100.0,
    };
    // One event alone, as under `--event`, says nothing of the shares.
    let shares = SHARES.into_iter().enumerate().filter(|_| topdown.len() > 1).map(share);
    view.measured_events().filter_map(ratio).chain(shares).collect()
}

/// An event's amount in some code, and its standard error.
fn amount(view: &View<'_>, event: EventId, own: Tally) -> (f64, f64) {
    let summary = &view.profile.summaries[event];
    // Events that took turns on the counters each saw a different part of the run.
    let (enabled, running) = (summary.totals.enabled_ns, summary.totals.running_ns);
    let scale = if enabled == 0 { 1.0 } else { enabled as f64 / running as f64 };
    // Code without a sample may still have had nearly one sample's worth.
    let one_sample = summary.sampled.weight_squared / summary.sampled.weight.max(1) as f64;
    (own.weight as f64 * scale, (own.weight_squared + one_sample.powi(2)).sqrt() * scale)
}

impl Ratio {
    /// For one function's own code, whose cost in the view's own event is `cost`.
    pub fn of(&self, view: &View<'_>, function: FunctionId, cost: &Cost) -> Option<Rate> {
        self.given(view, |event| view.other_event(event).map_or(cost.own, |other| other.cost(function).own))
    }

    /// For all that the view shows.
    pub fn overall(&self, view: &View<'_>) -> Option<Rate> {
        self.given(view, |event| view.other_event(event).map_or(view.tree.total(), |other| other.total))
    }

    /// For the code whose samples of each event are `own`. The events are sampled apart, so their errors are independent.
    pub fn given(&self, view: &View<'_>, own: impl Fn(EventId) -> Tally) -> Option<Rate> {
        let (value, variance, samples) = match &self.formula {
            &Formula::Quotient { dividend, divisor } => {
                let [(above, above_error), (below, below_error)] =
                    [dividend, divisor].map(|event| amount(view, event, own(event)));
                let value = above / below;
                (value, (above_error.powi(2) + (value * below_error).powi(2)) / below.powi(2), own(divisor).samples)
            }
            Formula::Topdown { share, events } => {
                let amounts = || events.iter().map(|&(event, each)| (each, amount(view, event, own(event))));
                let slots = amounts().fold(Slots::default(), |slots, (each, (amount, _))| slots.with(each, amount));
                let value = slots.shares()?[*share];
                // The larger of the two directions, since a share that is held at 0 moves in only one.
                let effect = |(each, (_, error)): (_, (f64, f64))| {
                    let moved = [error, -error].map(|error| {
                        slots.with(each, error).shares().map_or(0.0, |shares| (shares[*share] - value).powi(2))
                    });
                    moved[0].max(moved[1])
                };
                (value, amounts().map(effect).sum(), events.iter().map(|&(event, _)| own(event).samples).max()?)
            }
        };
        Some(Rate { value, margin: Z * variance.sqrt() })
            .filter(|rate| (rate.value + rate.margin).is_finite() && samples >= FEWEST_SAMPLES)
    }

    /// `1.85 ±0.12`, or `-` for too few samples.
    pub fn show(&self, rate: Option<Rate>) -> String {
        let decimals = if matches!(self.formula, Formula::Topdown { .. }) { 1 } else { 2 };
        rate.map_or("-".into(), |rate| {
            format!("{:.decimals$} ±{:.decimals$}", rate.value * self.scale, rate.margin * self.scale)
        })
    }

    /// `1.85 ±0.12 instructions per cycle`, `branch 4.10 ±0.31% missed`.
    pub fn describe(&self, rate: Rate) -> String {
        let ([what, unit], figure) = (&self.heading, self.show(Some(rate)));
        if unit.starts_with('%') { format!("{what} {figure}{unit}") } else { format!("{figure} {what} {unit}") }
    }
}
