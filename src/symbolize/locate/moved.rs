//! Code that a process has copied from a file onto other pages at the same address, usually huge ones.
//!
//! The kernel reports no unmapping, so such a copy looks just like generated code at the address of an
//! unloaded library. Only the bytes tell them apart.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use super::binary::Binary;
use super::mapped_files::Locator;
use super::memory::Memory;
use crate::address::{FileOffset, RuntimeAddress};
use crate::host::{self, MapsEntry};
use crate::sampler::stream::{FileIdentity, Mapping, Task};

/// If this many pages, spread over a range, all agree or all differ, the rest are not read.
const SAMPLED_PAGES: u64 = 256;
/// Two unrelated functions may begin alike.
const SHORTEST_PROOF: usize = 64;

/// A file at the address where it is or was loaded.
#[derive(Clone)]
pub struct Placement {
    pub binary: Arc<Binary>,
    /// A runtime address minus its link address.
    pub bias: u64,
}

impl PartialEq for Placement {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.binary, &other.binary) && self.bias == other.bias
    }
}

impl Placement {
    /// The ways in which `binary` can be loaded so that it has this mapping. Segments may share a page of the file.
    pub fn all_with(binary: &Arc<Binary>, mapping: &Mapping) -> impl Iterator<Item = Self> {
        let offset = mapping.offset.0.wrapping_sub(binary.file.content.start());
        let end = offset.saturating_add(mapping.range.end.0 - mapping.range.start.0);
        let segments = binary.file.segments().iter().take(16);
        segments
            .filter(move |segment| segment.offset < end && offset < segment.offset.saturating_add(segment.size))
            .map(move |segment| Self {
                binary: binary.clone(),
                bias: mapping
                    .range
                    .start
                    .0
                    .wrapping_sub(segment.address.wrapping_add(offset).wrapping_sub(segment.offset)),
            })
    }

    /// The parts of `mapping` that are at the addresses of this file's code, as if the file were mapped there.
    pub fn code_in(&self, mapping: &Mapping) -> impl Iterator<Item = Mapping> {
        self.binary.file.code_segments().take(16).filter_map(|segment| {
            let loaded = segment.address.wrapping_add(self.bias);
            let (start, end) =
                (loaded.max(mapping.range.start.0), loaded.checked_add(segment.size)?.min(mapping.range.end.0));
            (start < end).then(|| Mapping {
                range: RuntimeAddress(start)..RuntimeAddress(end),
                offset: FileOffset(
                    self.binary.file.content.start().wrapping_add(segment.offset).wrapping_add(start - loaded),
                ),
                path: self.binary.path.clone(),
                ..mapping.clone()
            })
        })
    }

    /// The parts of `mapping` that hold this file's code now.
    pub fn copies_in(&self, mapping: &Mapping, memory: &Memory) -> Vec<Mapping> {
        let mut copies = Vec::new();
        for code in self.code_in(mapping) {
            let (Range { start, end }, size) = (code.range.start.0..code.range.end.0, memory.page_bytes);
            let pages = start / size..end.div_ceil(size);
            let part = |pages: Range<u64>| {
                code.part(RuntimeAddress(start.max(pages.start * size))..RuntimeAddress(end.min(pages.end * size)))
            };
            let is_copy = |page: u64| self.is_copy(&part(page..page + 1), memory);
            let stride = (pages.end - pages.start).div_ceil(SAMPLED_PAGES) as usize;
            let mut verdicts: Vec<_> = pages.clone().step_by(stride).map(is_copy).collect();
            if stride > 1 && verdicts.contains(&Some(true)) {
                verdicts.push(is_copy(pages.end - 1));
                let is_mixed = verdicts.contains(&Some(false));
                verdicts = pages.clone().map(|page| if is_mixed { is_copy(page) } else { Some(true) }).collect();
            }
            let mut page = pages.start;
            for run in verdicts.split(|&verdict| verdict == Some(false)) {
                copies.extend(run.contains(&Some(true)).then(|| part(page..page + run.len() as u64)));
                page += run.len() as u64 + 1;
            }
        }
        copies
    }

    /// `None` if the file has only zeros there, which proves nothing.
    fn is_copy(&self, page: &Mapping, memory: &Memory) -> Option<bool> {
        let (address, content) = (page.range.start.0, &self.binary.file.content);
        let Ok(expected) = content.read(page.offset.0.wrapping_sub(content.start()), page.range.end.0 - address) else {
            return Some(false);
        };
        let mut found = vec![0; expected.len()];
        let is_empty = page.is_anonymous() && memory.is_untouched(address);
        if !is_empty && !memory.read(address, &mut found) {
            return Some(false);
        }
        let is_used = |byte: &u8| *byte != 0;
        let (Some(first), Some(last)) = (found.iter().position(is_used), found.iter().rposition(is_used)) else {
            return (found != expected).then_some(false);
        };
        // A program may copy only its `.text`, and leave the rest of the first and last page empty.
        Some(found == expected || last - first >= SHORTEST_PROOF && found[first..=last] == expected[first..=last])
    }
}

impl Locator {
    /// The files that may have been at `mapping` before we first saw the process. Their data is still mapped
    /// on one side of it, unless it is the program, whose place the kernel remembers.
    pub fn placements_around(&mut self, mapping: &Mapping, maps: &[MapsEntry]) -> Vec<Placement> {
        let (before, after) = maps.split_at(maps.partition_point(|entry| entry.range.start < mapping.range.start.0));
        let is_file = |entry: &&MapsEntry| entry.inode != 0 && entry.path != mapping.path;
        let sides = [before.iter().rev().take(8).find(is_file), after.iter().take(8).find(is_file)];
        let mut placements = Vec::new();
        for side in sides.into_iter().flatten().map(|entry| Mapping::of(mapping.task, entry.clone())) {
            if let Some(binary) = (!side.is_shared_memory()).then(|| self.locate(&side, Duration::ZERO).ok()).flatten()
            {
                placements.extend(Placement::all_with(&binary, &side));
            }
        }
        placements
    }

    /// The program that the kernel loaded, even if none of its file is mapped any more.
    pub fn placement_of_program(&mut self, task: Task) -> Option<Placement> {
        let link = host::task_path(task.tid, "exe");
        let (path, metadata) = (fs::read_link(&link).ok()?, fs::metadata(&link).ok()?);
        let (major, minor) = (libc::major(metadata.dev()), libc::minor(metadata.dev()));
        let identity = FileIdentity::Inode { major, minor, inode: metadata.ino() };
        let whole =
            Mapping { task, range: RuntimeAddress(0)..RuntimeAddress(u64::MAX), offset: FileOffset(0), path, identity };
        let binary = self.locate(&whole, Duration::ZERO).ok()?;
        let vector = binary.file.words(&fs::read(host::task_path(task.tid, "auxv")).ok()?);
        let [_, entry] = vector.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_ENTRY)?;
        Some(Placement { bias: entry.wrapping_sub(binary.file.entry_pointer.0), binary })
    }
}
