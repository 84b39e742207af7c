//! The program headers, which are all that the loader reads: where each byte of the file is in memory.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::Endian;

use super::file::{ElfFile, string_at};
use crate::address::{FileOffset, LinkAddress};

/// How much of a segment a search holds in memory at a time.
const PIECE: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Segment {
    pub address: u64,
    /// From the ELF header.
    pub offset: u64,
    /// In the file, so without `.bss`.
    pub size: u64,
    pub is_code: bool,
    pub is_writable: bool,
}

impl Segment {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// Ranges that cover the segment. Each reaches `overlap` bytes into the next, so that no match is cut in two.
    pub fn pieces(&self, overlap: u64) -> impl Iterator<Item = (LinkAddress, u64)> + use<> {
        self.addresses().step_by(PIECE as usize).map(move |start| (LinkAddress(start), PIECE + overlap))
    }
}

impl ElfFile {
    /// The loaded segments, those with code first.
    pub fn segments(&self) -> &[Segment] {
        &self.loaded
    }

    pub fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.loaded.iter().filter(|segment| segment.is_code)
    }

    /// Whether there is code at these offsets of the mapped file.
    pub fn has_code_at(&self, offsets: &Range<u64>) -> bool {
        let [start, end] = [offsets.start, offsets.end].map(|offset| offset.saturating_sub(self.content.start()));
        self.code_segments().any(|segment| segment.offset < end && start < segment.offset.saturating_add(segment.size))
    }

    pub fn is_cut_short(&self) -> bool {
        self.loaded.iter().any(|segment| segment.offset.saturating_add(segment.size) > self.content.size())
    }

    pub(super) fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.loaded.iter().find(|segment| segment.addresses().contains(&address))
    }

    /// Bytes that are loaded twice get the address at which they are code.
    pub fn link_address(&self, FileOffset(offset): FileOffset) -> Option<LinkAddress> {
        let offset = offset.checked_sub(self.content.start())?;
        let segment = self.loaded.iter().find(|segment| offset.wrapping_sub(segment.offset) < segment.size)?;
        Some(LinkAddress(segment.address.wrapping_add(offset.wrapping_sub(segment.offset))))
    }

    pub fn file_offset(&self, LinkAddress(address): LinkAddress) -> Option<FileOffset> {
        let segment = self.segment_at(address)?;
        Some(FileOffset(self.content.start().wrapping_add(segment.offset).wrapping_add(address - segment.address)))
    }

    /// Up to `size` bytes of the loaded image.
    pub fn bytes_at(&self, address: LinkAddress, size: u64) -> Option<Vec<u8>> {
        let (offset, size) = self.place_in_content(address, size)?;
        self.content.read(offset, size).ok()
    }

    /// See [`super::Content::read_unchecked`].
    pub fn unchecked_bytes_at(&self, address: LinkAddress, size: u64) -> Option<Vec<u8>> {
        let (offset, size) = self.place_in_content(address, size)?;
        self.content.read_unchecked(offset, size).ok()
    }

    fn place_in_content(&self, LinkAddress(address): LinkAddress, size: u64) -> Option<(u64, u64)> {
        let segment = self.segment_at(address)?;
        let skipped = address - segment.address;
        Some((segment.offset.checked_add(skipped)?, size.min(segment.size - skipped)))
    }

    pub fn word_bytes(&self) -> usize {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// `bytes` as words of the file's size and byte order.
    pub fn words(&self, bytes: &[u8]) -> Vec<u64> {
        match self.is_64_bit {
            true => bytes.as_chunks().0.iter().map(|word| self.endian.read_u64(*word)).collect(),
            false => bytes.as_chunks().0.iter().map(|word| self.endian.read_u32(*word).into()).collect(),
        }
    }

    /// The path of the dynamic loader, from `PT_INTERP`.
    pub fn interpreter(&self) -> Option<PathBuf> {
        let segment = self.interpreter.as_ref()?;
        let path = self.content.read(segment.offset, segment.size.min(libc::PATH_MAX as u64)).ok()?;
        Some(OsStr::from_bytes(string_at(&path, 0)).into())
    }
}
