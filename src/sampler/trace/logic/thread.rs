//! One traced thread: what each event means for it, and when it is let go.

use super::attempt::{Attempt, Owed};
use super::budget::StopBudget;
use super::looks::{Need, Pace};
use super::phase::{Follower, Following, Phase};
use super::signals::bit;
use super::trigger::{BY_SIGSTOP, Situation, Source, Trigger};
use super::undo::Undo;
use super::{
    Action, Call, Event, Kind, Look, Moment, Outcome, Pacing, Reason, Release, Resume, Return, SignalInfo, SignalState,
    Step, Stop,
};
use crate::host::RunState;
use crate::sampler::stream::Task;

pub struct Thread {
    task: Task,
    calls: Follower,
    trigger: Trigger,
    undo: Undo,
    stops: StopBudget,
    release: Option<Release>,
    /// It has been asked to stop, and hasn't yet.
    is_interrupted: bool,
    /// Signals that were forwarded to it, as they were first sent.
    expected: Vec<SignalInfo>,
}

impl Thread {
    pub fn new(task: Task) -> Self {
        let (trigger, undo, stops, expected) = Default::default();
        Self { task, calls: Follower::new(), trigger, undo, stops, release: None, is_interrupted: false, expected }
    }

    pub fn task(&self) -> Task {
        self.task
    }

    pub fn is_following(&self) -> bool {
        self.calls.is_following()
    }

    pub fn is_suspended(&self) -> bool {
        matches!(self.calls.phase(), Phase::Suspended)
    }

    /// When it needs a look, for its wait to be ended.
    pub fn deadline(&self) -> Option<u64> {
        let Phase::InCall(attempt) = self.calls.phase() else { return None };
        attempt.deadline().filter(|_| !self.is_interrupted)
    }

    pub fn handle(&mut self, event: Event, step: &mut Step<'_>) -> Need {
        let mut need = Need::NextTick;
        match event {
            Event::Stopped(stop) => return self.stopped(stop, step),
            Event::Looked(look) => need = Need::Again(self.looked(look, step)),
            Event::StartSampling => {
                self.trigger.start();
                self.trigger.review(self.situation(), step);
            }
            Event::GiveUp(reason) => self.give_up(reason, step),
            Event::Follow => self.interrupt(step),
            Event::Release(release) => {
                self.release = Some(release);
                self.retire_sigstop(step);
            }
            Event::ExpectSignal(info) => self.expected.push(info),
        }
        self.trigger.arm(self.situation(), step);
        self.hasten_release(step);
        need
    }

    fn situation(&self) -> Situation {
        Situation {
            is_followed: self.calls.is_following(),
            is_in_call: matches!(self.calls.phase(), Phase::InCall(_)),
            is_ending: matches!(self.release, Some(Release::By(_))),
        }
    }

    fn following(&self, step: &Step<'_>) -> Following {
        match self.trigger.source() {
            _ if step.policy.counts_in_kernel => Following::Always,
            Source::Unsampled => Following::OnlyIfExposed,
            _ if !step.policy.is_unasked() => Following::WithinBudget,
            // Without a signal it could be sampled only by stops that are forced.
            Source::Looks | BY_SIGSTOP => Following::Always,
            Source::Signal(_) => Following::AlwaysIfExposed,
        }
    }

