//! Writes the stubs, and the jumps that lead to them. A stub leaves every register, and every flag that is read, as it was.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, RflagsBits};
use rustc_hash::FxHashMap;

use super::survey::{self, CALLED, JUMPED_TO, PINNED, decode};
use super::windows::{Exit, JUMP_BYTES, Plan, SHORT_JUMP_BYTES, Window};
use crate::calls::patch::code::{Code, Destination};
use crate::calls::patch::plan::{AddedCode, Counter, Patch};
use crate::calls::patch::table::{self, ID_BITS, MOST_TRIES, OVERFLOW_OFFSET, SLOT_BYTES, TARGET_FACTOR};
use crate::sampler::stream::Origin;

const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const CALL: u8 = 0xe8;
const TRAP: u8 = 0xcc;
/// A segment prefix that means nothing in 64-bit code.
const IDLE_PREFIX: u8 = 0x2e;
const PUSH_RAX: &[u8] = &[0x50];
const POP_RAX: &[u8] = &[0x58];
/// What a function that calls nothing may use below the stack pointer.
const RED_ZONE: i16 = 128;
const SLOT_MASK: u32 = OVERFLOW_OFFSET - SLOT_BYTES;
const MOST_COUNTER_BYTES: u64 = 176;
const STUB_ALIGNMENT: usize = 16;

/// What the code of one counter must know.
struct Counting<'a> {
    id: u32,
    /// Other counters see the same return addresses.
    is_salted: bool,
    keeps_flags: bool,
    keeps_red_zone: bool,
    /// For a computed tail call, its jump.
    jump: Option<&'a Instruction>,
}

/// The search for a slot that the first try missed. These are kept apart, so that the usual paths lie close together.
struct Search {
    id: u32,
    /// The end of the jump to it, which is where it goes back to.
    from: u64,
    original: u64,
    pushed: u16,
}

struct Writer<'a> {
    plan: &'a Plan,
    code: &'a Code,
    first_id: u32,
    out: AddedCode,
    searches: Vec<Search>,
    /// The end of each moved jump, and the original address whose moved copy it leads to.
    inner_jumps: Vec<(u64, u64)>,
    moved: FxHashMap<u64, u64>,
    is_in_reach: bool,
}

impl Plan {
    pub fn most_stub_bytes(&self) -> u64 {
        // A short jump triples in size as it moves.
        let moved = self.windows.values().map(|window| 3 * (window.addresses.end - window.addresses.start) + 48);
        moved.sum::<u64>() + self.counters.len() as u64 * MOST_COUNTER_BYTES + 8
    }

    /// `None` if stubs at `stubs_at` are out of reach.
    pub fn patch(&self, code: &Code, stubs_at: u64, first_id: u32) -> Option<Patch> {
        let (searches, inner_jumps, moved) = Default::default();
        let out = AddedCode::at(stubs_at);
        let mut writer = Writer { plan: self, code, first_id, out, searches, inner_jumps, moved, is_in_reach: true };
        writer.out.bytes.resize(8, 0);
        let (mut edits, mut in_code) = (Vec::new(), Vec::new());
        for window in self.windows.values() {
            let (start, length) = (window.addresses.start, (window.addresses.end - window.addresses.start) as usize);
            let stub = writer.add_stub(window);
            let mut jump = |opcode, at: u64| [&[opcode][..], &writer.distance(at + JUMP_BYTES, stub)].concat();
            let prefixes = length.saturating_sub(JUMP_BYTES as usize);
            let edit = match window.exit {
                Exit::Jump => (start, jump(JUMP, start)),
                Exit::Call => (start, [vec![IDLE_PREFIX; prefixes], jump(CALL, start + prefixes as u64)].concat()),
                Exit::Through(spare) => {
                    edits.push((spare, jump(JUMP, spare)));
                    let bytes = JUMP_BYTES as u16;
                    in_code.push(Origin { start: spare, original: start, bytes, pushed: 0, is_counting: true });
                    (start, vec![SHORT_JUMP, spare.wrapping_sub(start + SHORT_JUMP_BYTES) as u8])
                }
            };
            edits.push(edit);
        }
        std::mem::take(&mut writer.searches).into_iter().for_each(|search| writer.add_search(search));
        for (end, original) in std::mem::take(&mut writer.inner_jumps) {
            writer.aim(end, *writer.moved.get(&original)?);
        }
        let AddedCode { bytes: stubs, mut origins, .. } = writer.out;
        origins.extend(in_code);
        writer.is_in_reach.then_some(Patch { stubs, edits, origins })
    }
}

