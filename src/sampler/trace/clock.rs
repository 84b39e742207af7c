//! How much time each sample stands for, where no counter says so.
//!
//! The kernel keeps each thread's CPU time and its time in the run queue, and the rest of its life it has waited.
//! Each part is saved up until a sample finds the thread in that state, so no state's time goes to another's stack.

use super::logic::Moment;
use super::uncharged::{Evenness, Uncharged};
use crate::host::Usage;

/// A thread that has used less since its last look has only been woken.
const WAKING_NS: u64 = 50_000;

/// Where a thread is when its times are exact.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    Blocked,
    /// Stopped at the end of a followed call.
    AfterCall,
    /// Stopped elsewhere, and followed until then.
    BetweenCalls,
    Unfollowed,
}

/// One thread's time that no sample stands for yet.
pub struct Clock {
    tick: u64,
    cpu_ns: u64,
    /// CPU time outside followed calls: in all, since the last sample of it, and since the last look.
    pub uncharged: Uncharged,
    since_sample: u64,
    since_look: u64,
    uncharged_in_calls: u64,
    /// Its last followed call has waited.
    pub follows_wait: bool,
    /// CPU time that came too soon after a wait to be told apart.
    pub blurred: u64,
    /// It may have left its own code since its last sample.
    has_paused: bool,
    /// The last reading at which it was off its CPU and not queued.
    rest: (u64, Usage, Rest),
    /// How often it has given up its CPU by itself, up to its last stop. Each stop is one such time.
    yields: Option<u32>,
    pub waited: u64,
    /// Time in the run queue: on its way out of a wait, in calls that didn't wait, and in its own code.
    pub ready_after_waits: u64,
    ready_in_calls: u64,
    ready_at_work: u64,
}

impl Clock {
    pub fn new(tick: u64, now: u64, usage: Usage, earlier: Evenness) -> Self {
        Self {
            tick,
            cpu_ns: usage.cpu_ns,
            uncharged: Uncharged::new(tick, earlier),
            since_sample: 0,
            since_look: 0,
            uncharged_in_calls: 0,
            follows_wait: false,
            blurred: 0,
            has_paused: false,
            rest: (now, usage, Rest::Unfollowed),
            yields: None,
            waited: 0,
            ready_after_waits: 0,
            ready_in_calls: 0,
            ready_at_work: 0,
        }
    }

    /// Takes a reading of the thread's CPU time, and returns how much it has used since the one before.
    pub fn advance(&mut self, cpu_ns: u64, was_in_call: bool) -> u64 {
        let used = cpu_ns.saturating_sub(self.cpu_ns);
        self.cpu_ns += used;
        if was_in_call {
            self.uncharged_in_calls += used;
            self.uncharged.note_call();
        } else {
            let blurred = self.uncharged.add(used);
            self.blurred += if self.follows_wait { blurred } else { 0 };
            (self.since_sample, self.since_look) = (self.since_sample + used, self.since_look + used);
        }
        used
    }

    /// Takes an exact reading. Returns how much of the time since the last one it was ready or waited.
    /// `count_yields` reads the thread's voluntary context switches, which takes longer.
    pub fn rest(&mut self, now: u64, usage: Usage, rest: Rest, count_yields: impl FnOnce() -> Option<u32>) -> u64 {
        let (then, old, old_rest) = std::mem::replace(&mut self.rest, (now, usage, rest));
        let queued = usage.queued_ns.saturating_sub(old.queued_ns);
        let off = now.saturating_sub(then).saturating_sub(usage.cpu_ns.saturating_sub(old.cpu_ns) + queued);
        let turns = usage.switches.zip(old.switches).map_or(2, |(new, old)| new.saturating_sub(old));
        // A thread that has only been preempted between two stops has waited only for the tracer.
        let may_have_blocked = turns > 1 && rest != Rest::BetweenCalls;
        let if_only_stopped = self.yields.map(|yields| yields.wrapping_add(1));
        let has_blocked = match rest {
            Rest::Blocked => true,
            _ if may_have_blocked || old_rest == Rest::Blocked || self.yields.is_none() => {
                self.yields = count_yields();
                may_have_blocked && (self.yields.is_none() || self.yields != if_only_stopped)
            }
            _ => {
                self.yields = if_only_stopped;
                false
            }
        };
        let has_waited = has_blocked || old_rest == Rest::Blocked;
        let is_waking = old_rest == Rest::Blocked || old_rest == Rest::AfterCall && self.follows_wait;
        let (after_waits, in_calls) = match rest {
            Rest::AfterCall if has_waited => (queued, 0),
            Rest::AfterCall => (0, queued),
            _ if is_waking => (queued / turns.max(1), 0),
            _ => (0, 0),
        };
        let waited = if has_waited { off } else { 0 };
        self.waited += waited;
        self.ready_after_waits += after_waits;
        self.ready_in_calls += in_calls;
        self.ready_at_work += queued - after_waits - in_calls;
        if rest == Rest::AfterCall {
            self.follows_wait = has_waited;
        }
        self.has_paused |= has_waited || rest == Rest::AfterCall;
        waited + queued
    }

