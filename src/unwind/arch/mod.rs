//! What unwinding must know of a CPU: its registers, and how to read code that has no unwind data.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "powerpc64.rs")]
mod cpu;

pub use cpu::*;

use super::{Code, CodeAddress, Registers, Step, Stop};
use crate::address::RuntimeAddress;

/// A calling convention, in DWARF register numbers.
#[derive(Debug)]
pub struct Abi {
    pub word_bytes: u8,
    pub stack_pointer: u16,
    pub(super) frame_pointer: u16,
    pub(super) program_counter: Option<u16>,
    /// The registers that a call leaves as they were.
    pub(super) preserved: u128,
    /// The bits of a saved return address that are the address.
    pub(super) address_bits: u64,
    /// Each frame starts with the address of its caller's, and the stack ends with a return address of 0.
    pub(super) has_back_chain: bool,
}

impl Abi {
    pub(super) fn code_pointer(&self, saved: u64) -> RuntimeAddress {
        RuntimeAddress(saved & self.address_bits)
    }
}

/// The instruction before an address that might be a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallSite {
    NotACall,
    /// A call with its destination. Only x86 needs that, since it has no link register.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Direct(RuntimeAddress),
    Indirect,
    /// Executable memory that can't be read, such as a JIT's.
    Unreadable,
}

/// What the code of a function without unwind data shows at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Prologue {
    /// How far into the function the instruction is, at most.
    pub(super) offset: u64,
    /// The function has made room on the stack by now.
    pub(super) has_moved_stack: bool,
    /// The function appears to have set the frame pointer, so that it is no longer a caller's.
    pub(super) has_frame_pointer: bool,
    /// The return address is still in its register.
    pub(super) has_link_register: bool,
}

impl Prologue {
    /// For code that can't be read.
    pub const UNKNOWN: Self =
        Self { offset: 0, has_moved_stack: false, has_frame_pointer: true, has_link_register: false };
}

/// Checks a return address that was found without unwind data: it must follow a call, or be a signal's return.
fn confirm_caller(return_address: RuntimeAddress, registers: Registers, code: &mut impl Code) -> Result<Step, Stop> {
    let address = CodeAddress::Return(return_address);
    let is_genuine = code.call_site(return_address) != CallSite::NotACall
        || code.frame(address).is_some_and(|frame| code.rule(frame).is_signal_frame());
    if is_genuine { Ok(Step { address, registers }) } else { Err(Stop::NoUnwindData) }
}

#[cfg(not(target_arch = "x86_64"))]
fn instructions(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
    code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes))
}

/// Whether the first branch in `code` is a return, and no instruction before it matches `step`.
#[cfg(not(target_arch = "x86_64"))]
fn returns_without(code: &[u8], is_branch: fn(u32) -> bool, is_return: fn(u32) -> bool, step: fn(u32) -> bool) -> bool {
    instructions(code).find(|&instruction| is_branch(instruction) || step(instruction)).is_some_and(is_return)
}
