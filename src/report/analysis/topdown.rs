//! The four top-down shares: what became of the slots in which a core could have started an operation.

/// Each share's key in JSON, and its name.
pub const SHARES: [(&str, &str); 4] = [
    ("retiring", "retiring"),
    ("bad_speculation", "bad speculation"),
    ("frontend_bound", "front end"),
    ("backend_bound", "back end"),
];

/// The slots of each share, and then of all if an event counts those.
#[derive(Clone, Copy, Default)]
pub struct Slots([f64; 5]);

impl Slots {
    /// With `count` more of an event, each of which stands for `each`.
    pub fn with(self, each: [f64; 5], count: f64) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + each[index] * count))
    }

    /// They add up to 1. `None` if nothing was counted.
    pub fn shares(self) -> Option<[f64; 4]> {
        // A share that is a difference can come out a little below 0.
        let [retiring, speculation, frontend, backend, all] = self.0.map(|slots| slots.max(0.0));
        let used = retiring + speculation;
        let scale = if all > 0.0 && used > 0.0 { (all - frontend - backend).max(0.0) / used } else { 1.0 };
        let parts = [retiring * scale, speculation * scale, frontend, backend];
        Some(parts.map(|part| part / parts.iter().sum::<f64>()))
            .filter(|shares| shares.iter().all(|share| share.is_finite()))
    }
}
