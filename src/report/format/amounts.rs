//! Weights as text for people: seconds or counts.

use crate::profile::{EventInfo, Tally, Unit};
use crate::report::analysis::text::grouped;
use crate::report::analysis::view::View;

/// Shows the parts of one total, all with the same precision.
#[derive(Clone, Copy)]
pub struct Amounts {
    unit: Unit,
    total: u64,
}

impl Amounts {
    pub fn new(event: &EventInfo, total: Tally) -> Self {
        Self { unit: event.unit(), total: total.weight }
    }

    pub fn of(view: &View<'_>) -> Self {
        Self::new(view.event(), view.tree.total())
    }

    /// Without the unit.
    pub fn show(self, weight: u64) -> String {
        match (self.unit, self.total) {
            (Unit::Count | Unit::Bytes, _) => grouped(weight),
            (Unit::Nanoseconds, 0..1_000_000_000) => format!("{:.3}", weight as f64 / 1e9),
            (Unit::Nanoseconds, _) => format!("{:.2}", weight as f64 / 1e9),
        }
    }

    pub fn unit(self) -> &'static str {
        match self.unit {
            Unit::Count => "count",
            Unit::Bytes => "bytes",
            Unit::Nanoseconds => "seconds",
        }
    }

    /// Wide enough for any amount, and for the unit above it.
    pub fn width(self) -> usize {
        self.show(self.total).len().max("seconds".len())
    }
}
