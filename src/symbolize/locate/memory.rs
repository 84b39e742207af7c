//! Reads a target's memory without changing how it is backed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::host;

pub struct Memory {
    content: File,
    /// `None` if the kernel has no such file.
    page_map: Option<File>,
    pub page_bytes: u64,
}

impl Memory {
    pub fn of(tid: u32) -> io::Result<Self> {
        let page_bytes = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE)?.map_or(4096, |bytes| bytes as u64);
        let page_map = File::open(host::task_path(tid, "pagemap")).ok();
        Ok(Self { content: File::open(host::task_path(tid, "mem"))?, page_map, page_bytes })
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.content.read_exact_at(buffer, address).is_ok()
    }

    /// Reading an anonymous page that is not yet in use would map a small page where the target wants a huge one.
    pub fn is_untouched(&self, address: u64) -> bool {
        const PRESENT_OR_SWAPPED: u64 = 3 << 62;
        let mut entry = [0; 8];
        self.page_map.as_ref().is_some_and(|map| map.read_exact_at(&mut entry, address / self.page_bytes * 8).is_ok())
            && u64::from_ne_bytes(entry) & PRESENT_OR_SWAPPED == 0
    }
}
