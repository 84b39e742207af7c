//! Tells the sampler which threads need more than it is giving them.

use std::ops::Range;
use std::sync::mpsc::Sender;

use rustc_hash::FxHashMap;

use super::other_stacks::OtherStacks;
use crate::profile::CutReason;
use crate::sampler::stream::{Hint, HugeFrame, Sample, Taken, Task};
use crate::sampler::target::Signals;
use crate::unwind::{Reads, Stop, Word};

/// A stack that uses less than this would fit in a ring with room to spare.
const SHALLOW_BYTES: u64 = 24 << 10;
/// Samples that tracing hasn't made whole. At the default rate, a second's worth.
const USELESS_SAMPLES_TO_LEAVE: u32 = 1000;
/// Stacks that stay cut when they are read whole were cut by something else than their depth.
const CUT_SAMPLES_TO_LEAVE: u32 = 100;

/// Tracing slows a thread, so it starts only once more than one in this many of its stacks have been cut...
const SAMPLES_PER_TOLERATED_CUT: u64 = 200;
/// ...or this many in a row.
const LONGEST_CUT_RUN: u32 = 50;

/// Saved registers lie this near to a return address.
const FRAME_MARGIN: u64 = 4 << 10;
const SAMPLES_TO_TRUST_A_FRAME: u32 = 16;

/// A frame pointer that points further above the stack pointer than this is data.
const LARGEST_GUESSED_STACK: u64 = 8 << 20;

/// How one sample's unwinding went.
pub struct Unwound {
    pub stop: Stop,
    /// The copy that starts at the stack pointer.
    pub copied: Range<u64>,
    pub reads: Reads,
}

impl Unwound {
    fn is_long(&self) -> bool {
        self.copied.end - self.copied.start > SHALLOW_BYTES
    }

    /// The address where it stopped, if a copy of that would have let it go on.
    fn missed(&self) -> Option<u64> {
        let Stop::NotCopied { address, is_guess } = self.stop else { return None };
        let is_further_up = address.wrapping_sub(self.copied.start) < LARGEST_GUESSED_STACK;
        // A sample at the first touch of a new stack page has no stack, however shallow it is.
        (!self.copied.is_empty() && (!is_guess || self.is_long() && is_further_up)).then_some(address)
    }

    /// `None` if the stack is whole.
    pub fn cut_reason(&self, taken: Taken) -> Option<CutReason> {
        let is_elsewhere = |address: u64| address.wrapping_sub(self.copied.start) >= LARGEST_GUESSED_STACK;
        Some(match self.stop {
            Stop::Outermost => return None,
            _ if self.copied.is_empty() && matches!(taken, Taken::Stopped | Taken::Waiting { .. }) => {
                CutReason::Unreadable
            }
            Stop::NotCopied { .. } if self.copied.is_empty() => CutReason::NoStack,
            Stop::NotCopied { .. } => match self.missed() {
                Some(address) if is_elsewhere(address) || !self.is_long() => CutReason::OtherMemory,
                Some(_) => CutReason::TooDeep,
                None => CutReason::NoUnwindData,
            },
            Stop::NoUnwindData => CutReason::NoUnwindData,
            Stop::Invalid if taken == (Taken::Waiting { has_registers: false }) => CutReason::NoRegisters,
            Stop::Invalid => CutReason::WrongUnwindData,
        })
    }
}

#[derive(Default)]
struct History {
    samples: u64,
    cuts: u64,
    cut_run: u32,
    is_deep: bool,
    useless_run: u32,
    traced_cut_run: u32,
    largest_frame: LargestFrame,
    other_stacks: OtherStacks,
}

/// Follows a traced thread's largest frame.
#[derive(Default)]
struct LargestFrame {
    reads: Vec<Word>,
    steady_run: u32,
    is_skipped: bool,
    /// Skipping a frame has cut one of the thread's stacks.
    has_misled: bool,
}

impl LargestFrame {
    /// Gives what to leave out of the copies from now on, if that has changed.
    fn add(&mut self, stop: Stop, reads: &[Word]) -> Option<Option<HugeFrame>> {
        if matches!(stop, Stop::NotCopied { .. }) && std::mem::take(&mut self.is_skipped) {
            self.has_misled = true;
            return Some(None);
        }
        if reads != self.reads {
            (self.reads, self.steady_run) = (reads.to_vec(), 0);
        }
        self.steady_run = self.steady_run.saturating_add(1);
        let [(below, _), (above, _)] = *reads.first_chunk()?;
        (self.steady_run == SAMPLES_TO_TRUST_A_FRAME && !self.has_misled).then(|| {
            self.is_skipped = true;
            Some(HugeFrame { inside: below + FRAME_MARGIN..above - FRAME_MARGIN, return_addresses: reads.to_vec() })
        })
    }
}

impl History {
    /// Takes a ring's sample. Returns whether that has made the thread a deep one.
    fn add(&mut self, is_cut: bool, is_long: bool) -> bool {
        self.samples += 1;
        self.cuts += u64::from(is_cut);
        self.cut_run = if is_cut { self.cut_run + 1 } else { 0 };
        // One short copy can be an accident.
        let is_often = (is_long || self.cuts > 1) && self.cuts * SAMPLES_PER_TOLERATED_CUT > self.samples;
        is_cut && (is_often || self.cut_run >= LONGEST_CUT_RUN) && !std::mem::replace(&mut self.is_deep, true)
    }

