//! Why a recording can't be set up.

use std::io;

use crate::counter;
use crate::threads::NoThread;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Counter(#[from] counter::Error),
    #[error("{rate} samples a second is over the kernel's limit of {limit} ({source_of_limit}); use {remedy}")]
    TooFast { rate: u64, limit: u64, source_of_limit: &'static str, remedy: String },
    #[error(
        "cannot lock memory for the sample buffers; raise `ulimit -l`, or wait for this user's other profilers to end"
    )]
    NoLockedMemory,
    #[error(
        "{0} can't be sampled by signal, since each stop is a context switch and may change the CPU; use --via mmap"
    )]
    NotBySignal(String),
    #[error("a signal at every page fault would make some start over for ever; use -e minor-faults, or -c 2 or more")]
    EveryFault,
    #[error("{0} has no overflow interrupt and is read by a clock; use -F and no group for it")]
    Polled(String),
    #[error("--calls needs execute breakpoints where it can't patch the code, and {0}; leave it out")]
    NoBreakpoints(String),
    #[error("cannot list the CPUs: {0}; mount /proc and /sys")]
    NoCpus(io::Error),
    #[error(transparent)]
    NoThread(NoThread),
}
