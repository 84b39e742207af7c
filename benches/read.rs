//! What a read through the library costs, as a ratio to a bare read(2) of the same counter.

#[path = "support/spread.rs"]
mod spread;

use std::hint::black_box;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Instant;

use spread::spread;

const READS: u32 = 20_000;
const ROUNDS: usize = 51;

fn nanoseconds_per_call(mut read: impl FnMut()) -> f64 {
    let started = Instant::now();
    (0..READS).for_each(|_| read());
    started.elapsed().as_nanos() as f64 / f64::from(READS)
}

fn main() -> Result<(), pmcprof::Error> {
    for event in ["page-faults", "instructions"] {
        let Ok(counters) = pmcprof::Counters::open([event]).inspect_err(|error| println!("{error}")) else { continue };
        counters.enable()?;
        let counter = &counters.counters()[0];
        let (fd, mut buffer) = (counter.as_fd().as_raw_fd(), [0_u64; 3]);
        let mut columns = [Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            let bare = nanoseconds_per_call(|| {
                // SAFETY: the buffer is as long as stated.
                black_box(unsafe { libc::read(fd, buffer.as_mut_ptr().cast(), 24) });
            });
            columns[0].push(bare);
            columns[1].push(nanoseconds_per_call(|| drop(black_box(counter.raw()))) / bare);
            columns[2].push(nanoseconds_per_call(|| drop(black_box(counter.read()))) / bare);
        }
        let [bare, raw, full] = columns.map(spread);
        println!("{event}\n  read(2), ns          {bare}\n  Counter::raw, ratio  {raw}\n  Counter::read, ratio {full}");
    }
    Ok(())
}
