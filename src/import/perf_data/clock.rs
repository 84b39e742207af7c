//! Turns the times in a perf.data of this machine into dates.
//!
//! They count from the boot, by the scheduler's clock. For a file of an earlier boot the dates come out too late.

use std::time::{Duration, SystemTime};

use crate::counter::{Pace, Place, Request, Ring, Sampling, Start, sample_field};
use crate::event::{Encoding, Levels, TYPE_SOFTWARE};
use crate::host;

/// When that clock was at 0. No call reads it, so this takes one sample of a page fault of its own.
pub fn zero() -> Option<SystemTime> {
    const PAGE_FAULTS: u64 = 2;
    let sampling =
        Sampling { pace: Some(Pace::Period(1)), fields: sample_field::TIME, keeps_clock: true, ..Sampling::default() };
    let request = Request {
        sampling,
        start: Start::Running,
        ..Request::new(Encoding::new(TYPE_SOFTWARE, PAGE_FAULTS), Levels::USER)
    };
    let counter = request.open(&Place::THIS_THREAD, None).ok()?;
    let (mut ring, mut page) = (Ring::map(&counter, host::page_bytes()).ok()?, memmap2::MmapMut::map_anon(1).ok()?);
    page[0] = 1;
    std::hint::black_box(&page);
    let (now, mut time) = (SystemTime::now(), None);
    ring.drain(|kind, _, body| time = time.or(body.first_chunk().copied().filter(|_| kind == Ring::SAMPLE)));
    now.checked_sub(Duration::from_nanos(u64::from_ne_bytes(time?)))
}
