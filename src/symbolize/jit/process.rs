//! What it takes to find a process's list of generated code, and to trust it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::host;
use crate::symbolize::locate::Directory;

pub struct JitProcess {
    /// The process id in its own namespace.
    pub own_pid: String,
    pub uid: u32,
    /// /tmp as the process sees it.
    pub tmp: Option<Directory>,
    /// A file last written before this is from an earlier process with the same id.
    pub started: SystemTime,
}

impl JitProcess {
    pub fn read(pid: u32, tid: u32) -> Self {
        let status = host::Status::of(tid);
        Self {
            own_pid: status.numbers("NStgid").next_back().unwrap_or(pid).to_string(),
            uid: status.numbers("Uid").nth(1).unwrap_or(nix::unistd::geteuid().as_raw()),
            tmp: Directory::open(&host::task_path(tid, "root/tmp")).or_else(|| Directory::open(Path::new("/tmp"))),
            started: SystemTime::now() - age(pid).unwrap_or(Duration::from_secs(1)),
        }
    }
}

/// How long ago the process started. It is rounded up, because file times come from a coarse clock.
fn age(pid: u32) -> Option<Duration> {
    let started = Duration::from_nanos(host::stat(pid)?.started_ns);
    let uptime = Duration::from(nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).ok()?);
    Some(uptime.checked_sub(started)? + Duration::from_millis(20))
}
