use super::super::file::{ElfFile, Section};
use super::{Stub, instructions};
use crate::address::LinkAddress;

pub const STUB_SECTIONS: &[&str] = &[".plt", ".iplt"];
const LANDING_PAD: u32 = 0xd503_245f;
const BRANCH_TO_X17: u32 = 0xd61f_0220;

pub fn jump_target(code: &[u8], start: LinkAddress) -> Option<LinkAddress> {
    let (&[jump] | &[LANDING_PAD, jump]) = &*instructions(code, object::Endianness::Little) else { return None };
    let distance = i64::from((jump << 6).cast_signed() >> 4);
    (jump >> 26 == 5).then(|| LinkAddress((start.0 + code.len() as u64 - 4).wrapping_add_signed(distance)))
}

/// A stub is `adrp x16; ldr x17, [x16, #slot]; ...; br x17`.
pub fn stubs(_: &ElfFile, section: &Section, code: &[u8]) -> Vec<Stub> {
    let code = instructions(code, object::Endianness::Little);
    let address = |index: usize| section.addresses.start.wrapping_add(4 * index as u64);
    let stub = |index: usize| {
        let &[page, load, ..] = &code[index..] else { return None };
        if page & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let pages = i64::from(((page >> 5 << 2 | page >> 29 & 3) << 11).cast_signed() >> 11);
        let slot =
            (address(index) & !0xfff).wrapping_add_signed(pages << 12).wrapping_add(u64::from(load >> 10 & 0xfff) * 8);
        let first = index - usize::from(code[..index].ends_with(&[LANDING_PAD]));
        let last = index + code[index..].iter().take(6).position(|&instruction| instruction == BRANCH_TO_X17)?;
        Some(Stub { addresses: address(first)..address(last + 1), slot })
    };
    (0..code.len()).filter_map(stub).collect()
}
