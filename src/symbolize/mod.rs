//! From an address in a module to its functions, files and lines.

mod arch;
mod binary;
mod content;
mod debug_files;
mod declarations;
mod demangle;
mod disassemble;
mod dwarf;
mod elf;
mod elf_symbols;
pub mod entries;
mod jit;
mod kernel;
mod listing;
mod locate;
mod namer;
mod plt;
mod source;
mod startup;
mod strings;
mod symbols;
#[cfg(test)]
mod tests;
mod units;

pub use binary::Binary;
pub use debug_files::SearchPath;
pub use elf::SectionData;
pub use jit::{JitFile, JitSymbols, JitUpdate};
pub use kernel::KernelSymbols;
pub use listing::{ListingLine, listing};
pub use locate::{Expected, Locator, MappedFile};
pub use namer::{Depth, Namer, Storage};
pub use source::SourceFile;
pub use startup::startup_files;

use std::sync::Arc;

/// A function as the programmer sees it. Two that differ in any field are different functions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionName {
    /// Demangled, in full.
    pub name: String,
    /// Tells it from others of the same name in its module, where the language allows those.
    pub distinction: String,
}

/// One function at an address. Inlining puts several at one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub function: Arc<FunctionName>,
    /// Where the function is declared.
    pub declared: Option<SourceLine>,
    /// The line that the address belongs to in this function.
    pub executing: Option<SourceLine>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceLine {
    pub file: Arc<str>,
    /// 0 if unknown.
    pub line: u32,
}

impl Frame {
    pub fn named(name: String) -> Self {
        Self { function: Arc::new(FunctionName { name, distinction: String::new() }), ..Self::default() }
    }
}
