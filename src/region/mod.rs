//! The marks that a program makes around its regions.

pub(crate) mod log;
pub(crate) mod system;
mod writer;

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

/// A named part of a thread's work, which lasts until this is dropped.
///
/// ```
/// # fn solve() {}
/// let _region = pmcprof::Region::begin("solve");
/// solve();
/// ```
///
/// `pmcprof report --by region` and `--region solve` then divide the program's profile, and `pmcprof stat --by region`
/// counts each region's events. Regions nest, also with those of `pmcprof/region.h`, so drop the innermost first. They
/// belong to their thread: don't hold one across an `.await`.
///
/// The first one in a process reads a file in /proc, to see whether pmcprof is recording. If it isn't, each later one
/// only tests a word.
#[must_use = "the region ends when this is dropped; bind it, as in `let _region = ...`"]
#[derive(Debug)]
pub struct Region(PhantomData<*const ()>);

impl Region {
    /// The name is copied, up to 238 bytes.
    #[inline]
    pub fn begin(name: &str) -> Self {
        mark(Some(name));
        Self(PhantomData)
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        mark(None);
    }
}

#[inline]
fn mark(name: Option<&str>) {
    // The compiler must not move the region's reads and writes across a mark.
    compiler_fence(SeqCst);
    if writer::SWITCH.offer.load(Relaxed) != log::Switch::IDLE {
        writer::mark(name);
    }
    compiler_fence(SeqCst);
}
