use super::super::{Code, CodeAddress, Registers, Stack, Step, Stop};
use super::{Abi, CallSite, Prologue};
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
    preserved: 1 << 3 | 1 << 6 | 0xf << 12,
    address_bits: u64::MAX,
    has_back_chain: false,
};

const I386: Abi = Abi {
    word_bytes: 4,
    stack_pointer: 4,
    frame_pointer: 5,
    program_counter: Some(8),
    preserved: 1 << 3 | 0b111 << 5,
    address_bits: u32::MAX as u64,
    has_back_chain: false,
};

const PUSH_FRAME_POINTER: u8 = 0x55;
const RETURN: u8 = 0xc3;
/// The start of `endbr64` and `endbr32`.
const LANDING_PAD: &[u8] = &[0xf3, 0x0f, 0x1e];
/// Compilers schedule a few other instructions into a prologue.
const PROLOGUE_BYTES: usize = 32;

pub fn abi(is_32_bit: bool) -> &'static Abi {
    if is_32_bit { &I386 } else { &NATIVE }
}

/// Infers the state of the frame at `offset` in a function's `code`.
pub fn prologue(abi: &Abi, code: &[u8], offset: usize) -> Prologue {
    let prefix: &[u8] = if abi.word_bytes == 8 { &[0x48] } else { &[] };
    let find = |code: &[u8], opcode: [u8; 2]| {
        let pattern = [prefix, &opcode].concat();
        code.windows(pattern.len()).position(|window| window == pattern)
    };
    let sets_frame_pointer = |code| find(code, [0x89, 0xe5]).or_else(|| find(code, [0x8b, 0xec]));
    let opening = &code[..code.len().min(PROLOGUE_BYTES)];
    let first = if opening.starts_with(LANDING_PAD) { 4 } else { 0 };
    let pushes = matches!(opening.get(first..), Some([0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..]));
    let early_frame = sets_frame_pointer(opening).filter(|&at| opening[..at].contains(&PUSH_FRAME_POINTER));
    let stack_moves_at =
        [pushes.then_some(first), early_frame, find(opening, [0x83, 0xec]), find(opening, [0x81, 0xec])];
    let is_in_epilogue = code.get(offset) == Some(&RETURN);
    // Some functions, such as an interpreter's handlers, build a frame only on the paths that call.
    let has_late_frame = || {
        let pushes = code.iter().enumerate().filter(|(_, byte)| **byte == PUSH_FRAME_POINTER);
        pushes
            .filter_map(|(at, _)| code.get(at + 1..at + 3 + prefix.len()))
            .any(|next| sets_frame_pointer(next).is_some())
    };
    Prologue {
        offset: offset as u64,
        has_moved_stack: !is_in_epilogue && stack_moves_at.into_iter().flatten().any(|at| at < offset),
        has_frame_pointer: early_frame.map_or_else(has_late_frame, |at| at < offset),
        has_link_register: false,
    }
}

/// The offset of the last recognizable function start in `code`.
pub fn last_function_start(abi: &Abi, code: &[u8]) -> Option<usize> {
    let opening: &[u8] =
        if abi.word_bytes == 8 { &[PUSH_FRAME_POINTER, 0x48, 0x89, 0xe5] } else { &[PUSH_FRAME_POINTER, 0x89, 0xe5] };
    let at = code.windows(opening.len()).rposition(|window| window == opening)?;
    let has_landing_pad = at >= 4 && code[at - 4..].starts_with(LANDING_PAD);
    Some(if has_landing_pad { at - 4 } else { at })
}

/// `before` holds the bytes that end at `address`.
pub fn call_site(before: &[u8; LONGEST_CALL], address: RuntimeAddress) -> CallSite {
    if let [_, _, 0xe8, distance @ ..] = *before {
        return CallSite::Direct(RuntimeAddress(address.0.wrapping_add_signed(i32::from_le_bytes(distance).into())));
    }
    // Opcode 0xff with extension 2, in an addressing form that makes it end exactly here.
    let is_indirect_call = |code: &[u8]| {
        let &[0xff, form, ref rest @ ..] = code else { return false };
        let (mode, has_index) = (form >> 6, form & 7 == 4);
        let operand_bytes = match mode {
            0 if form & 7 == 5 => 4,
            0 if has_index && rest.first().is_some_and(|index| index & 7 == 5) => 5,
            3 => 0,
            _ => usize::from(has_index) + [0, 1, 4][usize::from(mode)],
        };
        form >> 3 & 7 == 2 && rest.len() == operand_bytes
    };
    if (0..LONGEST_CALL).any(|start| is_indirect_call(&before[start..])) {
        CallSite::Indirect
    } else {
        CallSite::NotACall
    }
}

