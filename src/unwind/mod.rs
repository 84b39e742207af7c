//! Unwinds a stack from a thread's registers and a copy of its memory. It does no I/O.
//!
//! A caller is accepted only if unwind data or a call instruction confirms it. Otherwise the stack is cut there.

pub mod arch;
mod cfi;
mod expression;
mod state;
mod tables;
#[cfg(test)]
mod tests;

pub use arch::{Abi, CallSite, Prologue};
pub use cfi::CfiRule;
pub use state::{Registers, Stack, Word};
pub use tables::{Section, Tables};

use crate::address::RuntimeAddress;

/// A step over a signal frame may lower the stack pointer, so only this limit stops a loop of such steps.
const MOST_SIGNAL_FRAMES: usize = 256;

/// An address in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeAddress {
    /// The next instruction of a thread that a sample or a signal interrupted.
    Interrupted(RuntimeAddress),
    /// The instruction after a call, which is in another function if the call never returns.
    Return(RuntimeAddress),
}

impl CodeAddress {
    /// An address inside the instruction that the frame is executing.
    pub fn instruction(self) -> RuntimeAddress {
        match self {
            Self::Interrupted(address) => address,
            Self::Return(address) => RuntimeAddress(address.0.wrapping_sub(1)),
        }
    }
}

/// How to get from an instruction to its function's caller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Cfi(Box<CfiRule>),
    /// No unwind table lists the instruction, so the rule is inferred from the function's code.
    Unlisted(Prologue),
    /// The code that a signal handler returns to, where it has no unwind data.
    SignalReturn,
    /// An entry point: there is no caller.
    Outermost,
    /// The caller can't be found from here.
    Opaque,
}

impl Rule {
    pub fn is_signal_frame(&self) -> bool {
        matches!(self, Self::SignalReturn) || matches!(self, Self::Cfi(rule) if rule.is_signal_frame)
    }
}

/// The code of the process being unwound.
pub trait Code {
    /// The implementation's handle for an instruction. [`unwind`] collects one for each frame.
    type Frame: Copy;

    /// `None` if the address isn't in executable memory.
    fn frame(&mut self, address: CodeAddress) -> Option<Self::Frame>;
    fn rule(&self, frame: Self::Frame) -> &Rule;
    /// Whether the instruction that ends at `address` is a call.
    fn call_site(&mut self, address: RuntimeAddress) -> CallSite;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The stack is whole.
    Outermost,
    /// The caller's frame is beyond the memory given.
    StackEnded,
    /// Nothing says where the caller is.
    NoUnwindData,
    /// The rules gave an impossible result, such as an address outside any code.
    Invalid,
}

/// The state of a frame's caller.
struct Step {
    address: CodeAddress,
    registers: Registers,
}

/// Appends the frames to `frames`, innermost first.
pub fn unwind<C: Code>(
    abi: &Abi,
    pc: RuntimeAddress,
    mut registers: Registers,
    stack: &Stack<'_>,
    code: &mut C,
    frames: &mut Vec<C::Frame>,
) -> Stop {
    let mut address = CodeAddress::Interrupted(pc);
    let (mut signal_frames, mut may_keep_stack_pointer) = (0, false);
    loop {
        let Some(frame) = code.frame(address) else { return Stop::Invalid };
        frames.push(frame);
        let step = match code.rule(frame) {
            Rule::Outermost => Err(Stop::Outermost),
            Rule::Opaque => Err(Stop::NoUnwindData),
            Rule::Cfi(rule) => rule.apply(abi, address, &registers, stack),
            Rule::SignalReturn => arch::step_out_of_signal(abi, &registers, stack),
            &Rule::Unlisted(prologue) => arch::step_without_cfi(abi, prologue, address, &registers, stack, code),
        };
        let step = match step {
            Ok(step) => step,
            Err(stop) => return stop,
        };
        let (old, new) = (registers.get(abi.stack_pointer), step.registers.get(abi.stack_pointer));
        let makes_progress = match (address, step.address) {
            (_, CodeAddress::Interrupted(_)) => {
                signal_frames += 1;
                signal_frames <= MOST_SIGNAL_FRAMES
            }
            // A leaf may hold its return address in a register and have no frame at all.
            (CodeAddress::Interrupted(_), CodeAddress::Return(_)) => new >= old,
            // The stack pointer must rise. POWER is let off once, since its libc calls the vDSO without a frame.
            (CodeAddress::Return(_), CodeAddress::Return(_)) => {
                new > old || new == old && abi.has_back_chain && may_keep_stack_pointer
            }
        };
        if !makes_progress {
            return Stop::Invalid;
        }
        may_keep_stack_pointer = new > old || matches!(address, CodeAddress::Interrupted(_));
        (address, registers) = (step.address, step.registers);
    }
}
