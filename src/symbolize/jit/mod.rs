//! Names of generated code, from the lists that JIT compilers write.
//!
//! A JIT reuses addresses, and its list may carry no times. So a list is read often, and each
//! entry is dated by the two reads between which it appeared.

mod history;
pub mod perf_map;
mod process;

pub use history::JitSymbols;
pub use process::JitProcess;

use std::ops::Range;
use std::sync::Arc;

use crate::address::RuntimeAddress;

pub type JitFunction = (Range<RuntimeAddress>, Arc<str>);

/// One process's list of generated code, in one format. The list need not exist yet.
pub trait JitSource {
    /// The functions that were added since the last call, or the reason why the list can't be used.
    fn read_new(&mut self, process: &JitProcess) -> Result<Vec<JitFunction>, String>;
}

/// The functions that appeared between two reads.
#[derive(Debug, Default)]
pub struct JitUpdate {
    pub appeared: Range<u64>,
    pub functions: Vec<JitFunction>,
    pub warning: Option<String>,
}
