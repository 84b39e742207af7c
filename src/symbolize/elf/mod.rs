//! Reads one ELF file: its headers, sections, symbols and PLT stubs.

mod arch;
mod content;
mod file;
mod mini_debug_info;
pub mod plt;
mod raw_symbols;
mod segments;
mod string_table;
mod symbols;

pub use content::{Stamp, corrupt, open_regular};
pub use file::{ElfFile, SectionData, string_at};
pub use mini_debug_info::unpack_mini_debug_info;
pub use raw_symbols::{RawSymbols, dynamic_relocations};
pub use symbols::{Symbol, SymbolTable};
