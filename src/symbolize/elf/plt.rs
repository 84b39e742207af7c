//! Names the stubs through which a module calls into others: `malloc@plt`.

use std::ops::Range;

use object::elf;
use rustc_hash::FxHashMap;

use super::arch;
use super::file::ElfFile;
use super::raw_symbols::{self, RawSymbols, Relocation};
use super::symbols::SymbolList;
use crate::address::LinkAddress;

/// Each stub's addresses and name. A stub for one of the module's own IFUNCs gets its resolver's name from `symbols`.
pub fn stubs(file: &ElfFile, symbols: &SymbolList) -> Vec<(Range<LinkAddress>, String)> {
    let mut by_slot: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for stub in arch::stubs(file) {
        by_slot.entry(stub.slot).or_default().push(stub.addresses);
    }
    if by_slot.is_empty() {
        return Vec::new();
    }
    let Ok(dynamic) = RawSymbols::read(file, elf::SHT_DYNSYM) else { return Vec::new() };

    let destination = |relocation: &Relocation| match relocation.symbol {
        0 => Some(symbols.containing(file.code_of(LinkAddress(relocation.addend?)))?.name.into()),
        index => Some(dynamic.name(dynamic.entries.get(index)?)),
    };
    let mut named = Vec::new();
    let mut relocations = raw_symbols::dynamic_relocations(file);
    while !by_slot.is_empty()
        && let Some(relocation) = relocations.next()
    {
        if let Some(stubs) = by_slot.remove(&relocation.address)
            && let Some(name) = destination(&relocation)
        {
            named.extend(
                stubs.into_iter().map(|stub| (LinkAddress(stub.start)..LinkAddress(stub.end), format!("{name}@plt"))),
            );
        }
    }
    named
}
