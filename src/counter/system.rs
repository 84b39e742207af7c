//! What this machine offers to counters: its CPUs, page size and sysctls.

use std::{fs, io};

use crate::event::sysfs::Sysfs;
use crate::event::{TYPE_RAW, cpus};

pub fn page_bytes() -> usize {
    // SAFETY: sysconf takes and returns plain numbers.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// The online CPUs. Our own affinity is no guide, because the target can change its own.
pub fn online_cpus() -> io::Result<Vec<u32>> {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").ok();
    if let Some(cpus) = listed.and_then(|list| cpus::parse(list.trim())) {
        return Ok(cpus);
    }
    // A chroot often has /proc and no /sys.
    let stat = fs::read_to_string("/proc/stat")?;
    Ok(stat.lines().filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()).collect())
}

/// The value of `kernel.NAME`.
pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// A field of /proc/self/status.
pub fn own_status(key: &str) -> Option<String> {
    status("self", key)
}

pub fn status(task: impl std::fmt::Display, key: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{task}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

/// Empty if there is no such process.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Whether the kernel drives the CPU's own counters.
pub fn has_pmu() -> bool {
    Sysfs::default().pmus().iter().any(|pmu| pmu.kind == TYPE_RAW || pmu.cores().is_some())
}
