//! The table of functions that Go's runtime needs for its own tracebacks, and that stripping therefore keeps.
//! Go calls it pclntab. The layouts of Go 1.16 and later are read.

mod inlining;
mod module;
mod table;
#[cfg(test)]
mod tests;
mod values;

pub use table::GoTable;
