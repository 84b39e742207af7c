//! A thread's signals, and which one may be ours.

/// Both are ignored by default, so one that is on its way does no harm if pmcprof dies. SIGWINCH
/// comes first, because programs hardly ever send it to a thread, and only such a one could merge with ours.
const OVERFLOW_SIGNALS: [i32; 2] = [libc::SIGWINCH, libc::SIGURG];
const IGNORED_BY_DEFAULT: u64 = bit(libc::SIGCHLD) | bit(libc::SIGURG) | bit(libc::SIGWINCH) | bit(libc::SIGCONT);

pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// The signal for a thread's counters to send, if the program leaves one free.
pub fn overflow_signal(blocked_or_caught: u64) -> Option<i32> {
    OVERFLOW_SIGNALS.into_iter().find(|&signal| blocked_or_caught & bit(signal) == 0)
}

/// Each field is a set of signals.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignalState {
    pub pending: u64,
    /// Pending for any thread of the process.
    pub shared: u64,
    pub blocked: u64,
    pub caught: u64,
    pub set_to_ignore: u64,
}

impl SignalState {
    /// The kernel drops these as they are sent, unless the thread is traced. Then they wake it like any other.
    pub fn ignored(&self) -> u64 {
        self.set_to_ignore | IGNORED_BY_DEFAULT & !self.caught
    }

    pub fn deliverable(&self) -> u64 {
        (self.pending | self.shared) & !self.blocked
    }
}

/// A `siginfo_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SignalInfo(pub [i32; 32]);

impl SignalInfo {
    pub fn signal(&self) -> i32 {
        self.0[0]
    }

    pub fn code(&self) -> i32 {
        self.0[2]
    }

    /// The descriptor that caused it, if it could be a counter's. Other signals have other things in that place.
    pub fn descriptor(&self) -> Option<i32> {
        let could_be_ours = OVERFLOW_SIGNALS.contains(&self.signal()) || self.signal() == libc::SIGSTOP;
        (could_be_ours && (1..=6).contains(&self.code())).then_some(self.0[6])
    }

    /// Whether it was sent to the whole process, in which case the kernel prefers the first thread.
    pub fn is_for_first_thread(&self) -> bool {
        use libc::{SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGSYS, SIGWINCH, SIGXFSZ};
        match self.code() {
            // Those two come from a thread's own write. Real-time signals must stay in order.
            libc::SI_USER => ![SIGPIPE, SIGXFSZ].contains(&self.signal()) && self.signal() <= SIGSYS,
            libc::SI_KERNEL => [SIGINT, SIGQUIT, SIGHUP, SIGWINCH, SIGALRM].contains(&self.signal()),
            _ => false,
        }
    }
}

impl std::fmt::Debug for SignalInfo {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "signal {} with code {}", self.signal(), self.code())
    }
}
