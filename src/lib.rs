//! Performance counters for Linux, from inside your own program.
//!
//! ```
//! # fn work() -> usize { std::hint::black_box(vec![1_u8; 1 << 20]).len() }
//! let mut counters = pmcprof::Counters::open(["page-faults", "task-clock"])?; // this thread, stopped
//! let (result, counts) = counters.measure(|| work())?;
//! let faults: Option<u64> = counts.get("page-faults");
//! # assert!(faults > Some(0));
//! # Ok::<(), pmcprof::Error>(())
//! ```
//!
//! Events are spelled as for the `pmcprof` command: `cycles:u`, `{instructions,branches}`,
//! `l1d.replacement`, `mem:0x404028:w`, `page-faults:period=100`. [`Builder`] attaches counters to
//! another thread, a process or a CPU, and delivers overflows, to a handler or a [`Histogram`].
//! [`Event`] and [`Catalogue`] say what there is to count. A [`Region`] marks a part of the program
//! for the `pmcprof` command.
//!
//! Depend on this crate with `default-features = false`, which leaves the profiler out. The
//! library never prints and never exits.

// The profiler uses more of these five than the library does.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod counter;
mod event;
mod gmon;
mod host;
mod region;

pub use counter::{Builder, Count, Counter, Counters, Counts, Error, Histogram, Mode, Overflow};
pub use event::{Catalogue, Event, EventError, Found, ListedEvent, UnitMask, list_events};
pub use region::Region;

#[cfg(feature = "cli")]
mod address;
#[cfg(feature = "cli")]
mod calls;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod fleet;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub mod fuzzing;
#[cfg(feature = "cli")]
mod import;
#[cfg(feature = "cli")]
mod marks;
#[cfg(feature = "cli")]
mod pprof;
#[cfg(feature = "cli")]
mod profile;
#[cfg(feature = "cli")]
mod record;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod sampler;
#[cfg(feature = "cli")]
mod self_test;
#[cfg(feature = "cli")]
mod sets;
#[cfg(feature = "cli")]
mod stat;
#[cfg(feature = "cli")]
mod symbolize;
#[cfg(feature = "cli")]
mod threads;
#[cfg(feature = "cli")]
mod unwind;

/// The allocator of the `pmcprof` binary. It is not part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::Allocator as __Allocator;
/// The body of the `pmcprof` binary. It is not part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as __command_line;
