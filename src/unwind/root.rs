//! Tells the first frame of a fiber from a damaged one. Both have a return address that no call has left.

use super::{Abi, CallSite, Code, CodeAddress, Rule, Stack};

const NEAR_WORDS: u64 = 48;
/// As much as a ring copies.
const FAR_WORDS: u64 = 8 << 10;
/// No code is mapped below this address, or above 2^57.
const LOWEST_CODE: u64 = 4096;
/// The upper halves of the 32-bit values that programmers write for "nothing here".
const MARKERS: [u64; 2] = [0xdead, 0xffff];

/// Whether `address` is what a library puts under a new stack's first function. `top` is just above that frame.
pub(super) fn is_planted(
    abi: &Abi,
    address: CodeAddress,
    top: Option<u64>,
    stack: &Stack<'_>,
    code: &mut impl Code,
) -> bool {
    let value = address.next().0;
    let is_no_caller = match code.frame(address).map(|frame| code.call_site(frame)) {
        // Zero, or a function to run when the fiber's own returns.
        _ if value == 0 => return true,
        Some(CallSite::FunctionStart) => return true,
        Some(site) => site == CallSite::NotACall,
        // Stripping a signature hides the upper bits, but these CPUs align their instructions.
        None if abi.link_register().is_some() && !value.is_multiple_of(4) => true,
        // Any other address may be code whose mapping was missed.
        None => value < LOWEST_CODE || value >> 57 != 0 || MARKERS.contains(&(value >> 16)),
    };
    is_no_caller && top.is_some_and(|top| !has_frames_above(abi, top, stack, code))
}

/// Above a frame that was overwritten, its callers' frames are still there, up to the thread's first.
/// Far above a fiber's first frame there may be other fibers' frames, but none of those is a thread's first.
fn has_frames_above(abi: &Abi, top: u64, stack: &Stack<'_>, code: &mut impl Code) -> bool {
    let word = |index: u64| stack.peek(top.wrapping_add(index * u64::from(abi.word_bytes)), abi.word_bytes);
    (0..FAR_WORDS).map_while(word).zip(0..).filter(|(word, _)| *word >= LOWEST_CODE).any(|(word, index)| {
        code.frame(CodeAddress::Return(abi.code_pointer(word))).is_some_and(|frame| {
            matches!(code.call_site(frame), CallSite::Direct(_) | CallSite::Indirect)
                && (index < NEAR_WORDS || *code.rule(frame) == Rule::Outermost)
        })
    })
}
