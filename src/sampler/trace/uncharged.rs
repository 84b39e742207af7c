//! A thread's CPU time in its own code that no sample of the timer stands for yet.
//!
//! The tracer has work of its own just after a followed call, so its instants fall unevenly there. But the thread's
//! CPU time at each stop is exact. So the time is kept by its distance from the last call, and a sample gets only the
//! time of its own distance.

/// Where each stretch after a call ends. Much of the first is the thread's way out of one stop and into the next.
const ENDS_NS: [u64; 9] = [32_000, 45_000, 64_000, 90_000, 128_000, 181_000, 256_000, 362_000, u64::MAX];
const LAST: usize = ENDS_NS.len() - 1;

/// Time that is carried longer than this would be charged too far from where it was spent.
const MOST_CARRIED_TICKS: i64 = 32;
/// The samples of a thread that works in bursts may run this far ahead of its CPU time.
const MOST_OVERDRAWN_TICKS: i64 = 4;
/// Each sample makes up for one part in this many of what the earlier ones are short or ahead.
const CATCH_UP_SHARE: i64 = 8;
/// Until a stretch has had this much time, its instants are taken to fall evenly.
const TRUSTED_TICKS: i64 = 4;

/// For each stretch: all its time, and what its samples would stand for if the instants fell evenly.
#[derive(Clone, Copy, Default)]
pub struct Evenness([(i64, i64); ENDS_NS.len()]);

impl Evenness {
    /// What a sample must be multiplied by. That is near `guess` until the stretch has had `trusted` time.
    fn scale(&self, stretch: usize, trusted: i64, guess: f64) -> f64 {
        let (time, sampled) = self.0[stretch];
        (time + trusted) as f64 / (sampled as f64 + trusted as f64 / guess)
    }
}

pub struct Uncharged {
    tick: i64,
    since_call: u64,
    owed: [i64; ENDS_NS.len()],
    own: Evenness,
    /// That of the threads that had ended when it began. A short thread never learns its own.
    earlier: Evenness,
}

impl Uncharged {
    pub fn new(tick: u64, earlier: Evenness) -> Self {
        let (owed, own) = Default::default();
        Self { tick: tick.cast_signed(), since_call: ENDS_NS[LAST - 1], owed, own, earlier }
    }

    pub fn pass_on(&self, all: &mut Evenness) {
        for (all, own) in all.0.iter_mut().zip(self.own.0) {
            *all = (all.0 + own.0, all.1 + own.1);
        }
    }

    pub fn note_call(&mut self) {
        self.since_call = 0;
    }

    fn position(&self) -> usize {
        ENDS_NS.partition_point(|&end| end <= self.since_call).min(LAST)
    }

    /// Returns the part that was too near to the call for samples to tell its code apart.
    pub fn add(&mut self, mut used: u64) -> u64 {
        let blurred = used.min(ENDS_NS[0].saturating_sub(self.since_call));
        for (stretch, end) in ENDS_NS.into_iter().enumerate() {
            let part = used.min(end.saturating_sub(self.since_call));
            (used, self.since_call) = (used - part, self.since_call + part);
            self.owed[stretch] += part.cast_signed();
            self.own.0[stretch].0 += part.cast_signed();
        }
        blurred
    }

    pub fn drop_old(&mut self) {
        self.owed = self.owed.map(|owed| owed.min(MOST_CARRIED_TICKS * self.tick));
    }

    /// The weight of a sample at the present distance, which would be `fair` if the instants fell evenly.
    /// One that `is_at_call` came too late for the code before the call, and stands for the way into its stop.
    pub fn take(&mut self, fair: u64, is_at_call: bool) -> u64 {
        let position = if is_at_call { 0 } else { self.position() };
        let (owed, trusted) = (&mut self.owed[position], TRUSTED_TICKS * self.tick);
        let guess = self.earlier.scale(position, trusted, 1.0);
        let scale = if position == LAST { 1.0 } else { self.own.scale(position, trusted, guess) };
        let due = (fair as f64 * scale) as i64;
        let weight = (due + (*owed - due) / CATCH_UP_SHARE).min(*owed + MOST_OVERDRAWN_TICKS * self.tick).max(0);
        *owed -= weight;
        self.own.0[position].1 += fair.cast_signed();
        weight.cast_unsigned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_of_a_burst_weigh_the_same_although_one_is_sampled_thrice_as_often() {
        const TICK: u64 = 1_000_000;
        const BURST: u64 = 128_000;
        let (mut uncharged, mut random, mut halves) =
            (Uncharged::new(TICK, Evenness::default()), fastrand::Rng::with_seed(1), [0; 2]);
        for _ in 0..20_000 {
            let instant = random.u64(..TICK * 2 / 3);
            let is_sampled = instant < BURST && (instant >= BURST / 2 || random.u8(..3) == 0);
            uncharged.note_call();
            uncharged.add(instant.min(BURST));
            if is_sampled {
                halves[usize::from(instant >= BURST / 2)] += uncharged.take(TICK, false);
            }
            uncharged.add(BURST.saturating_sub(instant));
        }
        assert!(
            halves.iter().all(|&half| (half as f64 / (20_000 * BURST / 2) as f64 - 1.0).abs() < 0.05),
            "{halves:?}"
        );
    }
}
