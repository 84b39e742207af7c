//! Writes the stubs, and the jumps that lead to them. A stub leaves every register and every flag as it was.

use rustc_hash::FxHashMap;

use super::HASH_BITS;
use super::encoding::{Class, classify, word_at};
use super::sites::{Plan, Site};
use crate::calls::patch::code::Code;
use crate::calls::patch::plan::{AddedCode, Patch};
use crate::calls::patch::table::{self, ID_BITS, MOST_TRIES, SLOT_BITS, TARGET_FACTOR};

const MOST_COUNTER_BYTES: u64 = 4 * 48;
const MOST_MOVED_BYTES: u64 = 4 * 3;
const LINK: u32 = 30;
const JUMP: u32 = 0x1400_0000;
const ADRP: u32 = 0x9000_0000;
const ADD_CONSTANT: u32 = 0x9100_0000;
const SUBTRACT_CONSTANT: u32 = 0xd100_0000;
const ADD: u32 = 0x8b00_0000;
const OR: u32 = 0xaa00_0000;
const XOR: u32 = 0xca00_0000;
/// With one of the three above, the last operand is shifted right instead of left.
const RIGHT: u32 = 1 << 22;
const MULTIPLY_ADD: u32 = 0x9b00_0000;
const EXTRACT_BITS: u32 = 0xd340_0000;
const IF_ZERO: u32 = 0xb400_0000;
const UNLESS_ZERO: u32 = 0xb500_0000;

struct Writer {
    out: AddedCode,
    stubs_at: u64,
    is_in_reach: bool,
}

impl Plan {
    pub fn most_stub_bytes(&self) -> u64 {
        self.counters.len() as u64 * MOST_COUNTER_BYTES + self.sites.len() as u64 * MOST_MOVED_BYTES + 8
    }

    /// `None` if stubs at `stubs_at` are out of reach.
    pub fn patch(&self, code: &Code, stubs_at: u64, first_id: u32) -> Option<Patch> {
        let mut writer = Writer { out: AddedCode::at(stubs_at), stubs_at, is_in_reach: true };
        writer.out.bytes.resize(8, 0);
        let (mut edits, mut moved, mut loops) = (Vec::new(), FxHashMap::default(), Vec::new());
        for (&address, site) in &self.sites {
            edits.push((address, writer.jump(address, writer.out.here()).to_le_bytes().to_vec()));
            writer.out.original = address;
            if let Some(index) = site.entry {
                writer.add_counter(first_id + index, site.is_signed, None);
                moved.insert(address, writer.out.here());
            }
            let jump = writer.add_moved(word_at(code, address), address, site, first_id);
            loops.extend(jump.zip(site.loops_to));
        }
        for (jump, site) in loops {
            let word = writer.jump(jump, *moved.get(&site)?);
            writer.out.overwrite(jump, &word.to_le_bytes());
        }
        writer.is_in_reach.then_some(Patch { stubs: writer.out.bytes, edits, origins: writer.out.origins })
    }
}

/// An instruction of the commonest layout: a result, an operand, and then two fields that vary.
fn operation(opcode: u32, result: u32, first: u32, second: u32, amount: u32) -> u32 {
    opcode | second << 16 | amount << 10 | first << 5 | result
}

fn copy(to: u32, from: u32) -> u32 {
    operation(OR, to, 31, from, 0)
}

/// `distance` is in instructions.
fn branch(opcode: u32, register: u32, distance: i32) -> u32 {
    opcode | (distance.cast_unsigned() & 0x7ffff) << 5 | register
}

impl Writer {
    fn add(&mut self, words: &[u32]) {
        words.iter().for_each(|word| self.out.add(&word.to_le_bytes()));
    }

    /// The low `bits` of a signed number.
    fn field(&mut self, value: u64, unit_bits: u32, bits: u32) -> u32 {
        let value = value.cast_signed() >> unit_bits;
        self.is_in_reach &= (-(1 << (bits - 1))..1 << (bits - 1)).contains(&value);
        value as u32 & ((1 << bits) - 1)
    }

    fn jump(&mut self, from: u64, to: u64) -> u32 {
        JUMP | self.field(to.wrapping_sub(from), 2, 26)
    }

    fn add_jump(&mut self, target: u64) -> u64 {
        let address = self.out.here();
        let word = self.jump(address, target);
        self.add(&[word]);
        address
    }

    fn add_page_of(&mut self, register: u32, address: u64) {
        let pages = self.field((address & !0xfff).wrapping_sub(self.out.here() & !0xfff), 12, 21);
        self.add(&[ADRP | (pages & 3) << 29 | pages >> 2 << 5 | register]);
    }

    fn add_constant(&mut self, register: u32, value: u32) {
        self.add(&[0x5280_0000 | (value & 0xffff) << 5 | register, 0x72a0_0000 | value >> 16 << 5 | register]); // movz, movk
    }

