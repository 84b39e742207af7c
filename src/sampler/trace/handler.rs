//! Keeps a call that a signal handler broke from being repaired.
//!
//! On arm64, a thread that is stopped as its handler returns looks just like one whose call the stop
//! broke, and a repair would swallow an EINTR that the program is owed. So its system calls are
//! followed until it has made one after the handler.

use super::ptrace;
use crate::sampler::arch::{self, Context};

/// A handler that jumps away never returns.
const MOST_CALLS: u32 = 1000;

pub struct InHandler {
    /// That of the broken call.
    stack_pointer: u64,
    calls_left: u32,
}

impl InHandler {
    /// For a thread that is about to get a signal that it catches.
    pub fn enter(context: &Context) -> Option<Self> {
        (!arch::TELLS_RETURN_FROM_HANDLER)
            .then(|| Self { stack_pointer: context.stack_pointer(), calls_left: MOST_CALLS })
    }

    pub fn may_have_broken(&self, context: &Context) -> bool {
        context.stack_pointer() == self.stack_pointer
    }

    /// Handles the entry to or the return from a call. `None` once the handler is over.
    pub fn advance(self, tid: u32) -> Option<Self> {
        let stop = ptrace::system_call_stop(tid).ok()?;
        match stop.entered {
            None => Some(self),
            Some(_) if stop.stack_pointer == self.stack_pointer => None,
            Some((number, _)) if number == libc::SYS_rt_sigreturn as u64 => Some(Self { calls_left: 0, ..self }),
            Some(_) => Some(Self { calls_left: self.calls_left.checked_sub(1)?, ..self }),
        }
    }
}
