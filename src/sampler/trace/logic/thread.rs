//! One traced thread: its phase, and how each event changes that.

use super::budget::{CallBudget, StopBudget};
use super::looks::{Need, Pace};
use super::signals::bit;
use super::undo::Undo;
use super::{
    Action, Arming, Call, Event, Kind, Look, Moment, Outcome, Pacing, Reason, Release, Resume, Return, SignalInfo,
    SignalState, Step, Stop, Timeout, overflow_signal,
};
use crate::host::RunState;
use crate::sampler::stream::Task;

/// A thread that has made a call which a stop could harm is likely to make another.
const CALLS_AFTER_A_FRAGILE_ONE: u32 = 20_000;
/// On arm64, the return from a handler looks like a broken call unless it is followed.
const CALLS_OF_A_HANDLER: u32 = 16;
/// An unfollowed thread that was seen waiting in a transfer may still be in it when it is next seen running.
const LOOKS_AFTER_A_TRANSFER: u8 = 20;
/// A wait that is broken sooner than this after its start loses nothing by starting anew.
const NEGLIGIBLE_NS: u64 = 1_000_000;
/// A call may have reasons of its own to fail with EINTR at once, every time.
const MOST_FUTILE_RESTARTS: u32 = 1000;

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// It may be anywhere. It is not interrupted for `spared_looks` more looks.
    Unfollowed {
        spared_looks: u8,
    },
    /// In user code, and will stop when it enters a system call.
    BetweenCalls,
    InCall(Attempt),
    /// Set back to make its call again.
    Rewound(Attempt, Owed),
    /// Stopped for job control.
    Suspended,
}

/// One call of the program's, over all the times that it has had to be made.
#[derive(Clone, Copy, Debug)]
struct Attempt {
    call: Call,
    first_entered: u64,
    last_entered: u64,
    /// This time it was made to fail, because it would have been broken at once.
    is_vetoed: bool,
    is_restarted: bool,
    futile_restarts: u32,
}

/// What a rewound call would have done without a tracer, if a signal of the program's turns out to have broken it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owed {
    Nothing,
    FailureIfHandled,
    Failure,
}

/// What stops the thread for a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trigger {
    Unsampled,
    Looks,
    Signal(i32),
}

/// For a thread that blocks every other signal, this is the one way to a first stop that is sure to be in user
/// code. It is followed from there on, because a SIGSTOP that outlived pmcprof would stop the program.
const FIRST_STOP: Trigger = Trigger::Signal(libc::SIGSTOP);

pub struct Thread {
    task: Task,
    phase: Phase,
    trigger: Trigger,
    /// What its counters were last told.
    arming: Option<Arming>,
    undo: Undo,
    release: Option<Release>,
    /// It has been asked to stop, and hasn't yet.
    is_interrupted: bool,
    gets_ignored_signals: bool,
    /// Signals of ours that may be pending behind its mask.
    stuck_signals: u64,
    /// Signals that were forwarded to it, as they were first sent.
    expected: Vec<SignalInfo>,
    calls: CallBudget,
    stops: StopBudget,
}

impl Attempt {
    fn new(call: Call, now: u64) -> Self {
        Self { call, first_entered: now, last_entered: now, is_vetoed: false, is_restarted: false, futile_restarts: 0 }
    }

    /// When the call times out, and what it then returns.
    fn timeout(&self) -> Option<(u64, i64)> {
        let Kind::Waits(Timeout::After { nanoseconds, result }) = self.call.kind else { return None };
        Some((self.first_entered.saturating_add(nanoseconds), result))
    }

    /// When the tracer has to end the call, because a restart has put the kernel's own timeout off.
    fn deadline(&self) -> Option<u64> {
        self.timeout().filter(|_| self.last_entered - self.first_entered > NEGLIGIBLE_NS).map(|(time, _)| time)
    }
}

