//! What can lead into a file's code from outside it, for those who want to change that code.

use std::ops::Range;

use object::elf;

use super::file::ElfFile;
use super::raw_symbols;
use crate::address::LinkAddress;

impl ElfFile {
    /// A segment of code may hold constants too, but these don't.
    pub fn code_sections(&self) -> impl Iterator<Item = Range<u64>> {
        self.sections.iter().filter(|section| section.is_code).map(|section| section.addresses.clone())
    }

    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub fn has_fixed_address(&self) -> bool {
        self.has_fixed_address
    }

    /// Whether the loader writes to its code.
    pub fn has_text_relocations(&self) -> bool {
        let dynamic = self.dynamic();
        dynamic.value(elf::DT_TEXTREL).is_some()
            || dynamic.value(elf::DT_FLAGS).is_some_and(|flags| flags & elf::DF_TEXTREL.0 != 0)
    }

    /// Whatever in its data may be an address within `range`.
    pub fn pointers_into(&self, range: &Range<u64>) -> Vec<u64> {
        let relocations = raw_symbols::dynamic_relocations(self);
        let mut pointers: Vec<_> = relocations.filter_map(|relocation| relocation.addend).collect();
        pointers.retain(|address| range.contains(address));
        let code: Vec<_> = self.code_sections().collect();
        // Where addresses move, only the loader can have stored one.
        for segment in self.segments().iter().filter(|segment| self.has_fixed_address || segment.is_writable) {
            let start = segment.address.next_multiple_of(8);
            let words = self.words(&self.bytes_at(LinkAddress(start), segment.size).unwrap_or_default());
            let is_pointer =
                |(at, word): &(u64, u64)| range.contains(word) && !code.iter().any(|code| code.contains(at));
            pointers.extend((start..).step_by(8).zip(words).filter(is_pointer).map(|(_, word)| word));
        }
        pointers
    }
}
