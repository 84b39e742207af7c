//! Where a thread is with respect to its system calls, and how those are kept from being broken.

use super::attempt::{Attempt, Owed, Verdict};
use super::budget::CallBudget;
use super::undo::Undo;
use super::{Action, Call, Kind, Outcome, Return, Step, Timeout};

/// A thread that has made a call which a stop could harm is likely to make another.
const CALLS_AFTER_A_FRAGILE_ONE: u32 = 20_000;
/// On arm64, the return from a handler looks like a broken call unless it is followed.
const CALLS_OF_A_HANDLER: u32 = 16;
/// An unfollowed thread that was seen waiting in a transfer may still be in it when it is next seen running.
const LOOKS_AFTER_A_TRANSFER: u8 = 20;

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// It may be anywhere. It is not interrupted for this many more looks.
    Unfollowed(u8),
    /// In user code, and will stop when it enters a system call.
    BetweenCalls,
    InCall(Attempt),
    /// Set back to make its call again.
    Rewound(Attempt, Owed),
    /// Stopped for job control.
    Suspended,
}

/// How much a thread is followed. It is *exposed* if signals that it ignores are likely to come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Following {
    /// Within its budget, for a thread that nothing else stops.
    OnlyIfExposed,
    WithinBudget,
    /// And otherwise within its budget.
    AlwaysIfExposed,
    Always,
}

pub struct Follower {
    phase: Phase,
    budget: CallBudget,
    /// How long the thread had waited for CPUs when it entered its last followed call.
    queued_at_entry: u64,
    gets_ignored_signals: bool,
}

