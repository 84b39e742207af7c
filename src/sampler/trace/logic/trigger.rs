//! What stops a thread for its samples. A signal can only while the program has no use for it.

use super::signals::bit;
use super::{Action, Arming, SignalState, Step, overflow_signal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Unsampled,
    /// The tracer interrupts it when a look finds it running.
    Looks,
    Signal(i32),
}

/// For a thread that blocks every other signal, this is the one way to a first stop that is sure to be in user
/// code. It is followed from there on, because a SIGSTOP that outlived pmcprof would stop the program.
pub const BY_SIGSTOP: Source = Source::Signal(libc::SIGSTOP);

/// What limits the choice, beside the thread's signals.
#[derive(Clone, Copy)]
pub struct Situation {
    pub is_followed: bool,
    pub is_in_call: bool,
    /// The tracer is about to end.
    pub is_ending: bool,
}

#[derive(Default)]
pub struct Trigger {
    source: Source,
    /// What the counters were last told.
    arming: Option<Arming>,
    /// Signals that were the source before, and may still be pending.
    stale_signals: u64,
}

impl Trigger {
    pub fn source(&self) -> Source {
        self.source
    }

    pub fn is_sampled(&self) -> bool {
        self.source != Source::Unsampled
    }

    pub fn signal(&self) -> Option<i32> {
        if let Source::Signal(signal) = self.source { Some(signal) } else { None }
    }

    /// Those that may be pending because of us.
    pub fn own_signals(&self) -> u64 {
        self.stale_signals | self.signal().map_or(0, bit)
    }

    pub fn stale_signals(&self) -> u64 {
        self.stale_signals
    }

    pub fn start(&mut self) {
        self.source = Source::Looks;
    }

    pub fn stop(&mut self, step: &mut Step<'_>) {
        (self.source, self.arming) = (Source::Unsampled, None);
        step.act(Action::StopSampling);
    }

    pub fn note_delivery(&mut self, signal: i32) {
        self.stale_signals &= !bit(signal);
    }

    /// Chooses anew by the thread's present signals, and gives those. `None` for a thread without counters.
    pub fn review(&mut self, situation: Situation, step: &Step<'_>) -> Option<SignalState> {
        let state = (step.policy.has_counters() && self.is_sampled()).then(|| step.signals())?;
        self.choose(state.blocked | state.caught, situation, step);
        self.stale_signals &= state.pending;
        Some(state)
    }

    pub fn choose(
        &mut self,
        blocked_or_caught: u64,
        Situation { is_followed, is_ending, .. }: Situation,
        step: &Step<'_>,
    ) {
        let may_send_stop = !is_followed && !step.policy.traces_all && !is_ending;
        let source = match (self.source, overflow_signal(blocked_or_caught)) {
            (Source::Unsampled, _) => return,
            (BY_SIGSTOP, _) if may_send_stop => return,
            (Source::Signal(signal), _) if self.source != BY_SIGSTOP && blocked_or_caught & bit(signal) == 0 => return,
            _ if !step.policy.has_counters() || step.policy.counts_in_kernel && !is_followed => Source::Looks,
            (_, Some(signal)) => Source::Signal(signal),
            (_, None) if may_send_stop => BY_SIGSTOP,
            (_, None) => Source::Looks,
        };
        self.stale_signals = self.own_signals();
        self.source = source;
    }

    /// Tells the counters of any change.
    pub fn arm(&mut self, Situation { is_followed, is_in_call, .. }: Situation, step: &mut Step<'_>) {
        let arming = Arming { signal: self.signal(), is_followed, is_in_call };
        if step.policy.has_counters() && self.is_sampled() && self.arming.replace(arming) != Some(arming) {
            step.act(Action::Arm(arming));
        }
    }
}
