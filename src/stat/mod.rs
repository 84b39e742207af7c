//! Counting for `pmcprof stat`: opens the counters, summarizes their runs, and prints the result.

pub mod csv;
mod derived;
pub mod json;
mod meter;
mod regions;
mod table;
pub mod text;
mod topdown;

pub use meter::{Meter, Missing, MissingKind, Subtotal, difference};
pub use regions::{ByRegion, RegionMeter, regions_since};
pub use table::{Figures, Row, Run, Series, Table};
