//! Names of generated code, from the lists that JIT compilers write.
//!
//! A JIT reuses addresses, and its list may carry no times. So a list is read often, and an
//! entry without one is dated by the two reads between which it appeared.

mod history;
pub mod jitdump;
pub mod perf_map;
mod process;

pub use history::JitSymbols;
pub use process::JitProcess;

use std::ops::Range;
use std::sync::Arc;

use crate::address::RuntimeAddress;

/// Only a jitdump gives more than the range and the name.
#[derive(Clone, Debug, PartialEq)]
pub struct JitFunction {
    pub range: Range<RuntimeAddress>,
    pub name: Arc<str>,
    /// When it was generated.
    pub time: Option<u64>,
    /// Sorted.
    pub lines: Box<[JitLine]>,
    pub eh_frame: Box<[u8]>,
    /// Its first instructions.
    pub opening: Box<[u8]>,
}

/// The code from `offset` up to the next line's.
#[derive(Clone, Debug, PartialEq)]
pub struct JitLine {
    offset: u64,
    pub file: Arc<str>,
    pub line: u32,
}

impl JitFunction {
    /// Prologues are much alike, so it takes some bytes to tell two functions apart.
    const OPENING_BYTES: u64 = 128;

    fn named(range: Range<RuntimeAddress>, name: &str) -> Self {
        let (lines, eh_frame, opening) = Default::default();
        Self { range, name: name.into(), time: None, lines, eh_frame, opening }
    }

    pub fn size(&self) -> u64 {
        self.range.end.0 - self.range.start.0
    }

    /// A prologue without a line of its own gets the first.
    pub fn line_at(&self, address: RuntimeAddress) -> Option<&JitLine> {
        let offset = address.0.wrapping_sub(self.range.start.0);
        self.lines.get(self.lines.partition_point(|line| line.offset <= offset).saturating_sub(1))
    }
}

/// One process's list of generated code, in one format. The list need not exist yet.
pub trait JitSource {
    /// The functions that were added since the last call, or the reason why the list can't be used.
    fn read_new(&mut self, process: &mut JitProcess) -> Result<Vec<Arc<JitFunction>>, String>;

    /// Its file, if that has no times, so that only the moment of reading dates an entry.
    fn undated_file(&self) -> Option<&std::fs::File> {
        None
    }
}

/// The functions that appeared between two reads.
#[derive(Debug, Default)]
pub struct JitUpdate {
    /// When the process began.
    pub started: u64,
    pub appeared: Range<u64>,
    pub functions: Vec<Arc<JitFunction>>,
    pub warning: Option<String>,
}
