//! A way to a frame's caller that doesn't come from unwind data: from its instructions, or from a convention.

use super::arch::REGISTER_COUNT;
use super::infer::term::{Origin, Term};
use super::{Abi, CodeAddress, Registers, Stack, Step, Stop};

/// A guess that puts the caller's stack pointer further from the return address has read something else.
const LARGEST_GUESSED_GAP: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// The code may or may not follow this convention.
    Guess,
    /// The instructions say so, unless a path has run past a call that never returns.
    Likely,
    /// The instructions say so, from an entry that is known.
    Certain,
}

/// The caller's state, in terms of the callee's.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub trust: Trust,
    pub(super) return_address: Term,
    /// `None` if all that is known is that it lies above the return address.
    pub(super) stack_pointer: Option<Term>,
    /// Those that are in another place now.
    moved: Vec<(u16, Term)>,
    /// A bit for each register that still has the caller's value.
    kept: u128,
}

impl Recipe {
    /// `value` gives each of the caller's registers, if it can be told.
    pub(super) fn new(
        abi: &Abi,
        trust: Trust,
        return_address: Term,
        stack_pointer: Option<Term>,
        value: impl Fn(u16) -> Option<Term>,
    ) -> Self {
        let mut recipe = Self { trust, return_address, stack_pointer, moved: Vec::new(), kept: 0 };
        for number in (0..REGISTER_COUNT as u16).filter(|&number| number != abi.stack_pointer) {
            match value(number) {
                Some(term) if term == Term::register(number) => recipe.kept |= 1 << number,
                Some(term) if abi.preserved >> number & 1 != 0 => recipe.moved.push((number, term)),
                _ => {}
            }
        }
        recipe
    }

    /// For code that saves the frame pointer beside its return address, and points it there. On POWER, the back chain.
    pub fn frame_record(abi: &Abi, trust: Trust) -> Option<Self> {
        let word = i64::from(abi.word_bytes);
        if abi.has_back_chain {
            let caller = Term::register(abi.stack_pointer).load()?;
            return Some(Self::new(abi, trust, caller.plus(2 * word)?.load()?, Some(caller), |_| None));
        }
        let record = Term::register(abi.frame_pointer);
        // Only x86 has the record at the very top of its frame.
        let top = record.plus(2 * word).filter(|_| abi.bytes_pushed_by_call() != 0);
        let value = |number| record.load().filter(|_| number == abi.frame_pointer);
        Some(Self::new(abi, trust, record.plus(word)?.load()?, top, value))
    }

    /// HotSpot's interpreter makes room for its variables under the return address, and keeps the caller's stack
    /// pointer in the word below the frame record.
    pub fn hotspot_interpreter(abi: &Abi) -> Option<Self> {
        let kept = Term::register(abi.frame_pointer).plus(-i64::from(abi.word_bytes))?.load();
        Some(Self { stack_pointer: kept, ..Self::frame_record(abi, Trust::Guess).filter(|_| !abi.has_back_chain)? })
    }

    /// For code that has made no frame, or none yet.
    pub fn frameless(abi: &Abi) -> Option<Self> {
        let top = Term::register(abi.stack_pointer);
        let return_address = abi.link_register().map(Term::register).or(top.load())?;
        Some(Self::new(abi, Trust::Guess, return_address, top.plus(abi.bytes_pushed_by_call()), |number| {
            Some(Term::register(number))
        }))
    }

    /// For code in a call whose whole frame is two words, of which the upper is the return address.
    pub fn two_words(abi: &Abi) -> Option<Self> {
        let (top, word) = (Term::register(abi.stack_pointer), i64::from(abi.word_bytes));
        let value = |number| Some(Term::register(number));
        Some(Self::new(abi, Trust::Likely, top.plus(word)?.load()?, top.plus(2 * word), value))
    }

    /// Whether the caller's value of a register is in memory.
    pub(super) fn loads(&self, number: u16) -> bool {
        self.moved.iter().any(|&(moved, term)| moved == number && term.reads_memory())
    }

    pub(super) fn apply(&self, abi: &Abi, registers: &Registers, stack: &Stack<'_>) -> Result<Step, Stop> {
        let top = registers.require(abi.stack_pointer)?;
        let (return_address, slot) =
            self.return_address.evaluate(abi, registers, stack).map_err(|stop| match stop {
                Stop::NotCopied { address, .. } => Stop::NotCopied { address, is_guess: self.trust == Trust::Guess },
                other => other,
            })?;
        let exact = self.stack_pointer.and_then(|term| term.evaluate(abi, registers, stack).ok());
        let lowest = slot.map_or(top, |slot| slot.wrapping_add(abi.word_bytes.into()));
        let is_far = |(value, _): (u64, _)| value.abs_diff(lowest) > LARGEST_GUESSED_GAP || value < top;
        if self.trust == Trust::Guess && (slot.is_some_and(|slot| slot < top) || exact.is_some_and(is_far)) {
            return Err(Stop::NoUnwindData);
        }
        let mut caller = registers.keeping(self.kept);
        // A return address in a register serves once, or the walk could go on for ever without reading.
        if let (Origin::Register(number), None) = (self.return_address.origin, slot) {
            caller.set(number, None);
        }
        for &(number, term) in &self.moved {
            caller.recover(number, term.evaluate(abi, registers, stack).map(|(value, _)| value));
        }
        caller.set(abi.stack_pointer, Some(exact.map_or(lowest, |(value, _)| value)));
        caller.is_stack_pointer_lower_bound = exact.is_none();
        Ok(Step {
            address: CodeAddress::Return(abi.code_pointer(return_address)),
            registers: caller,
            is_inferred: true,
        })
    }
}
