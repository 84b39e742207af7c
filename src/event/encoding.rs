//! The numbers by which the kernel knows an event.

use super::{TYPE_BREAKPOINT, TYPE_SOFTWARE, fields, resolve};

/// Intel's `slots` event.
const SLOTS: u64 = 0x400;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    pub kind: u32,
    /// `config`, `config1` and `config2`. For a breakpoint, the last two are its address and length.
    pub config: [u64; 3],
    pub breakpoint: u32,
    /// `None` if every CPU can count it.
    pub pmu: Option<PmuScope>,
    /// The type and `config` of the PMU's own name for a generic event. Before Linux 6.6, Arm's drivers have no other
    /// way to be asked for one type of core.
    pub alias: Option<(u32, u64)>,
    /// It is one of Intel's top-down metrics, which count only in a group that `slots` leads.
    pub needs_slots: bool,
}

/// A PMU that lists its CPUs: one type of core, or a shared (uncore) unit with the CPUs that read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PmuScope {
    pub name: String,
    pub cpus: Vec<u32>,
    pub is_shared: bool,
}

impl Encoding {
    /// Counts nothing. It carries task records, or leads a group.
    pub const DUMMY: Self = Self::new(TYPE_SOFTWARE, 9);

    pub const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0], breakpoint: 0, pmu: None, alias: None, needs_slots: false }
    }

    pub fn breakpoint(access: u32, address: u64, length: u64) -> Self {
        Self { config: [0, address, length], breakpoint: access, ..Self::new(TYPE_BREAKPOINT, 0) }
    }

    /// A breakpoint on an instruction.
    pub fn execution_of(address: u64) -> Self {
        Self::breakpoint(resolve::BREAK_ON_EXECUTE, address, fields::EXECUTE_BREAKPOINT_LENGTH)
    }

    /// A breakpoint on writes to four bytes.
    #[cfg(feature = "cli")]
    pub fn writes_to(address: u64) -> Self {
        Self::breakpoint(resolve::BREAK_ON_WRITE, address, 4)
    }

    pub fn is_on(&self, cpu: u32) -> bool {
        self.pmu.as_ref().is_none_or(|pmu| pmu.cpus.contains(&cpu))
    }

    /// The `slots` event of the same PMU.
    pub fn slots(&self) -> Self {
        Self { pmu: self.pmu.clone(), ..Self::new(self.kind, SLOTS) }
    }

    /// Whether the code is in the range that Intel's driver keeps for top-down metrics.
    pub(super) fn has_metric_code(&self) -> bool {
        self.config[0] & !0x700 == 0x8000
    }
}
