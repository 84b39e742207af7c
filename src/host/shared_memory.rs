//! System V shared memory, and the namespaces that decide who sees it.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;

use super::{task_path, text};

pub struct SharedMemory {
    pub id: i32,
    pub bytes: usize,
    /// The user who made it.
    pub creator: u32,
}

pub fn shared_memory() -> Vec<SharedMemory> {
    let parse = |line: &str| {
        let column = |index| line.split_ascii_whitespace().nth(index);
        Some(SharedMemory {
            id: column(1)?.parse().ok()?,
            bytes: column(3)?.parse().ok()?,
            creator: column(9)?.parse().ok()?,
        })
    };
    text("proc/sysvipc/shm").unwrap_or_default().lines().filter_map(parse).collect()
}

pub fn pid_namespace(task: impl Display) -> u32 {
    namespace(task, "ns/pid")
}

pub fn ipc_namespace(task: impl Display) -> u32 {
    namespace(task, "ns/ipc")
}

/// 0 if it can't be read.
fn namespace(task: impl Display, entry: &str) -> u32 {
    std::fs::metadata(task_path(task, entry)).map_or(0, |file| file.ino() as u32)
}
