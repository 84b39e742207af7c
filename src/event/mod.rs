//! Turns an event's spelling into its encoding, and lists the events that have names.

pub mod catalogue;
mod encoding;
mod environment;
pub mod fields;
mod generic;
mod lookup;
mod modifiers;
mod names;
mod parse;
pub mod pfm;
mod resolve;
pub mod sysfs;
pub mod tables;
#[cfg(test)]
pub mod tests;

pub use catalogue::{ListedEvent, UnitMask, list_events};
pub use encoding::{Encoding, PmuScope};
pub use generic::{find as generic_named, name_of as generic_name_of};
pub use lookup::{Catalogue, Found};
pub use modifiers::{MOST_PRECISE, parse_count, parse_number};
pub use names::{folded, nearest, position_of};
pub use parse::{Parser, parse_list, split_list};

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_CACHE: u32 = 3;
pub const TYPE_RAW: u32 = 4;
pub const TYPE_BREAKPOINT: u32 = 5;

/// Why an event's spelling was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EventError {
    /// No catalogue has the name.
    #[error("unknown event '{event}'{}; {advice}", suggestion(nearest))]
    #[non_exhaustive]
    Unknown {
        /// The spelling that was given.
        event: String,
        /// Similar names, the closest first.
        nearest: Vec<String>,
        /// How to see the known names, or to get more.
        advice: String,
    },
    /// The name may be one of the CPU's own, and libpfm4, which knows those, isn't installed.
    #[error(
        "unknown event '{event}'{}; names that are specific to a CPU need libpfm4 ({}) or event tables: {}",
        suggestion(nearest),
        pfm::HOW_TO_INSTALL,
        tables::how_to_get()
    )]
    #[non_exhaustive]
    NeedsLibpfm {
        /// The spelling that was given.
        event: String,
        /// Similar names, the closest first.
        nearest: Vec<String>,
    },
    /// The spelling is malformed.
    #[error("bad event '{event}': {problem}")]
    #[non_exhaustive]
    Malformed {
        /// The spelling that was given.
        event: String,
        /// What is wrong, and how to write it.
        problem: String,
    },
}

fn suggestion(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!(" (did you mean {}?)", nearest.join(" or ")) }
}

/// The privilege levels at which an event is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
}

impl Levels {
    pub const ALL: Self = Self { user: true, kernel: true, hypervisor: true };
    pub const USER: Self = Self { user: true, kernel: false, hypervisor: false };
    pub const KERNEL: Self = Self { user: false, kernel: true, hypervisor: false };
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// `None` if the user named no levels. All permitted levels are then counted.
    pub levels: Option<Levels>,
    pub precise: u8,
    /// `:P`: as precise as the PMU can be.
    pub is_most_precise: bool,
    pub pinned: bool,
    pub exclusive: bool,
    pub period: Option<u64>,
    pub cpus: Option<Vec<u32>>,
}

/// Where an event's encoding came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Kernel,
    Sysfs {
        pmu: String,
        /// The unit is shared between CPUs, and can't follow a task.
        is_shared: bool,
        /// What one count is worth, and in which unit.
        scale: Option<(f64, String)>,
    },
    Libpfm(pfm::Encoded),
    Tables,
}

/// Something to count, looked up by its spelling.
///
/// ```
/// let event: pmcprof::Event = "Page-Faults:u".parse()?;
/// assert_eq!((event.name(), event.perf_type(), event.perf_config()), ("page-faults:u", 1, 2));
/// # Ok::<(), pmcprof::EventError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub(crate) name: String,
    /// Never empty. A hybrid CPU has one for each type of core.
    pub(crate) encodings: Vec<Encoding>,
    pub(crate) modifiers: Modifiers,
    pub(crate) origin: Origin,
    pub(crate) description: String,
    pub(crate) role: Role,
}

/// What an event is for, if a named set has chosen it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    /// The user asked for a rate, and not for this event.
    pub is_in_set: bool,
    /// The slots that one count adds to retiring, bad speculation, the front end, the back end and the total.
    pub topdown: Option<[f64; 5]>,
}

impl Event {
    /// The spelling, with the names that pmcprof knows itself in their usual letter case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it counts. Empty if no catalogue says.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The `type` that perf_event_open gets. On a hybrid CPU, that of the first type of core.
    pub fn perf_type(&self) -> u32 {
        self.encodings[0].kind
    }

    /// The `config` that perf_event_open gets. On a hybrid CPU, that of the first type of core.
    pub fn perf_config(&self) -> u64 {
        self.encodings[0].config[0]
    }

    /// The values that select the event. For a name from libpfm4 they are what the PMU's registers would hold. For
    /// any other they are perf_event_open's `config`, and `config1` and `config2` as far as those are used.
    pub fn values(&self) -> &[u64] {
        let config = &self.encodings[0].config;
        match &self.origin {
            Origin::Libpfm(encoded) if !encoded.registers.is_empty() => &encoded.registers,
            _ => &config[..=config.iter().rposition(|&word| word != 0).unwrap_or(0)],
        }
    }

    /// Whether the event counts nanoseconds.
    pub(crate) fn is_clock(&self) -> bool {
        self.perf_type() == TYPE_SOFTWARE && self.perf_config() <= 1
    }

    /// Whether the event happens in kernel mode alone, so that a user-only counter stays at 0.
    pub(crate) fn is_kernel_only(&self) -> bool {
        self.perf_type() == TYPE_TRACEPOINT
            || self.perf_type() == TYPE_SOFTWARE && matches!(self.perf_config(), 3 | 4 | 11)
    }

    /// Whether it takes a hardware counter.
    pub(crate) fn is_hardware(&self) -> bool {
        ![TYPE_SOFTWARE, TYPE_TRACEPOINT, TYPE_BREAKPOINT].contains(&self.perf_type())
    }

    /// Whether a core's own PMU counts it.
    pub(crate) fn is_of_cores(&self) -> bool {
        let has_core_pmu = |encoding: &Encoding| encoding.pmu.as_ref().is_some_and(|pmu| !pmu.is_shared);
        [TYPE_HARDWARE, TYPE_CACHE, TYPE_RAW].contains(&self.perf_type()) || self.encodings.iter().any(has_core_pmu)
    }

    /// The PMUs that count it, if it is missing on some of a hybrid CPU's cores. Otherwise it is empty.
    pub(crate) fn core_types(&self) -> Vec<String> {
        let pmus: Vec<_> = self.encodings.iter().filter_map(|encoding| encoding.pmu.as_ref()).collect();
        let is_missing = |cpu: &u32| !self.encodings.iter().any(|encoding| encoding.is_on(*cpu));
        let is_partial = pmus.first().is_some_and(|pmu| !pmu.is_shared)
            && crate::host::online_cpus().unwrap_or_default().iter().any(is_missing);
        pmus.into_iter().filter(|_| is_partial).map(|pmu| pmu.name.clone()).collect()
    }

    /// The usual name of a generic event, however it was spelled.
    pub(crate) fn generic_name(&self) -> Option<String> {
        generic::name_of(&self.encodings[0])
    }
}

impl std::str::FromStr for Event {
    type Err = EventError;

    fn from_str(text: &str) -> Result<Self, EventError> {
        Parser::default().event(text)
    }
}