impl Writer<'_> {
    fn distance(&mut self, from: u64, to: u64) -> [u8; 4] {
        let distance = i32::try_from(to.wrapping_sub(from).cast_signed());
        self.is_in_reach &= distance.is_ok();
        distance.unwrap_or(0).to_le_bytes()
    }

    /// Makes the instruction that ends at `end` with a distance lead to `target`.
    fn aim(&mut self, end: u64, target: u64) {
        let distance = self.distance(end, target);
        self.out.overwrite(end.wrapping_sub(4), &distance);
    }

    fn add_with(&mut self, opcode: &[u8], constant: u32) {
        self.out.add(opcode);
        self.out.add(&constant.to_le_bytes());
    }

    fn add_aimed(&mut self, opcode: &[u8], target: u64) {
        self.add_with(opcode, 0);
        self.aim(self.out.here(), target);
    }

    /// `lea rsp, [rsp - bytes]`, which changes no flag.
    fn lower_stack(&mut self, bytes: i16) {
        match i8::try_from(-bytes) {
            Ok(short) => self.out.add(&[0x48, 0x8d, 0x64, 0x24, short.cast_unsigned()]),
            Err(_) => self.add_with(&[0x48, 0x8d, 0xa4, 0x24], i32::from(-bytes).cast_unsigned()),
        }
        self.out.pushed = self.out.pushed.wrapping_add_signed(bytes);
    }

    fn add_stub(&mut self, window: &Window) -> u64 {
        let bytes = &mut self.out.bytes;
        bytes.resize(bytes.len().next_multiple_of(STUB_ALIGNMENT), TRAP);
        let (stub, start, own) = (self.out.here(), window.addresses.start, &self.code.extents[window.extent]);
        (self.out.original, self.out.pushed) = (start, if window.exit == Exit::Call { 8 } else { 0 });
        if let Some(index) = window.counter {
            self.add_counter(Counting {
                id: self.first_id + index,
                is_salted: self.plan.survey.has(own.addresses.start, PINNED | JUMPED_TO),
                keeps_flags: self.needs_flags(start),
                keeps_red_zone: self.may_use_red_zone(window.extent),
                jump: None,
            });
        }
        if window.exit == Exit::Call {
            self.lower_stack(-8);
        }
        let (mut address, mut runs_on) = (start, true);
        while address < window.addresses.end.min(own.addresses.end) {
            let instruction = decode(self.code, address);
            if self.plan.survey.has(address, JUMPED_TO)
                || address == start && self.plan.survey.has(own.addresses.start, JUMPED_TO)
            {
                self.moved.insert(address, self.out.here());
            }
            self.out.original = address;
            self.add_moved(&instruction, window.extent);
            (address, runs_on) = (instruction.next_ip(), survey::falls_through(&instruction));
        }
        if runs_on && window.exit != Exit::Call {
            self.out.original = address.min(own.addresses.end - 1);
            self.add_aimed(&[JUMP], address);
        }
        stub
    }

    fn add_moved(&mut self, instruction: &Instruction, extent: usize) {
        let target = (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64());
        let tail_call = self.plan.tail_calls.get(&instruction.ip()).copied();
        if survey::is_call(instruction) {
            // The call in the window's place has told the CPU of this return address already.
            self.out.push(PUSH_RAX, 8);
            self.out.push(PUSH_RAX, 8);
            self.add_aimed(&[0x48, 0x8d, 0x05], instruction.next_ip()); // lea rax, [return address]
            self.out.add(&[0x48, 0x89, 0x44, 0x24, 8]); // mov [rsp + 8], rax
            self.out.push(POP_RAX, -8);
            return match target {
                Some(target) => self.add_aimed(&[JUMP], target),
                None => self.add_with_operand_of(instruction, 0x40, 0xff, 4), // jmp
            };
        }
        // The low half of the last byte of a conditional jump's opcode is its condition.
        let opcode_end = instruction.len() - if instruction.is_jcc_short() { 1 } else { 4.min(instruction.len() - 1) };
        let condition =
            instruction.is_jcc_short_or_near().then(|| self.code.bytes_from(instruction.ip())[opcode_end - 1] & 15);
        match (target, condition, tail_call) {
            (Some(target), Some(condition), None) => self.add_jump(&[0x0f, 0x80 | condition], extent, target),
            (Some(target), ..) => {
                let skip = condition.map(|condition| {
                    self.add_with(&[0x0f, 0x80 | condition ^ 1], 0);
                    self.out.here()
                });
                tail_call.into_iter().for_each(|index| self.add_tail_counter(index, instruction));
                self.add_jump(&[JUMP], extent, target);
                skip.into_iter().for_each(|skip| self.aim(skip, self.out.here()));
            }
            (None, ..) => {
                tail_call.into_iter().for_each(|index| self.add_tail_counter(index, instruction));
                self.add_copy(instruction);
            }
        }
    }

    fn add_jump(&mut self, opcode: &[u8], from: usize, target: u64) {
        let windows = &self.plan.windows;
        let around = windows.range(..target).next_back().filter(|(_, window)| target < window.addresses.end);
        let looped = self.code.extent_at(target).filter(|&to| self.code.is_loop(from, to)).and_then(|to| {
            windows.range(target..).next().filter(|(_, window)| window.extent == to && window.counter.is_some())
        });
        match around.map(|_| target).or(looped.map(|(&start, _)| start)) {
            Some(original) => {
                self.add_with(opcode, 0);
                self.inner_jumps.push((self.out.here(), original));
            }
            None => self.add_aimed(opcode, target),
        }
    }

    fn add_copy(&mut self, instruction: &Instruction) {
        let (bytes, start) = (&self.code.bytes_from(instruction.ip())[..instruction.len()], self.out.here());
        self.out.add(bytes);
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
            let again = decoder.decode();
            let offset = decoder.get_constant_offsets(&again).displacement_offset() as u64;
            let distance = self.distance(self.out.here(), instruction.ip_rel_memory_address());
            self.out.overwrite(start.wrapping_add(offset), &distance);
        }
    }

    /// Adds another instruction with the operand of an indirect jump or call.
    fn add_with_operand_of(&mut self, instruction: &Instruction, rex: u8, opcode: u8, register: u8) {
        let bytes = &self.code.bytes_from(instruction.ip())[..instruction.len()];
        let (prefixes, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0xff).unwrap_or(0));
        let has_rex = prefixes.last().is_some_and(|last| last & 0xf0 == 0x40);
        let (others, own_rex) = prefixes.split_at(prefixes.len() - usize::from(has_rex));
        // Segments and the address size belong to the operand.
        others.iter().filter(|byte| matches!(byte, 0x64 | 0x65 | 0x67)).for_each(|&byte| self.out.add(&[byte]));
        self.out.add(&[rex | own_rex.first().map_or(0, |own| own & 3), opcode, rest[1] & 0xc7 | register << 3]);
        self.out.add(&rest[2..]);
        if instruction.is_ip_rel_memory_operand() {
            self.aim(self.out.here(), instruction.ip_rel_memory_address());
        }
    }

    /// A function that is only jumped to may be the cold piece of one that keeps values below the stack pointer.
    fn may_use_red_zone(&self, function: usize) -> bool {
        let own = &self.code.extents[function];
        !own.is_named && !self.plan.survey.has(own.addresses.start, CALLED)
    }

    /// False only if the code from `address` on overwrites all flags before it reads any.
    fn needs_flags(&self, mut address: u64) -> bool {
        use RflagsBits as Flag;
        let mut unwritten = Flag::OF | Flag::SF | Flag::ZF | Flag::AF | Flag::CF | Flag::PF;
        for _ in 0..32 {
            let instruction = decode(self.code, address);
            if instruction.rflags_read() & unwritten != 0 {
                break;
            }
            // A shift or a repeat by a count of zero writes no flag.
            let may_skip = instruction.op1_register() == iced_x86::Register::CL
                || instruction.op2_register() == iced_x86::Register::CL
                || instruction.is_string_instruction();
            unwritten &= if may_skip { !0 } else { !instruction.rflags_modified() };
            address = match instruction.flow_control() {
                _ if unwritten == 0 => return false,
                FlowControl::Next => instruction.next_ip(),
                _ if instruction.is_jmp_short_or_near() || instruction.is_call_near() => instruction.near_branch64(),
                _ => break,
            };
        }
        true
    }

    fn add_tail_counter(&mut self, index: u32, jump: &Instruction) {
        let Counter::Tail { to, .. } = &self.plan.counters[index as usize] else { return };
        let function = if let Destination::Function(function) = to { Some(*function) } else { None };
        self.add_counter(Counting {
            id: self.first_id + index,
            is_salted: true,
            // A conditional jump that is taken leaves the flags to its target alone.
            keeps_flags: function.is_none() || self.needs_flags(jump.near_branch64()),
            keeps_red_zone: function.is_none_or(|function| self.may_use_red_zone(function)),
            jump: Some(jump).filter(|_| *to == Destination::Computed),
        });
    }

    /// The increment is one instruction, so a signal handler that passes here too loses no count.
    fn add_counter(&mut self, Counting { id, is_salted, keeps_flags, keeps_red_zone, jump }: Counting<'_>) {
        self.out.is_counting = true;
        if keeps_red_zone {
            self.lower_stack(RED_ZONE);
        }
        self.out.push(PUSH_RAX, 8);
        self.out.push(&[0x41, 0x53], 8); // push r11
        jump.into_iter().for_each(|jump| self.add_with_operand_of(jump, 0x4c, 0x8b, 3)); // mov r11, target
        if keeps_flags {
            self.out.add(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
            self.out.push(PUSH_RAX, 8);
        }
        match i8::try_from(self.out.pushed) {
            Ok(short) => self.out.add(&[0x48, 0x8b, 0x44, 0x24, short.cast_unsigned()]), // mov rax, return address
            Err(_) => self.add_with(&[0x48, 0x8b, 0x84, 0x24], self.out.pushed.into()),
        }
        if jump.is_some() {
            self.add_with(&[0x4d, 0x69, 0xdb], TARGET_FACTOR); // imul r11, r11, factor
            self.out.add(&[0x4c, 0x01, 0xd8]); // add rax, r11
        }
        match is_salted {
            true => self.add_with(&[0x44, 0x8d, 0x9c, 0x00], table::salt(id) * SLOT_BYTES), // lea r11d, [rax + rax + salt]
            false => self.out.add(&[0x44, 0x8d, 0x1c, 0x00]),                               // lea r11d, [rax + rax]
        }
        self.add_with(&[0x41, 0x81, 0xe3], SLOT_MASK); // and r11d, mask
        self.out.add(&[0x48, 0xc1, 0xe0, ID_BITS as u8]); // shl rax, bits
        self.add_with(&[0x48, 0x0d], id); // or rax, id
        self.out.add(&[0x65, 0x49, 0x3b, 0x03]); // cmp rax, gs:[r11]
        self.add_with(&[0x0f, 0x85], 0); // jne search
        self.searches.push(Search { id, from: self.out.here(), original: self.out.original, pushed: self.out.pushed });
        self.out.add(&[0x65, 0x49, 0xff, 0x43, 8]); // inc qword gs:[r11 + 8]
        if keeps_flags {
            self.out.push(POP_RAX, -8);
            self.out.add(&[0x04, 0x7f, 0x9e]); // add al, 127; sahf
        }
        self.out.push(&[0x41, 0x5b], -8); // pop r11
        self.out.push(POP_RAX, -8);
        if keeps_red_zone {
            self.lower_stack(-RED_ZONE);
        }
        self.out.is_counting = false;
    }

    /// Takes the key in rax and a slot in r11, and leaves the key's own slot in r11.
    fn add_search(&mut self, Search { id, from, original, pushed }: Search) {
        (self.out.original, self.out.pushed, self.out.is_counting) = (original, pushed, true);
        self.aim(from, self.out.here());
        self.out.push(&[0x52], 8); // push rdx
        self.out.push(&[0x6a, MOST_TRIES], 8); // push tries
        self.out.add(&[0x48, 0x89, 0xc2]); // mov rdx, rax
        self.out.add(&[0x31, 0xc0]); // again: xor eax, eax
        self.out.add(&[0x65, 0x49, 0x0f, 0xb1, 0x13, 0x74, 31]); // cmpxchg gs:[r11], rdx; je found
        self.out.add(&[0x48, 0x39, 0xd0, 0x74, 26]); // cmp rax, rdx; je found
        self.add_with(&[0x47, 0x8d, 0x9c, 0x9b], table::step(id) * SLOT_BYTES); // lea r11d, [r11 * 5 + step]
        self.add_with(&[0x41, 0x81, 0xe3], SLOT_MASK); // and r11d, mask
        self.out.add(&[0xff, 0x0c, 0x24, 0x75, (-34_i8).cast_unsigned()]); // dec dword [rsp]; jnz again
        self.add_with(&[0x41, 0xbb], OVERFLOW_OFFSET); // mov r11d, overflow
        self.out.push(POP_RAX, -8); // found:
        self.out.push(&[0x5a], -8); // pop rdx
        self.add_aimed(&[JUMP], from);
    }
}