/// Follows the frame pointer, unless the function has none at this instruction: it would then
/// belong to a caller, and following it would drop a frame unnoticed.
pub(in crate::unwind) fn step_without_cfi(
    abi: &Abi,
    prologue: Prologue,
    address: CodeAddress,
    registers: &Registers,
    stack: &Stack<'_>,
    code: &mut impl Code,
) -> Result<Step, Stop> {
    let word = u64::from(abi.word_bytes);
    let read = |address| stack.read(address, abi.word_bytes);
    let stack_pointer = registers.require(abi.stack_pointer)?;
    let frame_pointer = registers.get(abi.frame_pointer);
    let returning_through = |slot: u64, mut caller: Registers| {
        caller.set(abi.stack_pointer, slot.checked_add(word));
        Ok(Step { address: CodeAddress::Return(RuntimeAddress(read(slot)?)), registers: caller })
    };

    if let CodeAddress::Interrupted(pc) = address {
        let top = read(stack_pointer)?;
        let calls_this_function =
            |site| matches!(site, CallSite::Direct(start) if pc.0.wrapping_sub(start.0) <= prologue.offset);
        match code.call_site(RuntimeAddress(top)) {
            CallSite::NotACall => {}
            // Once the stack has moved, a return address on top may be a stale one.
            site if !prologue.has_moved_stack || calls_this_function(site) => {
                return returning_through(stack_pointer, registers.keeping(abi.preserved));
            }
            _ => {}
        }
        let above = stack_pointer.wrapping_add(word);
        let has_just_pushed_frame_pointer = Some(top) == frame_pointer;
        if has_just_pushed_frame_pointer && code.call_site(RuntimeAddress(read(above)?)) != CallSite::NotACall {
            return returning_through(above, registers.keeping(abi.preserved));
        }
    }

    let is_plausible = |&frame: &u64| prologue.has_frame_pointer && frame >= stack_pointer && frame % word == 0;
    let frame = frame_pointer.filter(is_plausible).ok_or(Stop::NoUnwindData)?;
    let mut caller = registers.keeping(0);
    caller.set(abi.frame_pointer, Some(read(frame)?));
    caller.set(abi.stack_pointer, frame.checked_add(2 * word));
    super::confirm_caller(RuntimeAddress(read(frame.wrapping_add(word))?), caller, code)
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
    Ok(Step { address: CodeAddress::Interrupted(RuntimeAddress(saved(16)?)), registers: caller })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_told_from_other_instructions() {
        let site = |before| call_site(&before, RuntimeAddress(0x1000));
        assert_eq!(site([0x90, 0x90, 0xe8, 0xf0, 0xff, 0xff, 0xff]), CallSite::Direct(RuntimeAddress(0xff0)));
        assert_eq!(site([0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xd0]), CallSite::Indirect);
        assert_eq!(site([0x90, 0xff, 0x15, 1, 2, 3, 4]), CallSite::Indirect);
        assert_eq!(site([0x90, 0x90, 0x90, 0xff, 0x54, 0x24, 8]), CallSite::Indirect);
        let jump = [0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xe0];
        assert_eq!(site(jump), CallSite::NotACall);
    }

    #[test]
    fn the_frame_pointer_counts_only_once_it_is_set() {
        let code = [0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3];
        let seen = |offset| {
            let prologue = prologue(&NATIVE, &code, offset);
            (prologue.has_moved_stack, prologue.has_frame_pointer)
        };
        assert_eq!([seen(0), seen(1), seen(4)], [(false, false), (true, false), (true, true)]);
        assert!(!seen(6).0);
        assert!(!prologue(&NATIVE, &[0x53, 0x90, 0x5b, 0xc3], 1).has_frame_pointer);
    }
}
