//! Finds `.eh_frame`: by its section, by its search header, or else by its content.

use std::io;
use std::ops::Range;

use object::Endian;

use super::file::{ElfFile, SectionData};
use crate::address::LinkAddress;

/// Version 1, and a 32-bit distance to `.eh_frame`. Every linker writes this.
const HEADER: [u8; 2] = [1, 0x1b];
/// A 32-bit count, and 32-bit distances from the header.
const SEARCH_TABLE: [u8; 2] = [0x03, 0x3b];
/// What follows the length of the first entry: the id of a CIE, version 1, and the usual augmentation.
const FIRST_ENTRY: &[u8] = b"\0\0\0\0\x01zR\0";
const MOST_TRIES: usize = 64;
const WINDOW: u64 = 64 << 10;

impl ElfFile {
    /// `.eh_frame` and its search header.
    pub fn eh_frame(&self) -> io::Result<Option<(SectionData, Option<SectionData>)>> {
        let read = |addresses: Range<u64>| {
            let address = LinkAddress(addresses.start);
            Some(SectionData { address, bytes: self.bytes_at(address, addresses.end.checked_sub(addresses.start)?)? })
        };
        let header = self.eh_frame_header.as_ref().and_then(|segment| read(segment.addresses()));
        let without_section = || match self.eh_frame_start() {
            Some(start) => {
                let last = header.as_ref().and_then(|header| self.last_listed_entry(header));
                let length = |last| Some(self.endian.read_u32(*self.bytes_at(LinkAddress(last), 4)?.first_chunk()?));
                let end = last.and_then(|last| last.checked_add(4 + u64::from(length(last)?)));
                read(start..end.unwrap_or_else(|| self.end_of_entries(start)))
            }
            None if self.has_derived_sections => read(self.search_for_entries()?),
            None => None,
        };
        Ok(self.section(".eh_frame")?.or_else(without_section).map(|entries| (entries, header)))
    }

    /// As the search header has it.
    pub(super) fn eh_frame_start(&self) -> Option<u64> {
        let address = self.eh_frame_header.as_ref()?.address;
        let header = self.bytes_at(LinkAddress(address), 8).filter(|header| header.starts_with(&HEADER))?;
        self.pointer(&header, 4, address.checked_add(4)?)
    }

    /// The address whose distance from `base` is at `bytes[at]`.
    fn pointer(&self, bytes: &[u8], at: usize, base: u64) -> Option<u64> {
        base.checked_add_signed(self.endian.read_i32(*bytes.get(at..)?.first_chunk()?).into())
    }

    fn last_listed_entry(&self, header: &SectionData) -> Option<u64> {
        let (count, table) = header.bytes.get(2..)?.strip_prefix(&SEARCH_TABLE)?.get(4..)?.split_first_chunk()?;
        let rows = table.chunks(8).take(self.endian.read_u32(*count) as usize);
        rows.filter_map(|row| self.pointer(row, 4, header.address.0)).max()
    }

    /// Follows the lengths from `start`, for as long as the entries make sense.
    fn end_of_entries(&self, start: u64) -> u64 {
        let mut end = start;
        while let Some(window) = self.bytes_at(LinkAddress(end), WINDOW).filter(|window| window.len() >= 8) {
            let window_start = end;
            while let Some(entry) = window.get((end - window_start) as usize..).filter(|entry| entry.len() >= 8) {
                let [length, to_parent] =
                    [0, 1].map(|index| u64::from(self.endian.read_u32(entry.as_chunks().0[index])));
                if !(8..16 * WINDOW).contains(&length) || to_parent > end - start + 4 {
                    return end;
                }
                end = end.saturating_add(4 + length);
            }
        }
        end
    }

    /// gcc gives a static program no search header. The longest match wins, since data may hold another ELF file.
    fn search_for_entries(&self) -> Option<Range<u64>> {
        let (mut found, mut tries): (Vec<Range<u64>>, _) = (Vec::new(), 0..MOST_TRIES);
        for (start, size) in self.segments().iter().take(8).flat_map(|segment| segment.pieces(64)) {
            let bytes = self.bytes_at(start, size)?;
            let aligned = (start.0.wrapping_neg() as usize % 4..bytes.len().saturating_sub(4)).step_by(4);
            for at in aligned.filter(|at| bytes[at + 4..].starts_with(FIRST_ENTRY)) {
                let address = start.0.checked_add(at as u64)?;
                if !found.iter().any(|entries| entries.contains(&address)) && tries.next().is_some() {
                    found.extend(self.describes_code(address).map(|()| address..self.end_of_entries(address)));
                }
            }
        }
        found.into_iter().max_by_key(|entries| entries.end - entries.start)
    }

    /// Whether the entry after the CIE at `address` belongs to it, and is for a function in this file's code.
    fn describes_code(&self, address: u64) -> Option<()> {
        let bytes = self.bytes_at(LinkAddress(address), 128)?;
        let number = |at: usize| Some(self.endian.read_u32(*bytes.get(at..)?.first_chunk()?) as usize);
        let next = 4 + number(0)?;
        let function = self.pointer(&bytes, next + 8, address.checked_add(next as u64 + 8)?)?;
        (number(next + 4)? == next + 4 && self.segment_at(function)?.is_code).then_some(())
    }
}
