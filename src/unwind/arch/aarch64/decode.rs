use super::super::super::infer::instruction::{Effect, Flow, Instruction, ReturnAddress};
use super::super::{Abi, CallSite, signed};
use super::{LINK_REGISTER, LONGEST_CALL};

/// The stack pointer in some fields, and the zero register in the others.
const SP_OR_ZERO: u16 = 31;
const NOP: u32 = 0xd503_201f;

pub struct Decoder<'a> {
    code: &'a [[u8; 4]],
    address: u64,
    /// For each register, the page that `adrp` last put there.
    pages: [u64; 32],
}

impl<'a> Decoder<'a> {
    pub fn new(_: &Abi, code: &'a [u8], address: u64) -> Self {
        Self { code: code.as_chunks().0, address, pages: [0; 32] }
    }

    /// Appends its effects to `effects`. `None` where the bytes end.
    pub fn next(&mut self, effects: &mut Vec<Effect>) -> Option<Instruction> {
        let (word, address) = (u32::from_le_bytes(*self.code.split_off_first()?), self.address);
        self.address = address.wrapping_add(4);
        let flow = flow(word, address);
        match flow {
            Flow::Call(_) => effects.push(Effect::Clobber(LINK_REGISTER)),
            Flow::Next if word & 0x0a00_0000 == 0x0800_0000 => add_transfer(word, effects),
            Flow::Next => effects.extend(computation(word)),
            _ => {}
        }
        Some(Instruction { length: 4, flow, mentions: self.mentioned(word, address) })
    }

    /// `adr`, or the `add` that completes an `adrp`.
    fn mentioned(&mut self, word: u32, address: u64) -> Option<u64> {
        let distance = signed(word >> 5, 19) << 2 | i64::from(word >> 29 & 3);
        match word >> 24 & 0x9f {
            0x10 => return Some(address.wrapping_add_signed(distance)),
            0x90 => self.pages[usize::from(register(word, 0))] = (address & !0xfff).wrapping_add_signed(distance << 12),
            _ if word >> 22 == 0x244 => {
                let page = std::mem::take(&mut self.pages[usize::from(register(word, 5))]);
                return (page != 0).then(|| page + u64::from(word >> 10 & 0xfff));
            }
            _ => {}
        }
        None
    }
}

fn register(word: u32, lowest_bit: u32) -> u16 {
    (word >> lowest_bit & 31) as u16
}

fn flow(word: u32, address: u64) -> Flow {
    let to = |field, bits| address.wrapping_add_signed(4 * signed(field, bits));
    match word {
        NOP => Flow::Padding,
        // `udf`, and `brk` and `hlt`.
        _ if word >> 16 == 0 || matches!(word >> 21, 0x6a1 | 0x6a2) => Flow::Stop,
        _ if word >> 26 == 0x05 => Flow::Jump(to(word, 26)),
        _ if word >> 26 == 0x25 => Flow::Call(Some(to(word, 26))),
        // `b.cond`, `cbz` and `cbnz`, then `tbz` and `tbnz`.
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0x1a => Flow::Branch(to(word >> 5, 19)),
        _ if word >> 25 & 0x3f == 0x1b => Flow::Branch(to(word >> 5, 14)),
        // Through a register, with or without pointer authentication.
        _ if word >> 25 == 0x6b => match (word >> 21 & 7, register(word, 5)) {
            // Linkers keep this register for their stubs.
            (0, 17) => Flow::StubJump,
            (0, LINK_REGISTER) | (2, SP_OR_ZERO) => Flow::Return(ReturnAddress::InRegister(LINK_REGISTER)),
            (0, _) => Flow::ComputedJump,
            (1, _) => Flow::Call(None),
            (2, number) => Flow::Return(ReturnAddress::InRegister(number)),
            _ => Flow::Stop,
        },
        _ => Flow::Next,
    }
}

