//! Machine code: decoding it, listing a function, and choosing where to count its calls.

mod decode;
pub mod entries;
mod listing;
mod optimization;

pub use listing::{ListingRequest, listings};
pub use optimization::OptimizationCheck;
