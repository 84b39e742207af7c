//! The C interface of the `pmcprof` library. The doc comments become those of `pmcprof.h`.
//!
//! Arguments are references and boxes wherever those have the layout of a C pointer, so most calls need no `unsafe`.

// The header states the one rule for all pointers.
#![allow(clippy::missing_safety_doc)]

mod arguments;

// The header has them in this order, which the blank lines keep.
mod error;

mod options;

mod counters;

mod reading;

mod histogram;

mod catalogue;

/// The library's release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
