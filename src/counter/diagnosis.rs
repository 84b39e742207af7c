//! What stands in the way of a counter, found by trying smaller requests, and the least that mends it.

use super::{Place, Request, Subject};
use crate::event::sysfs::Sysfs;
use crate::event::{Encoding, Levels};
use crate::host;

pub const HIDDEN_KERNEL_NAMES: &str = "/proc/kallsyms hides its addresses; that takes CAP_SYSLOG with kernel.kptr_restrict below 2, or kernel.kptr_restrict 0 with kernel.perf_event_paranoid 1";

const NO_COUNTERS: &str = "this sandbox has no counters, as gVisor has none; run outside it for those";

fn refusal(levels: Levels, place: &Place) -> Option<i32> {
    Request::new(Encoding::DUMMY, levels).open(place, None).err().map(|error| error.raw_os_error().unwrap_or(0))
}

/// Why this process can open no counter at all, or `None` if it can.
pub fn total_denial() -> Option<String> {
    let errno = refusal(Levels::USER, &Place::THIS_THREAD)?;
    let is_filtered = host::Status::of("self").seccomp_filters() > 0;
    Some(match host::sysctl("perf_event_paranoid") {
        Some(level @ 3..) if errno == libc::EACCES => {
            format!("kernel.perf_event_paranoid is {level}, which even CAP_PERFMON doesn't lift; set it to 2")
        }
        // gVisor says so to every request, and the real kernel never does for a dummy.
        _ if errno == libc::ENODEV => NO_COUNTERS.into(),
        _ if is_filtered => "a seccomp filter forbids perf_event_open; in a container, add CAP_PERFMON".into(),
        _ if errno == libc::ENOSYS => "this kernel or sandbox has no perf_event_open".into(),
        _ => "a security module (SELinux or AppArmor) forbids perf_event_open; allow it in the policy".into(),
    })
}

/// Why a counter at `place` was refused.
pub fn denial(with_kernel: bool, place: &Place) -> String {
    let needs_level = |what: &str, highest: i64| match host::sysctl("perf_event_paranoid") {
        Some(level) if level > highest => {
            format!("kernel.perf_event_paranoid is {level}; {what} needs {highest}, CAP_PERFMON or root")
        }
        _ => format!("{what} is forbidden by a security module or by kernel lockdown"),
    };
    total_denial().unwrap_or_else(|| match place.subject {
        Subject::Everything | Subject::Cgroup(_) if refusal(Levels::USER, place).is_some() => needs_level("watching whole CPUs", 0),
        Subject::Task(tid) if refusal(Levels::USER, place).is_some() => {
            format!("task {tid} belongs to another user or is protected; run as its user, or with CAP_PERFMON and CAP_SYS_PTRACE")
        }
        _ if with_kernel && refusal(Levels::ALL, &Place::THIS_THREAD).is_some() => needs_level("watching the kernel", 1),
        _ => "this event needs CAP_PERFMON or root".into(),
    })
}

/// Whether the kernel drives the CPU's own counters.
pub fn has_pmu() -> bool {
    !Sysfs::default().core_pmus().is_empty()
}

pub fn no_pmu() -> &'static str {
    if host::is_virtual_machine() {
        "this virtual machine has no PMU; enable one in its settings, or use a software event such as cpu-clock"
    } else {
        "the kernel has no driver for this CPU's PMU; use a software event such as cpu-clock"
    }
}