    /// The time in the run queue that a sample of CPU time at this moment stands for too.
    pub fn ready_at(&mut self, moment: Moment) -> &mut u64 {
        match moment {
            Moment::CallEnd if self.follows_wait => &mut self.ready_after_waits,
            Moment::CallEnd | Moment::InCall => &mut self.ready_in_calls,
            _ => &mut self.ready_at_work,
        }
    }

    /// The time that the tracer has held it is no part of the program's.
    pub fn resume(&mut self, now: u64) {
        self.rest.0 = now;
    }

    /// A look that charges no CPU time.
    pub fn pass(&mut self) {
        self.since_look = 0;
        self.uncharged.drop_old();
    }

    /// The weight of a thread that was interrupted while it ran, and what it would be if no instant had been missed.
    ///
    /// After a pause, the CPU time since the last sample is greater late in a burst than early, and so would be a
    /// biased weight. The `interval` before this instant doesn't depend on what the thread was doing.
    pub fn take_running(&mut self, interval: u64, is_leaving_call: bool, is_entering_call: bool) -> (u64, u64) {
        if is_leaving_call && self.since_look <= WAKING_NS {
            self.pass();
            return (0, 0);
        }
        let since_sample = std::mem::take(&mut self.since_sample);
        let fair = if std::mem::take(&mut self.has_paused) { interval } else { since_sample };
        let weight = self.uncharged.take(fair, is_entering_call);
        self.pass();
        (weight, fair)
    }

    /// The CPU time of followed calls is known exactly, and the call that fills up a tick gets the sample.
    pub fn take_in_call(&mut self) -> u64 {
        let weight = self.uncharged_in_calls / self.tick * self.tick;
        self.uncharged_in_calls -= weight;
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: u64 = 1_000_000;

    fn new_clock() -> Clock {
        Clock::new(TICK, 0, usage(0, 0, 0), Evenness::default())
    }

    fn usage(cpu_ns: u64, queued_ns: u64, switches: u64) -> Usage {
        Usage { cpu_ns, queued_ns, switches: Some(switches) }
    }

    #[test]
    fn time_in_calls_and_outside_them_is_charged_to_each_in_proportion() {
        let (mut clock, mut random, mut in_calls, mut outside) = (new_clock(), fastrand::Rng::with_seed(1), 0, 0);
        for start in (0..4000).map(|round| round * TICK) {
            clock.advance(start + TICK / 4, true);
            in_calls += clock.take_in_call();
            if let instant @ ..TICK = TICK / 4 + random.u64(..TICK) {
                clock.advance(start + instant, false);
                outside += clock.take_running(TICK, false, false).0;
            }
            clock.advance(start + TICK, false);
        }
        assert_eq!(in_calls, 1000 * TICK);
        assert!((2900 * TICK..3100 * TICK).contains(&outside), "{outside}");
    }

    #[test]
    fn a_thread_that_has_only_woken_is_not_charged_for_its_work_before_the_wait() {
        let mut clock = new_clock();
        clock.advance(TICK / 2, false);
        clock.pass();
        clock.advance(TICK / 2 + 1000, false);
        assert_eq!([true, false].map(|is_leaving| clock.take_running(TICK, is_leaving, false).0), [0, TICK / 2 + 1000]);
    }

    #[test]
    fn a_sample_late_in_a_burst_weighs_about_as_much_as_an_early_one() {
        let weight = |into_burst| {
            let mut clock = new_clock();
            clock.rest(2 * TICK, usage(0, 0, 2), Rest::AfterCall, || None);
            clock.advance(TICK / 2 + into_burst, false);
            clock.take_running(TICK, false, false).0 as f64
        };
        assert!(weight(TICK / 2) / weight(0) < 1.07);
    }

    #[test]
    fn only_a_thread_that_can_have_blocked_has_waited() {
        let times = |rest, switches| {
            let mut clock = new_clock();
            clock.rest(100, usage(30, 20, switches), rest, || None);
            [clock.waited, clock.ready_after_waits, clock.ready_in_calls, clock.ready_at_work]
        };
        assert_eq!([times(Rest::BetweenCalls, 5), times(Rest::Unfollowed, 1)], [[0, 0, 0, 20]; 2]);
        assert_eq!([times(Rest::AfterCall, 1), times(Rest::AfterCall, 2)], [[0, 0, 20, 0], [50, 20, 0, 0]]);
    }

    #[test]
    fn a_call_in_which_it_was_only_preempted_is_no_wait() {
        let waited = |yields| {
            let mut clock = new_clock();
            clock.rest(0, usage(0, 0, 1), Rest::BetweenCalls, || Some(7));
            clock.rest(100, usage(30, 20, 3), Rest::AfterCall, || Some(yields));
            clock.waited
        };
        assert_eq!([8, 9].map(waited), [0, 50]);
    }
}