impl Follower {
    pub fn new() -> Self {
        Self { phase: Phase::Unfollowed(0), budget: CallBudget::new(), queued_at_entry: 0, gets_ignored_signals: false }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn is_following(&self) -> bool {
        !matches!(self.phase, Phase::Unfollowed(_))
    }

    /// A stop that the thread wouldn't have had without a tracer. If it was unfollowed, this puts right
    /// the call that the stop broke, and follows the thread again if it can.
    pub fn stopped_needlessly(&mut self, returning: Option<Return>, following: Following, step: &mut Step<'_>) {
        match (self.phase, returning) {
            // A call that job control broke stays broken, as it would without us.
            (Phase::Suspended, _) => self.phase = Phase::BetweenCalls,
            (Phase::Unfollowed(_), None) => self.follow_if_wanted(following, step),
            (Phase::Unfollowed(_), Some(returning @ Return { call, outcome, result })) => {
                self.note_call(call, following);
                if !self.finish_if_short(returning, step) {
                    self.settle(Attempt::new(call, step.now), outcome, result, following, step);
                }
            }
            _ => {}
        }
    }

    /// For a call that a needless stop has ended. Returns whether it is a transfer that now goes on.
    pub fn finish_if_short(&mut self, Return { call, outcome, result }: Return, step: &mut Step<'_>) -> bool {
        if outcome != Outcome::Short {
            return false;
        }
        self.budget.grant(u32::MAX);
        let mut attempt = Attempt::new(call, step.now);
        let goes_on = attempt.carry_on(result, step);
        match goes_on {
            true => self.rewind(attempt, attempt.owed_part(), step),
            false => step.act(Action::ReportShortTransfer),
        }
        goes_on
    }

    pub fn note_ignored_signal(&mut self) {
        self.gets_ignored_signals = true;
    }

    /// A signal is being delivered that has an effect without a tracer too.
    pub fn signalled(&mut self, returning: Option<Return>, is_caught: bool, step: &mut Step<'_>) {
        let has_broken_call = returning.is_some_and(|returning| returning.outcome != Outcome::Completed);
        if has_broken_call || matches!(self.phase, Phase::Rewound(..)) {
            self.pay_owed(is_caught, step);
            self.budget.grant(CALLS_OF_A_HANDLER);
            self.phase = Phase::BetweenCalls;
        }
    }

    pub fn suspend(&mut self, step: &mut Step<'_>) {
        self.pay_owed(false, step);
        self.phase = Phase::Suspended;
    }

    fn pay_owed(&self, is_handled: bool, step: &mut Step<'_>) {
        match self.phase {
            Phase::Rewound(_, Owed::Always(result)) => step.act(Action::CancelRewind(result)),
            Phase::Rewound(_, Owed::ToHandler(result)) if is_handled => step.act(Action::CancelRewind(result)),
            _ => {}
        }
    }

    /// `veto` is the argument that makes the call fail, if it has to be put off until after another stop.
    pub fn enter(
        &mut self,
        call: Call,
        veto: Option<usize>,
        following: Following,
        undo: &mut Undo,
        step: &mut Step<'_>,
    ) {
        let mut attempt = match self.phase {
            Phase::Rewound(attempt, _) => attempt.entered_again(step.now),
            _ => Attempt::new(call, step.now),
        };
        self.queued_at_entry = step.facts.usage().queued_ns;
        // The program would otherwise begin with its budget spent.
        if !step.facts.is_loading() {
            self.budget.charge(step.own_time());
        }
        self.note_call(call, following);
        attempt.skip_done(undo, step);
        if let Some(index) = veto {
            attempt.veto(index, undo, step);
        } else if self.needs_ignored_signals_blocked(&attempt, step) {
            let state = step.signals();
            undo.set_mask(state.blocked, state.blocked | state.ignored(), step);
        }
        self.phase = Phase::InCall(attempt);
    }

    /// They are blocked for the length of a call that a restart couldn't hide them from.
    fn needs_ignored_signals_blocked(&self, attempt: &Attempt, step: &Step<'_>) -> bool {
        match attempt.call().kind {
            Kind::Transfers { .. } => true,
            Kind::Waits(Timeout::Unknown) => self.expects_ignored_signals(step),
            Kind::Resumes => self.expects_ignored_signals(step) && step.facts.has_own_filter(),
            // It has turned out to be a wait.
            Kind::Other => attempt.is_restarted() && self.gets_ignored_signals,
            Kind::Restarts | Kind::Waits(_) | Kind::SetsSignals => false,
        }
    }

    fn expects_ignored_signals(&self, step: &Step<'_>) -> bool {
        self.gets_ignored_signals || step.facts.has_children()
    }

    /// Keeps following a thread whose kind of calls could come to harm otherwise.
    fn note_call(&mut self, call: Call, following: Following) {
        let is_fragile = match call.kind {
            // No stop is forced on such a thread, and after an ignored signal this transfer can go on.
            _ if following == Following::AlwaysIfExposed && call.progress.is_some() => false,
            Kind::Transfers { is_large: true } => true,
            kind => following == Following::AlwaysIfExposed && (kind.can_return_early() || kind == Kind::SetsSignals),
        };
        if is_fragile {
            self.budget.grant(CALLS_AFTER_A_FRAGILE_ONE);
        }
    }

    pub fn exit(&mut self, outcome: Outcome, result: i64, following: Following, step: &mut Step<'_>) {
        let Phase::InCall(attempt) = self.phase else { return };
        // After a call that waits, the thread would have had to queue without us too.
        if matches!(attempt.call().kind, Kind::Other | Kind::SetsSignals) && !step.facts.is_loading() {
            self.budget.charge_delay(step.facts.usage().queued_ns.saturating_sub(self.queued_at_entry));
        }
        self.settle(attempt, outcome, result, following, step);
        // Another thread may have taken the signal that broke it again, and then no stop shows that here.
        let is_broken_again = attempt.is_restarted() && !attempt.is_vetoed() && outcome.was_waiting();
        self.gets_ignored_signals |= is_broken_again;
    }

    /// Makes the call again if it was broken. Should a signal of the program's be the cause, that is the next stop.
    fn settle(
        &mut self,
        mut attempt: Attempt,
        outcome: Outcome,
        result: i64,
        following: Following,
        step: &mut Step<'_>,
    ) {
        // Staying with a call that restarts also lets a slow fork finish, which starts over at every stop.
        self.phase = Phase::BetweenCalls;
        match attempt.judge(outcome, result, step) {
            Verdict::Stands => self.follow_if_wanted(following, step),
            Verdict::Restarts => {}
            Verdict::Returns(result) => step.act(Action::SetResult(result)),
            Verdict::Again(owed) => self.rewind(attempt, owed, step),
        }
    }

    fn rewind(&mut self, attempt: Attempt, owed: Owed, step: &mut Step<'_>) {
        step.act(Action::Rewind(attempt.call().raw));
        self.phase = Phase::Rewound(attempt, owed);
    }

    /// For a thread that is stopped outside any call.
    fn follow_if_wanted(&mut self, following: Following, step: &Step<'_>) {
        let is_within_budget = self.budget.allows(step.own_time());
        let is_wanted = step.facts.needs_every_call()
            || match following {
                Following::OnlyIfExposed => is_within_budget && self.expects_ignored_signals(step),
                Following::WithinBudget => is_within_budget,
                Following::AlwaysIfExposed => is_within_budget || self.expects_ignored_signals(step),
                Following::Always => true,
            };
        self.phase = if is_wanted { Phase::BetweenCalls } else { Phase::Unfollowed(0) };
    }

    /// A look has found the unfollowed thread blocked in a call of this kind.
    pub fn saw_waiting(&mut self, kind: Kind) {
        let is_in_transfer = matches!(kind, Kind::Transfers { .. });
        self.phase = Phase::Unfollowed(if is_in_transfer { LOOKS_AFTER_A_TRANSFER } else { 0 });
        if is_in_transfer {
            self.budget.grant(CALLS_AFTER_A_FRAGILE_ONE);
        }
    }

    /// A look has found it running. Returns whether it may be interrupted for a sample.
    pub fn saw_running(&mut self, step: &Step<'_>) -> bool {
        match &mut self.phase {
            Phase::Unfollowed(0) => !step.policy.is_unasked(),
            Phase::Unfollowed(spared_looks) => {
                *spared_looks -= 1;
                false
            }
            phase => matches!(phase, Phase::BetweenCalls),
        }
    }
}
