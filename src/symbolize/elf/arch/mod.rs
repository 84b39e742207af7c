//! Decodes each CPU's PLT stubs. All CPUs are built in, since `annotate` reads any CPU's files.

mod aarch64;
pub mod branches;
mod powerpc64;
mod x86_64;

use object::{Endian, Endianness, elf};

use super::file::{ElfFile, Section};
use crate::address::LinkAddress;

/// A stub, and the address of the word that holds its destination.
pub struct Stub {
    pub addresses: std::ops::Range<u64>,
    pub slot: u64,
}

type Finder = fn(&ElfFile, &Section, &[u8]) -> Vec<Stub>;

/// The sections that hold stubs, and what decodes them.
fn finder(file: &ElfFile) -> (&'static [&'static str], Finder) {
    match file.machine {
        elf::EM_X86_64 | elf::EM_386 => (x86_64::STUB_SECTIONS, x86_64::stubs),
        elf::EM_AARCH64 => (aarch64::STUB_SECTIONS, aarch64::stubs),
        elf::EM_PPC64 => (powerpc64::STUB_SECTIONS, powerpc64::stubs),
        _ => (&[], |_, _, _| Vec::new()),
    }
}

pub fn stubs(file: &ElfFile) -> Vec<Stub> {
    let sections = finder(file).0.iter().filter_map(|name| file.find_section(name));
    sections.filter_map(|section| Some(stubs_in(file, section, &file.contents(section).ok()?))).flatten().collect()
}

pub fn stubs_in(file: &ElfFile, section: &Section, code: &[u8]) -> Vec<Stub> {
    finder(file).1(file, section, code)
}

/// How much of the start of `code` is the 8-byte stubs of x86's `.plt.got`.
pub fn short_stub_bytes(file: &ElfFile, code: &[u8]) -> u64 {
    let is_stub = |entry: &&[u8]| matches!(entry, [0xff, 0x25 | 0xa3, _, _, _, _, 0x66, 0x90]);
    let count = code.chunks(8).take_while(is_stub).count() as u64;
    if matches!(file.machine, elf::EM_X86_64 | elf::EM_386) { 8 * count } else { 0 }
}

/// The destination of the function at `start`, if its `code` is a single jump.
pub fn jump_target(file: &ElfFile, code: &[u8], start: LinkAddress) -> Option<LinkAddress> {
    match file.machine {
        elf::EM_X86_64 | elf::EM_386 => x86_64::jump_target(code, start),
        elf::EM_AARCH64 => aarch64::jump_target(code, start),
        _ => None,
    }
}

fn instructions(code: &[u8], endian: Endianness) -> Vec<u32> {
    code.as_chunks().0.iter().map(|bytes| endian.read_u32(*bytes)).collect()
}
