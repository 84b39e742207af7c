//! Patching on arm64. No register is free there, so a thread finds its table by a hash of its thread pointer.
//!
//! Threads whose hashes are equal share a table. Counts are added atomically, so they stay exact.

mod encoding;
mod sites;
mod stubs;

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf;

pub use self::sites::Plan;
use crate::calls::patch::install::map_memory;
use crate::host;
use crate::sampler::held::{self, Borrowed};
use crate::sampler::stream::Task;

pub const MACHINE: Option<elf::Machine> = Some(elf::EM_AARCH64);
/// The DWARF number of the stack pointer, and how far above it the caller's is.
pub const CFA_AT_ENTRY: (u16, i64) = (31, 0);
pub const REACH: u64 = 128 << 20;

/// The directory has an entry for each value of this many bits, and then a spare one.
const HASH_BITS: u32 = 12;
const ENTRIES: u64 = 1 << HASH_BITS;
/// The place of a process's first thread, whose thread pointer is yet to be set. Its table is every entry's at first.
const ALL_ENTRIES: u64 = u64::MAX;

/// Leads each thread to its table. It is in the process's private memory.
pub struct Directory {
    address: u64,
    parent: Option<u32>,
}

impl Directory {
    /// Whether another thread may use a table after its own has ended.
    pub const SHARES_TABLES: bool = true;

    pub fn create(thread: &mut Borrowed, _tables: Range<u64>) -> io::Result<Self> {
        let address = map_memory(thread, None, 8 * (ENTRIES + 1), libc::PROT_READ | libc::PROT_WRITE)?;
        Ok(Self { address, parent: None })
    }

    pub fn forked(&self, parent: u32) -> Self {
        Self { address: self.address, parent: Some(parent) }
    }

    /// What the stubs must be told.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Threads of the same place have the same table. `None` for one that keeps that of its parent.
    pub fn place_of(&self, task: Task) -> io::Result<Option<u64>> {
        if task.tid != task.pid {
            let pointer = held::thread_pointer(task.tid)?;
            return Ok(Some((pointer ^ pointer >> HASH_BITS) >> HASH_BITS & (ENTRIES - 1)));
        }
        // After vfork, the directory is the parent's too.
        let (spare, mark) = (self.address + 8 * ENTRIES, u64::from(task.pid).to_ne_bytes());
        host::open_memory(task.tid)?.write_all_at(&mark, spare)?;
        let is_shared = self.parent.is_some_and(|parent| host::read_memory(parent, spare, mark.len()) == mark);
        Ok((!is_shared).then_some(ALL_ENTRIES))
    }

    pub fn point(&mut self, task: Task, place: u64, table: u64) -> io::Result<()> {
        let (first, count) = if place == ALL_ENTRIES { (0, ENTRIES) } else { (place, 1) };
        host::open_memory(task.tid)?.write_all_at(&table.to_ne_bytes().repeat(count as usize), self.address + 8 * first)
    }
}
