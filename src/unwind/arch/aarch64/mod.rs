mod decode;

use std::sync::LazyLock;

pub use self::decode::{Decoder, call_site};
use super::super::infer::instruction::ReturnAddress;
use super::super::{CodeAddress, Registers, Stack, Step, Stop};
use super::Abi;
use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 32;
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// How many bytes before a return address [`call_site`] wants.
pub const LONGEST_CALL: usize = 4;
/// The code that a signal handler returns to: `mov x8, #139; svc #0`.
pub const SIGNAL_RETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];

const LINK_REGISTER: u16 = 30;

static NATIVE: LazyLock<Abi> = LazyLock::new(|| Abi {
    word_bytes: 8,
    stack_pointer: 31,
    frame_pointer: 29,
    program_counter: Some(32),
    return_address: ReturnAddress::InRegister(LINK_REGISTER),
    preserved: 0x7ff << 19,
    address_bits: RuntimeAddress::user_bits(),
    has_back_chain: false,
});

pub fn abi(_is_32_bit: bool) -> &'static Abi {
    &NATIVE
}

/// Reads the registers from the signal frame that the kernel left on the stack.
pub(in crate::unwind) fn step_out_of_signal(abi: &Abi, registers: &Registers, stack: &Stack<'_>) -> Result<Step, Stop> {
    const SAVED_AT: u64 = 312;
    if registers.is_stack_pointer_lower_bound {
        return Err(Stop::NoUnwindData);
    }
    let frame = registers.require(abi.stack_pointer)?;
    let saved = |index: u16| stack.read(frame.wrapping_add(SAVED_AT + 8 * u64::from(index)), 8);
    let mut caller = *registers;
    for number in 0..32 {
        caller.set(number, Some(saved(number)?));
    }
    Ok(Step { address: CodeAddress::Interrupted(RuntimeAddress(saved(32)?)), registers: caller, is_inferred: false })
}
