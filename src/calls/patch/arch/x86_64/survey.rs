//! Reads all of a module's instructions once, to learn where control can arrive and which bytes never run.

use std::ops::Range;

use iced_x86::{Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::address::LinkAddress;
use crate::calls::patch::code::{Code, Data, Destination};

// What is known of a byte.
/// An instruction has it, and doesn't start with it.
pub const INSIDE: u8 = 1;
/// Control may arrive here in a way that can't be redirected.
pub const PINNED: u8 = 2;
pub const CALLED: u8 = 4;
pub const JUMPED_TO: u8 = 8;
pub const CALL_STARTS: u8 = 16;
/// It is padding, or a patch has left it over.
pub const SPARE: u8 = 32;
/// A patch has it.
pub const TAKEN: u8 = 64;

/// How far an extent's instructions can be trusted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Plain,
    /// It may compute a jump to any of its instructions. Only its prologue can move, or one instruction alone.
    Open,
    /// It may hold data too. Only its prologue can move.
    Opaque,
    /// Something looks at its bytes or its addresses.
    Untouchable,
}

pub struct Survey {
    start: u64,
    marks: Vec<u8>,
    /// The target and the address of each direct jump, sorted.
    jumps: Vec<(u64, u64)>,
    /// The address and the extent of each jump that may be a tail call.
    pub tail_calls: Vec<(u64, usize, Destination)>,
    /// For each extent.
    pub trust: Vec<Trust>,
    /// It was built with `-fnon-call-exceptions`, so an instruction that may fault must stay where its handler is.
    pub throws_from_faults: bool,
}

/// What is collected on the way, to be judged once all instructions are known.
#[derive(Default)]
struct References {
    /// Addresses that code computes, and those that it reads or writes.
    taken: Vec<u64>,
    accessed: Vec<u64>,
    has_system_call: Vec<usize>,
    uses_gs: bool,
}

pub fn decode(code: &Code, address: u64) -> Instruction {
    Decoder::with_ip(64, code.bytes_from(address), address, DecoderOptions::NONE).decode()
}

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

pub fn falls_through(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    !matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch | Exception)
}

pub fn uses_stack_pointer(instruction: &Instruction) -> bool {
    instruction.memory_base() == Register::RSP || instruction.op0_register() == Register::RSP
}

