//! What it takes to find a process's list of generated code, and to trust it.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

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
        let status = String::from_utf8_lossy(&fs::read(format!("/proc/{tid}/status")).unwrap_or_default()).into_owned();
        let numbers =
            |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().split_whitespace();
        Self {
            own_pid: numbers("NStgid:").next_back().map_or(pid.to_string(), str::to_owned),
            uid: numbers("Uid:").nth(1).and_then(|uid| uid.parse().ok()).unwrap_or(nix::unistd::geteuid().as_raw()),
            tmp: Directory::open(Path::new(&format!("/proc/{tid}/root/tmp")))
                .or_else(|| Directory::open(Path::new("/tmp"))),
            started: SystemTime::now() - age(pid).unwrap_or(Duration::from_secs(1)),
        }
    }
}

/// How long ago the process started. It is rounded up, because file times come from a coarse clock.
fn age(pid: u32) -> Option<Duration> {
    const MILLISECONDS_PER_TICK: u64 = 10;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let started = fields.split_whitespace().nth(19)?.parse::<u64>().ok()? * MILLISECONDS_PER_TICK;
    let uptime = Duration::from(nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).ok()?);
    Some(uptime.checked_sub(Duration::from_millis(started))? + Duration::from_millis(20))
}
