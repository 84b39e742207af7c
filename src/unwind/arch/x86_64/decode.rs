use iced_x86::{
    Code, DecoderError, DecoderOptions, FlowControl, InstructionInfoFactory, InstructionInfoOptions, Mnemonic,
    OpAccess, OpKind, Register,
};

use super::super::super::infer::instruction::{Effect, Flow, Instruction, ReturnAddress};
use super::super::{Abi, CallSite};
use super::LONGEST_CALL;

/// The DWARF numbers of the first eight 64-bit registers, in the CPU's order. All others have their own number.
const DWARF_ORDER: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];

pub struct Decoder<'a> {
    abi: &'a Abi,
    decoder: iced_x86::Decoder<'a>,
    usage: InstructionInfoFactory,
}

impl<'a> Decoder<'a> {
    pub fn new(abi: &'a Abi, code: &'a [u8], address: u64) -> Self {
        let decoder = iced_x86::Decoder::with_ip(u32::from(abi.word_bytes) * 8, code, address, DecoderOptions::NONE);
        Self { abi, decoder, usage: InstructionInfoFactory::new() }
    }

    /// Appends its effects to `effects`. `None` where the bytes end.
    pub fn next(&mut self, effects: &mut Vec<Effect>) -> Option<Instruction> {
        let found = self.decoder.decode();
        if self.decoder.last_error() == DecoderError::NoMoreBytes {
            return None;
        }
        let flow = self.flow(&found, effects);
        if flow == Flow::Next && self.add_moves(&found, effects).is_none() {
            self.add_writes(&found, effects);
        }
        let mentions = match found.code() {
            Code::Lea_r64_m if found.is_ip_rel_memory_operand() => Some(found.ip_rel_memory_address()),
            // Code that isn't position-independent lies above the first megabyte.
            Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 => Some(found.immediate(1)).filter(|&value| value > 1 << 20),
            _ => None,
        };
        Some(Instruction { length: found.len(), flow, mentions })
    }

    fn flow(&self, found: &iced_x86::Instruction, effects: &mut Vec<Effect>) -> Flow {
        let (top, word) = (self.abi.stack_pointer, i64::from(self.abi.word_bytes));
        let target = found.near_branch_target();
        match found.flow_control() {
            _ if matches!(found.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3) => Flow::Stop,
            _ if found.mnemonic() == Mnemonic::Nop => Flow::Padding,
            // 32-bit code learns its own address this way.
            FlowControl::Call if found.is_call_near() && target == found.next_ip() => Flow::Next,
            FlowControl::Call if found.is_call_near() => Flow::Call(Some(target)),
            FlowControl::IndirectCall => Flow::Call(None),
            FlowControl::UnconditionalBranch => Flow::Jump(target),
            FlowControl::ConditionalBranch => Flow::Branch(target),
            FlowControl::IndirectBranch if is_through_offset_table(found) => Flow::StubJump,
            FlowControl::IndirectBranch => Flow::ComputedJump,
            FlowControl::Return if found.mnemonic() == Mnemonic::Ret => {
                // Arguments that the callee pops were still on the stack when the caller made the call.
                effects.push(Effect::Copy { to: top, from: top, offset: word });
                Flow::Return(ReturnAddress::OnStack(-word))
            }
            FlowControl::Return | FlowControl::Exception => Flow::Stop,
            _ => Flow::Next,
        }
    }

    fn number(&self, register: Register) -> Option<u16> {
        let index = register.is_gpr().then(|| register.full_register().number())?;
        Some(DWARF_ORDER.get(index).copied().filter(|_| self.abi.word_bytes == 8).unwrap_or(index as u16))
    }

    /// The number of a register that is used in its full width.
    fn whole(&self, register: Register) -> Option<u16> {
        self.number(register).filter(|_| register.size() == usize::from(self.abi.word_bytes))
    }

