//! Gets a thread that was stopped on a breakpoint of `--calls` past it.
//!
//! After a hit, arm64's kernel turns the thread's breakpoints off until it has stepped over the
//! instruction. An ordinary resume cancels that step, and no later call would be counted.

use super::thread::Thread;
use super::{Tracer, ptrace};
use crate::sampler::arch::Context;

/// The codes of the SIGTRAP after a step, and of that at the start of a handler which it led into.
const STEP_IS_DONE: i32 = libc::TRAP_TRACE;
const STEP_ENTERED_HANDLER: i32 = libc::SIGTRAP;

impl Thread {
    /// Whether this stop is for a step of ours. `is_stepping` then says if the step is still to come.
    pub(super) fn take_step_trap(&mut self, signal: i32, event: i32) -> bool {
        let was_stepping = std::mem::take(&mut self.is_stepping);
        let code = (was_stepping && signal == libc::SIGTRAP && event == 0)
            .then(|| ptrace::SignalInfo::read(self.task.tid).map(|info| info.code()));
        self.is_stepping = code == Some(Some(STEP_ENTERED_HANDLER));
        self.is_stepping || code == Some(Some(STEP_IS_DONE))
    }
}

impl Tracer {
    pub(super) fn is_on_breakpoint(&self, thread: &Thread) -> bool {
        let pc = || Context::read(thread.task.tid).ok().map(|context| context.registers().0);
        cfg!(target_arch = "aarch64")
            && self.calls.as_ref().is_some_and(|calls| pc().is_some_and(|pc| calls.breaks_at(pc)))
    }
}
