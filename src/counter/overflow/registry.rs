//! Which tags and signals are in use, and what each signal did before.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::handler::{self, Handler};
use super::signals::{self, Action};
use crate::counter::Error;

/// A tag is a descriptor number, so this stays well below the usual `ulimit -n` of 1024.
const MOST_RETIRED: usize = 512;

/// A counter that sends `signal` to thread `tid`, with `tag` in `si_fd`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Registration {
    pub tag: i32,
    pub signal: i32,
    pub tid: u32,
}

/// A dropped counter whose signals may not all have been handled.
struct Retired {
    registration: Registration,
    /// If not, another thread can at most have been entering the handler with one.
    was_queued: bool,
}

pub struct Registry {
    open: Vec<Registration>,
    /// Oldest first.
    retired: Vec<Retired>,
    /// For each signal in use, the action that we replaced.
    previous_actions: BTreeMap<i32, Action>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { open: Vec::new(), retired: Vec::new(), previous_actions: BTreeMap::new() });

impl Registry {
    pub fn lock() -> MutexGuard<'static, Self> {
        static IS_PREPARED: AtomicBool = AtomicBool::new(false);
        if !IS_PREPARED.swap(true, SeqCst) {
            signals::around_fork(lock_for_fork, unlock_after_fork, unlock_in_child);
        }
        REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A duplicate of `fd` whose number is a free tag, or `None` if `fd`'s own number is one.
    pub fn choose_tag(&mut self, fd: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
        let this_thread = signals::current_thread();
        self.retired.retain(|Retired { registration: old, .. }| {
            old.tid != this_thread || signals::may_be_queued(old.signal, old.tid)
        });
        loop {
            if self.retired.len() < MOST_RETIRED
                && let Some(duplicate) = self.find_free_tag(fd)
            {
                return Ok(duplicate);
            }
            if self.retired.is_empty() {
                return Err(io::Error::other("too many open files for the counters; raise `ulimit -n`"));
            }
            self.free_older_tags();
        }
    }

    fn find_free_tag(&self, fd: BorrowedFd<'_>) -> Option<Option<OwnedFd>> {
        let all = self.open.iter().chain(self.retired.iter().map(|retired| &retired.registration));
        let taken: BTreeSet<_> = all.map(|registration| registration.tag).collect();
        if !taken.contains(&fd.as_raw_fd()) {
            return Some(None);
        }
        let mut lowest = fd.as_raw_fd();
        loop {
            let duplicate = signals::duplicate(fd, (lowest..).find(|tag| !taken.contains(tag))?)?;
            lowest = duplicate.as_raw_fd();
            if !taken.contains(&lowest) {
                return Some(Some(duplicate));
            }
        }
    }

    /// Frees the older half of the retired tags. A thread that still has their signal queued has kept
    /// it blocked all this time, and only discarding the queue makes the tags safe to use.
    fn free_older_tags(&mut self) {
        for Retired { registration: old, was_queued } in self.retired.drain(..self.retired.len().div_ceil(2)) {
            if was_queued && signals::may_be_queued(old.signal, old.tid) {
                signals::discard_queued(old.signal, &Action::ours());
            }
        }
    }

    pub fn add(&mut self, new: Registration, counter: usize, handler: Handler) -> Result<(), Error> {
        handler::add(new.tag, counter, handler)?;
        let replaced = signals::take_over(new.signal).inspect_err(|_| handler::remove(new.tag))?;
        if !replaced.is_ours() {
            self.previous_actions.insert(new.signal, replaced);
        }
        self.open.push(new);
        Ok(())
    }

    /// The counter must have stopped sending signals to this process.
    pub fn remove(&mut self, old: Registration, may_have_signalled: bool) {
        handler::remove(old.tag);
        self.open.retain(|other| *other != old);
        if !self.open.iter().any(|other| other.signal == old.signal)
            && let Some(previous) = self.previous_actions.remove(&old.signal)
        {
            signals::discard_queued(old.signal, &previous);
        }
        if may_have_signalled {
            self.retired.push(Retired { registration: old, was_queued: signals::may_be_queued(old.signal, old.tid) });
        }
    }
}

thread_local! {
    /// A child that inherited the lock from another thread could never take it. So the forking thread holds it.
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<MutexGuard<'static, Registry>>>> = const { Cell::new(None) };
}

extern "C" fn lock_for_fork() {
    HELD_FOR_FORK.set(Some(ManuallyDrop::new(Registry::lock())));
}

extern "C" fn unlock_after_fork() {
    drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn unlock_in_child() {
    handler::forget_users();
    unlock_after_fork();
}
