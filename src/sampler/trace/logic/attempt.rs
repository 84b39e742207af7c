//! One system call of the program's, over all the times that it has had to be made.

use super::undo::Undo;
use super::{Call, Kind, Outcome, Step, Timeout};

/// A wait that is broken sooner than this after its start loses nothing by starting anew.
const NEGLIGIBLE_NS: u64 = 1_000_000;
/// A call may have reasons of its own to fail with EINTR at once, every time.
const MOST_FUTILE_RESTARTS: u32 = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    call: Call,
    first_entered: u64,
    last_entered: u64,
    is_restarted: bool,
    /// This time it was made to fail, because it would have been broken at once.
    is_vetoed: bool,
    futile_restarts: u32,
    /// What a transfer had done when a stop cut it short. It is being made again for the rest.
    done: u64,
}

/// What is to become of a call that has returned.
pub enum Verdict {
    /// The program gets what the kernel gave.
    Stands,
    /// The kernel restarts it.
    Restarts,
    Returns(i64),
    /// The tracer has it made again.
    Again(Owed),
}

/// What a call that is set to be made again returns instead, if a signal of the program's turns out to have broken it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owed {
    Nothing,
    /// Only if a handler runs.
    ToHandler(i64),
    /// Also if the thread stops for job control.
    Always(i64),
}

impl Attempt {
    pub fn new(call: Call, now: u64) -> Self {
        let (is_restarted, is_vetoed) = (false, false);
        Self { call, first_entered: now, last_entered: now, is_restarted, is_vetoed, futile_restarts: 0, done: 0 }
    }

    pub fn entered_again(self, now: u64) -> Self {
        Self { last_entered: now, is_restarted: true, is_vetoed: false, ..self }
    }

    pub fn call(&self) -> Call {
        self.call
    }

    pub fn is_restarted(&self) -> bool {
        self.is_restarted
    }

    pub fn is_vetoed(&self) -> bool {
        self.is_vetoed
    }

    pub fn is_half_done(&self) -> bool {
        self.done > 0
    }

    /// When the call times out, and what it then returns.
    fn timeout(&self) -> Option<(u64, i64)> {
        let Kind::Waits(Timeout::After { nanoseconds, result }) = self.call.kind else { return None };
        Some((self.first_entered.saturating_add(nanoseconds), result))
    }

    /// When the tracer has to end the call, because a restart has put the kernel's own timeout off.
    pub fn deadline(&self) -> Option<u64> {
        self.timeout().filter(|_| self.last_entered - self.first_entered > NEGLIGIBLE_NS).map(|(time, _)| time)
    }

    pub fn veto(&mut self, index: usize, undo: &mut Undo, step: &mut Step<'_>) {
        self.is_vetoed = true;
        undo.set_argument(index, self.call.raw.arguments[index], u64::MAX, step);
    }

    /// For a transfer that a stop has cut short. Returns whether it can go on where it left off.
    ///
    /// This is the last resort, for a thread that wasn't followed. Only the same call is made, on the
    /// rest of the same buffer, and never under a seccomp filter, which might check the arguments.
    pub fn carry_on(&mut self, done: i64, step: &Step<'_>) -> bool {
        let can_carry_on = self.call.progress.is_some() && !step.facts.has_own_filter();
        self.done = if can_carry_on { done.cast_unsigned() } else { 0 };
        can_carry_on
    }

    /// Has the arguments leave out what is done already.
    pub fn skip_done(&self, undo: &mut Undo, step: &mut Step<'_>) {
        let Some(progress) = self.call.progress.filter(|_| self.is_half_done()) else { return };
        let own = self.call.raw.arguments;
        undo.set_argument(progress.length, own[progress.length], own[progress.length] - self.done, step);
        for &index in progress.positions {
            undo.set_argument(index, own[index], own[index].wrapping_add(self.done), step);
        }
    }

    /// What the call owes a signal of the program's, once it has been set to carry on.
    pub fn owed_part(&self) -> Owed {
        if self.is_half_done() { Owed::Always(self.done.cast_signed()) } else { Owed::Nothing }
    }

    pub fn judge(&mut self, outcome: Outcome, result: i64, step: &Step<'_>) -> Verdict {
        const INTERRUPTED: i64 = -(libc::EINTR as i64);
        let is_futile = step.now - self.last_entered < NEGLIGIBLE_NS;
        self.futile_restarts = if is_futile { self.futile_restarts + 1 } else { 0 };
        match (outcome, self.timeout()) {
            _ if self.is_vetoed => Verdict::Again(self.owed_part()),
            _ if self.is_half_done() => Verdict::Returns(self.done.cast_signed() + result.max(0)),
            (Outcome::Interrupted, Some((time, result))) if time <= step.now => Verdict::Returns(result),
            // The kernel's own restart would lose track of the deadline. One whose entry wasn't seen has none yet.
            (Outcome::Restarting, Some((time, result))) if self.last_entered < step.now => {
                if time <= step.now {
                    Verdict::Returns(result)
                } else {
                    Verdict::Again(Owed::ToHandler(INTERRUPTED))
                }
            }
            (Outcome::Interrupted, _) if self.futile_restarts < MOST_FUTILE_RESTARTS => {
                Verdict::Again(Owed::Always(INTERRUPTED))
            }
            // The filter might kill the thread for `restart_syscall`.
            (Outcome::Resuming, _) if step.facts.has_own_filter() => Verdict::Again(Owed::ToHandler(INTERRUPTED)),
            (Outcome::Completed | Outcome::Short, _) => Verdict::Stands,
            (Outcome::Interrupted | Outcome::Resuming | Outcome::Restarting, _) => Verdict::Restarts,
        }
    }
}
