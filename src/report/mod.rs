//! Reports, in two steps: `analysis` turns a profile into plain data, and `format` writes that out.

pub mod analysis;
pub mod format;

pub use analysis::text;