    fn stopped(&mut self, stop: Stop, step: &mut Step<'_>) -> Need {
        self.undo.replay(step);
        // Any stop uses up a request to stop.
        let was_interrupted = std::mem::take(&mut self.is_interrupted);
        if was_interrupted && self.trigger.source() == Source::Looks && !self.situation().is_in_call {
            step.act(Action::Sample(Moment::Interrupted(stop.returning().map(|returning| returning.outcome))));
        }
        let (mut signal, mut need) = (0, Need::Unchanged);
        match stop {
            Stop::Requested(returning) => self.requested(returning, was_interrupted, step),
            Stop::Overflow { signal, fd, returning } => {
                self.trigger.note_delivery(signal);
                if self.trigger.signal() == Some(signal) {
                    step.act(Action::Sample(Moment::Overflow(fd)));
                    need = Need::Now;
                }
                self.calls.stopped_needlessly(returning, self.following(step), step);
            }
            Stop::Signal { info, was_forwarded: None, .. } if self.should_forward(info, step) => {
                step.act(Action::Forward(info));
                return need;
            }
            Stop::Signal { returning, was_forwarded: Some(true), .. } => {
                self.calls.stopped_needlessly(returning, self.following(step), step)
            }
            Stop::Signal { info, returning, .. } => {
                signal = info.signal();
                self.signalled(info, returning, step);
            }
            Stop::JobControl => self.calls.suspend(step),
            Stop::CallEntry(call) => {
                // One that is made again is judged as the program made it.
                let call = if let Phase::Rewound(attempt, _) = self.calls.phase() { attempt.call() } else { call };
                let veto = call.veto_argument.filter(|_| self.must_put_off(call, was_interrupted, step));
                self.calls.enter(call, veto, self.following(step), &mut self.undo, step);
            }
            Stop::CallExit { outcome, result } => need = self.call_ended(outcome, result, was_interrupted, step),
            Stop::Passing => self.calls.stopped_needlessly(None, self.following(step), step),
        }
        self.retire_sigstop(step);
        let is_overhead = matches!(stop, Stop::CallEntry(_) | Stop::CallExit { .. } | Stop::Signal { .. });
        if is_overhead && step.policy.is_unasked() && self.stops.charge(step.now, step.facts.usage().cpu_ns) {
            self.give_up(Reason::Costly, step);
        }
        self.resume(signal, step);
        need
    }

    fn resume(&mut self, signal: i32, step: &mut Step<'_>) {
        let may_detach = match self.calls.phase() {
            // Detaching would break the call that it is entering.
            Phase::InCall(_) => false,
            Phase::Rewound(attempt, owed) => {
                // Should pmcprof be killed now, no part of a transfer must be made twice.
                attempt.skip_done(&mut self.undo, step);
                // A signal of the program's may have broken the call, and only its stop can take the rewind back.
                let has_signal = |state: SignalState| state.deliverable() & !state.ignored() != 0;
                let may_be_owed = || owed != Owed::Nothing && has_signal(step.signals());
                self.is_leaving() && !self.awaits_deadline(&attempt.entered_again(step.now)) && !may_be_owed()
            }
            _ => true,
        };
        if self.is_leaving() && may_detach && self.is_unaltered() {
            return step.act(Action::Detach { signal });
        }
        self.trigger.arm(self.situation(), step);
        let how = match self.calls.phase() {
            Phase::Unfollowed(_) => Resume::Freely,
            Phase::Suspended => Resume::Listen,
            Phase::BetweenCalls | Phase::InCall(_) | Phase::Rewound(..) => Resume::UntilSystemCall,
        };
        step.act(Action::Resume { how, signal });
    }

    fn requested(&mut self, returning: Option<Return>, was_interrupted: bool, step: &mut Step<'_>) {
        // The kernel makes this stop for any SIGCONT, whatever the mask, so it breaks even a followed transfer.
        if let (Phase::BetweenCalls, Some(returning), false) = (self.calls.phase(), returning, was_interrupted) {
            self.calls.finish_if_short(returning, step);
        }
        self.calls.stopped_needlessly(returning, self.following(step), step);
        let Some(state) = self.trigger.review(self.situation(), step) else { return };
        // A call such as ppoll may have a mask of its own in place until the thread is back in user code.
        let is_in_user_code = returning.is_none_or(|returning| !returning.outcome.was_waiting());
        if is_in_user_code && !matches!(self.calls.phase(), Phase::Rewound(..)) {
            // Lets a stale signal through to be swallowed, before the program finds it with sigwait.
            self.undo.set_mask(state.blocked, state.blocked & !self.trigger.stale_signals(), step);
        }
    }

