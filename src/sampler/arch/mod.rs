//! Which registers a sample needs, and where the kernel puts them.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "powerpc64.rs")]
mod cpu;

pub use cpu::*;

/// A system call as a tracer sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub result: i64,
}

impl SystemCall {
    /// The result of a wait that the kernel will restart by itself.
    pub const RESTARTED: i64 = -512;
    /// What fork returns to have itself restarted. Stopped on every try, it would never finish.
    pub const ALWAYS_RESTARTED: i64 = -513;
}
