//! What patching needs of a CPU: a `Plan` of which instructions move, and a `Directory` that leads each thread to its
//! table.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "unsupported.rs")]
mod native;

pub use native::{CFA_AT_ENTRY, Directory, MACHINE, Plan, REACH};
