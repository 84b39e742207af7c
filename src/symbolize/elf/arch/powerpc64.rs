use super::super::file::{ElfFile, Section};
use super::{Stub, instructions};

/// POWER has no section for stubs. The linker puts them between the functions.
pub const STUB_SECTIONS: &[&str] = &[".text", ".init"];
/// `std r2` to its place in the frame, in ELFv2 and in ELFv1.
const SAVE_TOC: [u32; 2] = [0xf841_0018, 0xf841_0028];
const TARGET_FROM_R12: u32 = 0x7d89_03a6;
const JUMP_TO_TARGET: u32 = 0x4e80_0420;
/// After its load, an ELFv1 stub has up to this many instructions.
const LONGEST_TAIL: usize = 8;
/// The TOC pointer is this far into `.got`.
const TOC_BIAS: u64 = 0x8000;

/// A stub is `std r2, ...(r1); [addis r, r2, high;] ld r12, low(r); mtctr r12; bctr`. In ELFv1 it also loads the callee's
/// TOC pointer from the descriptor, and may end in a branch to the resolver.
pub fn stubs(file: &ElfFile, section: &Section, code: &[u8]) -> Vec<Stub> {
    let Some(toc) = file.find_section(".got").map(|table| table.addresses.start.wrapping_add(TOC_BIAS)) else {
        return Vec::new();
    };
    let code = instructions(code, file.endian);
    let address = |index: usize| section.addresses.start.wrapping_add(4 * index as u64);
    let operand = |instruction: u32| i64::from(instruction as i16);
    let stub = |index: usize| {
        SAVE_TOC.contains(&code[index]).then_some(())?;
        let (loaded, offset) = match code[index + 1..] {
            [high, low, ..] if matches!((high >> 16, low >> 16), (0x3d82, 0xe98c) | (0x3d62, 0xe98b)) => {
                (3, (operand(high) << 16) + operand(low))
            }
            [low, ..] if low >> 16 == 0xe982 => (2, operand(low)),
            _ => return None,
        };
        let tail = &code[index + loaded..];
        let is_last = |&word: &u32| word == JUMP_TO_TARGET || word & 0xfc00_0003 == 0x4800_0000;
        let last = tail.iter().take(LONGEST_TAIL).position(is_last)?;
        let is_stub = match file.has_descriptors {
            true => tail[..last].contains(&TARGET_FROM_R12),
            false => tail.starts_with(&[TARGET_FROM_R12, JUMP_TO_TARGET]),
        };
        let length = is_stub.then_some(loaded + last + 1)?;
        Some(Stub { addresses: address(index)..address(index + length), slot: toc.wrapping_add_signed(offset) })
    };
    (0..code.len()).filter_map(stub).collect()
}
