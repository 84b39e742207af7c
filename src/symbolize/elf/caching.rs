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
    /// inode, size and time. So the build id goes in too, or else a checksum of the symbols.
    pub fn fingerprint(&self) -> Option<String> {
        let mut checksum = crc32fast::Hasher::new();
        let tables = self.sections.iter().filter(|section| [elf::SHT_SYMTAB, elf::SHT_DYNSYM].contains(&section.kind));
        for table in tables.take(if self.build_id.is_empty() { 2 } else { 0 }) {
            for done in (0..table.size).step_by(PIECE as usize) {
                let piece = self.content.read_unchecked(table.offset.checked_add(done)?, PIECE.min(table.size - done));
                checksum.update(&piece.ok()?);
            }
        }
        Some(format!("{:?} {} {}", self.build_id, checksum.finalize(), self.content.fingerprint()?))
    }
}
