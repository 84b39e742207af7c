//! Reads one ELF file: its headers, sections, symbols and PLT stubs.

mod arch;
mod caching;
mod content;
mod derived;
mod descriptors;
mod dynamic;
mod eh_frame;
mod file;
mod image;
mod mini_debug_info;
pub mod plt;
mod raw_symbols;
mod references;
mod segments;
mod symbols;
#[cfg(test)]
mod tests;

pub use content::{Content, Stamp, corrupt, explain_limit, open_regular};
pub use file::{ElfFile, SectionData, string_at};
pub use mini_debug_info::unpack_mini_debug_info;
pub use raw_symbols::{RawSymbols, dynamic_relocations};
pub use symbols::{Symbol, SymbolList, SymbolTable};