impl Thread {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            phase: Phase::Unfollowed { spared_looks: 0 },
            trigger: Trigger::Unsampled,
            arming: None,
            undo: Undo::default(),
            release: None,
            is_interrupted: false,
            gets_ignored_signals: false,
            stuck_signals: 0,
            expected: Vec::new(),
            calls: CallBudget::default(),
            stops: StopBudget::default(),
        }
    }

    pub fn task(&self) -> Task {
        self.task
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.phase, Phase::Suspended)
    }

    /// When it needs a look, for its wait to be ended.
    pub fn deadline(&self) -> Option<u64> {
        let Phase::InCall(attempt) = self.phase else { return None };
        attempt.deadline().filter(|_| !self.is_interrupted)
    }

    /// Whether the tracer could end now. A thread that it leaves at the entry to a call would find that call broken.
    pub fn can_be_left(&self) -> bool {
        let is_safe = match self.phase {
            Phase::Unfollowed { .. } | Phase::Suspended => true,
            Phase::InCall(attempt) => !self.awaits_deadline(&attempt),
            Phase::BetweenCalls | Phase::Rewound(..) => false,
        };
        is_safe && self.is_unaltered() && !self.is_interrupted
    }

    pub fn handle(&mut self, event: Event, step: &mut Step<'_>) -> Need {
        let mut need = Need::NextTick;
        match event {
            Event::Stopped(stop) => return self.stopped(stop, step),
            Event::Looked(look) => need = Need::Again(self.looked(look, step)),
            Event::StartSampling => {
                self.trigger = Trigger::Looks;
                self.review_signals(step);
            }
            Event::GiveUp(reason) => self.give_up(reason, step),
            Event::Follow => self.interrupt(step),
            Event::Release(release) => {
                self.release = Some(release);
                if self.trigger == FIRST_STOP {
                    self.review_signals(step);
                }
            }
            Event::ExpectSignal(info) => self.expected.push(info),
        }
        self.arm(step);
        self.hasten_release(step);
        need
    }

    fn stopped(&mut self, stop: Stop, step: &mut Step<'_>) -> Need {
        self.undo.replay(step);
        // Any stop uses up a request to stop.
        let was_interrupted = std::mem::take(&mut self.is_interrupted);
        if was_interrupted && self.trigger == Trigger::Looks && !matches!(self.phase, Phase::InCall(_)) {
            let returning = match stop {
                Stop::Requested(returning) | Stop::Signal { returning, .. } => returning,
                _ => None,
            };
            step.act(Action::Sample(Moment::Interrupted(returning.map(|returning| returning.outcome))));
        }
        let (mut signal, mut need) = (0, Need::Unchanged);
        match stop {
            Stop::Requested(returning) => self.requested(returning, was_interrupted, step),
            Stop::Overflow { signal, fd, returning } => {
                self.stuck_signals &= !bit(signal);
                if self.trigger == Trigger::Signal(signal) {
                    step.act(Action::Sample(Moment::Overflow(fd)));
                    need = Need::Now;
                }
                self.stopped_needlessly(returning, true, step);
            }
            Stop::Signal { info, was_forwarded: None, .. } if self.should_forward(info, step) => {
                step.act(Action::Forward(info));
                return need;
            }
            Stop::Signal { returning, was_forwarded: Some(true), .. } => {
                self.stopped_needlessly(returning, false, step)
            }
            Stop::Signal { info, returning, .. } => {
                signal = info.signal();
                self.signalled(info, returning, step);
            }
            Stop::JobControl => {
                self.settle_rewind(false, step);
                self.phase = Phase::Suspended;
            }
            Stop::CallEntry(call) => self.enter_call(call, was_interrupted, step),
            Stop::CallExit(outcome) => {
                self.exit_call(outcome, was_interrupted, step);
                // While it waited, it was looked at seldom or never.
                need = if self.trigger == Trigger::Unsampled { need } else { Need::NextTick };
            }
            Stop::Passing => {}
        }
        if self.trigger == FIRST_STOP {
            self.phase = if let Phase::Unfollowed { .. } = self.phase { Phase::BetweenCalls } else { self.phase };
            self.review_signals(step);
        }
        let is_overhead = matches!(stop, Stop::CallEntry(_) | Stop::CallExit(_) | Stop::Signal { .. });
        if is_overhead && step.policy.is_unasked() && self.stops.charge(step.now, step.facts.usage().cpu_ns) {
            self.give_up(Reason::Costly, step);
        }
        self.resume(signal, step);
        need
    }

    fn is_unaltered(&self) -> bool {
        self.undo.is_empty() && self.trigger != FIRST_STOP && self.stuck_signals & bit(libc::SIGSTOP) == 0
    }

    /// A forwarded signal is waited for, unless that could hold up the end.
    fn is_leaving(&self) -> bool {
        self.release.is_some_and(|release| release != Release::AtNextStop || self.expected.is_empty())
    }

    fn resume(&mut self, signal: i32, step: &mut Step<'_>) {
        let may_detach = match self.phase {
            // Detaching would break the call that it is entering.
            Phase::InCall(_) => false,
            Phase::Rewound(attempt, _) => !self.awaits_deadline(&Attempt { last_entered: step.now, ..attempt }),
            _ => true,
        };
        if self.is_leaving() && may_detach && self.is_unaltered() {
            return step.act(Action::Detach { signal });
        }
        self.arm(step);
        let how = match self.phase {
            Phase::Unfollowed { .. } => Resume::Freely,
            Phase::Suspended => Resume::Listen,
            Phase::BetweenCalls | Phase::InCall(_) | Phase::Rewound(..) => Resume::UntilSystemCall,
        };
        step.act(Action::Resume { how, signal });
    }

    fn requested(&mut self, returning: Option<Return>, was_interrupted: bool, step: &mut Step<'_>) {
        if self.is_suspended() {
            // A call that job control broke stays broken, as it would without us.
            self.phase = Phase::BetweenCalls;
        }
        self.stopped_needlessly(returning, was_interrupted, step);
        let Some(state) = self.review_signals(step) else { return };
        // A call such as ppoll may have a mask of its own in place until the thread is back in user code.
        let is_in_user_code = returning.is_none_or(|returning| !returning.outcome.was_waiting());
        if is_in_user_code && !matches!(self.phase, Phase::Rewound(..)) {
            // Lets a stuck signal through to be swallowed, before the program finds it with sigwait.
            self.undo.set_mask(state.blocked, state.blocked & !self.stuck_signals, step);
        }
    }

    /// A stop that the thread wouldn't have had without a tracer. If it was unfollowed, this puts right
    /// the call that the stop broke, and follows the thread again if it can.
    fn stopped_needlessly(&mut self, returning: Option<Return>, is_ours: bool, step: &mut Step<'_>) {
        let Phase::Unfollowed { .. } = self.phase else { return };
        let Some(Return { call, outcome }) = returning else { return self.follow_if_wanted(step) };
        self.note_call(call, step);
        if outcome == Outcome::Short {
            self.calls.grant(u32::MAX);
            step.act(Action::ReportShortTransfer);
        }
        self.after_call(Attempt::new(call, step.now), outcome, is_ours, step);
    }

    /// A thread that leaves a stop takes any signal that is pending for its process, even one for which
    /// the kernel has woken the first thread. Programs count on that thread to get it.
    fn should_forward(&self, info: SignalInfo, step: &Step<'_>) -> bool {
        let can_take = |first: SignalState| first.caught & !first.blocked & !first.pending & bit(info.signal()) != 0;
        self.task.tid != self.task.pid
            && info.is_for_first_thread()
            && step.facts.signals(self.task.pid).is_some_and(can_take)
    }

    /// A signal of the program's own is about to be delivered.
    fn signalled(&mut self, info: SignalInfo, returning: Option<Return>, step: &mut Step<'_>) {
        let (signal, state) = (bit(info.signal()), step.signals());
        self.stuck_signals &= !signal;
        if let Some(index) = self.expected.iter().position(|sent| sent.signal() == info.signal()) {
            let sent = self.expected.remove(index);
            if info.code() == libc::SI_TKILL {
                step.act(Action::SetSignalInfo(sent));
            }
        }
        if (state.ignored() | state.blocked) & signal != 0 {
            self.gets_ignored_signals = true;
            return self.stopped_needlessly(returning, false, step);
        }
        let has_broken_call = returning.is_some_and(|returning| returning.outcome != Outcome::Completed);
        if has_broken_call || matches!(self.phase, Phase::Rewound(..)) {
            self.settle_rewind(state.caught & signal != 0, step);
            self.calls.grant(CALLS_OF_A_HANDLER);
            self.phase = Phase::BetweenCalls;
        }
    }

    /// A signal or job control has turned out to break the call that was rewound, as it would without us.
    fn settle_rewind(&self, is_handled: bool, step: &mut Step<'_>) {
        if let Phase::Rewound(_, owed) = self.phase
            && (owed == Owed::Failure || owed == Owed::FailureIfHandled && is_handled)
        {
            step.act(Action::CancelRewind);
        }
    }

    fn enter_call(&mut self, call: Call, was_interrupted: bool, step: &mut Step<'_>) {
        let mut attempt = match self.phase {
            Phase::Rewound(attempt, _) => Attempt { last_entered: step.now, is_restarted: true, ..attempt },
            _ => Attempt::new(call, step.now),
        };
        self.calls.charge(step.own_time());
        self.note_call(call, step);
        // A vetoed call ends at once, with a stop at which the thread can also be let go.
        // One that sets signals can't be broken, but could hide a pending one of ours.
        let is_exposed = call.kind != Kind::SetsSignals || matches!(self.trigger, Trigger::Signal(_));
        let veto = call
            .veto_argument
            .filter(|_| is_exposed && (was_interrupted || self.is_leaving() || self.has_needless_signal(step)));
        attempt.is_vetoed = veto.is_some();
        if let Some(index) = veto {
            self.undo.set_argument(index, call.raw.arguments[index], u64::MAX, step);
        } else if self.needs_shield(&attempt, step) {
            let state = step.signals();
            self.undo.set_mask(state.blocked, state.blocked | state.ignored(), step);
        }
        self.phase = Phase::InCall(attempt);
    }

    /// Whether a signal is pending that would break a call, and without a tracer none would be.
    fn has_needless_signal(&self, step: &Step<'_>) -> bool {
        let state = step.signals();
        let ours = self.stuck_signals | if let Trigger::Signal(signal) = self.trigger { bit(signal) } else { 0 };
        state.deliverable() != 0 && state.deliverable() & !state.ignored() & !ours == 0
    }

    /// Whether to block the signals that the program ignores during a call, since a restart couldn't hide them.
    fn needs_shield(&self, attempt: &Attempt, step: &Step<'_>) -> bool {
        match attempt.call.kind {
            Kind::Transfers { .. } => true,
            Kind::Waits(Timeout::Unknown) => self.expects_ignored_signals(step),
            Kind::Restarts => attempt.is_restarted && self.gets_ignored_signals,
            _ => false,
        }
    }

    fn expects_ignored_signals(&self, step: &Step<'_>) -> bool {
        self.gets_ignored_signals || step.facts.has_children()
    }

    /// Keeps following a thread whose kind of calls could come to harm otherwise.
    fn note_call(&mut self, call: Call, step: &Step<'_>) {
        let is_fragile = match call.kind {
            Kind::Transfers { is_large: true } => true,
            kind => step.policy.is_unasked() && (kind.can_return_early() || kind == Kind::SetsSignals),
        };
        if is_fragile {
            self.calls.grant(CALLS_AFTER_A_FRAGILE_ONE);
        }
    }

    fn exit_call(&mut self, outcome: Outcome, was_interrupted: bool, step: &mut Step<'_>) {
        // An exec, or a call that a new thread was born in, has no entry.
        let Phase::InCall(attempt) = self.phase else { return };
        if self.trigger != Trigger::Unsampled {
            step.act(Action::Sample(Moment::CallEnd));
        }
        if was_interrupted && outcome == Outcome::Short {
            step.act(Action::ReportShortTransfer);
        }
        self.after_call(attempt, outcome, was_interrupted, step);
        if attempt.call.kind == Kind::SetsSignals {
            self.review_signals(step);
        }
    }

    /// Makes the call again if it was broken. Should a signal of the program's be the cause, that is the next stop.
    fn after_call(&mut self, mut attempt: Attempt, outcome: Outcome, is_ours: bool, step: &mut Step<'_>) {
        let is_futile = step.now - attempt.last_entered < NEGLIGIBLE_NS;
        attempt.futile_restarts = if is_futile { attempt.futile_restarts + 1 } else { 0 };
        self.phase = Phase::BetweenCalls;
        let owed = match (outcome, attempt.timeout()) {
            _ if attempt.is_vetoed => Owed::Nothing,
            (Outcome::Interrupted, Some((time, result))) if time <= step.now => {
                return step.act(Action::SetResult(result));
            }
            (Outcome::Interrupted, _) if attempt.futile_restarts < MOST_FUTILE_RESTARTS => Owed::Failure,
            (Outcome::Resuming, _) if step.facts.has_own_filter() => Owed::FailureIfHandled,
            (Outcome::Completed | Outcome::Short, _) => return self.follow_if_wanted(step),
            // Staying with it also lets a slow fork finish, which starts over at every stop.
            _ => return,
        };
        // Another thread may have taken the signal that broke the call, and then no stop shows it here.
        self.gets_ignored_signals |= !is_ours && attempt.is_restarted;
        step.act(Action::Rewind(attempt.call.raw));
        self.phase = Phase::Rewound(attempt, owed);
    }

    /// For a thread that is stopped outside any call.
    fn follow_if_wanted(&mut self, step: &Step<'_>) {
        let Step { policy, facts, .. } = step;
        let is_unasked = policy.is_unasked() && self.trigger != Trigger::Unsampled;
        let is_wanted = self.calls.allows(step.own_time())
            || policy.counts_in_kernel
            || facts.needs_every_call()
            || is_unasked && (self.trigger == Trigger::Looks || self.expects_ignored_signals(step));
        self.phase = if is_wanted { Phase::BetweenCalls } else { Phase::Unfollowed { spared_looks: 0 } };
    }

    fn looked(&mut self, look: Look, step: &mut Step<'_>) -> Option<Pace> {
        if self.deadline().is_some_and(|deadline| deadline <= step.now) {
            self.interrupt(step);
        }
        let shows_own_mask =
            self.undo.is_empty() && matches!(self.phase, Phase::Unfollowed { .. } | Phase::BetweenCalls);
        if look.state == RunState::Runnable && shows_own_mask {
            self.choose_trigger(look.blocked_or_caught, step);
        }
        if let Phase::Unfollowed { .. } = self.phase {
            self.looked_at_unfollowed(look, step);
        }
        if self.trigger == Trigger::Unsampled || !step.facts.is_sampling() {
            return self.release.map(|_| Pace::Idle);
        }
        let by_looks = self.trigger == Trigger::Looks;
        match (look.state, &mut self.phase) {
            (RunState::Blocked, _) | (RunState::Held, Phase::Suspended) => {
                step.act(Action::Sample(Moment::Blocked));
                // The end of a followed call is a stop, so only elapsed time needs looks until then.
                let is_awaited = matches!(self.phase, Phase::InCall(_)) && step.policy.pacing != Pacing::Wall;
                return (!is_awaited || self.release.is_some()).then_some(Pace::Idle);
            }
            (RunState::Held, _) => step.act(Action::Sample(Moment::Held)),
            (_, Phase::InCall(_)) if look.has_run => step.act(Action::Sample(Moment::InCall)),
            (_, Phase::Unfollowed { spared_looks }) if *spared_looks > 0 => *spared_looks -= 1,
            (_, Phase::Unfollowed { .. }) if step.policy.is_unasked() => {}
            // One that is stopped again before it has had a CPU would never get on.
            (_, Phase::Unfollowed { .. } | Phase::BetweenCalls) if by_looks && look.has_run => self.interrupt(step),
            _ => {}
        }
        Some(if by_looks { Pace::EveryTick } else { Pace::Check })
    }

    fn looked_at_unfollowed(&mut self, look: Look, step: &mut Step<'_>) {
        if look.state != RunState::Blocked || self.trigger != Trigger::Looks {
            return;
        }
        let wants_stop = step.policy.pacing == Pacing::Wall && step.facts.needs_registers();
        let Some(call) = (look.has_moved || wants_stop).then(|| step.facts.blocked_call()).flatten() else {
            return;
        };
        let is_in_transfer = matches!(call.kind, Kind::Transfers { .. });
        self.phase = Phase::Unfollowed { spared_looks: if is_in_transfer { LOOKS_AFTER_A_TRANSFER } else { 0 } };
        if is_in_transfer {
            self.calls.grant(CALLS_AFTER_A_FRAGILE_ONE);
        } else if wants_stop && call.kind.restarts_exactly() && !step.facts.has_own_filter() {
            self.interrupt(step);
        }
    }

    fn interrupt(&mut self, step: &mut Step<'_>) {
        if !std::mem::replace(&mut self.is_interrupted, true) {
            step.act(Action::Interrupt);
        }
    }

    /// `None` for a thread without counters.
    fn review_signals(&mut self, step: &Step<'_>) -> Option<SignalState> {
        let state = (step.policy.has_counters() && self.trigger != Trigger::Unsampled).then(|| step.signals())?;
        self.choose_trigger(state.blocked | state.caught, step);
        self.stuck_signals &= state.pending & (state.blocked | bit(libc::SIGSTOP));
        Some(state)
    }

    fn choose_trigger(&mut self, blocked_or_caught: u64, step: &Step<'_>) {
        let (policy, is_unfollowed) = (step.policy, matches!(self.phase, Phase::Unfollowed { .. }));
        let may_send_stop = is_unfollowed && !policy.traces_all && !matches!(self.release, Some(Release::By(_)));
        let trigger = match (self.trigger, overflow_signal(blocked_or_caught)) {
            (Trigger::Unsampled, _) => return,
            (Trigger::Signal(signal), _) if self.trigger != FIRST_STOP && blocked_or_caught & bit(signal) == 0 => {
                return;
            }
            _ if !policy.has_counters() || policy.counts_in_kernel && is_unfollowed => Trigger::Looks,
            (_, Some(signal)) if self.trigger != FIRST_STOP || !may_send_stop => Trigger::Signal(signal),
            _ if may_send_stop => FIRST_STOP,
            _ => Trigger::Looks,
        };
        if let Trigger::Signal(old) = std::mem::replace(&mut self.trigger, trigger)
            && self.trigger != Trigger::Signal(old)
        {
            self.stuck_signals |= bit(old);
        }
    }

    fn arm(&mut self, step: &mut Step<'_>) {
        let arming = Arming {
            signal: if let Trigger::Signal(signal) = self.trigger { Some(signal) } else { None },
            is_followed: !matches!(self.phase, Phase::Unfollowed { .. }),
            is_in_call: matches!(self.phase, Phase::InCall(_)),
        };
        if step.policy.has_counters()
            && self.trigger != Trigger::Unsampled
            && self.arming.replace(arming) != Some(arming)
        {
            step.act(Action::Arm(arming));
        }
    }

    fn give_up(&mut self, reason: Reason, step: &mut Step<'_>) {
        if self.release.is_some() || self.trigger == Trigger::Unsampled {
            return;
        }
        step.act(Action::GaveUp(reason));
        if step.policy.traces_all {
            (self.trigger, self.arming) = (Trigger::Unsampled, None);
            step.act(Action::StopSampling);
        } else {
            // Its counters stay, since their signal is the one harmless way to stop it.
            self.release = Some(Release::AtNextStop);
        }
    }

    /// Whether the thread stays traced for its restarted wait to be ended on time.
    fn awaits_deadline(&self, attempt: &Attempt) -> bool {
        attempt.deadline().is_some_and(|deadline| match self.release {
            Some(Release::Now) => false,
            Some(Release::By(end)) => deadline <= end,
            Some(Release::AtNextStop) | None => true,
        })
    }

    /// Asks for the stop that a thread can be let go at, if that is harmless or can't be avoided.
    fn hasten_release(&mut self, step: &mut Step<'_>) {
        let Some(release) = self.release.filter(|_| self.is_leaving()) else { return };
        let needs_stop = match (self.phase, release) {
            (Phase::BetweenCalls, _) | (Phase::Unfollowed { .. }, Release::Now) => true,
            (Phase::InCall(Attempt { call: Call { kind: Kind::Transfers { .. }, .. }, .. }), _) => {
                matches!(release, Release::By(end) if end <= step.now && !self.undo.is_empty())
            }
            (Phase::InCall(_), Release::Now) => true,
            (Phase::InCall(attempt), Release::By(_)) => !attempt.is_vetoed && !self.undo.is_empty(),
            _ => false,
        };
        if needs_stop {
            self.interrupt(step);
        }
    }
}
