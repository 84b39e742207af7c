//! Reads DWARF: the lines and inlined functions at an address, and how each function is declared.

mod debug_info;
mod declarations;
mod definitions;
mod unit_index;

pub use debug_info::{DebugInfo, Found};
pub use declarations::{Declaration, Declarations};
pub use definitions::Definitions;

type Slice<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;
