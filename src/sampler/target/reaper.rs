//! Collects the stops and exits of children and traced threads.
//!
//! To wait for any of them, the kernel goes through all of them. With thousands of threads, doing that
//! for every stop would take quadratic time, so those that are likely to have stopped are asked first.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

/// Going through this many takes no longer than asking for one.
const FEW_THREADS: usize = 64;
const MOST_LIKELY: usize = 4;
/// Going through many takes at most one part in this many of the time.
const SCAN_TIME_SHARE: u32 = 8;

pub struct Waited {
    pub id: u32,
    pub status: i32,
}

/// nix's waitpid fails on real-time signals.
pub(super) fn wait(pid: i32, options: i32) -> io::Result<Option<Waited>> {
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    let id =
        u32::try_from(unsafe { libc::waitpid(pid, &mut status, options) }).map_err(|_| io::Error::last_os_error())?;
    Ok((id != 0).then_some(Waited { id, status }))
}

pub struct Reaper {
    /// Those that SIGCHLD has named, and those that stopped last. Signals merge, so others may have stopped too.
    likely: VecDeque<u32>,
    next_scan: Instant,
    owes_scan: bool,
    has_children: bool,
}

impl Reaper {
    pub fn new() -> Self {
        Self { likely: VecDeque::new(), next_scan: Instant::now(), owes_scan: false, has_children: true }
    }

    pub fn expect(&mut self, id: u32) {
        self.likely.retain(|&other| other != id);
        self.likely.truncate(MOST_LIKELY - 1);
        self.likely.push_front(id);
    }

    /// Doesn't block. `threads` is how many are traced.
    pub fn next(&mut self, threads: usize) -> Option<Waited> {
        const OPTIONS: i32 = libc::WNOHANG | libc::__WALL;
        let is_many = threads > FEW_THREADS;
        let mut likely = self.likely.iter().rev().filter(|_| is_many);
        let mut found = likely.find_map(|&id| wait(id.cast_signed(), OPTIONS).ok()?);
        let started = Instant::now();
        self.owes_scan = found.is_some() || is_many && started < self.next_scan;
        if !self.owes_scan {
            let scanned = wait(-1, OPTIONS);
            self.has_children = scanned.is_ok();
            found = scanned.ok().flatten();
            self.owes_scan = found.is_some();
            self.next_scan =
                started + if found.is_some() { Duration::ZERO } else { started.elapsed() * SCAN_TIME_SHARE };
        }
        found.inspect(|waited| self.expect(waited.id))
    }

    /// How long until [`Reaper::next`] has to be called, even if no SIGCHLD comes.
    pub fn until_due(&self) -> Duration {
        if self.owes_scan { self.next_scan.saturating_duration_since(Instant::now()) } else { Duration::MAX }
    }

    /// Whether the last call of [`Reaper::next`] asked everyone, and found nothing.
    pub fn has_found_all(&self) -> bool {
        !self.owes_scan
    }

    /// Whether any child or traced thread was left when all were last asked.
    pub fn has_children(&self) -> bool {
        self.has_children
    }
}
