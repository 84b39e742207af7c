//! The machine as a whole: its CPUs, its kernel's settings and its load.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{cpus, path, text};

pub fn page_bytes() -> usize {
    // SAFETY: sysconf takes and returns plain numbers.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// The online CPUs. Our own affinity is no guide, because the target can change its own.
pub fn online_cpus() -> io::Result<Vec<u32>> {
    if let Some(cpus) = text("sys/devices/system/cpu/online").and_then(|list| cpus::parse(list.trim())) {
        return Ok(cpus);
    }
    // A chroot often has /proc and no /sys.
    let stat = fs::read_to_string(path("proc/stat"))?;
    Ok(stat.lines().filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()).collect())
}

/// The CPUs of each NUMA node.
pub fn numa_nodes() -> Vec<Vec<u32>> {
    let entries = fs::read_dir(path("sys/devices/system/node")).into_iter().flatten().flatten();
    let mut nodes: Vec<_> =
        entries.filter_map(|node| cpus::parse(fs::read_to_string(node.path().join("cpulist")).ok()?.trim())).collect();
    nodes.sort();
    nodes
}

/// The value of `kernel.NAME`.
pub fn sysctl(name: &str) -> Option<i64> {
    text(format_args!("proc/sys/kernel/{name}"))?.trim().parse().ok()
}

pub fn is_virtual_machine() -> bool {
    text("proc/cpuinfo").is_some_and(|cpuinfo| cpuinfo.contains(" hypervisor"))
}

pub fn boot_id() -> Option<String> {
    text("proc/sys/kernel/random/boot_id")
        .map(|id| id.chars().filter(char::is_ascii_hexdigit).collect())
        .filter(|id: &String| id.len() == 32)
}

/// The kernel's ELF notes, among which is its build id.
pub fn kernel_notes() -> Vec<u8> {
    std::fs::read(path("sys/kernel/notes")).unwrap_or_default()
}

pub fn kernel_symbols() -> String {
    fs::read_to_string(path("proc/kallsyms")).unwrap_or_default()
}

/// The first lines of those, which take no time to list.
pub fn first_kernel_symbols() -> String {
    let start = File::open(path("proc/kallsyms")).map(|file| io::Read::take(file, 4096));
    start.and_then(io::read_to_string).unwrap_or_default()
}

/// Where the kernel describes its PMUs and tracepoints.
pub fn sysfs() -> PathBuf {
    path("sys")
}

/// `name` is the cgroup's directory, or its path below a usual mount point.
pub fn open_cgroup(name: &Path) -> Option<File> {
    let mounts = ["sys/fs/cgroup", "sys/fs/cgroup/perf_event", "sys/fs/cgroup/unified"];
    let below_mounts = mounts.map(|mount| path(mount).join(name.strip_prefix("/").unwrap_or(name)));
    let mut candidates = [name.to_owned()].into_iter().chain(below_mounts);
    File::open(candidates.find(|directory| directory.join("cgroup.procs").exists())?).ok()
}

/// Kept open, because it is read a thousand times a second.
pub struct Load(Option<File>);

impl Load {
    pub fn open() -> Self {
        Self(File::open(path("proc/loadavg")).ok())
    }

    /// On the whole machine, the calling one included.
    pub fn runnable_threads(&self) -> Option<usize> {
        let mut line = [0; 64];
        let length = self.0.as_ref()?.read_at(&mut line, 0).ok()?;
        str::from_utf8(&line[..length]).ok()?.split([' ', '/']).nth(3)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::super::with_fake;
    use super::*;

    #[test]
    fn without_sys_the_cpus_come_from_proc() {
        let stat = ("proc/stat", "cpu  1 2\ncpu0 1 1\ncpu2 0 1\nintr 5\n");
        assert_eq!(with_fake(&[stat, ("sys/devices/system/cpu/online", "0-1,4\n")], online_cpus).unwrap(), [0, 1, 4]);
        assert_eq!(with_fake(&[stat], online_cpus).unwrap(), [0, 2]);
        assert!(with_fake(&[], online_cpus).is_err());
    }
}
