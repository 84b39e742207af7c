//! Machine code: decoding it, listing a function, and choosing where to count its calls.

mod decode;
pub mod entries;
mod listing;

pub use listing::{ListingLine, listing};
