//! The sources of names, and the lookups that ask them in order.

mod folded;
mod from_dwarf;
mod from_go;
mod from_symbols;
mod jit_file;
mod kernel;
mod namer;
mod outline;
mod source_scopes;
#[cfg(test)]
mod tests;

pub use jit_file::JitFile;
pub use kernel::KernelSymbols;
pub use namer::{Depth, Namer, OwnedNamer, Storage};

use std::sync::Arc;

use crate::address::LinkAddress;
use crate::symbolize::elf::Symbol;
use crate::symbolize::frame::Frame;
use crate::symbolize::jit::{JitSource, jitdump, perf_map};
use crate::symbolize::locate::Binary;

/// Every source of names for user code, the best first.
const SOURCES: &[Source] = &[
    Source::Binary(Depth::DebugInfo, from_dwarf::open),
    Source::Binary(Depth::DebugInfo, from_go::open),
    Source::Binary(Depth::Symbols, from_symbols::open),
    Source::Generated(jitdump::open),
    Source::Generated(perf_map::open),
];

enum Source {
    /// Names code in a file. It is used by a [`Namer`] of at least this depth.
    Binary(Depth, OpenBinarySource),
    /// Names code that a process generates as it runs.
    Generated(fn() -> Box<dyn JitSource>),
}

/// Gives `None` if the binary has no such names.
type OpenBinarySource = for<'a> fn(&Arc<Binary>, &'a Storage) -> Option<Box<dyn BinarySource + 'a>>;

/// One source of names, opened for one binary. It reports problems through [`Binary::warn`].
trait BinarySource {
    /// The frames at `address`, innermost first. If there are none, the next source is asked.
    /// `symbol` is the one that holds the address.
    fn frames(&mut self, address: LinkAddress, symbol: Option<&Symbol>) -> Vec<Frame>;
}
