//! Whether the PMU works. At boot the kernel checks only that a counter's register keeps a value, so a virtual PMU
//! can open events and never count them, or never interrupt.

use std::sync::OnceLock;
use std::time::Duration;

use super::{Counter, Counters, Error};

const PERIOD: u64 = 100_000;
/// Both are times on a CPU. An emulator can be milliseconds late with an interrupt.
const PATIENCE_FOR_COUNT: Duration = Duration::from_millis(2);
const PATIENCE_FOR_INTERRUPT: Duration = Duration::from_millis(30);
const RATE_TRIAL: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Works,
    /// `cycles` doesn't open.
    Missing,
    NeverCounts,
    NeverInterrupts,
    /// Others have pinned every counter.
    Occupied,
}

impl Health {
    /// Found once, by counting a short loop.
    pub fn get() -> Self {
        static FOUND: OnceLock<Health> = OnceLock::new();
        *FOUND.get_or_init(|| examine().unwrap_or(Self::Missing))
    }

    /// What is wrong with a PMU that opens, and the remedy.
    pub fn fault(self) -> Option<&'static str> {
        match self {
            Self::Works | Self::Missing => None,
            Self::NeverCounts => Some("the PMU opens but never counts; in a virtual machine, check its settings"),
            Self::NeverInterrupts => {
                Some("the PMU counts but never interrupts; in a virtual machine, check its settings")
            }
            Self::Occupied => {
                Some("other programs hold all of the PMU's counters; end them, or turn off kernel.nmi_watchdog")
            }
        }
    }
}

/// Some microseconds in user mode.
pub fn spin() {
    (0..20_000).for_each(|step| _ = std::hint::black_box(step));
}

fn started(counters: &Counters) -> Result<&Counter, Error> {
    counters.enable()?;
    Ok(&counters.counters()[0])
}

fn examine() -> Result<Health, Error> {
    let (counters, can_interrupt) = match Counters::open([format!("cycles:u:period={PERIOD}")]) {
        Ok(counters) => (counters, Some(true)),
        Err(Error::NotSupported { .. }) => (Counters::open(["cycles:u"])?, Some(false)),
        // Without memory for a ring, there is no telling.
        Err(_) => (Counters::open(["cycles:u"])?, None),
    };
    let counter = started(&counters)?;
    loop {
        spin();
        let count = counter.read()?;
        match (count.raw(), can_interrupt) {
            (0, _) if count.time_running() > PATIENCE_FOR_COUNT => return Ok(Health::NeverCounts),
            (1.., None) => return Ok(Health::Works),
            (1.., Some(false)) => return Ok(Health::NeverInterrupts),
            _ if !counter.overflows().is_empty() => return Ok(Health::Works),
            _ if count.time_enabled() < PATIENCE_FOR_INTERRUPT => {}
            (raw, _) if raw < 3 * PERIOD => return Ok(Health::Occupied),
            _ => return Ok(Health::NeverInterrupts),
        }
    }
}

/// How often `event` occurs in a second of a short loop. `None` if it can't be counted, or never occurs.
pub fn rate_of(event: &str) -> Option<u64> {
    let counters = Counters::open([format!("{event}:u")]).ok()?;
    let counter = started(&counters).ok()?;
    loop {
        (0..4).for_each(|_| spin());
        let count = counter.read().ok()?;
        if count.time_running() > RATE_TRIAL || count.time_enabled() > PATIENCE_FOR_INTERRUPT {
            let rate = u128::from(count.raw()) * 1_000_000_000 / count.time_running().as_nanos().max(1);
            return u64::try_from(rate).ok().filter(|&rate| rate > 0);
        }
    }
}
