//! One row of DWARF call-frame information, and the step that it describes.

use super::{Abi, CodeAddress, Registers, Stack, Step, Stop, expression};
use crate::address::RuntimeAddress;

/// No CPU's saved registers take more.
const LARGEST_SAVE_AREA: u64 = 1 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CfiRule {
    pub(super) cfa: Cfa,
    pub(super) return_address: Saved,
    pub(super) registers: Vec<(u16, Saved)>,
    pub(super) is_signal_frame: bool,
    /// Registers that are saved below the stack pointer are really there, and not popped.
    pub(super) uses_red_zone: bool,
}

/// The canonical frame address: the stack pointer as it was before the call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    Register(u16, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Saved {
    Lost,
    InRegister(u16),
    AtOffset(i64),
    AtExpression(Box<[u8]>),
    IsOffset(i64),
    IsExpression(Box<[u8]>),
}

struct Frame<'a> {
    abi: &'a Abi,
    address: CodeAddress,
    registers: &'a Registers,
    stack: &'a Stack<'a>,
}

impl CfiRule {
    /// For Go's code, whose function table gives only how far the stack pointer has moved since the entry.
    /// `was_injected` is for functions that a signal handler makes a thread call in the middle of another.
    pub fn of_go_frame(abi: &Abi, frame_bytes: u64, was_injected: bool) -> Option<Self> {
        let (size, word) = (i64::try_from(frame_bytes).ok()?, i64::from(abi.word_bytes));
        let (return_address, frame_pointer_at) = match abi.link_register() {
            None => (Saved::AtOffset(-word), -2 * word),
            Some(link) if size == 0 => (Saved::InRegister(link), 0),
            Some(_) => (Saved::AtOffset(-size), -size - word),
        };
        let saves_frame_pointer = size > 0 && word == 8 && !abi.has_back_chain;
        Some(Self {
            cfa: Cfa::Register(abi.stack_pointer, size.checked_add(abi.bytes_pushed_by_call())?),
            return_address,
            registers: Vec::from_iter(
                saves_frame_pointer.then_some((abi.frame_pointer, Saved::AtOffset(frame_pointer_at))),
            ),
            is_signal_frame: was_injected,
            uses_red_zone: false,
        })
    }

    /// The distance from the stack pointer to the caller's, if it is fixed.
    pub(super) fn frame_bytes(&self, abi: &Abi) -> Option<u64> {
        match self.cfa {
            Cfa::Register(register, offset) if register == abi.stack_pointer => offset.try_into().ok(),
            _ => None,
        }
    }

    /// Whether no frame has been made, as at a function's first instruction.
    pub fn is_at_entry(&self, abi: &Abi) -> bool {
        self.frame_bytes(abi) == Some(abi.bytes_pushed_by_call().cast_unsigned())
    }

    /// The registers that it says are saved below the stack pointer. Compilers leave such a rule in place after the
    /// epilogue has popped the register, so they are taken to be popped until [`CfiRule::use_red_zone`].
    pub fn saved_below_stack_pointer(&self, abi: &Abi) -> Vec<u16> {
        let size = self.frame_bytes(abi).map_or(i64::MAX, u64::cast_signed);
        let is_below = |saved: &Saved| matches!(*saved, Saved::AtOffset(offset) if offset < -size);
        self.registers.iter().filter(|(_, saved)| is_below(saved)).map(|(number, _)| *number).collect()
    }

    pub fn use_red_zone(&mut self) {
        self.uses_red_zone = true;
    }