    /// Takes SIGSTOP out of use as soon as the thread is followed, or the tracer is ending.
    fn retire_sigstop(&mut self, step: &Step<'_>) {
        if self.trigger.source() == BY_SIGSTOP {
            self.trigger.review(self.situation(), step);
        }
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
        self.trigger.note_delivery(info.signal());
        if let Some(index) = self.expected.iter().position(|sent| sent.signal() == info.signal()) {
            let sent = self.expected.remove(index);
            if info.code() == libc::SI_TKILL {
                step.act(Action::SetSignalInfo(sent));
            }
        }
        if (state.ignored() | state.blocked) & signal == 0 {
            return self.calls.signalled(returning, state.caught & signal != 0, step);
        }
        self.calls.note_ignored_signal();
        self.calls.stopped_needlessly(returning, self.following(step), step);
    }

    /// A request to stop, or a signal that wouldn't be pending without us, would break the call as it begins.
    /// Vetoed, it ends at once with a stop that clears them, and at which the thread can also be let go.
    fn must_put_off(&self, call: Call, was_interrupted: bool, step: &Step<'_>) -> bool {
        let has_needless_signal = || {
            let state = step.signals();
            state.deliverable() != 0 && state.deliverable() & !state.ignored() & !self.trigger.own_signals() == 0
        };
        let is_half_done = matches!(self.calls.phase(), Phase::Rewound(attempt, _) if attempt.is_half_done());
        match call.kind {
            // It can't be broken, but could hide a pending signal of ours.
            Kind::SetsSignals => self.trigger.signal().is_some() && has_needless_signal(),
            _ => was_interrupted || self.is_leaving() && !is_half_done || has_needless_signal(),
        }
    }

    fn call_ended(&mut self, outcome: Outcome, result: i64, was_interrupted: bool, step: &mut Step<'_>) -> Need {
        let sets_signals =
            matches!(self.calls.phase(), Phase::InCall(attempt) if attempt.call().kind == Kind::SetsSignals);
        if self.trigger.is_sampled() {
            step.act(Action::Sample(Moment::CallEnd));
        }
        if was_interrupted && outcome == Outcome::Short {
            step.act(Action::ReportShortTransfer);
        }
        // The new signals decide whether it has to stay followed.
        if sets_signals {
            self.trigger.review(self.situation(), step);
        }
        self.calls.exit(outcome, result, self.following(step), step);
        // While it waited, it was looked at seldom or never.
        if self.trigger.is_sampled() { Need::AfterCall } else { Need::Unchanged }
    }

    fn looked(&mut self, look: Look, step: &mut Step<'_>) -> Option<Pace> {
        let phase = self.calls.phase();
        if self.deadline().is_some_and(|deadline| deadline <= step.now) {
            self.interrupt(step);
        }
        let shows_own_mask = self.undo.is_empty() && matches!(phase, Phase::Unfollowed(_) | Phase::BetweenCalls);
        if look.state == RunState::Runnable && shows_own_mask {
            self.trigger.choose(look.blocked_or_caught, self.situation(), step);
        }
        if !self.trigger.is_sampled() || !step.facts.is_sampling() {
            return self.release.map(|_| Pace::Idle);
        }
        let by_looks = self.trigger.source() == Source::Looks;
        match (look.state, phase) {
            (RunState::Blocked, _) | (RunState::Held, Phase::Suspended) => {
                step.act(Action::Sample(Moment::Blocked));
                if by_looks && !self.calls.is_following() {
                    self.looked_at_unfollowed_wait(look, step);
                }
                return match (phase, step.policy.pacing) {
                    // What its counters find in the kernel has to be fetched before their small rings fill up.
                    (Phase::InCall(_), Pacing::Handover) if self.release.is_none() => Some(Pace::Drain),
                    _ if step.policy.is_unasked() || step.policy.counts_in_kernel => Some(Pace::Check),
                    // The end of the call is a stop, and its CPU time is charged there.
                    (Phase::InCall(_), Pacing::Timer | Pacing::Signal) if self.release.is_none() => None,
                    (Phase::InCall(_), _) if self.release.is_none() => Some(Pace::Parked),
                    // One that wakes often is no less likely to be running at the next instant.
                    _ if by_looks && look.has_moved => Some(Pace::EveryTick),
                    _ => Some(Pace::Idle),
                };
            }
            (RunState::Held, _) => step.act(Action::Sample(Moment::Held)),
            // One that is stopped again before it has had a CPU would never get on.
            _ if !look.has_run => step.act(Action::Sample(Moment::Ready)),
            (_, Phase::InCall(_)) => step.act(Action::Sample(Moment::InCall)),
            _ if by_looks && self.calls.saw_running(step) => self.interrupt(step),
            _ => step.act(Action::Sample(Moment::Ready)),
        }
        Some(if by_looks { Pace::EveryTick } else { Pace::Check })
    }