    /// Takes a traced sample of a deep thread. Returns whether tracing has stopped being of use.
    fn add_traced(&mut self, unwound: &Unwound) -> bool {
        let is_beyond_ring = unwound.reads.reach >= SHALLOW_BYTES || unwound.reads.copies > 1;
        let has_gained = is_beyond_ring && unwound.stop == Stop::Outermost;
        self.useless_run = if has_gained { 0 } else { self.useless_run + 1 };
        self.traced_cut_run = if unwound.stop == Stop::Outermost { 0 } else { self.traced_cut_run + 1 };
        self.useless_run == USELESS_SAMPLES_TO_LEAVE || self.traced_cut_run == CUT_SAMPLES_TO_LEAVE
    }
}

pub struct Hints {
    sender: Sender<Hint>,
    threads: FxHashMap<u32, History>,
    /// Tracing was forced on the user, and must end for a program that can't bear it.
    spares_sanitizers: bool,
}

impl Hints {
    pub fn new(sender: Sender<Hint>, spares_sanitizers: bool) -> Self {
        Self { sender, threads: FxHashMap::default(), spares_sanitizers }
    }

    pub fn forget(&mut self, task: Task) {
        self.threads.remove(&task.tid);
    }

    pub fn observe(&mut self, sample: &Sample, unwound: &Unwound, has_sanitizer: impl FnOnce() -> bool) {
        let task = sample.task;
        let hint = match sample.taken {
            // A wrong first step would make its stack seem deep.
            Taken::Precisely => None,
            Taken::Ring => {
                let history = self.threads.entry(task.tid).or_default();
                let has_become_deep = history.add(unwound.missed().is_some(), unwound.is_long());
                has_become_deep.then(|| if has_sanitizer() { Hint::Sanitized(task) } else { Hint::Deep(task) })
            }
            _ if self.spares_sanitizers && has_sanitizer() => Some(Hint::Sanitized(task)),
            Taken::Waiting { .. } if unwound.stop == Stop::Outermost || unwound.missed().is_some() => None,
            Taken::Waiting { has_registers: false } => Some(Hint::NeedsRegisters(task)),
            Taken::Waiting { has_registers: true } => Some(Hint::RegistersAreUseless(task)),
            Taken::Stopped => {
                let history = self.threads.get_mut(&task.tid).filter(|history| history.is_deep);
                history.is_some_and(|history| history.add_traced(unwound)).then_some(Hint::NoGain(task))
            }
        };
        if let Some(hint) = hint {
            self.send(hint);
        }
        let Some(user) = sample.user.as_ref().filter(|_| sample.taken != Taken::Ring) else { return };
        let history = self.threads.entry(task.tid).or_default();
        let was_skipping = history.largest_frame.is_skipped;
        let huge_frame = (sample.taken == Taken::Stopped)
            .then(|| history.largest_frame.add(unwound.stop, &unwound.reads.from_huge_frame));
        let read = user.other_memory.iter().zip(1..64).filter(|(_, index)| unwound.reads.copies >> index & 1 != 0);
        let missed = unwound.missed().filter(|_| !was_skipping);
        let other = history.other_stacks.add(read.map(|((start, _), _)| *start), missed, unwound.copied.start);
        let huge_frame = huge_frame.flatten().map(|frame| Hint::HugeFrame(task, frame));
        huge_frame
            .into_iter()
            .chain(other.map(|other| Hint::OtherMemory(task, other)))
            .for_each(|hint| self.send(hint));
    }

    pub fn send(&self, hint: Hint) {
        if self.sender.send(hint).is_ok() {
            Signals::wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_cuts_are_tolerated_and_a_run_of_them_is_not() {
        let first_hint = |is_cut: fn(u32) -> bool| {
            let mut history = History::default();
            (0..100_000).find(|&sample| history.add(is_cut(sample), true))
        };
        assert_eq!(first_hint(|sample| sample % 300 == 299), None);
        assert_eq!(first_hint(|sample| sample % 100 == 99), Some(99));
        assert_eq!(first_hint(|sample| sample >= 90_000), Some(90_049));
    }

    #[test]
    fn a_steady_huge_frame_is_skipped_until_that_cuts_a_stack() {
        let mut frame = LargestFrame::default();
        let mut hints = |stop, reads: &[Word]| -> Vec<_> { (0..100).filter_map(|_| frame.add(stop, reads)).collect() };
        let reads = [(0x10_000, 7), (0x30_000, 8)];
        assert_eq!(hints(Stop::Outermost, &[]), []);
        let huge_frame = HugeFrame { inside: 0x11_000..0x2f_000, return_addresses: reads.to_vec() };
        assert_eq!(hints(Stop::Outermost, &reads), [Some(huge_frame)]);
        assert_eq!(hints(Stop::NotCopied { address: 0x20_000, is_guess: false }, &[]), [None]);
        assert_eq!(hints(Stop::Outermost, &reads), []);
    }
}
