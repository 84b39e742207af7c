//! The registers and the memory that unwinding reads.

use std::cell::{Cell, RefCell};

use super::Stop;
use super::arch::REGISTER_COUNT;

/// Registers by DWARF number. One that a callee may have overwritten is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u128,
    /// The true stack pointer may be higher: a frame record doesn't say where its frame ends.
    pub(super) is_stack_pointer_lower_bound: bool,
}

impl Registers {
    pub fn new(values: [u64; REGISTER_COUNT]) -> Self {
        Self { values, known: (1 << REGISTER_COUNT) - 1, is_stack_pointer_lower_bound: false }
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        let value = self.values.get(usize::from(number))?;
        (self.known >> number & 1 != 0).then_some(*value)
    }

    pub(super) fn require(&self, number: u16) -> Result<u64, Stop> {
        self.get(number).ok_or(Stop::Invalid)
    }

    pub(super) fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u128::from(value.is_some()) << number;
        }
    }

    /// A copy in which only the registers in `mask` are known.
    pub fn keeping(&self, mask: u128) -> Self {
        Self { values: self.values, known: self.known & mask, is_stack_pointer_lower_bound: false }
    }
}

/// Reads that are this far apart have a huge frame between them.
const HUGE_FRAME_BYTES: u64 = 64 << 10;

/// An address, and the word that was read there.
pub type Word = (u64, u64);

/// Copies of a thread's stacks, each with the address of its first byte.
pub struct Stack<'a> {
    copies: &'a [(u64, &'a [u8])],
    reach: Cell<u64>,
    last_read: Cell<Option<Word>>,
    from_huge_frame: RefCell<Vec<Word>>,
}

impl<'a> Stack<'a> {
    /// The first copy starts at the stack pointer.
    pub fn new(copies: &'a [(u64, &'a [u8])]) -> Self {
        Self { copies, reach: Cell::new(0), last_read: Cell::new(None), from_huge_frame: RefCell::default() }
    }

    /// How far from the stack pointer the reads have gone.
    pub fn reach(&self) -> u64 {
        self.reach.get()
    }

    /// If the stack has a huge frame: the last word read below the largest one, and every word read above it.
    pub fn reads_from_huge_frame(self) -> Vec<Word> {
        self.from_huge_frame.into_inner()
    }

    pub(super) fn read(&self, address: u64, size: u8) -> Result<u64, Stop> {
        self.reach.set(self.reach.get().max(self.copies.first().map_or(0, |(start, _)| address.abs_diff(*start))));
        let word = self.peek(address, size).ok_or(Stop::StackEnded)?;
        if let Some(last) = self.last_read.replace(Some((address, word))) {
            let mut reads = self.from_huge_frame.borrow_mut();
            let largest = reads.first_chunk().map_or(HUGE_FRAME_BYTES, |[below, above]| above.0 - below.0);
            if address.saturating_sub(last.0) > largest {
                *reads = vec![last];
            }
            if !reads.is_empty() {
                reads.push((address, word));
            }
        }
        Ok(word)
    }

    /// Like `read`, but not counted in [`Stack::reach`].
    #[inline]
    pub(super) fn peek(&self, address: u64, size: u8) -> Option<u64> {
        let within = |&(start, bytes): &(u64, &[u8])| {
            let rest = bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)?;
            match size {
                8 => rest.first_chunk().map(|word| u64::from_ne_bytes(*word)),
                4 => rest.first_chunk().map(|word| u32::from_ne_bytes(*word).into()),
                _ => None,
            }
        };
        self.copies.iter().find_map(within)
    }
}
