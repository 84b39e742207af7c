//! The instants at which threads are looked at.
//!
//! Each interval is drawn from half a period to one and a half. That puts an instant anywhere in a cycle of one period,
//! wherever the last one was, so no program can stay in step with them.

/// After a longer pause, the instants start anew this many periods back, and so don't depend on what ended the pause.
const PERIODS_TO_FORGET: u64 = 8;

pub fn random_interval(period: u64, random: &mut fastrand::Rng) -> u64 {
    period.div_ceil(2).saturating_add(random.u64(..period.max(1)))
}

pub struct Ticks {
    period: u64,
    next: u64,
    /// The intervals that end at the last instant and at the next.
    intervals: (u64, u64),
    random: fastrand::Rng,
}

impl Ticks {
    pub fn new(period: u64, seed: u64) -> Self {
        Self { period, next: 0, intervals: (period, period), random: fastrand::Rng::with_seed(seed) }
    }

    /// The first instant after `now`.
    pub fn after(&mut self, now: u64) -> u64 {
        self.next = self.next.max(now.saturating_sub(self.period.saturating_mul(PERIODS_TO_FORGET)));
        while self.next <= now {
            let interval = random_interval(self.period, &mut self.random);
            (self.next, self.intervals) = (self.next.saturating_add(interval), (self.intervals.1, interval));
        }
        self.next
    }

    pub fn period(&self) -> u64 {
        self.period
    }

    /// The time that the last instant stands for.
    pub fn last_interval(&self) -> u64 {
        self.intervals.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1000;

    /// How many of the times fall into each quarter of a period.
    fn assert_even(times: impl Iterator<Item = u64>) {
        let mut quarters = [0; 4];
        times.for_each(|time| quarters[(time % PERIOD * 4 / PERIOD) as usize] += 1);
        assert!(quarters.iter().all(|count| (2350..2650).contains(count)), "{quarters:?}");
    }

    #[test]
    fn instants_are_not_in_step_with_their_own_period() {
        let mut ticks = Ticks::new(PERIOD, 1);
        assert_even(std::iter::successors(Some(0), |&last| Some(ticks.after(last))).take(10_000));
    }

    #[test]
    fn the_first_instant_after_a_pause_may_come_at_once() {
        let mut ticks = Ticks::new(PERIOD, 1);
        let early = (1..=10_000).map(|pause| pause * 100 * PERIOD).filter(|&now| ticks.after(now) - now <= PERIOD / 10);
        assert!((900..1100).contains(&early.count()));
    }
}
