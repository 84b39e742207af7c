//! The registers and the memory that unwinding reads.

use std::cell::RefCell;

use super::Stop;
use super::arch::REGISTER_COUNT;

/// Registers by DWARF number, of which some may be unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u128,
    /// The true stack pointer may be higher: a frame record doesn't say where its frame ends.
    pub(super) is_stack_pointer_lower_bound: bool,
    /// A register is unknown because it was saved here, outside the copies.
    saved_outside: Option<u64>,
}

impl Registers {
    pub fn new(values: [u64; REGISTER_COUNT]) -> Self {
        Self { values, known: (1 << REGISTER_COUNT) - 1, is_stack_pointer_lower_bound: false, saved_outside: None }
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        let value = self.values.get(usize::from(number))?;
        (self.known >> number & 1 != 0).then_some(*value)
    }

    pub(super) fn require(&self, number: u16) -> Result<u64, Stop> {
        let stop = || self.saved_outside.map_or(Stop::Invalid, |address| Stop::NotCopied { address, is_guess: false });
        self.get(number).ok_or_else(stop)
    }

    /// Sets a register to what was read for it. A failure counts only if a caller needs the register.
    pub(super) fn recover(&mut self, number: u16, read: Result<u64, Stop>) {
        if let Err(Stop::NotCopied { address, .. }) = read {
            self.saved_outside = Some(address);
        }
        self.set(number, read.ok());
    }

    pub(super) fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u128::from(value.is_some()) << number;
        }
    }

    /// A copy in which only the registers in `mask` are known.
    pub fn keeping(&self, mask: u128) -> Self {
        Self { known: self.known & mask, is_stack_pointer_lower_bound: false, ..*self }
    }
}

/// Reads that are this far apart have a huge frame between them.
const HUGE_FRAME_BYTES: u64 = 64 << 10;

/// An address, and the word that was read there.
pub type Word = (u64, u64);

/// What unwinding has read of a thread's memory.
#[derive(Default)]
pub struct Reads {
    /// How far above the stack pointer, in the copy that starts there.
    pub reach: u64,
    /// A bit for each of the first 64 copies.
    pub copies: u64,
    /// If the stack has a huge frame: the last word read below the largest one, and every word read above it.
    pub from_huge_frame: Vec<Word>,
    last: Option<Word>,
}

/// Copies of a thread's stacks, each with the address of its first byte.
pub struct Stack<'a> {
    copies: &'a [(u64, &'a [u8])],
    reads: RefCell<Reads>,
    /// They were made a little after the program counter was noted, so the thread may have called or returned since.
    pub is_late: bool,
}

impl<'a> Stack<'a> {
    /// The first copy starts at the stack pointer.
    pub fn new(copies: &'a [(u64, &'a [u8])]) -> Self {
        Self { copies, reads: RefCell::default(), is_late: false }
    }

    pub fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    pub(super) fn read(&self, address: u64, size: u8) -> Result<u64, Stop> {
        let (copy, word) = self.find(address, size).ok_or(Stop::NotCopied { address, is_guess: false })?;
        let reads = &mut *self.reads.borrow_mut();
        reads.copies |= 1_u64.unbounded_shl(copy as u32);
        if copy == 0 {
            reads.reach = reads.reach.max(address - self.copies[0].0);
        }
        if let Some(last) = reads.last.replace((address, word)) {
            let words = &mut reads.from_huge_frame;
            let largest = words.first_chunk().map_or(HUGE_FRAME_BYTES, |[below, above]| above.0 - below.0);
            if address.saturating_sub(last.0) > largest {
                *words = vec![last];
            }
            if !words.is_empty() {
                words.push((address, word));
            }
        }
        Ok(word)
    }

    /// Like `read`, but not counted in [`Reads`].
    #[inline]
    pub(super) fn peek(&self, address: u64, size: u8) -> Option<u64> {
        self.find(address, size).map(|(_, word)| word)
    }

    /// The index of the copy that has the word, and the word.
    #[inline]
    fn find(&self, address: u64, size: u8) -> Option<(usize, u64)> {
        let within = |&(start, bytes): &(u64, &[u8])| {
            let rest = bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)?;
            match size {
                8 => rest.first_chunk().map(|word| u64::from_ne_bytes(*word)),
                4 => rest.first_chunk().map(|word| u32::from_ne_bytes(*word).into()),
                _ => None,
            }
        };
        self.copies.iter().enumerate().find_map(|(index, copy)| Some((index, within(copy)?)))
    }
}
