//! Puts an ELF file together again from its segments in a process's memory.

use super::content::Content;
use super::file::ElfFile;

const LARGEST_IMAGE: u64 = 512 << 20;

impl ElfFile {
    /// How far from its link addresses the file is loaded, if its header is at `header_address`.
    pub fn load_bias_at(&self, header_address: u64) -> Option<u64> {
        let first = self.loaded.iter().min_by_key(|segment| segment.address)?;
        Some(header_address.wrapping_sub(first.address.wrapping_sub(first.offset)))
    }

    /// `self` has only the `headers`. `read` fills a buffer from an address, and says whether it could.
    pub fn with_segments_from(
        &self,
        headers: &[u8],
        load_bias: u64,
        read: impl Fn(u64, &mut [u8]) -> bool,
    ) -> Option<Self> {
        let size = self.loaded.iter().map(|segment| segment.offset.saturating_add(segment.size)).max()?;
        let total = self.loaded.iter().fold(0, |total, segment| segment.size.saturating_add(total));
        if size.max(total) > LARGEST_IMAGE {
            return None;
        }
        let mut bytes = headers.to_vec();
        bytes.resize(headers.len().max(size as usize), 0);
        for segment in self.loaded.iter().rev() {
            let place = &mut bytes[segment.offset as usize..][..segment.size as usize];
            read(segment.address.wrapping_add(load_bias), place).then_some(())?;
        }
        // Section headers aren't loaded, so whatever is at their offset is something else.
        bytes.get_mut(if self.is_64_bit { 0x28..0x30 } else { 0x20..0x24 })?.fill(0);
        Self::parse(Content::Memory(bytes)).ok().map(|file| Self { load_bias, ..file })
    }
}
