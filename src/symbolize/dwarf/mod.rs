//! Reads DWARF: the lines and inlined functions at an address, and how each function is declared.

mod debug_info;
mod declarations;
mod unit_index;

pub use debug_info::DebugInfo;
pub use declarations::{Declaration, Declarations};

type Slice<'a> = gimli::EndianSlice<'a, gimli::NativeEndian>;
