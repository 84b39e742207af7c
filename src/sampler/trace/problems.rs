//! What kept the tracer from doing its job, in words for the user.

use std::io;

use super::logic::Reason;
use crate::host::{self, Status};

pub const SHORT_TRANSFER: &str = "a stop may have cut a transfer of the program's short, in a thread that made too many system calls to be followed; --via mmap never stops a program";
pub const CUT_AT_END: &str =
    "the end of the recording cut a long read or write of the program's short; --via mmap never stops a program";
pub const NO_EVENT_BY_SIGNAL: &str = "deep stacks are cut, because no event of this run can be sampled by signal";
pub const SANITIZER_UNTRACED: &str = "deep stacks are cut, because a program with a sanitizer is never traced unasked";
pub const SANITIZER_UNSAMPLED: &str = "a program with a sanitizer was not sampled, because LeakSanitizer fails under a tracer; set ASAN_OPTIONS=detect_leaks=0 and pass --via signal";

/// `None` if the user has lost nothing.
pub fn gave_up(reason: Reason) -> Option<String> {
    let because = match reason {
        Reason::NoGain => return None,
        Reason::Costly => "its many signals or system calls would slow it too much",
        Reason::NoSignal => "it handles both SIGWINCH and SIGURG",
        Reason::SiblingWaits => "that could break another thread's wait",
    };
    Some(format!("some deep stacks are cut: a thread was not traced, because {because}; try --via signal"))
}

/// `None` if the thread has merely ended.
pub fn unopened(error: &io::Error) -> Option<String> {
    match error.raw_os_error() {
        Some(libc::ESRCH) => None,
        Some(libc::EMFILE) => {
            Some("some threads have no samples, because too many files are open; raise `ulimit -n`".into())
        }
        _ => {
            Some(format!("some threads have no samples by signal, because their counters couldn't be opened: {error}"))
        }
    }
}

/// Why a thread can't be traced.
pub fn refusal(tid: u32, error: &io::Error) -> String {
    let status = Status::of(tid);
    match host::sysctl("yama/ptrace_scope") {
        _ if status.number("TracerPid").is_some_and(|tracer| tracer != 0) => "a debugger is tracing it already".into(),
        Some(scope @ 2..) => format!("kernel.yama.ptrace_scope is {scope}; set it to 1"),
        _ if Status::of("self").seccomp_filters() > 0 => {
            "a seccomp filter forbids ptrace; in a container, add CAP_SYS_PTRACE".into()
        }
        Some(1) if status.number("PPid") != Some(std::process::id()) => {
            "kernel.yama.ptrace_scope is 1, which allows only descendants; set it to 0, or add CAP_SYS_PTRACE".into()
        }
        _ => format!("ptrace is refused ({error}); the process may be protected, or another user's"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_its_cause() {
        let scope = |value| ("proc/sys/kernel/yama/ptrace_scope", value);
        for (files, words) in [
            ([scope("3"), ("proc/7/status", "TracerPid:\t9\n")], "a debugger"),
            ([scope("2"), ("proc/7/status", "TracerPid:\t0\n")], "ptrace_scope is 2"),
            ([scope("1"), ("proc/self/status", "Seccomp:\t2\n")], "seccomp"),
            ([scope("1"), ("proc/7/status", "PPid:\t0\n")], "only descendants"),
            ([scope("0"), ("proc/7/status", "PPid:\t0\n")], "another user's"),
        ] {
            let reason = host::with_fake(&files, || refusal(7, &io::Error::from_raw_os_error(libc::EPERM)));
            assert!(reason.contains(words), "{reason}");
        }
    }
}