    fn looked_at_unfollowed_wait(&mut self, look: Look, step: &mut Step<'_>) {
        let wants_stop = step.policy.pacing == Pacing::Wall && step.facts.needs_registers();
        let Some(call) = (look.has_moved || wants_stop).then(|| step.facts.blocked_call()).flatten() else { return };
        self.calls.saw_waiting(call.kind);
        if wants_stop && call.kind.restarts_exactly() && !step.facts.has_own_filter() {
            self.interrupt(step);
        }
    }

    fn interrupt(&mut self, step: &mut Step<'_>) {
        if !std::mem::replace(&mut self.is_interrupted, true) {
            step.act(Action::Interrupt);
        }
    }

    fn give_up(&mut self, reason: Reason, step: &mut Step<'_>) {
        if self.release.is_some() || !self.trigger.is_sampled() {
            return;
        }
        step.act(Action::GaveUp(reason));
        if step.policy.traces_all {
            self.trigger.stop(step);
        } else {
            // Its counters stay, since their signal is the one harmless way to stop it.
            self.release = Some(if reason == Reason::SiblingWaits { Release::Soon } else { Release::AtNextStop });
        }
    }

    /// Whether the tracer could end now. A thread that it leaves at the entry to a call would find that call broken.
    pub fn can_be_left(&self) -> bool {
        let is_safe = match self.calls.phase() {
            Phase::Unfollowed(_) | Phase::Suspended => true,
            Phase::InCall(attempt) => !self.awaits_deadline(&attempt),
            Phase::BetweenCalls | Phase::Rewound(..) => false,
        };
        is_safe && self.is_unaltered() && !self.is_interrupted
    }

    fn is_unaltered(&self) -> bool {
        self.undo.is_empty() && self.trigger.own_signals() & bit(libc::SIGSTOP) == 0
    }

    /// A forwarded signal is waited for, unless that could hold up the end.
    fn is_leaving(&self) -> bool {
        self.release.is_some_and(|release| release != Release::AtNextStop || self.expected.is_empty())
    }

    /// Whether the thread stays traced for its restarted wait to be ended on time.
    fn awaits_deadline(&self, attempt: &Attempt) -> bool {
        attempt.deadline().is_some_and(|deadline| match self.release {
            Some(Release::Now) => false,
            Some(Release::By(end)) => deadline <= end,
            Some(Release::AtNextStop | Release::Soon) | None => true,
        })
    }

    /// Asks for the stop that a thread can be let go at, if that is harmless or can't be avoided.
    fn hasten_release(&mut self, step: &mut Step<'_>) {
        let Some(release) = self.release.filter(|_| self.is_leaving()) else { return };
        let needs_stop = match (self.calls.phase(), release) {
            (Phase::BetweenCalls, _) | (Phase::Unfollowed(_), Release::Now) => true,
            (Phase::InCall(attempt), _) if matches!(attempt.call().kind, Kind::Transfers { .. }) => {
                matches!(release, Release::By(end) if end <= step.now && !self.undo.is_empty())
            }
            (Phase::InCall(_), Release::Now) => true,
            (Phase::InCall(attempt), Release::By(_) | Release::Soon) => !attempt.is_vetoed() && !self.undo.is_empty(),
            _ => false,
        };
        if needs_stop {
            self.interrupt(step);
        }
    }
}
