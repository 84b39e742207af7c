//! What it takes to find a process's list of generated code, and to trust it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::host;
use crate::symbolize::elf::open_regular;
use crate::symbolize::locate::Directory;

pub struct JitProcess {
    /// The process id in its own namespace.
    pub own_pid: String,
    pub uid: u32,
    /// /tmp as the process sees it.
    pub tmp: Option<Directory>,
    /// A file last written before this is from an earlier process with the same id.
    pub started: SystemTime,
    /// The jitdump file that it has just mapped.
    pub(super) announced_dump: Option<io::Result<File>>,
}

impl JitProcess {
    pub fn read(pid: u32, tid: u32) -> Self {
        let status = host::Status::of(tid);
        Self {
            own_pid: status.numbers("NStgid").next_back().unwrap_or(pid).to_string(),
            uid: status.numbers("Uid").nth(1).unwrap_or(nix::unistd::geteuid().as_raw()),
            tmp: Directory::open(&host::task_path(tid, "root/tmp")).or_else(|| Directory::open(Path::new("/tmp"))),
            started: SystemTime::now() - age(pid).unwrap_or(Duration::from_secs(1)),
            announced_dump: None,
        }
    }

    /// `path` is as the thread sees it. The file is opened at once, since JITs often delete it.
    pub fn announce_dump(&mut self, tid: u32, path: &Path) {
        let in_root = Directory::open(&host::task_path(tid, "root")).map(|root| open_regular(&root.join(path)));
        let opened = in_root.unwrap_or_else(|| open_regular(path)).or_else(|error| {
            // The thread may have a descriptor of a file that is already deleted.
            let descriptors = std::fs::read_dir(host::task_path(tid, "fd"))?.flatten().map(|entry| entry.path());
            let is_same =
                |target: &Path| target.as_os_str().as_encoded_bytes().starts_with(path.as_os_str().as_encoded_bytes());
            let mut same = descriptors.filter(|link| link.read_link().is_ok_and(|target| is_same(&target)));
            open_regular(&same.next().ok_or(error)?)
        });
        self.announced_dump = Some(opened);
    }
}

/// How long ago the process started. It is rounded up, because file times come from a coarse clock.
fn age(pid: u32) -> Option<Duration> {
    let started = Duration::from_nanos(host::stat(pid)?.started_ns);
    let uptime = Duration::from(nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).ok()?);
    Some(uptime.checked_sub(started)? + Duration::from_millis(20))
}
