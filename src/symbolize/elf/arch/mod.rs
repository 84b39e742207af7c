//! Decodes each CPU's PLT stubs. All CPUs are built in, since `annotate` reads any CPU's files.

mod aarch64;
mod powerpc64;
mod x86_64;

use object::elf;

use super::file::{ElfFile, Section};
use crate::address::LinkAddress;

/// A stub, and the address of the word that holds its destination.
pub struct Stub {
    pub addresses: std::ops::Range<u64>,
    pub slot: u64,
}

pub fn stubs(file: &ElfFile) -> Vec<Stub> {
    type Finder = fn(&ElfFile, &Section, &[u8]) -> Vec<Stub>;
    let (names, find): (_, Finder) = match file.machine {
        elf::EM_X86_64 | elf::EM_386 => (x86_64::STUB_SECTIONS, x86_64::stubs),
        elf::EM_AARCH64 => (aarch64::STUB_SECTIONS, aarch64::stubs),
        elf::EM_PPC64 => (powerpc64::STUB_SECTIONS, powerpc64::stubs),
        _ => return Vec::new(),
    };
    let sections = names.iter().filter_map(|name| file.find_section(name));
    sections.filter_map(|section| Some(find(file, section, &file.contents(section).ok()?))).flatten().collect()
}

/// The destination of the function at `start`, if its `code` is a single jump.
pub fn jump_target(file: &ElfFile, code: &[u8], start: LinkAddress) -> Option<LinkAddress> {
    match file.machine {
        elf::EM_X86_64 | elf::EM_386 => x86_64::jump_target(code, start),
        elf::EM_AARCH64 => aarch64::jump_target(code, start),
        _ => None,
    }
}

fn instructions(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect()
}
