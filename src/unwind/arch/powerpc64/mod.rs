mod decode;

pub use self::decode::{Decoder, call_site};
use super::super::infer::instruction::ReturnAddress;
use super::super::{CodeAddress, Registers, Stack, Step, Stop};
use super::Abi;
use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 66;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// How many bytes before a return address [`call_site`] wants.
pub const LONGEST_CALL: usize = 4;
/// The code that a signal handler returns to: `addi r1, r1, 128; li r0, 172; sc`.
pub const SIGNAL_RETURN: &[u8] =
    [0x3821_0080_u32.to_ne_bytes(), 0x3800_00ac_u32.to_ne_bytes(), 0x4400_0002_u32.to_ne_bytes()].as_flattened();

const LINK_REGISTER: u16 = 65;

const NATIVE: Abi = Abi {
    word_bytes: 8,
    stack_pointer: 1,
    frame_pointer: 31,
    program_counter: None,
    return_address: ReturnAddress::InRegister(LINK_REGISTER),
    preserved: 0x3ffff << 14,
    address_bits: u64::MAX,
    has_back_chain: true,
};

pub fn abi(_is_32_bit: bool) -> &'static Abi {
    &NATIVE
}

/// Reads the registers from the signal frame that the kernel left on the stack.
pub(in crate::unwind) fn step_out_of_signal(abi: &Abi, registers: &Registers, stack: &Stack<'_>) -> Result<Step, Stop> {
    const SAVED_AT: u64 = 128 + 232;
    const SAVED_PC: u16 = 32;
    const SAVED_LINK: u16 = 36;
    let frame = registers.require(abi.stack_pointer)?;
    let saved = |index: u16| stack.read(frame.wrapping_add(SAVED_AT + 8 * u64::from(index)), 8);
    let mut caller = *registers;
    for number in 0..32 {
        caller.set(number, Some(saved(number)?));
    }
    caller.set(LINK_REGISTER, Some(saved(SAVED_LINK)?));
    Ok(Step {
        address: CodeAddress::Interrupted(RuntimeAddress(saved(SAVED_PC)?)),
        registers: caller,
        is_inferred: false,
    })
}
