//! A perf sample's stack, in whichever way it was recorded, as the stream has it.

use linux_perf_data::linux_perf_event_reader::CpuMode;

use super::fields::RawSample;
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Callers, Chain, Sample, UserState, registers};

/// The highest values in a call chain say whose addresses follow.
const FIRST_MARKER: u64 = -4095_i64 as u64;
const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;

/// `register_mask` says which registers it has. It is `None` if they are of another kind of CPU.
pub fn fill(sample: &mut Sample, raw: &RawSample<'_>, mode: CpuMode, register_mask: Option<u64>) {
    let (mut user, mut context, mut has_other_context) = (Vec::new(), 0, false);
    for &entry in raw.chain.iter().flatten() {
        match context {
            _ if entry >= FIRST_MARKER => {
                (context, has_other_context) = (entry, has_other_context || entry != KERNEL && entry != USER)
            }
            KERNEL if entry != 0 => sample.kernel.push(RuntimeAddress(entry)),
            USER => user.push(entry),
            _ => {}
        }
    }
    let has_chain = raw.chain.is_some() && !has_other_context;
    // With precise sampling, the chain begins at the interrupt, and the sample's own address is the right one.
    match (mode, sample.kernel.first_mut(), user.first_mut()) {
        (CpuMode::Kernel, Some(first), _) => first.0 = raw.pc,
        (CpuMode::Kernel, None, _) => sample.kernel.push(RuntimeAddress(raw.pc)),
        (CpuMode::User, _, Some(first)) => *first = raw.pc,
        (CpuMode::User, _, None) if raw.stack.is_empty() || register_mask.is_none() => user.push(raw.pc),
        (CpuMode::User, ..) => {}
        // A guest's addresses mean nothing in the host's mappings.
        _ => (sample.kernel, user) = (Vec::new(), vec![0]),
    }
    let is_ours = matches!(mode, CpuMode::Kernel | CpuMode::User);
    if let Some(((is_32_bit, values), mask)) =
        raw.registers.as_ref().zip(register_mask).filter(|_| is_ours && user.is_empty())
    {
        let value =
            |bit: u64| values.get((mask & ((1 << bit) - 1)).count_ones() as usize).filter(|_| mask >> bit & 1 == 1);
        let mut wanted = (0..64).filter(|bit| registers::SAMPLED_REGISTERS >> bit & 1 == 1);
        let sampled = std::array::from_fn(|_| wanted.next().and_then(value).copied().unwrap_or(0));
        let (pc, registers) = registers::from_sample(&sampled, *is_32_bit);
        sample.user = Some(UserState {
            is_32_bit: *is_32_bit,
            pc,
            registers,
            stack: raw.stack.to_vec(),
            other_memory: Vec::new(),
        });
        return;
    }
    let callers = match &raw.calls {
        Some(calls) if is_ours => {
            user.truncate(1);
            user.extend(calls.iter().take_while(|&&call| call != 0));
            Callers::CallInstructions
        }
        _ if has_chain && is_ours && (raw.registers.is_none() || user.len() > 1) => Callers::ReturnAddresses,
        _ => Callers::NotRecorded,
    };
    sample.chain = Some(Chain { addresses: user.into_iter().map(RuntimeAddress).collect(), callers }.into());
}
