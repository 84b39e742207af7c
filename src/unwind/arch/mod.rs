//! What unwinding must know of a CPU: its registers, its signal frames, and what its instructions do.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "powerpc64/mod.rs")]
mod cpu;

pub use cpu::*;

use super::infer::instruction::ReturnAddress;
use crate::address::RuntimeAddress;

/// A calling convention, in DWARF register numbers.
#[derive(Debug)]
pub struct Abi {
    pub word_bytes: u8,
    pub stack_pointer: u16,
    pub(super) frame_pointer: u16,
    pub(super) program_counter: Option<u16>,
    /// Where a call leaves it.
    pub(super) return_address: ReturnAddress,
    /// The registers that a call leaves as they were.
    pub(super) preserved: u128,
    /// The bits of a saved return address that are the address.
    pub(super) address_bits: u64,
    /// Each frame starts with the address of its caller's, and the stack ends with a return address of 0.
    pub has_back_chain: bool,
}

impl Abi {
    pub(super) fn code_pointer(&self, saved: u64) -> RuntimeAddress {
        RuntimeAddress(saved & self.address_bits)
    }

    pub(super) fn link_register(&self) -> Option<u16> {
        if let ReturnAddress::InRegister(number) = self.return_address { Some(number) } else { None }
    }

    pub(super) fn bytes_pushed_by_call(&self) -> i64 {
        if self.link_register().is_some() { 0 } else { self.word_bytes.into() }
    }

    pub(super) fn preserved_registers(&self) -> impl Iterator<Item = u16> {
        (0..REGISTER_COUNT as u16).filter(|number| self.preserved >> number & 1 != 0)
    }
}

/// The instruction before an address that might be a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallSite {
    NotACall,
    /// No call either, and a function starts at the address.
    FunctionStart,
    /// A call, with the distance from the return address to its target.
    Direct(i32),
    Indirect,
    /// Code that can't be read, or generated code: interpreters such as the JVM's push return addresses themselves.
    Unchecked,
}

impl CallSite {
    pub(super) fn target(self, return_address: u64) -> Option<u64> {
        if let Self::Direct(distance) = self { Some(return_address.wrapping_add_signed(distance.into())) } else { None }
    }
}

/// The low `bits` of `field`, as a signed number.
#[cfg(not(target_arch = "x86_64"))]
fn signed(field: u32, bits: u32) -> i64 {
    ((field << (32 - bits)).cast_signed() >> (32 - bits)).into()
}
