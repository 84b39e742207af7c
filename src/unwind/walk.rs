//! Goes from each frame to its caller, and decides which of the ways there to believe.

use super::{Abi, CallSite, Code, CodeAddress, Place, Registers, Rule, Stack, Step, Stop, Trust};
use super::{arch, root, stack_switch};
use crate::address::RuntimeAddress;

/// A step out of a signal handler or onto another stack may lower the stack pointer, and so could loop.
const MOST_STEPS_DOWN: usize = 256;

/// A step that has been checked, and the caller's frame.
pub(super) type Caller<F> = (Step, F);

/// Appends the frames to `frames`, innermost first.
pub fn unwind<C: Code>(
    abi: &Abi,
    pc: RuntimeAddress,
    mut registers: Registers,
    stack: &Stack<'_>,
    code: &mut C,
    frames: &mut Vec<C::Frame>,
) -> Stop {
    let address = CodeAddress::Interrupted(leave_added_code(pc, &mut registers, code));
    let Some(mut place) = code.frame(address).map(|frame| Place { address, frame }) else { return Stop::Invalid };
    let mut steps_down = Vec::new();
    loop {
        frames.push(place.frame);
        let mut found = caller(abi, place, &registers, stack, code);
        if stack.is_late && frames.len() == 1 {
            found = found.and_then(|(step, _)| confirm(Step { is_inferred: true, ..step }, place, code));
        }
        let (step, frame) = match found {
            Ok(found) => found,
            Err(stop) => return stop,
        };
        let (old, new) = (registers.get(abi.stack_pointer), step.registers.get(abi.stack_pointer));
        if new <= old && frames.len() > 1 {
            if steps_down.len() == MOST_STEPS_DOWN || steps_down.contains(&(new, step.address)) {
                return Stop::Invalid;
            }
            steps_down.push((new, step.address));
        }
        (place, registers) = (Place { address: step.address, frame }, step.registers);
        // The call has overwritten it.
        if let Some(link) = abi.link_register().filter(|_| place.address.is_in_call()) {
            registers.set(link, None);
        }
    }
}

fn leave_added_code(pc: RuntimeAddress, registers: &mut Registers, code: &impl Code) -> RuntimeAddress {
    let Some((original, pushed)) = code.original(pc) else { return pc };
    let stack_pointer = arch::abi(false).stack_pointer;
    registers.set(stack_pointer, registers.get(stack_pointer).map(|top| top.wrapping_add(pushed)));
    original
}

#[inline]
fn caller<C: Code>(
    abi: &Abi,
    place: Place<C::Frame>,
    registers: &Registers,
    stack: &Stack<'_>,
    code: &mut C,
) -> Result<Caller<C::Frame>, Stop> {
    let listed = match code.rule(place.frame) {
        Rule::Outermost => return Err(Stop::Outermost),
        Rule::Opaque => return Err(Stop::NoUnwindData),
        Rule::SignalReturn => return confirm(arch::step_out_of_signal(abi, registers, stack)?, place, code),
        &Rule::StackSwitch { has_frame } => return stack_switch::caller(abi, has_frame, place, registers, stack, code),
        Rule::Unlisted => return inferred_caller(abi, None, place, registers, stack, code),
        Rule::Cfi(rule) => match rule.apply(abi, place.address, registers, stack) {
            // The copy has ended, and the instructions would only say the same.
            Err(stop @ Stop::NotCopied { .. }) if rule.frame_bytes(abi).is_some() => return Err(stop),
            Err(Stop::Outermost) => return Err(Stop::Outermost),
            listed => listed,
        },
    };
    let unconfirmed = listed.as_ref().map(|step| step.address).map_err(|stop| *stop);
    listed
        .and_then(|step| confirm(step, place, code))
        .or_else(|_| inferred_caller(abi, Some(unconfirmed), place, registers, stack, code))
}

/// `listed` is what the unwind data gave, if there is any: an address that is no caller's, or an error.
#[cold]
fn inferred_caller<C: Code>(
    abi: &Abi,
    listed: Option<Result<CodeAddress, Stop>>,
    place: Place<C::Frame>,
    registers: &Registers,
    stack: &Stack<'_>,
    code: &mut C,
) -> Result<Caller<C::Frame>, Stop> {
    let inference = code.inference(place);
    let mut failure = listed.map(|listed| listed.err().unwrap_or(Stop::Invalid));
    // An address that is no caller's, where two sources agree that the return address is.
    let (mut first, mut agreed) = (listed.and_then(Result::ok), None);
    for recipe in &inference.recipes {
        let step = match recipe.apply(abi, registers, stack) {
            Ok(step) => step,
            Err(stop @ Stop::NotCopied { .. }) => {
                failure = failure.or(Some(stop));
                continue;
            }
            Err(_) => continue,
        };
        let is_agreed = first.map_or(recipe.trust == Trust::Certain, |first| first == step.address);
        if recipe.trust > Trust::Guess {
            first = first.or(Some(step.address));
            agreed = agreed.or(is_agreed.then_some((step.address, step.registers.get(abi.stack_pointer))));
        }
        if let Ok(found) = confirm(step, place, code) {
            return Ok(found);
        }
    }
    let is_root = inference.is_entry_stub
        || abi.has_back_chain && registers.get(abi.stack_pointer).and_then(|top| stack.peek(top, 8)) == Some(0)
        || agreed.is_some_and(|(address, top)| root::is_planted(abi, address, top, stack, code));
    Err(if is_root { Stop::Outermost } else { failure.unwrap_or(Stop::NoUnwindData) })
}

/// Checks that the step leads to code that can be the caller of `callee`.
#[inline]
pub(super) fn confirm<C: Code>(
    mut step: Step,
    callee: Place<C::Frame>,
    code: &mut C,
) -> Result<Caller<C::Frame>, Stop> {
    if let CodeAddress::Interrupted(pc) = &mut step.address {
        *pc = leave_added_code(*pc, &mut step.registers, code);
    }
    let frame = code.frame(step.address).ok_or(Stop::Invalid)?;
    let is_caller = match code.call_site(frame) {
        _ if !step.address.is_in_call() => true,
        CallSite::Direct(distance) if step.is_inferred => {
            let target = RuntimeAddress(step.address.next().0.wrapping_add_signed(distance.into()));
            code.can_reach(frame, target, callee)
        }
        CallSite::Direct(_) | CallSite::Indirect | CallSite::Unchecked => true,
        // The kernel and some runtimes put these on the stack without a call.
        CallSite::NotACall => code.rule(frame).is_signal_frame() || *code.rule(frame) == Rule::Outermost,
        CallSite::FunctionStart => code.rule(frame).is_signal_frame(),
    };
    if is_caller { Ok((step, frame)) } else { Err(Stop::Invalid) }
}
