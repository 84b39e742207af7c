//! When to look at a thread next.

use std::ops::RangeInclusive;

use crate::sampler::ticks::Ticks;

/// With more threads than this, those that wait are looked at less often, so that the cost of looking is bounded.
const IDLE_LOOKS_PER_TICK: usize = 16;
/// The same for those whose wait can't end without a stop.
const PARKED_LOOKS_PER_TICK: usize = 1;
/// Looks at a thread that signals only check that its signal is still free.
const NS_BETWEEN_CHECKS: u64 = 3_000_000;
/// Within the upper bound, its counters' small rings can't fill up.
const TICKS_BETWEEN_CHECKS: RangeInclusive<u64> = 3..=16;
/// A look takes as long as a tenth of a stop, which is too much at high sampling rates.
const SHORTEST_INTERVAL_NS: u64 = 900_000;

/// What a thread needs after an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Unchanged,
    /// It has just been let go on, so a look doesn't keep it waiting.
    Now,
    NextTick,
    /// The same, and a look that is overdue is dropped: its instant fell in the call, not in the code after it.
    AfterCall,
    /// It has been looked at, and needs another look at this pace, if any.
    Again(Option<Pace>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    EveryTick,
    Check,
    /// Only to empty its counters' rings in time.
    Drain,
    Idle,
    Parked,
}

#[derive(Default)]
pub struct Schedule {
    next: Option<u64>,
    last: u64,
}

impl Schedule {
    pub fn next(&self) -> Option<u64> {
        self.next
    }

    /// `deadline` is when the tracer has to end the thread's wait.
    pub fn update(&mut self, need: Need, deadline: Option<u64>, now: u64, ticks: &mut Ticks, threads: usize) {
        // The same instants for all threads keep the tracer's wake-ups few.
        let (next, tick) = (ticks.after(now), ticks.period());
        let after = |count: u64| if count == 1 { next } else { (now / tick + count) * tick };
        let idle_ticks = 1 + (threads / IDLE_LOOKS_PER_TICK) as u64;
        let check_ticks = (NS_BETWEEN_CHECKS / tick).clamp(*TICKS_BETWEEN_CHECKS.start(), *TICKS_BETWEEN_CHECKS.end());
        let wanted = match need {
            Need::Unchanged => None,
            Need::Now => (now - self.last > SHORTEST_INTERVAL_NS).then_some(now),
            Need::NextTick => Some(after(1)),
            Need::AfterCall => {
                self.next.take_if(|instant| *instant <= now);
                Some(after(1))
            }
            Need::Again(pace) => {
                (self.next, self.last) = (None, now);
                pace.map(|pace| match pace {
                    Pace::EveryTick => after(1),
                    Pace::Check => after(check_ticks.max(idle_ticks)),
                    Pace::Drain => after(idle_ticks.max(*TICKS_BETWEEN_CHECKS.end())),
                    Pace::Idle => after(idle_ticks),
                    Pace::Parked => after((threads / PARKED_LOOKS_PER_TICK).max(1) as u64),
                })
            }
        };
        self.next = [self.next, wanted, deadline].into_iter().flatten().min();
    }
}
