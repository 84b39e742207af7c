//! Counts the calls of functions that the user names.

mod breakpoints;
mod functions;
mod rings;

pub use breakpoints::{CallFinder, Calls};
pub use functions::CountedFunctions;
