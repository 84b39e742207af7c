//! Tells the sampler which threads need more than it is giving them.

use std::sync::mpsc::Sender;

use rustc_hash::FxHashMap;

use crate::sampler::stream::{Hint, HugeFrame, Sample, Taken, Task};
use crate::sampler::target::Signals;
use crate::unwind::{Stop, Word};

/// A stack that uses less than this would fit in a ring with room to spare.
const SHALLOW_BYTES: u64 = 24 << 10;
/// At the default rate, a second's worth.
const SHALLOW_SAMPLES_TO_LEAVE: u32 = 1000;
/// Stacks that stay cut when they are read whole were cut by something else than their depth.
const CUT_SAMPLES_TO_LEAVE: u32 = 100;

/// Tracing slows a thread, so it starts only once more than one in this many of its stacks have been cut...
const SAMPLES_PER_TOLERATED_CUT: u64 = 200;
/// ...or this many in a row.
const LONGEST_CUT_RUN: u32 = 50;

/// Saved registers lie this near to a return address.
const FRAME_MARGIN: u64 = 4 << 10;
const SAMPLES_TO_TRUST_A_FRAME: u32 = 16;

/// How one sample's unwinding went.
pub struct Unwound {
    pub stop: Stop,
    /// Whether unwind data, and not a guess, led to the last read.
    pub is_certain: bool,
    /// How far above the stack pointer it read.
    pub reach: u64,
    pub from_huge_frame: Vec<Word>,
}

#[derive(Default)]
struct History {
    samples: u64,
    cuts: u64,
    cut_run: u32,
    is_deep: bool,
    shallow_run: u32,
    traced_cut_run: u32,
    largest_frame: LargestFrame,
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
        if stop == Stop::StackEnded && std::mem::take(&mut self.is_skipped) {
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
        self.shallow_run = if unwound.reach < SHALLOW_BYTES { self.shallow_run + 1 } else { 0 };
        self.traced_cut_run = if unwound.stop == Stop::Outermost { 0 } else { self.traced_cut_run + 1 };
        self.shallow_run == SHALLOW_SAMPLES_TO_LEAVE || self.traced_cut_run == CUT_SAMPLES_TO_LEAVE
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
        let (task, copied) = (sample.task, sample.user.as_ref().map_or(0, |user| user.stack.len()) as u64);
        let hint = match sample.taken {
            Taken::Ring => {
                // A sample at the first touch of a new stack page has no stack, however shallow it is.
                let is_cut =
                    unwound.stop == Stop::StackEnded && copied > 0 && (unwound.is_certain || copied > SHALLOW_BYTES);
                let has_become_deep = self.threads.entry(task.tid).or_default().add(is_cut, copied > SHALLOW_BYTES);
                has_become_deep.then(|| if has_sanitizer() { Hint::Sanitized(task) } else { Hint::Deep(task) })
            }
            _ if self.spares_sanitizers && has_sanitizer() => Some(Hint::Sanitized(task)),
            Taken::Waiting { has_registers } => {
                (!has_registers && unwound.stop != Stop::Outermost).then_some(Hint::NeedsRegisters(task))
            }
            Taken::Stopped => {
                let history = self.threads.get_mut(&task.tid).filter(|history| history.is_deep);
                history.is_some_and(|history| history.add_traced(unwound)).then_some(Hint::NoGain(task))
            }
        };
        if let Some(hint) = hint {
            self.send(hint);
        }
        if sample.taken == Taken::Stopped {
            let largest_frame = &mut self.threads.entry(task.tid).or_default().largest_frame;
            if let Some(huge_frame) = largest_frame.add(unwound.stop, &unwound.from_huge_frame) {
                self.send(Hint::HugeFrame(task, huge_frame));
            }
        }
    }

    fn send(&self, hint: Hint) {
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
        assert_eq!(hints(Stop::StackEnded, &[]), [None]);
        assert_eq!(hints(Stop::Outermost, &reads), []);
    }
}
