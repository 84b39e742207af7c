//! Whether tracing is allowed, and why not.

use std::io;

use super::ptrace;
use crate::counter::system;
use crate::sampler::{Streams, Target};

/// Traces a child that never starts, to see whether that is allowed.
pub fn try_tracing() -> Result<(), String> {
    let child = Target::fork(&["true".into()], Streams::Inherited).map_err(|error| error.to_string())?;
    ptrace::seize(child.pid(), 0).map_err(|error| explain_refusal(child.pid(), &error))
}

pub fn explain_refusal(tid: u32, error: &io::Error) -> String {
    match system::sysctl("yama/ptrace_scope") {
        _ if system::status(tid, "TracerPid").is_some_and(|tracer| tracer != "0") => {
            "a debugger is tracing it already".into()
        }
        Some(scope @ 2..) => format!("kernel.yama.ptrace_scope is {scope}; set it to 1"),
        _ if system::own_status("Seccomp").is_some_and(|mode| mode != "0") => {
            "a seccomp filter forbids ptrace; in a container, add CAP_SYS_PTRACE".into()
        }
        Some(1) if system::status(tid, "PPid") != Some(std::process::id().to_string()) => {
            "kernel.yama.ptrace_scope is 1, which allows only descendants; set it to 0, or add CAP_SYS_PTRACE".into()
        }
        _ => format!("ptrace is refused ({error}); the process may be protected, or another user's"),
    }
}
