//! Filters, call trees, costs and statistics. It imports only `profile`, and prints nothing.
//!
//! A report applies a [`filter::Filter`] and a [`reshape::Shape`] to a profile, and then builds a [`view::View`] of what is left.

pub mod annotation;
pub mod call_cycles;
pub mod call_tree;
pub mod callers;
pub mod calls;
pub mod changed_calls;
pub mod costs;
mod cuts;
pub mod diff;
pub mod excerpt;
pub mod filter;
pub mod groups;
pub mod hints;
pub mod idle;
pub mod limits;
pub mod live;
pub mod lookup;
pub mod names;
pub mod notes;
pub mod own_costs;
pub mod ownership;
pub mod phases;
pub mod ranks;
pub mod ratios;
mod recursion;
pub mod reshape;
mod shorten;
pub mod statistics;
pub mod text;
pub mod thinning;
pub mod topdown;
pub mod view;
pub mod waits;
