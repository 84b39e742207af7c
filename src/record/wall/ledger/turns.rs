//! Accounts for the part of a thread's turns on a CPU that no sample stands for.
//!
//! It was either in the kernel, where the clock may be forbidden to sample, or stolen: the host of a virtual machine
//! took the CPU away, which no switch shows. Only the first is in the thread's CPU time.

/// Each CPU may hold part of a period, which is no such time.
const PERIODS_IN_DOUBT: u64 = 4;
/// A running thread's CPU time is as old as the kernel's last tick.
const LONGEST_TICK_NS: u64 = 10_000_000;
/// Stolen time is found late, so it is spread over about this many samples, lest one place get it all.
const SAMPLES_PER_THEFT: u64 = 16;

#[derive(Default)]
pub struct Turns {
    /// Their length, less the weights of their samples.
    unsampled: i64,
    /// The last reading of its CPU time.
    cpu_ns: Option<u64>,
    /// Their length since then.
    unread: u64,
    /// Their length beyond its CPU time.
    missing: u64,
    /// The part of that which is waiting for a sample.
    pub stolen: u64,
}

impl Turns {
    pub fn add(&mut self, length: u64) {
        self.unsampled += length.cast_signed();
        self.unread += length;
    }

    /// Gives the stolen time that the sample stands for too.
    pub fn add_sample(&mut self, weight: u64) -> u64 {
        self.unsampled -= weight.cast_signed();
        let part = (self.stolen / SAMPLES_PER_THEFT).max(weight).min(self.stolen);
        self.stolen -= part;
        part
    }

    /// Takes a reading of the thread's CPU time, and sets aside what it shows to have been stolen.
    pub fn compare(&mut self, cpu_ns: u64, period: u64) {
        // A thread that has ended reads as 0.
        let Some(used) = cpu_ns.checked_sub(self.cpu_ns.unwrap_or(0)) else { return };
        let unread = std::mem::take(&mut self.unread);
        if self.cpu_ns.replace(cpu_ns).is_some() {
            self.missing = (self.missing + unread).saturating_sub(used);
        }
        let stolen = self.surplus(period).min(self.missing.saturating_sub(LONGEST_TICK_NS));
        self.unsampled -= stolen.cast_signed();
        (self.missing, self.stolen) = (self.missing.min(LONGEST_TICK_NS), self.stolen + stolen);
    }

    /// Gives the rest, once that is enough for a sample.
    pub fn take_kernel_time(&mut self, period: u64) -> u64 {
        let taken = Some(self.surplus(period)).filter(|&surplus| surplus > period).unwrap_or(0);
        self.unsampled -= taken.cast_signed();
        taken
    }

    fn surplus(&self, period: u64) -> u64 {
        self.unsampled.max(0).cast_unsigned().saturating_sub(PERIODS_IN_DOUBT * period)
    }
}
