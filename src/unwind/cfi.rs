//! One row of DWARF call-frame information, and the step that it describes.

use super::{Abi, CodeAddress, Registers, Stack, Step, Stop, expression};
use crate::address::RuntimeAddress;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CfiRule {
    pub(super) cfa: Cfa,
    pub(super) return_address: Saved,
    pub(super) registers: Vec<(u16, Saved)>,
    pub(super) is_signal_frame: bool,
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
    pub(super) fn apply(
        &self,
        abi: &Abi,
        address: CodeAddress,
        registers: &Registers,
        stack: &Stack<'_>,
    ) -> Result<Step, Stop> {
        let frame = Frame { abi, address, registers, stack };
        let stack_pointer = registers.require(abi.stack_pointer)?;
        let cfa = match &self.cfa {
            // The stack pointer is unreliable. But the frame pointer points at its own saved copy,
            // which is at a known offset from the CFA.
            _ if registers.is_stack_pointer_lower_bound => {
                match self.registers.iter().find(|(number, _)| *number == abi.frame_pointer) {
                    Some((_, Saved::AtOffset(offset))) => {
                        registers.require(abi.frame_pointer)?.wrapping_add_signed(offset.wrapping_neg())
                    }
                    _ => return Err(Stop::NoUnwindData),
                }
            }
            // A leaf may have saved the frame pointer below the stack pointer, which is outside our copy.
            Cfa::Register(register, _) if abi.has_back_chain && *register == abi.frame_pointer => {
                stack.read(stack_pointer, abi.word_bytes)?
            }
            Cfa::Register(register, offset) => registers.require(*register)?.wrapping_add_signed(*offset),
            Cfa::Expression(code) => frame.evaluate(code, None)?,
        };
        let interrupted = matches!(address, CodeAddress::Interrupted(_));

        // A function that has made a call keeps its return address in its own frame. Requiring that
        // makes every step move up the stack, so that no rule can loop.
        let slot = frame.slot(&self.return_address, cfa)?;
        if !interrupted && slot.is_none_or(|slot| slot < stack_pointer) {
            return Err(Stop::Invalid);
        }
        let return_address = frame.value(&self.return_address, cfa)?;
        if return_address == 0 && abi.has_back_chain && !self.is_signal_frame {
            return Err(Stop::Outermost);
        }

        let mut caller = registers.keeping(abi.preserved);
        caller.set(abi.stack_pointer, Some(cfa));
        for (number, saved) in &self.registers {
            if let (&Saved::AtOffset(offset), false) = (saved, interrupted) {
                caller.set(*number, stack.peek(cfa.wrapping_add_signed(offset), abi.word_bytes));
                continue;
            }
            let value = match frame.value(saved, cfa) {
                // Compilers leave a rule in place after the epilogue has popped the register. Its
                // slot is then below the copy, and the register itself is right.
                Err(_)
                    if interrupted
                        && frame.slot(saved, cfa).is_ok_and(|slot| slot.is_some_and(|slot| slot < stack_pointer)) =>
                {
                    registers.get(*number)
                }
                value => value.ok(),
            };
            caller.set(*number, value);
        }
        let address = if self.is_signal_frame {
            CodeAddress::Interrupted(RuntimeAddress(return_address))
        } else {
            CodeAddress::Return(abi.code_pointer(return_address))
        };
        Ok(Step { address, registers: caller })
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
        let (CodeAddress::Interrupted(pc) | CodeAddress::Return(pc)) = self.address;
        let register =
            |number| if Some(number) == self.abi.program_counter { Ok(pc.0) } else { self.registers.require(number) };
        expression::evaluate(code, self.abi.word_bytes, cfa, register, self.stack)
    }
}
