//! ELF files that exist only in a process's memory, because a packer or a loader of its own put them there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::ELFMAG;

use super::binary::Binary;
use super::mapped_files::Locator;
use super::memory::Memory;
use super::moved::Placement;
use crate::host::MapsEntry;
use crate::sampler::stream::Mapping;
use crate::symbolize::elf::ElfFile;

/// How many mappings, and how many pages, may lie between a header and its code.
const MOST_MAPPINGS: usize = 4;
const MOST_PAGES: usize = 32;
const HEADER_BYTES: usize = 4096;

impl Locator {
    /// Copies the file that has its code in `mapping`. `program` is the path of the process's executable.
    pub fn unpacked(
        &mut self,
        mapping: &Mapping,
        maps: &[MapsEntry],
        memory: &Memory,
        program: &Path,
    ) -> Option<Placement> {
        let before = &maps[..maps.partition_point(|entry| entry.range.start <= mapping.range.start.0)];
        let near = before.iter().rev().take(MOST_MAPPINGS).map(|entry| Mapping::of(mapping.task, entry.clone()));
        // A header in a file's mapping is that file's, and code that differs from the file must not get its names.
        for other in near.take_while(|other| other.is_anonymous() || other.is_shared_memory()) {
            // The kernel merges neighbouring mappings, so the header may be in the middle of one.
            let last = mapping.range.start.0.min(other.range.end.0 - memory.page_bytes);
            let pages = (0..MOST_PAGES as u64).map_while(|back| last.checked_sub(back * memory.page_bytes));
            for address in pages.take_while(|&page| page > other.range.start.0).chain([other.range.start.0]) {
                if !(other.is_anonymous() && memory.is_untouched(address))
                    && let Some(file) = copy(address, mapping, memory)
                {
                    return Some(self.remember(file, program));
                }
            }
        }
        None
    }

    /// A program that is run many times is kept once.
    fn remember(&mut self, (file, bias): (ElfFile, u64), program: &Path) -> Placement {
        let own_name = program.file_name().unwrap_or_default().as_bytes();
        let name =
            file.library_name().unwrap_or_else(|| if file.is_executable() { own_name } else { b"unpacked" }.to_vec());
        let path = PathBuf::from(OsStr::from_bytes(&[program.as_os_str().as_bytes(), b"!/", &name].concat()));
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&file.build_id);
        for (address, size) in file.code_segments().flat_map(|segment| segment.pieces(0)) {
            checksum.update(&file.bytes_at(address, size).unwrap_or_default());
        }
        let known = self.unpacked.entry((path.clone(), checksum.finalize()));
        let binary = known.or_insert_with(|| Arc::new(Binary::new(path, file, self.search.clone(), None, None)));
        Placement { binary: binary.clone(), bias }
    }
}

/// The file whose header is at `address` and its load bias, if it has code in `mapping`.
fn copy(address: u64, mapping: &Mapping, memory: &Memory) -> Option<(ElfFile, u64)> {
    let mut bytes = vec![0; HEADER_BYTES];
    if !memory.read(address, &mut bytes) || !bytes.starts_with(&ELFMAG) {
        return None;
    }
    let headers = ElfFile::from_bytes(bytes.clone()).ok()?;
    let bias = headers.load_bias_at(address)?;
    let [start, end] = [mapping.range.start, mapping.range.end].map(|address| address.0.saturating_sub(bias));
    headers.code_segments().find(|segment| segment.address < end && start < segment.addresses().end)?;
    let file = headers.with_segments_from(&bytes, bias, |address, buffer| memory.read(address, buffer))?;
    Some((file, bias))
}