impl Survey {
    pub fn of(code: &Code) -> Result<Self, &'static str> {
        let trust = |has_unread_handlers| if has_unread_handlers { Trust::Opaque } else { Trust::Plain };
        let mut survey = Self {
            start: code.addresses.start,
            marks: vec![0; code.bytes.len()],
            jumps: Vec::new(),
            tail_calls: Vec::new(),
            trust: code.extents.iter().map(|extent| trust(extent.has_unread_handlers)).collect(),
            throws_from_faults: false,
        };
        let mut references = References::default();
        let sections: Vec<_> = code.binary.file.code_sections().collect();
        let (mut end, mut is_reached) = (code.addresses.start, true);
        for index in 0..=code.extents.len() {
            let next = code.extents.get(index).map_or(code.addresses.end, |extent| extent.addresses.start);
            for section in sections.iter().filter(|section| section.start < next && end < section.end) {
                let gap = end.max(section.start)..next.min(section.end);
                let unknown = if is_reached || gap.start != end { gap.start } else { survey.mark_padding(code, &gap) };
                survey.scan(code, unknown..gap.end, None, &mut references);
            }
            if let Some(extent) = code.extents.get(index) {
                is_reached = survey.scan(code, extent.addresses.clone(), Some(index), &mut references);
                end = extent.addresses.end;
            }
        }
        if references.uses_gs {
            return Err("it uses the GS register, through which threads would find their counts");
        }
        survey.judge(code, references);
        Ok(survey)
    }

    pub fn marks(&self, addresses: Range<u64>) -> &[u8] {
        let index = |address: u64| address.wrapping_sub(self.start) as usize;
        self.marks.get(index(addresses.start)..index(addresses.end)).unwrap_or_default()
    }

    pub fn has(&self, address: u64, mark: u8) -> bool {
        self.marks.get(address.wrapping_sub(self.start) as usize).is_some_and(|marks| marks & mark != 0)
    }

    pub fn mark(&mut self, address: u64, mark: u8) {
        if let Some(marks) = self.marks.get_mut(address.wrapping_sub(self.start) as usize) {
            *marks |= mark;
        }
    }

    pub fn unmark(&mut self, address: u64, mark: u8) {
        if let Some(marks) = self.marks.get_mut(address.wrapping_sub(self.start) as usize) {
            *marks &= !mark;
        }
    }

    /// The addresses of the direct jumps that lead to `targets`.
    pub fn jumps_to(&self, targets: Range<u64>) -> impl Iterator<Item = u64> {
        let is_any = self.marks(targets.clone()).iter().any(|marks| marks & JUMPED_TO != 0);
        let first = if is_any { self.jumps.partition_point(|jump| jump.0 < targets.start) } else { self.jumps.len() };
        self.jumps[first..].iter().take_while(move |jump| jump.0 < targets.end).map(|jump| jump.1)
    }

    /// Returns where the padding at the start of `gap` ends.
    fn mark_padding(&mut self, code: &Code, gap: &Range<u64>) -> u64 {
        let mut end = gap.start;
        while end < gap.end {
            let instruction = decode(code, end);
            if !matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) || instruction.next_ip() > gap.end {
                break;
            }
            end = instruction.next_ip();
        }
        (gap.start..end).for_each(|address| self.mark(address, SPARE));
        end
    }

    /// Returns whether control may run on past the end.
    fn scan(&mut self, code: &Code, addresses: Range<u64>, extent: Option<usize>, found: &mut References) -> bool {
        let bytes = &code.bytes_from(addresses.start)[..(addresses.end - addresses.start) as usize];
        let mut decoder = Decoder::with_ip(64, bytes, addresses.start, DecoderOptions::NONE);
        let (mut instruction, mut previous) = (Instruction::default(), Instruction::default());
        let (mut is_valid, mut uses_gs, mut takes_own_address, mut jumps_anywhere) = (true, false, false, false);
        let (is_fixed, mut runs_on) = (code.binary.file.has_fixed_address(), true);
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let (address, mnemonic) = (instruction.ip(), instruction.mnemonic());
            is_valid &= !instruction.is_invalid();
            uses_gs |= instruction.segment_prefix() == Register::GS || mnemonic == Mnemonic::Wrgsbase;
            if extent.is_some() && is_valid {
                (address + 1..instruction.next_ip()).for_each(|address| self.mark(address, INSIDE));
            }
            if instruction.is_ip_rel_memory_operand() {
                let referred = instruction.ip_rel_memory_address();
                takes_own_address |= addresses.contains(&referred);
                match mnemonic {
                    Mnemonic::Lea => found.taken.push(referred),
                    _ if code.addresses.contains(&referred) => found.accessed.push(referred),
                    _ => {}
                }
            } else if is_fixed && matches!(mnemonic, Mnemonic::Mov | Mnemonic::Push) {
                let constant = instruction.try_immediate(instruction.op_count() - 1).unwrap_or(0);
                takes_own_address |= addresses.contains(&constant);
                found.taken.extend(addresses.contains(&constant).then_some(constant));
                self.mark(constant, PINNED);
            }
            let target = (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64());
            match (mnemonic, target, extent) {
                (Mnemonic::Call, ..) => {
                    self.mark(address, CALL_STARTS);
                    target.into_iter().for_each(|target| self.mark(target, CALLED));
                }
                (_, Some(target), _) => {
                    self.mark(target, JUMPED_TO);
                    self.jumps.push((target, address));
                    let from = extent.filter(|_| !addresses.contains(&target));
                    self.tail_calls
                        .extend(from.and_then(|from| Some((address, from, code.destination(from, target)?))));
                }
                (Mnemonic::Jmp, None, Some(from)) => {
                    jumps_anywhere = true;
                    if may_be_tail_call(code, &instruction, &previous, from) {
                        self.tail_calls.push((address, from, Destination::Computed));
                    }
                }
                (Mnemonic::Syscall, _, Some(from)) => found.has_system_call.push(from),
                _ => {}
            }
            if !matches!(mnemonic, Mnemonic::Nop | Mnemonic::Int3) {
                (previous, runs_on) = (instruction, falls_through(&instruction));
            }
        }
        if let Some(extent) = extent {
            found.uses_gs |= uses_gs && is_valid && !takes_own_address;
            if !is_valid || takes_own_address && jumps_anywhere {
                self.distrust(extent, if is_valid { Trust::Open } else { Trust::Opaque });
            }
        }
        runs_on || !is_valid
    }

    fn distrust(&mut self, extent: usize, trust: Trust) {
        self.trust[extent] = self.trust[extent].max(trust);
    }

    fn judge(&mut self, code: &Code, mut found: References) {
        code.pinned.iter().for_each(|&address| self.mark(address, PINNED));
        found.taken.sort_unstable();
        found.taken.dedup();
        let data = Data::of(&code.binary);
        for &table in &found.taken {
            self.pin_jump_table(code, table, data.from(table));
        }
        let taken = found.taken.iter().map(|&address| (address, false));
        for (address, is_accessed) in taken.chain(found.accessed.iter().map(|&address| (address, true))) {
            self.mark(address, PINNED);
            match code.extent_at(address) {
                Some(extent) if address != code.extents[extent].addresses.start => self.distrust(extent, Trust::Opaque),
                Some(extent) if is_accessed => self.distrust(extent, Trust::Untouchable),
                _ => {}
            }
        }
        for extent in found.has_system_call {
            // Unwinders know the return from a signal by its bytes, and a thread is cancelled by the place of its pc.
            let first = decode(code, code.extents[extent].addresses.start);
            if self.trust[extent] != Trust::Plain || first.try_immediate(1).ok() == Some(libc::SYS_rt_sigreturn as u64)
            {
                self.distrust(extent, Trust::Untouchable);
            }
        }
        self.jumps.sort_unstable();
        let has_call = |guarded: &Range<u64>| self.marks(guarded.clone()).iter().any(|marks| marks & CALL_STARTS != 0);
        self.throws_from_faults = code.guarded.iter().any(|guarded| !guarded.is_empty() && !has_call(guarded));
    }

    /// Any address that code takes may be that of a table of distances from itself. Too many pins do no harm.
    fn pin_jump_table(&mut self, code: &Code, table: u64, bytes: &[u8]) {
        for distance in bytes.as_chunks().0 {
            let target = table.wrapping_add_signed(i32::from_le_bytes(*distance).into());
            if !(code.addresses.start..=code.addresses.end).contains(&target)
                || self.has(target, INSIDE)
                || target == table
            {
                break;
            }
            self.mark(target, PINNED);
        }
    }
}

/// A wrong answer is safe: a switch that is counted only costs time.
fn may_be_tail_call(code: &Code, jump: &Instruction, previous: &Instruction, from: usize) -> bool {
    let has_table_of_cases = || {
        let first = code.binary.file.bytes_at(LinkAddress(jump.memory_displacement64()), 8);
        let case = first.and_then(|first| Some(u64::from_le_bytes(*first.first_chunk()?)));
        case.is_some_and(|case| code.extent_at(case).is_some() && code.function_at(case).is_none())
    };
    let is_switch = match jump.op0_kind() {
        OpKind::Register => previous.mnemonic() == Mnemonic::Add && previous.op0_register() == jump.op0_register(),
        _ => jump.memory_base() == Register::None && has_table_of_cases(),
    };
    jump.code() == Opcode::Jmp_rm64
        && code.extents[from].may_change()
        && !(is_switch || jump.has_segment_prefix() || uses_stack_pointer(jump))
        && !code.unwind_info.has_frame_at(jump.ip())
}
