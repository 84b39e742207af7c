//! Counts the calls of functions that the user names.

mod breakpoints;
mod rings;

pub use breakpoints::{CallFinder, Calls, Findings, MOST_BREAKPOINTS, Site};
