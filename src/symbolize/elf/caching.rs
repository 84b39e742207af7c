//! What the cache knows an ELF file by, and its unpacked sections.

use std::io;

use bytes::Bytes;
use object::elf;

use super::file::ElfFile;
use crate::symbolize::cache::{self, Cache};

/// A section that is packed into less is unpacked in under a millisecond.
const SMALLEST_CACHED: u64 = 32 << 10;
const PIECE: u64 = 64 << 10;

impl ElfFile {
    /// Like [`Self::section`], but a large compressed one is unpacked once for all runs.
    pub fn debug_section(&self, name: &str) -> io::Result<Option<Bytes>> {
        let Some(section) = self.find_section(name) else { return Ok(None) };
        let is_slow = !self.build_id.is_empty()
            && (section.is_compressed || section.name.starts_with(".z"))
            && section.size >= SMALLEST_CACHED;
        let entry = || Some((Cache::users()?, cache::key("section", &format!("{} {name}", self.fingerprint()?))));
        let entry = is_slow.then(entry).flatten();
        if let Some([unpacked]) = entry.as_ref().and_then(|(cache, key)| cache.get(key)) {
            return Ok(Some(unpacked));
        }
        let unpacked = self.contents(section)?;
        entry.into_iter().for_each(|(cache, key)| cache.put(&key, &[&unpacked]));
        Ok(Some(unpacked.into()))
    }

    /// Settles its content, for a key of the cache. Two images that are mounted in turn may give different files one
    /// inode, size and time. So the build id goes in too, or else a checksum of the symbols and their names.
    pub fn fingerprint(&self) -> Option<String> {
        let checksum = if self.build_id.is_empty() { self.checksum_of_symbols()? } else { 0 };
        Some(format!("{:?} {checksum} {}", self.build_id, self.content.fingerprint()?))
    }

    /// `None` for a stripped file, whose names come from elsewhere, and if they wouldn't fit in the cache.
    fn checksum_of_symbols(&self) -> Option<u32> {
        let symbols = self.sections.iter().find(|section| section.kind == elf::SHT_SYMTAB)?;
        let mut checksum = crc32fast::Hasher::new();
        for table in [symbols, self.sections.get(symbols.link)?] {
            let size = Some(table.size).filter(|&size| size <= cache::LARGEST_ENTRY)?;
            for done in (0..size).step_by(PIECE as usize) {
                checksum.update(
                    &self.content.read_unchecked(table.offset.checked_add(done)?, PIECE.min(size - done)).ok()?,
                );
            }
        }
        Some(checksum.finalize())
    }
}
