//! Writes out what `analysis` has worked out, with one file for each format.
//!
//! `spec`, `amounts`, `heading` and `table` are what the formats share.

mod amounts;
pub mod annotate;
pub mod callers;
pub mod diff_json;
pub mod diff_text;
mod firefox;
pub mod flamegraph;
pub mod flat;
mod folded;
pub mod gmon;
mod graph;
mod heading;
pub mod html;
pub mod json;
mod json_waits;
mod lines;
pub mod pprof;
pub mod spec;
pub mod summary;
mod table;
mod timeline;
pub mod top;
mod tree;
mod waits;

/// The values of `pmcprof report --format`, in the order of its help. The first is the default.
pub const FORMATS: &[spec::Format] = &[
    flat::FORMAT,
    graph::FORMAT,
    tree::FORMAT,
    callers::INVERTED,
    lines::FORMAT,
    timeline::FORMAT,
    waits::FORMAT,
    html::FORMAT,
    folded::FORMAT,
    json::FORMAT,
    gmon::FORMAT,
    pprof::FORMAT,
    firefox::FORMAT,
];
