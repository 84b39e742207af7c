//! Unwinds a stack from a thread's registers and a copy of its memory. It does no I/O.
//!
//! A caller is accepted only if its address follows a call. Without unwind data, that call must also be able to lead
//! to the callee. Otherwise the stack is cut there.

pub mod arch;
mod cfi;
mod expression;
mod infer;
mod recipe;
mod root;
mod stack_switch;
mod state;
mod tables;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

pub use arch::{Abi, CallSite};
pub use cfi::CfiRule;
pub use infer::{Analysis, Inference, Text};
pub use recipe::{Recipe, Trust};
pub use state::{Reads, Registers, Stack, Word};
pub use tables::{Entry, Section, Tables};
pub use walk::unwind;

use crate::address::RuntimeAddress;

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

    /// Where the frame will go on.
    pub fn next(self) -> RuntimeAddress {
        let (Self::Interrupted(address) | Self::Return(address)) = self;
        address
    }

    pub fn is_in_call(self) -> bool {
        matches!(self, Self::Return(_))
    }
}

/// How to get from an instruction to its function's caller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Cfi(Box<CfiRule>),
    /// No unwind table lists the instruction, so the frame is inferred from the code.
    Unlisted,
    /// The function has moved to another stack, and only the frame pointer still points into the old one.
    StackSwitch {
        has_frame: bool,
    },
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

/// An instruction in a stack, with the handle that [`Code`] has for it.
#[derive(Clone, Copy)]
pub struct Place<F> {
    pub address: CodeAddress,
    pub frame: F,
}

/// The code of the process being unwound.
pub trait Code {
    /// The implementation's handle for an instruction. [`unwind`] collects one for each frame.
    type Frame: Copy;

    /// For an instruction that was added to count calls: the one that it stands for, and how much it has pushed since.
    fn original(&self, _: RuntimeAddress) -> Option<(RuntimeAddress, u64)> {
        None
    }
    /// `None` if the address isn't in executable memory.
    fn frame(&mut self, address: CodeAddress) -> Option<Self::Frame>;
    fn rule(&self, frame: Self::Frame) -> &Rule;
    /// What stands before the frame's return address.
    fn call_site(&self, frame: Self::Frame) -> CallSite;
    fn inference(&mut self, place: Place<Self::Frame>) -> Arc<Inference>;
    /// Whether the caller's direct call to `target` can get to the callee.
    fn can_reach(&mut self, caller: Self::Frame, target: RuntimeAddress, callee: Place<Self::Frame>) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The stack is whole.
    Outermost,
    /// The way to the caller leads through memory that wasn't given.
    NotCopied { address: u64, is_guess: bool },
    /// Nothing says where the caller is.
    NoUnwindData,
    /// The unwind data gave an impossible result, such as an address outside any code.
    Invalid,
}

/// The state of a frame's caller.
struct Step {
    address: CodeAddress,
    registers: Registers,
    /// More than unwind data went into it.
    is_inferred: bool,
}
