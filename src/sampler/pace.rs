//! How often to sample, within the kernel's limits.

use super::error::SetupError;
use crate::counter::{Pace, health};
use crate::event::Event;
use crate::host;

pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// A prime, so that sampling doesn't fall into step with a program's own timers.
pub const DEFAULT_HERTZ: u64 = 997;
/// The kernel silently stretches a shorter one.
pub const SHORTEST_CLOCK_PERIOD: u64 = 10_000;
const FASTEST_CLOCK: u64 = NANOSECONDS_PER_SECOND / SHORTEST_CLOCK_PERIOD;

/// The kernel lowers this by itself when interrupts are slow, as far as its tick rate.
pub fn kernel_limit() -> u64 {
    host::sysctl("perf_event_max_sample_rate").map_or(100_000, i64::unsigned_abs).max(1)
}

/// The default for counters.
pub fn default_hertz() -> u64 {
    unthrottled_hertz(DEFAULT_HERTZ)
}

/// `wanted`, if the kernel allows it. It enforces its limit tick by tick, and so throttles a rate that is just below it.
pub fn unthrottled_hertz(wanted: u64) -> u64 {
    match kernel_limit() {
        limit if limit >= wanted => wanted,
        limit => (limit * 9 / 10).max(1),
    }
}

/// Samples a second on a busy CPU, where that can be known.
pub fn rate(event: &Event, pace: Pace) -> Option<u64> {
    match pace {
        Pace::Frequency(hertz) => Some(hertz),
        Pace::Period(period) => event.is_clock().then(|| NANOSECONDS_PER_SECOND.div_ceil(period.max(1))),
    }
}

pub fn check(event: &Event, pace: Pace) -> Result<(), SetupError> {
    let limit = kernel_limit();
    if event.is_clock() && limit > FASTEST_CLOCK {
        return check_timer(event, pace);
    }
    check_against(event, pace, limit, "kernel.perf_event_max_sample_rate")
}

/// For sampling that uses no counter.
pub fn check_timer(event: &Event, pace: Pace) -> Result<(), SetupError> {
    check_against(event, pace, FASTEST_CLOCK, "its fastest timer")
}

fn check_against(event: &Event, pace: Pace, limit: u64, source: &'static str) -> Result<(), SetupError> {
    let Some(rate) = rate(event, pace).filter(|&rate| rate > limit) else { return Ok(()) };
    let remedy = match pace {
        Pace::Frequency(_) => format!("-F {limit} or less"),
        Pace::Period(_) => {
            format!("-c {} or more, since {} counts nanoseconds", NANOSECONDS_PER_SECOND.div_ceil(limit), event.name)
        }
    };
    Err(SetupError::TooFast { rate, limit, source_of_limit: source, remedy })
}

/// In a ring, a clock can't vary its period from one sample to the next. So it gets one that is a few percent off,
/// by a different amount in each run, and a program that is paced by the clock falls into step with it only by chance.
fn detuned_period(hertz: u64) -> u64 {
    let offset = 0.02 + 0.02 * fastrand::f64();
    let may_be_faster = hertz + hertz / 20 < kernel_limit().min(FASTEST_CLOCK);
    let factor = if may_be_faster && fastrand::bool() { 1.0 - offset } else { 1.0 + offset };
    (factor * NANOSECONDS_PER_SECOND as f64 / hertz as f64) as u64
}

/// Under a frequency, most drivers start a counter at a period of 1, and its burst of weightless samples fills a small
/// ring. So an event that comes at the same rate in every program gets a fixed period.
pub fn for_counter(event: &Event, pace: Pace) -> Pace {
    if let (Pace::Frequency(hertz), true) = (pace, event.is_clock()) {
        return Pace::Period(detuned_period(hertz));
    }
    let steady = event.generic_name().filter(|name| ["cycles", "ref-cycles", "bus-cycles"].contains(&&**name));
    let (Pace::Frequency(hertz), Some(name)) = (pace, steady) else { return pace };
    let Some(measured) = health::rate_of(&name) else { return pace };
    // A core that has just woken is slower than it will be.
    let highest = host::highest_hertz().filter(|_| name == "cycles").unwrap_or(0);
    // Odd, so that it is no multiple of a loop's length.
    Pace::Period((measured.max(highest) / hertz) | 1)
}
