//! The dynamic segment: what kind of file this is, and where the loader finds its symbols and relocations.

use std::ops::Range;

use object::{Endian, elf};

use super::file::{ElfFile, string_at};
use super::raw_symbols::RawSymbols;
use crate::address::LinkAddress;

const LARGEST_SEGMENT: u64 = 64 << 10;
const LONGEST_HASH_CHAIN: u64 = 64 << 10;

pub struct Dynamic<'a> {
    file: &'a ElfFile,
    /// Tags and values in turn.
    words: Vec<u64>,
}

impl ElfFile {
    pub(super) fn dynamic(&self) -> Dynamic<'_> {
        let segment = self.dynamic_segment.as_ref();
        let bytes =
            segment.and_then(|segment| self.bytes_at(LinkAddress(segment.address), segment.size.min(LARGEST_SEGMENT)));
        Dynamic { file: self, words: self.words(&bytes.unwrap_or_default()) }
    }

    pub fn is_static(&self) -> bool {
        self.dynamic_segment.is_none()
    }

    /// Whether it is a program, as opposed to a library or the dynamic loader.
    pub fn is_executable(&self) -> bool {
        if self.has_fixed_address || self.is_static() {
            return true;
        }
        let dynamic = self.dynamic();
        // Old linkers set no flag, and libc has an interpreter too.
        dynamic.value(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
            || dynamic.value(elf::DT_DEBUG).is_some()
            || self.interpreter.is_some() && dynamic.value(elf::DT_SONAME).is_none()
    }

    /// Whether it is a dynamic loader, under whatever name. Each has a function for debuggers to stop at.
    pub fn is_loader(&self) -> bool {
        let has_hook = |table: RawSymbols| {
            table.entries.iter().any(|raw| raw.section != 0 && &*table.name(raw) == "_dl_debug_state")
        };
        !self.is_executable() && RawSymbols::read(self, elf::SHT_DYNSYM).is_ok_and(has_hook)
    }

    /// The name that a library gives itself.
    pub fn library_name(&self) -> Option<Vec<u8>> {
        let dynamic = self.dynamic();
        let address = dynamic.address(elf::DT_STRTAB)?.checked_add(dynamic.value(elf::DT_SONAME)?)?;
        Some(string_at(&self.bytes_at(LinkAddress(address), 255)?, 0).to_vec())
    }
}

impl Dynamic<'_> {
    pub fn value(&self, wanted: elf::DynamicTag) -> Option<u64> {
        let mut entries = self.words.as_chunks().0.iter().take_while(|[tag, _]| *tag != 0);
        entries.find(|[tag, _]| *tag == wanted.0 as u64).map(|[_, value]| *value)
    }

    /// In a copy from memory, the loader may have moved the address along with the file.
    pub fn address(&self, tag: elf::DynamicTag) -> Option<u64> {
        let value = self.value(tag)?;
        [value, value.wrapping_sub(self.file.load_bias)]
            .into_iter()
            .find(|&address| self.file.segment_at(address).is_some())
    }

    pub fn table(&self, address: elf::DynamicTag, size: elf::DynamicTag) -> Option<Range<u64>> {
        let start = self.address(address)?;
        Some(start..start.checked_add(self.value(size)?)?)
    }

    /// Only the hash tables tell. GNU's may leave out undefined symbols, if no symbol is defined.
    pub fn symbol_count(&self) -> Option<u64> {
        let listed = || Some(self.numbers(self.address(elf::DT_HASH)?, 2).get(1).copied()?.into());
        listed().or_else(|| self.count_in_gnu_hash())
    }

    /// The last symbol ends the chain of the highest bucket.
    fn count_in_gnu_hash(&self) -> Option<u64> {
        let start = self.address(elf::DT_GNU_HASH)?;
        let &[buckets, first_hashed, filter_words] = &*self.numbers(start, 3) else { return None };
        let buckets_at = start.checked_add(16 + u64::from(filter_words) * self.file.word_bytes() as u64)?;
        let highest = self.numbers(buckets_at, buckets.into()).into_iter().max()?;
        let skipped = highest.checked_sub(first_hashed).filter(|_| highest != 0)?;
        let chain_at = buckets_at.checked_add(4 * (u64::from(buckets) + u64::from(skipped)))?;
        let length = self.numbers(chain_at, LONGEST_HASH_CHAIN / 4).iter().position(|hash| hash & 1 == 1)? + 1;
        Some(u64::from(highest) + length as u64)
    }

    fn numbers(&self, address: u64, count: u64) -> Vec<u32> {
        let bytes = self.file.bytes_at(LinkAddress(address), 4 * count).unwrap_or_default();
        bytes.as_chunks().0.iter().map(|number| self.file.endian.read_u32(*number)).collect()
    }
}
