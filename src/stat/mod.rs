//! Counting for `pmcprof stat`: counters that may fail one by one, and what their runs add up to.

mod derived;
pub mod json;
mod meter;
mod table;
pub mod text;

pub use meter::{Absence, Meter, Missing, Subtotal, difference};
pub use table::{Figures, Row, Run, Series, Table};
