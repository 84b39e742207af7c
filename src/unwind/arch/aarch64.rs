use std::sync::LazyLock;

use super::super::{Code, CodeAddress, Registers, Stack, Step, Stop};
use super::{Abi, CallSite, Prologue, instructions};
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
    preserved: 0x7ff << 19,
    address_bits: RuntimeAddress::user_bits(),
    has_back_chain: false,
});

pub fn abi(_is_32_bit: bool) -> &'static Abi {
    &NATIVE
}

fn saves_frame_record(instruction: u32) -> bool {
    instruction & 0xfe40_7fff == 0xa800_7bfd
}

fn is_call(instruction: u32) -> bool {
    instruction >> 26 == 0x25 || instruction & 0xfeff_f000 == 0xd63f_0000
}

/// Infers the state of the frame at `offset` in a function's `code`.
pub fn prologue(_: &Abi, code: &[u8], offset: usize) -> Prologue {
    let before = || instructions(&code[..offset.min(code.len())]);
    let sets_frame_pointer = |instruction: u32| instruction & 0xffc0_03ff == 0x9100_03fd;
    let moves_stack = |instruction: u32| {
        instruction & 0xff80_03ff == 0xd100_03ff
            || instruction & 0x3fc0_03e0 == 0x2980_03e0
            || instruction & 0xffe0_0fe0 == 0xf800_0fe0
    };
    let is_branch = |instruction: u32| instruction >> 26 & 7 == 5 && instruction >> 24 != 0xd5;
    let is_return = |instruction: u32| instruction >> 16 == 0xd65f;
    let loads_frame_record = |instruction: u32| instruction & 0xfe40_7fff == 0xa840_7bfd;
    // Any load of x30, alone or as the second of a pair.
    let loads_link =
        |instruction: u32| instruction & 0xfe40_7c00 == 0xa840_7800 || instruction & 0xfec0_001f == 0xf840_001e;
    // In an epilogue, the frame record has been loaded since the last branch. An early exit may have no record at all.
    let is_in_epilogue = before().rev().take_while(|&instruction| !is_branch(instruction)).any(loads_frame_record)
        || super::returns_without(code.get(offset..).unwrap_or_default(), is_branch, is_return, loads_link);
    let has_frame_pointer = !is_in_epilogue && before().any(saves_frame_record) && before().any(sets_frame_pointer);
    Prologue {
        offset: offset as u64,
        has_moved_stack: before().any(moves_stack),
        has_frame_pointer,
        has_link_register: is_in_epilogue
            || !has_frame_pointer && !instructions(code).any(is_call)
            || !before().any(|instruction| is_call(instruction) || sets_frame_pointer(instruction)),
    }
}

/// The offset of the last recognizable function start in `code`.
pub fn last_function_start(_: &Abi, code: &[u8]) -> Option<usize> {
    instructions(code).rposition(saves_frame_record).map(|index| 4 * index)
}

/// `before` holds the bytes that end at `address`.
pub fn call_site(before: &[u8; LONGEST_CALL], _: RuntimeAddress) -> CallSite {
    if is_call(u32::from_le_bytes(*before)) { CallSite::Indirect } else { CallSite::NotACall }
}

/// Returns through the link register in a leaf or a prologue, and otherwise through the frame record.
pub(in crate::unwind) fn step_without_cfi(
    abi: &Abi,
    prologue: Prologue,
    address: CodeAddress,
    registers: &Registers,
    stack: &Stack<'_>,
    code: &mut impl Code,
) -> Result<Step, Stop> {
    let stack_pointer = registers.require(abi.stack_pointer)?;
    let (return_address, caller) = if matches!(address, CodeAddress::Interrupted(_)) && prologue.has_link_register {
        let mut caller = registers.keeping(abi.preserved);
        caller.set(abi.stack_pointer, Some(stack_pointer));
        caller.is_stack_pointer_lower_bound = prologue.has_moved_stack;
        (registers.require(LINK_REGISTER)?, caller)
    } else {
        let is_plausible = |&frame: &u64| prologue.has_frame_pointer && frame >= stack_pointer && frame % 8 == 0;
        let frame = registers.get(abi.frame_pointer).filter(is_plausible).ok_or(Stop::NoUnwindData)?;
        let mut caller = registers.keeping(0);
        caller.set(abi.frame_pointer, Some(stack.read(frame, 8)?));
        // The frame record may be anywhere in its frame, so this is only a lower bound.
        caller.set(abi.stack_pointer, frame.checked_add(16));
        caller.is_stack_pointer_lower_bound = true;
        (stack.read(frame.wrapping_add(8), 8)?, caller)
    };
    super::confirm_caller(abi.code_pointer(return_address), caller, code)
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
    Ok(Step { address: CodeAddress::Interrupted(RuntimeAddress(saved(32)?)), registers: caller })
}