/// The effect of an instruction that neither branches nor touches memory.
fn computation(word: u32) -> Option<Effect> {
    let (to, from) = (register(word, 0), register(word, 5));
    let constant = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    let sets_flags = word >> 29 & 1 != 0;
    // With a constant, with an extended register, and `and`, `orr` and `eor` with a constant.
    let can_write_sp = (word >> 24 & 0x1f == 0x11 || word >> 21 & 0xff == 0x59) && !sets_flags
        || word >> 23 & 0x3f == 0x24 && word >> 29 & 3 != 3
        // `addvl` and `addpl`
        || word & 0xffa0_f800 == 0x0420_5000;
    let writes_general = word >> 26 & 7 == 4
        // With registers, except conditional comparisons.
        || word >> 25 & 7 == 5 && word >> 21 & 0xff != 0xd2
        // `mrs`, `fmov` to a general register, and `umov` and `smov`.
        || word >> 20 == 0xd53
        || word & 0x5f21_fc00 == 0x1e20_0000 && word >> 17 & 3 != 1
        || word & 0xbfe0_ec00 == 0x0e00_2c00;
    match word {
        _ if word >> 23 == 0x122 => Some(Effect::Copy { to, from, offset: constant }),
        _ if word >> 23 == 0x1a2 => Some(Effect::Copy { to, from, offset: -constant }),
        // `mov` between registers
        _ if word & 0xffe0_ffe0 == 0xaa00_03e0 && to != SP_OR_ZERO && register(word, 16) != SP_OR_ZERO => {
            Some(Effect::Copy { to, from: register(word, 16), offset: 0 })
        }
        _ => (can_write_sp || writes_general && to != SP_OR_ZERO).then_some(Effect::Clobber(to)),
    }
}

/// Loads and stores.
fn add_transfer(word: u32, effects: &mut Vec<Effect>) {
    let (first, base, second) = (register(word, 0), register(word, 5), register(word, 10));
    let (size, is_vector, is_pair) = (word >> 30, word >> 26 & 1 != 0, word >> 28 & 3 == 2);
    // The offset, if it is a constant, and the mode: 1 adds it to the base afterwards, and 3 before.
    let (offset, mode) = match word >> 28 & 3 {
        2 => (Some(signed(word >> 15, 7) << if is_vector { 2 + size } else { 2 + size / 2 }), word >> 23 & 3),
        3 if word >> 24 & 1 != 0 => (Some(i64::from(word >> 10 & 0xfff) << size), 0),
        3 if word >> 21 & 1 == 0 => (Some(signed(word >> 12, 9)), word >> 10 & 3),
        // Vector structures that step their base.
        0 if is_vector && word >> 23 & 1 != 0 => return effects.push(Effect::Clobber(base)),
        _ => (None, 0),
    };
    let is_literal = word >> 28 & 3 == 1 && word >> 24 & 1 == 0;
    let is_prefetch = word >> 28 & 3 == 3 && size == 3 && word >> 22 & 3 == 2;
    let is_load = word >> 22 & 1 != 0 || is_literal || word >> 28 & 3 == 3 && word >> 23 & 1 != 0;
    let is_whole = size == if is_pair { 2 } else { 3 };
    let mut transfers = vec![(first, 0)];
    transfers.extend(is_pair.then_some((second, 8)));
    // The base may be one of the registers that are loaded.
    transfers.sort_by_key(|&(number, _)| number == base);
    for (number, step) in transfers.into_iter().filter(|_| !is_vector && !is_prefetch) {
        let offset = offset.filter(|_| is_whole).map(|offset| step + if mode == 1 { 0 } else { offset });
        let number = Some(number).filter(|&number| number != SP_OR_ZERO);
        effects.extend(match (is_load, offset) {
            (true, Some(offset)) => number.map(|to| Effect::Load { to, base, offset }),
            (true, None) => number.map(Effect::Clobber),
            (false, offset) => offset.map(|offset| Effect::Store { from: number, base, offset }),
        });
    }
    effects.extend(offset.filter(|_| mode & 1 != 0).map(|offset| Effect::Copy { to: base, from: base, offset }));
}

/// `before` holds the bytes that end at a return address.
pub fn call_site(before: &[u8; LONGEST_CALL]) -> CallSite {
    match flow(u32::from_le_bytes(*before), 0) {
        Flow::Call(Some(target)) => CallSite::Direct(target as i32 - 4),
        Flow::Call(None) => CallSite::Indirect,
        _ => CallSite::NotACall,
    }
}
