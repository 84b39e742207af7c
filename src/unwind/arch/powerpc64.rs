use super::super::{Code, CodeAddress, Registers, Stack, Step, Stop};
use super::{Abi, CallSite, Prologue, instructions};
use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 66;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// How many bytes before a return address [`call_site`] wants.
pub const LONGEST_CALL: usize = 4;
/// The code that a signal handler returns to: `addi r1, r1, 128; li r0, 172; sc`.
pub const SIGNAL_RETURN: &[u8] = &[0x80, 0, 0x21, 0x38, 0xac, 0, 0, 0x38, 0x02, 0, 0, 0x44];

const LINK_REGISTER: u16 = 65;
/// Where a function keeps its return address, in its caller's frame.
const SAVED_LINK_OFFSET: u64 = 16;
const RETURN: u32 = 0x4e80_0020;
const MOVE_TO_LINK: u32 = 0x7c08_03a6;
/// The opcode and the target of `addi r1, ...`.
const ADD_TO_R1: u32 = 0x3820_0000;

const NATIVE: Abi = Abi {
    word_bytes: 8,
    stack_pointer: 1,
    frame_pointer: 31,
    program_counter: None,
    preserved: 0x3ffff << 14,
    address_bits: u64::MAX,
    has_back_chain: true,
};

pub fn abi(_is_32_bit: bool) -> &'static Abi {
    &NATIVE
}

fn is_call(instruction: u32) -> bool {
    instruction & 0xfc00_0001 == 0x4800_0001 || instruction & 0xffff_fbff == 0x4e80_0021
}

/// `stdu` or `stdux` of r1, which makes the frame and its back chain at once.
fn makes_frame(instruction: u32) -> bool {
    instruction & 0xffff_0003 == 0xf821_0001 || instruction & 0xffff_07ff == 0x7c21_016a
}

/// `addi`, `ld` or `mr` to r1, which pops a frame.
fn sets_stack_pointer(instruction: u32) -> bool {
    matches!(instruction & 0xffe0_0000, ADD_TO_R1 | 0xe820_0000) || instruction & 0xfc1f_07ff == 0x7c01_0378
}

fn is_branch(instruction: u32) -> bool {
    matches!(instruction >> 26, 16 | 18 | 19)
}

/// Infers the state of the frame at `offset` in a function's `code`.
pub fn prologue(_: &Abi, code: &[u8], offset: usize) -> Prologue {
    let (before, after) = code.split_at(offset.min(code.len()));
    let has_passed = |test: fn(u32) -> bool| instructions(before).any(test);
    let this_block = || instructions(before).rev().take_while(|&instruction| !is_branch(instruction));
    // At a return, the frame has always been popped and the return address is in the link register.
    let returns_without = |step| super::returns_without(after, is_branch, |last| last == RETURN, step);
    let is_in_epilogue =
        returns_without(sets_stack_pointer) || this_block().any(|instruction| instruction & 0xffe0_0000 == ADD_TO_R1);
    // `mflr r0`, and `std r0` to the stack. After those, a loop may have made a call that comes later in the code.
    let has_saved_link =
        has_passed(|instruction| instruction == 0x7c08_02a6) && has_passed(|instruction| instruction >> 16 == 0xf801);
    Prologue {
        offset: offset as u64,
        has_moved_stack: !is_in_epilogue && has_passed(makes_frame),
        has_frame_pointer: true,
        has_link_register: returns_without(|instruction| instruction & 0xfc1f_ffff == MOVE_TO_LINK)
            || !has_passed(is_call) && !has_saved_link,
    }
}

/// The offset of the last recognizable function start in `code`.
pub fn last_function_start(_: &Abi, code: &[u8]) -> Option<usize> {
    instructions(&code[..code.len().saturating_sub(8)])
        .rposition(|instruction| instruction == RETURN)
        .map(|index| 4 * index + 4)
}

/// `before` holds the bytes that end at `address`.
pub fn call_site(before: &[u8; LONGEST_CALL], _: RuntimeAddress) -> CallSite {
    if is_call(u32::from_le_bytes(*before)) { CallSite::Indirect } else { CallSite::NotACall }
}

/// Follows the back chain, which every frame has.
pub(in crate::unwind) fn step_without_cfi(
    abi: &Abi,
    prologue: Prologue,
    address: CodeAddress,
    registers: &Registers,
    stack: &Stack<'_>,
    code: &mut impl Code,
) -> Result<Step, Stop> {
    let is_interrupted = matches!(address, CodeAddress::Interrupted(_));
    let stack_pointer = registers.require(abi.stack_pointer)?;
    let has_frame = !is_interrupted || prologue.has_moved_stack || prologue == Prologue::UNKNOWN;
    let caller_frame = if has_frame { stack.read(stack_pointer, 8)? } else { stack_pointer };
    if caller_frame == 0 {
        return Err(Stop::Outermost);
    }
    let return_address = match is_interrupted && prologue.has_link_register {
        true => registers.require(LINK_REGISTER)?,
        false => stack.read(caller_frame.wrapping_add(SAVED_LINK_OFFSET), 8)?,
    };
    let mut caller = registers.keeping(if has_frame { 0 } else { abi.preserved });
    caller.set(abi.stack_pointer, Some(caller_frame));
    super::confirm_caller(RuntimeAddress(return_address), caller, code)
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
    Ok(Step { address: CodeAddress::Interrupted(RuntimeAddress(saved(SAVED_PC)?)), registers: caller })
}
