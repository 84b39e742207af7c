//! Patching on x86_64. A thread finds its table through the GS segment, which Linux programs leave unused.

mod stubs;
mod survey;
mod windows;

use std::io;
use std::ops::Range;

use object::elf;

pub use self::windows::Plan;
use crate::sampler::held::{self, Borrowed};
use crate::sampler::stream::Task;

pub const MACHINE: Option<elf::Machine> = Some(elf::EM_X86_64);
/// The DWARF number of the stack pointer, and how far above it the caller's is.
pub const CFA_AT_ENTRY: (u16, i64) = (7, 8);
/// Half of what a jump reaches, since moved instructions must reach the module's data too.
pub const REACH: u64 = 1 << 30;

/// Leads each thread to its table.
pub struct Directory {
    tables: Range<u64>,
}

impl Directory {
    /// Whether another thread may use a table after its own has ended.
    pub const SHARES_TABLES: bool = false;

    pub fn create(_: &mut Borrowed, tables: Range<u64>) -> io::Result<Self> {
        Ok(Self { tables })
    }

    pub fn forked(&self, _parent: u32) -> Self {
        Self { tables: self.tables.clone() }
    }

    /// What the stubs must be told.
    pub fn address(&self) -> u64 {
        0
    }

    /// Threads of the same place have the same table. `None` for one that keeps that of its parent.
    pub fn place_of(&self, task: Task) -> io::Result<Option<u64>> {
        Ok(Some(task.tid.into()))
    }

    pub fn point(&mut self, task: Task, _place: u64, table: u64) -> io::Result<()> {
        let is_free = |base| base == 0 || self.tables.contains(&base);
        match held::change_gs_base(task.tid, |base| is_free(base).then_some(table))? {
            true => Ok(()),
            false => Err(io::Error::other("a thread's GS register is in use, or can't be set here")),
        }
    }
}
