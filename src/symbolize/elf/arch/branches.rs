//! Finds what looks like a direct call or jump, without decoding the code around it.
//!
//! x86's instructions vary in length, so some finds are parts of others. Few of those lead to any given address.

use object::elf;

use super::super::file::ElfFile;
use super::instructions;

#[derive(Clone, Copy)]
pub enum Kind {
    Call,
    Jump,
    /// One with a single byte of distance, which chance often imitates.
    ShortJump,
    /// Its destination is given as the next instruction.
    Return,
}

/// Calls `found` with each branch's address, kind and destination.
pub fn scan(file: &ElfFile, code: &[u8], start: u64, mut found: impl FnMut(u64, Kind, u64)) {
    let mut note = |offset: usize, branch: Option<(Kind, i64)>| {
        if let Some((kind, distance)) = branch {
            let from = start.wrapping_add(offset as u64);
            found(from, kind, from.wrapping_add_signed(distance));
        }
    };
    let decode = match file.machine {
        elf::EM_X86_64 | elf::EM_386 => return (0..code.len()).for_each(|at| note(at, x86(&code[at..]))),
        elf::EM_AARCH64 => aarch64,
        elf::EM_PPC64 => powerpc64,
        _ => return,
    };
    instructions(code, file.endian).into_iter().enumerate().for_each(|(index, word)| note(4 * index, decode(word)));
}

fn x86(code: &[u8]) -> Option<(Kind, i64)> {
    let far = |length: i64, bytes| length + i64::from(i32::from_le_bytes(bytes));
    match *code {
        [0xe8, a, b, c, d, ..] => Some((Kind::Call, far(5, [a, b, c, d]))),
        [0xe9, a, b, c, d, ..] => Some((Kind::Jump, far(5, [a, b, c, d]))),
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => Some((Kind::Jump, far(6, [a, b, c, d]))),
        [0x70..=0x7f | 0xe0..=0xe3 | 0xeb, near, ..] => Some((Kind::ShortJump, 2 + i64::from(near.cast_signed()))),
        [0xc3, ..] => Some((Kind::Return, 1)),
        _ => None,
    }
}

/// The signed count of instructions in `bits` bits of `word` from bit `lowest` up, in bytes.
fn distance(word: u32, lowest: u32, bits: u32) -> i64 {
    4 * i64::from((word << (32 - lowest - bits)).cast_signed() >> (32 - bits))
}

fn aarch64(word: u32) -> Option<(Kind, i64)> {
    match word >> 24 {
        0x94..=0x97 => Some((Kind::Call, distance(word, 0, 26))),
        0x14..=0x17 => Some((Kind::Jump, distance(word, 0, 26))),
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Some((Kind::Jump, distance(word, 5, 19))),
        0x36 | 0x37 | 0xb6 | 0xb7 => Some((Kind::Jump, distance(word, 5, 14))),
        _ => (word == 0xd65f_03c0).then_some((Kind::Return, 4)),
    }
}

fn powerpc64(word: u32) -> Option<(Kind, i64)> {
    match (word >> 26, word & 3) {
        (18, 1) => Some((Kind::Call, distance(word, 2, 24))),
        (18, 0) => Some((Kind::Jump, distance(word, 2, 24))),
        (16, 0) => Some((Kind::Jump, distance(word, 2, 14))),
        _ => (word == 0x4e80_0020).then_some((Kind::Return, 4)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_are_signed_and_count_from_the_branch() {
        assert!(matches!(x86(&[0x75, 0xfe]), Some((Kind::ShortJump, 0))));
        assert!(matches!(x86(&[0xe8, 1, 0, 0, 0]), Some((Kind::Call, 6))));
        assert!(matches!(aarch64(0x97ff_fffe), Some((Kind::Call, -8))));
        assert!(matches!(aarch64(0x54ff_ffe1), Some((Kind::Jump, -4))));
        assert!(matches!(powerpc64(0x4800_0011), Some((Kind::Call, 16))));
        assert!(matches!(powerpc64(0x4200_fff8), Some((Kind::Jump, -8))));
    }
}
