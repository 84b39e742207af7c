//! A program that profiles itself: a signal on every 50th page fault says where the fault was.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pmcprof::{Counters, Overflow};

const PERIOD: u64 = 50;

/// Addresses and their hits. A signal handler may not allocate, so the table is fixed.
static HISTOGRAM: [(AtomicU64, AtomicU64); 64] = [const { (AtomicU64::new(0), AtomicU64::new(0)) }; 64];

fn note(overflow: Overflow) {
    for (address, hits) in &HISTOGRAM {
        if address.compare_exchange(0, overflow.address, Relaxed, Relaxed).unwrap_or_else(|taken| taken) == 0
            || address.load(Relaxed) == overflow.address
        {
            hits.fetch_add(1, Relaxed);
            return;
        }
    }
}

/// Each size is a separate copy of the function, at its own address.
#[inline(never)]
fn touch<const PAGES: usize>() {
    let mut memory = vec![0_u8; PAGES << 12];
    memory.chunks_mut(1 << 12).for_each(|page| page[0] = 1);
    black_box(memory);
}

fn main() -> Result<(), pmcprof::Error> {
    let builder = Counters::builder([format!("page-faults:u:period={PERIOD}")]);
    // SAFETY: `note` uses nothing but atomics.
    let mut counters = unsafe { builder.on_overflow(libc::SIGRTMIN(), note) }.open()?;
    counters.measure(|| (touch::<10_000>(), touch::<30_000>()))?;

    let functions = [("touch::<10_000>", touch::<10_000> as fn()), ("touch::<30_000>", touch::<30_000>)];
    functions.into_iter().for_each(|(name, function)| println!("{name} is at {function:p}"));
    for (address, hits) in HISTOGRAM.iter().filter(|(_, hits)| hits.load(Relaxed) > 0) {
        println!("{:#x}  {:>6} faults", address.load(Relaxed), hits.load(Relaxed) * PERIOD);
    }
    Ok(())
}