    /// Returns the address of the jump that stands for the instruction's own, if it has one.
    fn add_moved(&mut self, word: u32, address: u64, site: &Site, first_id: u32) -> Option<u64> {
        let class = classify(word, address);
        let skip = self.out.here();
        if let Class::Branch { .. } = class {
            self.add(&[0]);
        }
        if let Some(index) = site.tail_call {
            self.add_counter(
                first_id + index,
                false,
                if let Class::ComputedJump(register) = class { Some(register) } else { None },
            );
        }
        let mut jump = None;
        match class {
            Class::Jump(target) => return Some(self.add_jump(target)),
            Class::Branch { target, opposite } => {
                jump = Some(self.add_jump(target));
                let distance = (self.out.here().wrapping_sub(skip) / 4) as u32;
                self.out.overwrite(skip, &(opposite | distance << 5).to_le_bytes());
            }
            Class::Address { value, is_page } => {
                self.add_page_of(word & 31, value);
                if !is_page {
                    self.add(&[operation(ADD_CONSTANT, word & 31, word & 31, 0, (value & 0xfff) as u32)]);
                }
            }
            _ => self.add(&[word]),
        }
        if !matches!(class, Class::ComputedJump(_) | Class::Return) {
            self.out.original = address + 4;
            self.add_jump(address + 4);
        }
        jump
    }

    /// x0 is the table, x1 the slot's number, x2 the key, x3 the slot, and x4 the tries that are left.
    fn add_counter(&mut self, id: u32, is_signed: bool, target_register: Option<u32>) {
        self.out.is_counting = true;
        self.out.push(&0xa9bd_07e0_u32.to_le_bytes(), 48); // stp x0, x1, [sp, #-48]!
        self.add(&[0xa901_0fe2, 0xa902_17e4]); // stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]
        match target_register {
            Some(register) => {
                self.add(&[copy(4, register)]);
                self.add_constant(3, TARGET_FACTOR);
                self.add(&[operation(MULTIPLY_ADD, 2, 4, 3, LINK)]);
            }
            None if is_signed => self.add(&[copy(5, LINK), 0xd503_20ff, copy(2, LINK), copy(LINK, 5)]), // xpaclri
            None => self.add(&[copy(2, LINK)]),
        }
        self.add(&[0xd53b_d040, operation(XOR | RIGHT, 0, 0, 0, HASH_BITS)]); // mrs x0, tpidr_el0
        self.add(&[operation(EXTRACT_BITS, 0, 0, HASH_BITS, 2 * HASH_BITS - 1)]);
        self.add_page_of(1, self.stubs_at);
        self.add(&[0xf940_0021, 0xf860_7820]); // ldr x1, [x1]; ldr x0, [x1, x0, lsl #3]
        self.add_constant(3, table::salt(id));
        self.add(&[operation(ADD | RIGHT, 1, 3, 2, 2)]);
        self.add_constant(3, id);
        self.add(&[operation(OR, 2, 3, 2, ID_BITS), 0x5280_0004 | u32::from(MOST_TRIES) << 5]); // mov w4, tries
        self.add(&[
            operation(EXTRACT_BITS, 1, 1, 0, SLOT_BITS - 1), // again:
            operation(ADD, 3, 0, 1, 4),
            0xc85f_7c65, // claim: ldxr x5, [x3]
            branch(UNLESS_ZERO, 5, 4),
            0xc805_7c62, // stxr w5, x2, [x3]
            branch(UNLESS_ZERO, 5, -3),
            JUMP | 9,
            operation(XOR, 5, 5, 2, 0),
            branch(IF_ZERO, 5, 7),
            operation(ADD, 1, 1, 1, 2),
            operation(ADD_CONSTANT, 1, 1, 0, table::step(id) & 0xfff),
            operation(SUBTRACT_CONSTANT, 4, 4, 0, 1),
            branch(UNLESS_ZERO, 4, -12),
            0x52a0_0003 | table::OVERFLOW_OFFSET >> 16 << 5, // mov w3, overflow
            operation(ADD, 3, 0, 3, 0),
            operation(ADD_CONSTANT, 3, 3, 0, 8), // found:
            0xc85f_7c61,                         // ldxr x1, [x3]
            operation(ADD_CONSTANT, 1, 1, 0, 1),
            0xc802_7c61, // stxr w2, x1, [x3]
            branch(UNLESS_ZERO, 2, -3),
            0xa942_17e4, // ldp x4, x5, [sp, #32]
            0xa941_0fe2, // ldp x2, x3, [sp, #16]
        ]);
        self.out.push(&0xa8c3_07e0_u32.to_le_bytes(), -48); // ldp x0, x1, [sp], #48
        self.out.is_counting = false;
    }
}
