//! Steps back over a function that has changed stacks without saying so in its unwind data, as Go's runtime does.

use super::walk::{Caller, confirm};
use super::{Abi, CallSite, Code, CodeAddress, Place, Recipe, Registers, Rule, Stack, Step, Stop, Trust};

/// How far below its caller's frame record a return address is looked for.
const LARGEST_CALLER_BYTES: u64 = 1 << 10;

pub(super) fn caller<C: Code>(
    abi: &Abi,
    has_frame: bool,
    place: Place<C::Frame>,
    registers: &Registers,
    stack: &Stack<'_>,
    code: &mut C,
) -> Result<Caller<C::Frame>, Stop> {
    let (record, word) = (registers.require(abi.frame_pointer)?, u64::from(abi.word_bytes));
    if record == 0 || abi.has_back_chain {
        return Err(Stop::NoUnwindData);
    }
    if has_frame {
        let recipe = Recipe::frame_record(abi, Trust::Likely).ok_or(Stop::NoUnwindData)?;
        return confirm(recipe.apply(abi, registers, stack)?, place, code);
    }
    // The frame pointer is still the caller's. The return address is the one below it whose function has a frame
    // of just that size, and calls this one.
    for slot in (1..LARGEST_CALLER_BYTES / word).map(|index| record.wrapping_sub(index * word)) {
        let address = CodeAddress::Return(abi.code_pointer(stack.read(slot, abi.word_bytes)?));
        let fits = code.frame(address).is_some_and(|frame| {
            let size = if let Rule::Cfi(rule) = code.rule(frame) { rule.frame_bytes(abi) } else { None };
            size == Some(record.wrapping_sub(slot) + word) && matches!(code.call_site(frame), CallSite::Direct(_))
        });
        let mut caller = registers.keeping(1 << abi.frame_pointer);
        caller.set(abi.stack_pointer, Some(slot.wrapping_add(word)));
        if fits && let Ok(found) = confirm(Step { address, registers: caller, is_inferred: true }, place, code) {
            return Ok(found);
        }
    }
    Err(Stop::NoUnwindData)
}
