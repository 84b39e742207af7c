//! The checks that count this thread.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Finding;
use super::workloads::{self, INSTRUCTIONS_PER_STEP, Maze};
use crate::counter::{Count, Counters};
use crate::report::text::{grouped, share};

/// The least of three counts, since a disturbance only adds.
fn count(event: &str, work: impl Fn()) -> Result<u64> {
    let mut counters = Counters::open([format!("{event}:u")])?;
    let mut least = u64::MAX;
    for _ in 0..3 {
        let ((), counts) = counters.measure(&work)?;
        if let Some(count) = counts.iter().find(|count| !count.core_types().is_empty() && !was_always_running(count)) {
            let types = count.core_types().join(" or ");
            return Err(super::Unavailable(format!(
                "only {types} has {event}; run this under taskset, on such a core"
            ))
            .into());
        }
        least = least.min(counts.get(event).ok_or_else(|| anyhow!("{event} never got a counter"))?);
    }
    Ok(least)
}

fn was_always_running(count: &Count) -> bool {
    count.time_running() >= count.time_enabled().mul_f64(0.98)
}

pub fn instructions() -> Finding {
    const STEPS: u64 = 10_000_000;
    let (counted, known) = (count("instructions", || workloads::count_down(STEPS))?, STEPS * INSTRUCTIONS_PER_STEP);
    Ok((
        counted.abs_diff(known) <= known / 100,
        format!("{} counted in a loop of {}", grouped(counted), grouped(known)),
    ))
}

pub fn branch_misses() -> Finding {
    const BRANCHES: usize = 2_000_000;
    let mut flags: Vec<_> = workloads::random_numbers().map(|number| number >> 40 & 1 == 1).take(BRANCHES).collect();
    let random = share(count("branch-misses", || workloads::branch_on(&flags))?, BRANCHES as u64);
    flags.sort_unstable();
    let sorted = share(count("branch-misses", || workloads::branch_on(&flags))?, BRANCHES as u64);
    let detail = format!("{random:.2} for each random branch and {sorted:.2} for each sorted one, expecting 0.5 and 0");
    // Some PMUs also count the misses on a wrong path.
    Ok(((0.4..0.9).contains(&random) && sorted < 0.05, detail))
}

pub fn cache_misses() -> Finding {
    const LOADS: u64 = 500_000;
    let per_load = |bytes| {
        let maze = Maze::new(bytes);
        count("L1-dcache-load-misses", || maze.walk(LOADS)).map(|misses| share(misses, LOADS))
    };
    let (small, large) = (per_load(4 << 10)?, per_load(8 << 20)?);
    let detail = format!("{large:.2} for each load in 8 MiB and {small:.2} in 4 KiB, expecting 1 and 0");
    // Some PMUs also count the loads of page tables, and of the lines next door.
    Ok(((0.8..4.0).contains(&large) && small < 0.05, detail))
}

pub fn multiplexing() -> Finding {
    // More than any PMU has counters.
    const CROWD: usize = 24;
    let mut counters = Counters::open(["instructions:u"; CROWD])?;
    // Long enough for each to have many turns, at up to 10 ms a turn.
    let steps = workloads::steps_in(Duration::from_secs(1));
    let ((), counts) = counters.measure(|| workloads::count_down(steps))?;
    let error = |count: &Count| (share(count.value().unwrap_or(0), steps * INSTRUCTIONS_PER_STEP) - 1.0).abs();
    let worst = counts.iter().map(error).fold(0.0, f64::max);
    let scaled = counts.iter().filter(|count| !was_always_running(count)).count();
    let detail =
        format!("{scaled} of {CROWD} counters took turns, and the worst scaled count is {:.1}% off", 100.0 * worst);
    // A real CPU's speed varies between turns.
    Ok((scaled > 0 && worst < 0.15, detail))
}
