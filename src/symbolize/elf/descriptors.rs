//! Function descriptors. In big-endian POWER's ELFv1, a function's symbol and its pointers lead to three words in `.opd`,
//! of which the first is the address of its code.

use std::ops::Range;

use object::elf;
use rustc_hash::FxHashMap;

use super::file::ElfFile;
use super::raw_symbols::{RawSymbol, RawSymbols};
use crate::address::LinkAddress;

impl ElfFile {
    /// The code of the function that `pointer` points to. A separate debug file can't tell, since it lacks `.opd`.
    pub fn code_of(&self, pointer: LinkAddress) -> LinkAddress {
        let code = || Some(LinkAddress(*self.words(&self.bytes_at(pointer, 8)?).first()?));
        (self.has_descriptors && pointer.0 != 0).then(code).flatten().unwrap_or(pointer)
    }
}

/// Moves the function symbols of `file` from their descriptors in `loaded` to their code.
pub fn follow(table: &mut RawSymbols, file: &ElfFile, loaded: &ElfFile) {
    // Old compilers give the code a symbol too, `.name`, and the descriptor's symbol the size of a descriptor.
    let mut dotted_sizes = FxHashMap::default();
    for index in 0..table.entries.len() {
        if is_function(&table.entries[index]) && table.name(&table.entries[index]).starts_with('.') {
            let symbol = &mut table.entries[index];
            symbol.drop_first_letter();
            dotted_sizes.insert(symbol.address, symbol.size);
        }
    }
    let code: Vec<_> = file.sections.iter().enumerate().filter(|(_, section)| section.is_code).take(64).collect();
    let section_at =
        |address| code.iter().find(|(_, section)| section.addresses.contains(&address)).map(|&(index, _)| index);
    let is_in_descriptor = |symbol: &RawSymbol| is_function(symbol) && section_at(symbol.address).is_none();
    let addresses = || table.entries.iter().filter(|symbol| is_in_descriptor(symbol)).map(|symbol| symbol.address);
    let Some(Range { start, end }) = addresses().min().zip(addresses().max()).map(|(first, last)| first..last) else {
        return;
    };
    let words = loaded.words(&loaded.bytes_at(LinkAddress(start), (end - start).saturating_add(8)).unwrap_or_default());
    for symbol in table.entries.iter_mut().filter(|symbol| is_in_descriptor(symbol)) {
        let address = words.get(((symbol.address - start) / 8) as usize).copied();
        if let Some((address, section)) = address.zip(address.and_then(section_at)) {
            (symbol.address, symbol.section) = (address, section);
            symbol.size = dotted_sizes.get(&address).copied().unwrap_or(symbol.size);
        }
    }
}

fn is_function(symbol: &RawSymbol) -> bool {
    matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC) && symbol.section != 0
}
