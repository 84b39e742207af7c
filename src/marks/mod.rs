//! The recorder's side of a program's region marks: offering the log, reading it, and pairing the marks up.

mod attach;
mod nesting;
mod reader;

pub use nesting::{NestId, Nests, Step, ThreadRegions};
pub use reader::{Awaited, Mark, Reader};
