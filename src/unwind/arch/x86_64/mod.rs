mod decode;

pub use self::decode::{Decoder, call_site};
use super::super::infer::instruction::ReturnAddress;
use super::super::{CodeAddress, Registers, Stack, Step, Stop};
use super::Abi;
use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 16;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// How many bytes before a return address [`call_site`] wants.
pub const LONGEST_CALL: usize = 7;
/// The code that a signal handler returns to: `mov $15, %rax; syscall`.
pub const SIGNAL_RETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

const NATIVE: Abi = Abi {
    word_bytes: 8,
    stack_pointer: 7,
    frame_pointer: 6,
    program_counter: Some(16),
    return_address: ReturnAddress::OnStack(0),
    preserved: 1 << 3 | 1 << 6 | 0xf << 12,
    address_bits: u64::MAX,
    has_back_chain: false,
};

const I386: Abi = Abi {
    word_bytes: 4,
    stack_pointer: 4,
    frame_pointer: 5,
    program_counter: Some(8),
    return_address: ReturnAddress::OnStack(0),
    preserved: 1 << 3 | 0b111 << 5,
    address_bits: u32::MAX as u64,
    has_back_chain: false,
};

pub fn abi(is_32_bit: bool) -> &'static Abi {
    if is_32_bit { &I386 } else { &NATIVE }
}

/// Reads the registers from the `ucontext_t` that the kernel left on the stack.
pub(in crate::unwind) fn step_out_of_signal(abi: &Abi, registers: &Registers, stack: &Stack<'_>) -> Result<Step, Stop> {
    const SAVED_AT: u64 = 40;
    const SAVED_ORDER: [u16; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];
    let context = registers.require(abi.stack_pointer)?;
    let saved = |index: u64| stack.read(context.wrapping_add(SAVED_AT + 8 * index), 8);
    let mut caller = *registers;
    for (index, number) in (0..).zip(SAVED_ORDER) {
        caller.set(number, Some(saved(index)?));
    }
    Ok(Step { address: CodeAddress::Interrupted(RuntimeAddress(saved(16)?)), registers: caller, is_inferred: false })
}