    pub(super) fn apply(
        &self,
        abi: &Abi,
        address: CodeAddress,
        registers: &Registers,
        stack: &Stack<'_>,
    ) -> Result<Step, Stop> {
        let frame = Frame { abi, address, registers, stack };
        let stack_pointer = registers.require(abi.stack_pointer)?;
        let mut is_inferred = false;
        let cfa = match &self.cfa {
            // A leaf may have saved the frame pointer below the stack pointer, which is outside our copy.
            Cfa::Register(register, _) if abi.has_back_chain && *register == abi.frame_pointer => {
                stack.read(stack_pointer, abi.word_bytes)?
            }
            // The stack pointer is unreliable. But a frame pointer points at its own saved copy,
            // which is at a known offset from the CFA.
            Cfa::Register(register, _) if *register == abi.stack_pointer && registers.is_stack_pointer_lower_bound => {
                is_inferred = true;
                match self.registers.iter().find(|(number, _)| *number == abi.frame_pointer) {
                    Some((_, Saved::AtOffset(offset))) => {
                        registers.require(abi.frame_pointer)?.wrapping_add_signed(offset.wrapping_neg())
                    }
                    _ => return Err(Stop::NoUnwindData),
                }
            }
            Cfa::Register(register, offset) => registers.require(*register)?.wrapping_add_signed(*offset),
            Cfa::Expression(code) => frame.evaluate(code, None)?,
        };
        // Steps that move up the stack without reading it could go on for ever.
        let is_in_memory = matches!(self.return_address, Saved::AtOffset(_) | Saved::AtExpression(_));
        if address.is_in_call() && !is_in_memory && cfa > stack_pointer {
            stack.read(cfa.wrapping_sub(abi.word_bytes.into()), abi.word_bytes)?;
        }
        let return_address = frame.value(&self.return_address, cfa)?;
        if return_address == 0 && abi.has_back_chain && !self.is_signal_frame {
            return Err(Stop::Outermost);
        }

        // Scratch registers are kept too: if the caller's rules rest on one, its callees leave it alone.
        let mut caller = registers.keeping(u128::MAX);
        caller.set(abi.stack_pointer, Some(cfa));
        for (number, saved) in &self.registers {
            match *saved {
                Saved::AtOffset(offset) if address.is_in_call() => {
                    caller.set(*number, stack.peek(cfa.wrapping_add_signed(offset), abi.word_bytes));
                }
                _ if !self.uses_red_zone && frame.is_popped(saved, cfa, stack_pointer) => {}
                _ => caller.recover(*number, frame.value(saved, cfa)),
            }
        }
        let address = if self.is_signal_frame {
            CodeAddress::Interrupted(RuntimeAddress(return_address))
        } else {
            CodeAddress::Return(abi.code_pointer(return_address))
        };
        Ok(Step { address, registers: caller, is_inferred })
    }
}

impl Frame<'_> {
    /// The address of a value that is kept in memory.
    #[inline]
    fn slot(&self, saved: &Saved, cfa: u64) -> Result<Option<u64>, Stop> {
        Ok(match saved {
            Saved::AtOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
            Saved::AtExpression(code) => Some(self.evaluate(code, Some(cfa))?),
            _ => None,
        })
    }

    fn is_popped(&self, saved: &Saved, cfa: u64, stack_pointer: u64) -> bool {
        // A slot on another stack can have any address.
        let is_just_below = |slot: u64| (1..=LARGEST_SAVE_AREA).contains(&stack_pointer.wrapping_sub(slot));
        !self.address.is_in_call() && self.slot(saved, cfa).is_ok_and(|slot| slot.is_some_and(is_just_below))
    }

    #[inline]
    fn value(&self, saved: &Saved, cfa: u64) -> Result<u64, Stop> {
        match saved {
            Saved::InRegister(number) => self.registers.require(*number),
            Saved::IsOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            Saved::IsExpression(code) => self.evaluate(code, Some(cfa)),
            _ => self.stack.read(self.slot(saved, cfa)?.ok_or(Stop::Invalid)?, self.abi.word_bytes),
        }
    }

    fn evaluate(&self, code: &[u8], cfa: Option<u64>) -> Result<u64, Stop> {
        let pc = self.address.next();
        let register =
            |number| if Some(number) == self.abi.program_counter { Ok(pc.0) } else { self.registers.require(number) };
        expression::evaluate(code, self.abi.word_bytes, cfa, register, self.stack)
    }
}
