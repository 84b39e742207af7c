//! A value in terms of the registers and the memory at the instruction where an analysis began.

use super::super::{Abi, Registers, Stack, Stop};

/// A realigned frame takes two: one for the old stack pointer, and one for what lies there.
const MOST_LOADS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Register(u16),
    /// Whatever the stack pointer became at this instruction. Slots can still be found relative to it.
    MovedStack(u32),
}

/// `origin + offsets[0]`. Each load then takes the word at that address, and adds the next offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub origin: Origin,
    loads: u8,
    offsets: [i32; MOST_LOADS + 1],
}

impl Term {
    pub const fn of(origin: Origin) -> Self {
        Self { origin, loads: 0, offsets: [0; MOST_LOADS + 1] }
    }

    pub const fn register(number: u16) -> Self {
        Self::of(Origin::Register(number))
    }

    pub fn plus(mut self, offset: i64) -> Option<Self> {
        let last = &mut self.offsets[usize::from(self.loads)];
        *last = last.checked_add(offset.try_into().ok()?)?;
        Some(self)
    }

    /// The word at this address.
    pub fn load(self) -> Option<Self> {
        (usize::from(self.loads) < MOST_LOADS).then_some(Self { loads: self.loads + 1, ..self })
    }

    pub fn reads_memory(self) -> bool {
        self.loads > 0
    }

    /// `self - other`, if that is a constant.
    pub fn minus(self, other: Self) -> Option<i64> {
        let last = usize::from(self.loads);
        (self.origin == other.origin && self.loads == other.loads && self.offsets[..last] == other.offsets[..last])
            .then(|| i64::from(self.offsets[last]) - i64::from(other.offsets[last]))
    }

    /// The value, and the address that it was last loaded from.
    pub fn evaluate(self, abi: &Abi, registers: &Registers, stack: &Stack<'_>) -> Result<(u64, Option<u64>), Stop> {
        let Origin::Register(number) = self.origin else { return Err(Stop::NoUnwindData) };
        if number == abi.stack_pointer && registers.is_stack_pointer_lower_bound {
            return Err(Stop::NoUnwindData);
        }
        let (mut value, mut slot) = (registers.require(number)?.wrapping_add_signed(self.offsets[0].into()), None);
        for &offset in &self.offsets[1..=usize::from(self.loads)] {
            slot = Some(value);
            value = stack.read(value, abi.word_bytes)?.wrapping_add_signed(offset.into());
        }
        Ok((value, slot))
    }
}
