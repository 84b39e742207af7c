use super::super::file::{ElfFile, Section};
use super::{Stub, instructions};

/// POWER has no section for stubs. The linker puts them between the functions.
pub const STUB_SECTIONS: &[&str] = &[".text", ".init"];
const SAVE_TOC: u32 = 0xf841_0018;
const JUMP_TO_R12: [u32; 2] = [0x7d89_03a6, 0x4e80_0420];
/// The TOC pointer is this far into `.got`.
const TOC_BIAS: u64 = 0x8000;

/// A stub is `std r2, 24(r1); [addis r12, r2, high;] ld r12, low(...); mtctr r12; bctr`.
pub fn stubs(file: &ElfFile, section: &Section, code: &[u8]) -> Vec<Stub> {
    let Some(toc) = file.find_section(".got").map(|table| table.addresses.start.wrapping_add(TOC_BIAS)) else {
        return Vec::new();
    };
    let code = instructions(code);
    let address = |index: usize| section.addresses.start.wrapping_add(4 * index as u64);
    let operand = |instruction: u32| i64::from(instruction as i16);
    let stub = |index: usize| {
        let (length, offset) = match code[index..] {
            [SAVE_TOC, high, low, ref rest @ ..]
                if (high >> 16, low >> 16) == (0x3d82, 0xe98c) && rest.starts_with(&JUMP_TO_R12) =>
            {
                (5, (operand(high) << 16) + operand(low))
            }
            [SAVE_TOC, low, ref rest @ ..] if low >> 16 == 0xe982 && rest.starts_with(&JUMP_TO_R12) => {
                (4, operand(low))
            }
            _ => return None,
        };
        Some(Stub { addresses: address(index)..address(index + length), slot: toc.wrapping_add_signed(offset) })
    };
    (0..code.len()).filter_map(stub).collect()
}
