//! Aggregates a profile, and prints it in each format.

pub mod annotate;
mod call_tree;
mod calls;
pub mod caveats;
mod costs;
pub mod diff;
mod events;
mod filter;
pub mod firefox;
pub mod flamegraph;
pub mod flat;
pub mod folded;
pub mod gmon;
pub mod graph;
mod groups;
pub mod json;
mod labels;
pub mod limits;
pub mod lines;
pub mod live;
pub mod pprof;
mod shorten;
mod table;
pub mod text;
pub mod tree;
mod view;

pub use filter::{Filter, Pattern};
pub use groups::By;
pub use view::{Options, View};
