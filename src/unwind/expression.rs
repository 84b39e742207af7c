//! DWARF expressions, which PLT stubs, signal frames and stack-realigning functions use.

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, Format, Location, NativeEndian, Value};

use super::{Stack, Stop};

/// Real expressions have about ten operations, and a corrupt one can branch backwards.
const MOST_OPERATIONS: u32 = 200;

pub fn evaluate(
    code: &[u8],
    word_bytes: u8,
    initial: Option<u64>,
    register: impl Fn(u16) -> Result<u64, Stop>,
    stack: &Stack<'_>,
) -> Result<u64, Stop> {
    let encoding = Encoding { address_size: word_bytes, format: Format::Dwarf32, version: 4 };
    let mut evaluation = Expression(EndianSlice::new(code, NativeEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MOST_OPERATIONS);
    if let Some(value) = initial {
        evaluation.set_initial_value(value);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| Stop::Invalid)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register: number, .. } => {
                evaluation.resume_with_register(Value::Generic(register(number.0)?))
            }
            EvaluationResult::RequiresMemory { address, size, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack.read(address, size)?))
            }
            _ => return Err(Stop::Invalid),
        };
    }
    match evaluation.as_result().first().map(|piece| &piece.location) {
        Some(Location::Address { address }) => Ok(*address),
        _ => Err(Stop::Invalid),
    }
}
