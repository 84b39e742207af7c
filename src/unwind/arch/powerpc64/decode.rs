use super::super::super::infer::instruction::{Effect, Flow, Instruction, ReturnAddress};
use super::super::{Abi, CallSite, signed};
use super::{LINK_REGISTER, LONGEST_CALL};

const NOP: u32 = 0x6000_0000;
const TRAP: u32 = 0x7fe0_0008;
/// `mtctr r12`. A call through a pointer, and so every stub, has its target in r12.
const TARGET_FROM_R12: u32 = 0x7d89_03a6;
const STACK_POINTER: u16 = 1;
/// The number of a floating-point register, which holds the old stack pointer during `stdux`.
const SPARE: u16 = 32;

pub struct Decoder<'a> {
    code: &'a [[u8; 4]],
    address: u64,
    has_function_in_counter: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(_: &Abi, code: &'a [u8], address: u64) -> Self {
        Self { code: code.as_chunks().0, address, has_function_in_counter: false }
    }

    /// Appends its effects to `effects`. `None` where the bytes end.
    pub fn next(&mut self, effects: &mut Vec<Effect>) -> Option<Instruction> {
        let word = u32::from_ne_bytes(*self.code.split_off_first()?);
        let mut flow = flow(word, self.address);
        self.has_function_in_counter |= word == TARGET_FROM_R12;
        match flow {
            Flow::ComputedJump if self.has_function_in_counter => flow = Flow::StubJump,
            // `bcl` to the next instruction, and `scv`, write the link register too.
            _ if matches!(word >> 26, 16..=19) && word & 1 != 0 => effects.push(Effect::Clobber(LINK_REGISTER)),
            Flow::Next => add_effects(word, effects),
            _ => {}
        }
        self.address = self.address.wrapping_add(4);
        Some(Instruction { length: 4, flow, mentions: None })
    }
}

fn flow(word: u32, address: u64) -> Flow {
    let (links, is_unconditional) = (word & 1 != 0, word >> 21 & 0x14 == 0x14);
    let to = |bits| address.wrapping_add_signed(signed(word & !3, bits));
    let returning = ReturnAddress::InRegister(LINK_REGISTER);
    match (word >> 26, word >> 1 & 0x3ff) {
        _ if word == NOP => Flow::Padding,
        (0, _) => Flow::Stop,
        _ if word == TRAP => Flow::Stop,
        (18, _) if links => Flow::Call(Some(to(26))),
        (18, _) => Flow::Jump(to(26)),
        (16, _) if links => Flow::Next,
        (16, _) if is_unconditional => Flow::Jump(to(16)),
        (16, _) => Flow::Branch(to(16)),
        (19, 16 | 528) if links => Flow::Call(None),
        (19, 16) if is_unconditional => Flow::Return(returning),
        (19, 16) => Flow::MaybeReturn(returning),
        (19, 528) if is_unconditional => Flow::ComputedJump,
        _ => Flow::Next,
    }
}

fn add_effects(word: u32, effects: &mut Vec<Effect>) {
    let [first, second, third] = [21, 16, 11].map(|lowest_bit| (word >> lowest_bit & 31) as u16);
    let (constant, offset) = (signed(word, 16), signed(word & !3, 16));
    let is_link = word >> 11 & 0x3ff == 0x100;
    let copy = |to, from, offset| Effect::Copy { to, from, offset };
    match (word >> 26, if word >> 26 == 31 { word >> 1 & 0x3ff } else { word & 3 }) {
        // `addi` and `addis`. As a base, r0 means zero.
        (14, _) if second != 0 => effects.push(copy(first, second, constant)),
        (15, _) if second != 0 => effects.push(copy(first, second, constant << 16)),
        // `ld`, `std` and `stdu`
        (58, 0) if second != 0 => effects.push(Effect::Load { to: first, base: second, offset }),
        (62, updates @ (0 | 1)) if second != 0 => {
            effects.push(Effect::Store { from: Some(first), base: second, offset });
            effects.extend((updates == 1).then_some(copy(second, second, offset)));
        }
        // `stdux`
        (31, 181) => effects.extend([
            copy(SPARE, first, 0),
            Effect::Clobber(second),
            Effect::Store { from: Some(SPARE), base: second, offset: 0 },
            Effect::Clobber(SPARE),
        ]),
        // `mr`, `mflr` and `mtlr`
        (31, 444) if first == third => effects.push(copy(second, first, 0)),
        (31, 339) if is_link => effects.push(copy(first, LINK_REGISTER, 0)),
        (31, 467) if is_link => effects.push(copy(LINK_REGISTER, first, 0)),
        // `add`
        (31, 266) => effects.push(Effect::Clobber(first)),
        // Comparisons, moves to special registers, and indexed loads and stores of vectors.
        (31, 0 | 32 | 144 | 467 | 103 | 231 | 844 | 972) => {}
        // The rest of this group writes one of two fields, and which isn't worth a table of hundreds.
        (31, _) => {
            effects.extend([first, second].into_iter().filter(|&to| to != STACK_POINTER).map(Effect::Clobber));
        }
        // Arithmetic with a constant, and loads.
        (7 | 8 | 12..=15 | 32..=35 | 40..=43 | 58, _) => effects.push(Effect::Clobber(first)),
        // Rotations, and logic with a constant. `ori` of 0 to itself does nothing.
        (24, _) if first == second && constant == 0 => {}
        (20 | 21 | 23..=30, _) => effects.push(Effect::Clobber(second)),
        _ => {}
    }
}

/// `before` holds the bytes that end at a return address.
pub fn call_site(before: &[u8; LONGEST_CALL]) -> CallSite {
    let word = u32::from_ne_bytes(*before);
    match flow(word, 0) {
        Flow::Call(Some(target)) => CallSite::Direct(target as i32 - 4),
        Flow::Call(None) => CallSite::Indirect,
        _ => CallSite::NotACall,
    }
}
