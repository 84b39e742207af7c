//! How much time each sample stands for, where no counter says so.

/// CPU time that is carried longer than this would be charged too far from where it was spent.
const MOST_CARRIED_TICKS: u64 = 20;
/// A thread that has used less since its last look has only been woken.
const WAKING_NS: u64 = 50_000;

/// One thread's elapsed time and CPU time that no sample stands for yet.
pub struct Clock {
    tick: u64,
    last_look: u64,
    cpu_ns: u64,
    /// CPU time outside followed calls: in all, and since the last look.
    uncharged: u64,
    recent: u64,
    uncharged_in_calls: u64,
}

impl Clock {
    pub fn new(tick: u64, now: u64, cpu_ns: u64) -> Self {
        Self { tick, last_look: now, cpu_ns, uncharged: 0, recent: 0, uncharged_in_calls: 0 }
    }

    /// Takes a reading of the thread's CPU time, and returns how much it has used since the one before.
    pub fn advance(&mut self, cpu_ns: u64, was_in_call: bool) -> u64 {
        let used = cpu_ns.saturating_sub(self.cpu_ns);
        self.cpu_ns += used;
        if was_in_call {
            self.uncharged_in_calls += used;
        } else {
            (self.uncharged, self.recent) = (self.uncharged + used, self.recent + used);
        }
        used
    }

    pub fn elapsed(&self, now: u64) -> u64 {
        now.saturating_sub(self.last_look)
    }

    /// A look that charges no CPU time. Returns the time since the last one.
    pub fn take_elapsed(&mut self, now: u64) -> u64 {
        let elapsed = self.elapsed(now);
        (self.last_look, self.recent) = (self.last_look + elapsed, 0);
        self.uncharged = self.uncharged.min(MOST_CARRIED_TICKS * self.tick);
        elapsed
    }

    /// The weight of a thread that was interrupted while it ran.
    pub fn take_running(&mut self, now: u64, is_leaving_call: bool) -> u64 {
        let has_only_woken = is_leaving_call && self.recent <= WAKING_NS;
        let weight = if has_only_woken { 0 } else { self.uncharged.min(self.elapsed(now)) };
        self.uncharged -= weight;
        self.take_elapsed(now);
        weight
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

    #[test]
    fn time_in_calls_and_outside_them_is_charged_to_each_in_proportion() {
        let (mut clock, mut in_calls, mut outside) = (Clock::new(TICK, 0, 0), 0, 0);
        for start in (0..100).map(|round| round * TICK) {
            clock.advance(start + TICK / 4, true);
            in_calls += clock.take_in_call();
            clock.advance(start + TICK, false);
            outside += clock.take_running(start + TICK, false);
        }
        assert_eq!((in_calls, outside), (25 * TICK, 75 * TICK));
    }

    #[test]
    fn a_thread_that_has_only_woken_is_not_charged_for_its_work_before_the_wait() {
        let mut clock = Clock::new(TICK, 0, 0);
        clock.advance(TICK / 2, false);
        clock.take_elapsed(TICK);
        clock.advance(TICK / 2 + 1000, false);
        assert_eq!([clock.take_running(2 * TICK, true), clock.take_running(3 * TICK, false)], [0, TICK / 2 + 1000]);
    }
}