    /// `None` unless the instruction only moves a whole word, or adds a constant to one.
    fn add_moves(&self, found: &iced_x86::Instruction, effects: &mut Vec<Effect>) -> Option<()> {
        let (top, frame, word) = (self.abi.stack_pointer, self.abi.frame_pointer, i64::from(self.abi.word_bytes));
        let register = |operand| self.whole(found.op_register(operand));
        let memory = || {
            let is_plain = found.memory_index() == Register::None && found.segment_prefix() == Register::None;
            let offset = i64::from(found.memory_displacement32().cast_signed());
            Some((self.whole(found.memory_base()).filter(|_| is_plain)?, offset))
        };
        let constant = || found.try_immediate(1).ok().map(|value| i64::from(value as i32));
        let add = |to, offset| Effect::Copy { to, from: to, offset };
        match (found.mnemonic(), i64::from(found.stack_pointer_increment())) {
            (Mnemonic::Leave, _) => effects.extend([
                Effect::Copy { to: top, from: frame, offset: word },
                Effect::Load { to: frame, base: frame, offset: 0 },
            ]),
            (Mnemonic::Enter, _) => return None,
            (_, offset @ ..=-1) => {
                effects.extend([Effect::Store { from: register(0), base: top, offset }, add(top, offset)])
            }
            (_, offset @ 1..) => {
                effects.push(add(top, offset));
                effects.extend(register(0).map(|to| Effect::Load { to, base: top, offset: -offset }));
            }
            (Mnemonic::Add, _) => effects.push(add(register(0)?, constant()?)),
            (Mnemonic::Sub, _) => effects.push(add(register(0)?, -constant()?)),
            (Mnemonic::Lea, _) => {
                let (to, (from, offset)) = (register(0)?, memory()?);
                effects.push(Effect::Copy { to, from, offset });
            }
            (Mnemonic::Mov, _) => effects.push(match (found.op0_kind(), found.op1_kind()) {
                (OpKind::Register, OpKind::Register) => {
                    Effect::Copy { to: register(0)?, from: register(1)?, offset: 0 }
                }
                (OpKind::Register, OpKind::Memory) => {
                    let (base, offset) = memory()?;
                    Effect::Load { to: register(0)?, base, offset }
                }
                (OpKind::Memory, _) => {
                    let (base, offset) = memory()?;
                    Effect::Store { from: register(1), base, offset }
                }
                _ => return None,
            }),
            _ => return None,
        }
        Some(())
    }

    fn add_writes(&mut self, found: &iced_x86::Instruction, effects: &mut Vec<Effect>) {
        if matches!(found.mnemonic(), Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int) {
            return effects.push(Effect::Clobber(0));
        }
        let used = self.usage.info_options(found, InstructionInfoOptions::NO_MEMORY_USAGE).used_registers();
        let is_write = |access| !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead);
        let written = used.iter().filter(|used| is_write(used.access()) && used.register().is_gpr());
        let written: Vec<_> = written.map(|used| used.register()).collect();
        effects.extend(written.into_iter().filter_map(|register| self.number(register)).map(Effect::Clobber));
    }
}

/// `jmp *slot`, where the slot has a fixed address or, in 32-bit code, is relative to ebx.
fn is_through_offset_table(jump: &iced_x86::Instruction) -> bool {
    jump.op0_kind() == OpKind::Memory
        && jump.memory_index() == Register::None
        && matches!(jump.memory_base(), Register::RIP | Register::None | Register::EBX)
}

/// `before` holds the bytes that end at a return address.
pub fn call_site(before: &[u8; LONGEST_CALL]) -> CallSite {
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
    match *before {
        // Bytes that can be read both ways get the reading that rules out less.
        _ if (0..LONGEST_CALL).any(|start| is_indirect_call(&before[start..])) => CallSite::Indirect,
        [_, _, 0xe8, distance @ ..] => CallSite::Direct(i32::from_le_bytes(distance)),
        _ => CallSite::NotACall,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_told_from_other_instructions() {
        assert_eq!(call_site(&[0x90, 0x90, 0xe8, 0xf0, 0xff, 0xff, 0xff]), CallSite::Direct(-16));
        assert_eq!(call_site(&[0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xd0]), CallSite::Indirect);
        assert_eq!(call_site(&[0x90, 0xff, 0x15, 1, 2, 3, 4]), CallSite::Indirect);
        assert_eq!(call_site(&[0x90, 0x90, 0x90, 0xff, 0x54, 0x24, 8]), CallSite::Indirect);
        let jump = [0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xe0];
        assert_eq!(call_site(&jump), CallSite::NotACall);
    }
}
