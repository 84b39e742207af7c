//! Open, group, enable, read and map the kernel's counters.

mod arch;
mod backend;
mod builder;
mod counts;
mod descriptor;
pub mod diagnosis;
mod error;
pub mod group;
pub mod health;
mod histogram;
pub mod hybrid;
mod overflow;
mod request;
mod ring;
mod set;
mod single;
mod user_page;

pub use builder::{Builder, Mode};
pub use counts::{Count, Counts};
pub use descriptor::{Descriptor, Reading};
pub use error::{Error, at_permitted_levels};
pub use histogram::Histogram;
pub use overflow::Overflow;
pub use request::{Pace, Place, Request, Sampling, Start, Subject, sample_field};
pub use ring::Ring;
pub use set::Counters;
pub use single::Counter;
