//! Overflow signals: sends each to the handler of the counter that caused it.
//!
//! A signal names its counter only by a descriptor number, here called its tag. The signal can stay
//! queued after the counter is dropped and the number is reused. So a dropped counter's tag is
//! retired, and a new counter with that descriptor number signals under another.

mod handler;
mod queue;
mod registry;
mod signals;

use std::os::fd::{AsFd, AsRawFd};

use super::{Descriptor, Error};
pub(super) use handler::Handler;
pub(super) use queue::Queue;
use registry::{Registration, Registry};
pub(super) use signals::current_thread;

/// A counter reached its period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overflow {
    /// Which counter: its position in [`Counters::counters`](crate::Counters::counters).
    pub counter: usize,
    /// The instruction that was running. Hardware events land a few instructions late.
    pub address: u64,
}

/// Delivers one counter's overflows to its handler, until [`Route::close`].
pub(super) struct Route {
    registration: Registration,
    /// The process that opened the counter.
    pid: u32,
}

impl Route {
    /// The counter must be stopped.
    pub fn open(
        descriptor: &Descriptor,
        counter: usize,
        signal: i32,
        tid: u32,
        handler: Handler,
    ) -> Result<Self, Error> {
        let mut registry = Registry::lock();
        let duplicate = registry.choose_tag(descriptor.as_fd())?;
        let tag = duplicate.as_ref().map_or(descriptor.as_fd().as_raw_fd(), AsRawFd::as_raw_fd);
        let registration = Registration { tag, signal, tid };
        registry.add(registration, counter, handler)?;
        let start_signalling = || {
            descriptor.signal_overflows(signal, tid)?;
            let Some(duplicate) = &duplicate else { return Ok(()) };
            descriptor.set_signalling(false)?;
            signals::signal_as(duplicate.as_fd())
        };
        start_signalling().inspect_err(|_| registry.remove(registration, false))?;
        Ok(Self { registration, pid: std::process::id() })
    }

    pub fn close(self, descriptor: &Descriptor) {
        // A forked child shares the kernel's counter. So the parent must stop the signals, which closing
        // its descriptor would not do, and the child must leave them on.
        let is_owner = self.pid == std::process::id();
        if is_owner {
            let _ = descriptor.set_signalling(false);
        }
        let has_never_run = descriptor.read().is_ok_and(|reading| reading.enabled_ns == 0 && !reading.is_evicted);
        Registry::lock().remove(self.registration, is_owner && !has_never_run);
    }
}
