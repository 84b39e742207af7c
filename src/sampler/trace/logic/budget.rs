//! How many stops a thread is made to bear.

/// Following costs two stops a call, so this allows about as many as sampling makes by default.
const NANOSECONDS_PER_CALL: u64 = 1_000_000;
/// Enough for a small program to be followed from start to end.
const MOST_SAVED_CALLS: u64 = 300;
/// Each end of a call may have such a delay, so they take about two parts in this many of the time.
const DELAY_TIME_SHARE: u64 = 20;

/// Decides whether a thread's next system call is followed.
pub struct CallBudget {
    /// The calls so far have used the allowance up to this time.
    spent_until: u64,
    /// This many more are followed whatever they cost.
    granted: u32,
}

impl CallBudget {
    pub fn new() -> Self {
        Self { spent_until: 0, granted: MOST_SAVED_CALLS as u32 }
    }

    pub fn allows(&self, now: u64) -> bool {
        self.granted > 0 || self.spent_until <= now
    }

    pub fn charge(&mut self, now: u64) {
        let oldest = now.saturating_sub(MOST_SAVED_CALLS * NANOSECONDS_PER_CALL);
        self.spent_until = self.spent_until.clamp(oldest, now) + NANOSECONDS_PER_CALL;
        self.granted = self.granted.saturating_sub(1);
    }

    /// On a busy machine a stop can cost the thread its CPU. `delay` is how long it then had to wait for one.
    pub fn charge_delay(&mut self, delay: u64) {
        self.spent_until += delay * DELAY_TIME_SHARE;
    }

    pub fn grant(&mut self, calls: u32) {
        self.granted = self.granted.max(calls);
    }
}

/// A stop can take half as long as this in a virtual machine, so less work between stops means a large slowdown.
const WORK_PER_STOP_NS: u64 = 100_000;
/// Waiting counts as this many times less work.
const WAITING_DISCOUNT: u64 = 20;
const MOST_SAVED_STOPS: u64 = 1000;
const STOPS_PER_CHECK: u64 = 50;

/// Notices that tracing which nobody asked for has begun to slow a thread much.
#[derive(Default)]
pub struct StopBudget {
    stops: u64,
    work_at_last_check: u64,
    debt_ns: u64,
}

impl StopBudget {
    /// For each stop that isn't a sample. Returns whether there have been too many.
    pub fn charge(&mut self, now: u64, cpu_ns: u64) -> bool {
        self.stops += 1;
        if self.stops.is_multiple_of(STOPS_PER_CHECK) {
            let work = cpu_ns + now / WAITING_DISCOUNT;
            let done = work.saturating_sub(std::mem::replace(&mut self.work_at_last_check, work));
            self.debt_ns = (self.debt_ns + STOPS_PER_CHECK * WORK_PER_STOP_NS).saturating_sub(done);
        }
        self.debt_ns > MOST_SAVED_STOPS * WORK_PER_STOP_NS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1 << 40;

    #[test]
    fn a_burst_of_calls_is_followed_only_up_to_what_was_saved_or_granted() {
        let followed = |interval: u64, granted| {
            let mut budget = CallBudget::new();
            budget.grant(granted);
            (0..10_000).find(|call| {
                budget.charge(START + call * interval);
                !budget.allows(START + (call + 1) * interval)
            })
        };
        assert_eq!([followed(0, 0), followed(0, 5000), followed(1_000_000, 0)], [Some(300), Some(4999), None]);
    }

    #[test]
    fn a_call_that_cost_the_thread_its_cpu_is_paid_for_by_time() {
        let mut budget = CallBudget::new();
        (0..300).for_each(|_| budget.charge(START));
        budget.charge_delay(3_000_000);
        assert_eq!([59, 60].map(|milliseconds| budget.allows(START + milliseconds * 1_000_000)), [false, true]);
    }

    #[test]
    fn stops_are_too_many_only_with_little_work_between_them() {
        let first_excess = |work_ns: u64| {
            let mut budget = StopBudget::default();
            (0..100_000).find(|stop| budget.charge(START + stop * work_ns, stop * work_ns))
        };
        assert_eq!([first_excess(0), first_excess(WORK_PER_STOP_NS)], [Some(1099), None]);
    }
}
