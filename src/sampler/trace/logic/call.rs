//! A system call, and what a stop in the middle of it would do.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub raw: SystemCall,
    pub kind: Kind,
    /// With this argument set to -1, the call fails before it has done anything. That is how a call is
    /// postponed, since a seccomp filter may kill a thread for any other number, even that of "no call".
    pub veto_argument: Option<usize>,
    /// Only for a transfer of one flat buffer.
    pub progress: Option<Progress>,
}

/// The arguments that say what is left of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub length: usize,
    /// Its address and its offset, as far as it has them.
    pub positions: &'static [usize],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It waits, and after a stop the kernel restarts it exactly.
    Restarts,
    /// The same, but by way of `restart_syscall`.
    Resumes,
    /// It waits, and a stop makes it fail with EINTR. Making it again starts its timeout anew.
    Waits(Timeout),
    /// A stop makes it return with part of its work done. A small one is
    /// split only if it has had to wait.
    Transfers { is_large: bool },
    /// It changes which signals the thread blocks or catches.
    SetsSignals,
    /// Not known to return early.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Never,
    /// `result` is what the call returns when the time is up.
    After {
        nanoseconds: u64,
        result: i64,
    },
    /// Such as a socket's, which can't be read from outside.
    Unknown,
}

/// How a call is about to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Completed,
    /// With part of a transfer done.
    Short,
    /// With EINTR.
    Interrupted,
    /// The kernel will make it again.
    Restarting,
    /// The kernel will go on with it by `restart_syscall`, a call that the program never made.
    Resuming,
}

/// The call that a thread was returning from when it stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Return {
    pub call: Call,
    pub outcome: Outcome,
    pub result: i64,
}

impl Kind {
    /// Whether a thread that is blocked in such a call can be stopped without its noticing.
    pub fn restarts_exactly(self) -> bool {
        matches!(self, Self::Restarts | Self::Resumes | Self::Waits(Timeout::Never))
    }

    /// Whether a stop shows in it, unless a tracer steps in.
    pub fn can_return_early(self) -> bool {
        matches!(self, Self::Waits(_) | Self::Transfers { .. })
    }
}

impl Outcome {
    /// Whether the thread was waiting in the call, or about to.
    pub fn was_waiting(self) -> bool {
        matches!(self, Self::Interrupted | Self::Restarting | Self::Resuming)
    }
}
