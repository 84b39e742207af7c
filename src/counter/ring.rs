//! The buffer that the kernel writes a counter's records to.
//!
//! perf-event2 has one too, but it closes the counter when the mapping is refused, and a ring
//! has to be retried smaller.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use super::Descriptor;
use crate::host;

const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;
const HEADER_BYTES: usize = 8;
const NEARLY_FULL_BYTES: u64 = 512;

pub struct Ring {
    map: MmapRaw,
    data_offset: usize,
    data_bytes: usize,
    /// Holds a record that runs over the end of the ring.
    joined: Vec<u8>,
}

impl Ring {
    /// The type of a sample's record.
    pub const SAMPLE: u32 = 9;

    /// `data_bytes` is a power of two, and at least a page.
    pub fn map(counter: &Descriptor, data_bytes: usize) -> io::Result<Self> {
        let data_offset = host::page_bytes();
        let map = MmapOptions::new().len(data_offset + data_bytes).map_raw(counter.as_fd().as_raw_fd())?;
        Ok(Self { map, data_offset, data_bytes, joined: Vec::new() })
    }

    /// Calls `visit` with the type, flags and body of each unread record.
    /// Returns whether the ring was so full that the kernel may have dropped a short record.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, u16, &[u8])) -> bool {
        // Acquire and Release pair with the kernel's barriers on weakly ordered CPUs.
        let head = self.position(HEAD_OFFSET).load(Ordering::Acquire);
        let mut tail = self.position(TAIL_OFFSET).load(Ordering::Relaxed);
        let was_full = self.data_bytes as u64 - (head - tail) < NEARLY_FULL_BYTES;
        let mut joined = std::mem::take(&mut self.joined);
        while tail < head {
            // Records are 8-aligned, so a header never wraps.
            let (header, _) = self.unread(tail, HEADER_BYTES);
            let kind = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]);
            let flags = u16::from_ne_bytes([header[4], header[5]]);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if length < HEADER_BYTES || length % 8 != 0 || length as u64 > head - tail {
                self.position(TAIL_OFFSET).store(head, Ordering::Release);
                break;
            }
            match self.unread(tail + HEADER_BYTES as u64, length - HEADER_BYTES) {
                (body, []) => visit(kind, flags, body),
                (first, second) => {
                    joined.clear();
                    joined.extend_from_slice(first);
                    joined.extend_from_slice(second);
                    visit(kind, flags, &joined);
                }
            }
            tail += length as u64;
            self.position(TAIL_OFFSET).store(tail, Ordering::Release);
        }
        self.joined = joined;
        was_full
    }

    pub fn is_empty(&self) -> bool {
        self.position(HEAD_OFFSET).load(Ordering::Relaxed) == self.position(TAIL_OFFSET).load(Ordering::Relaxed)
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned and inside the first page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// The bytes at `position`, which lies between tail and head, before and after the wrap.
    fn unread(&self, position: u64, length: usize) -> (&[u8], &[u8]) {
        let start = (position % self.data_bytes as u64) as usize;
        let first = length.min(self.data_bytes - start);
        let second = (length - first).min(start);
        // SAFETY: both parts are inside the data pages, and the kernel doesn't write to bytes
        // between tail and head.
        unsafe {
            let data = self.map.as_ptr().add(self.data_offset);
            (std::slice::from_raw_parts(data.add(start), first), std::slice::from_raw_parts(data, second))
        }
    }
}
