//! Facts about one process or thread.

use std::ffi::{CString, OsString};
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use super::{Stat, path, text};

/// The fields of a task's `status` file, as of one moment. It has none if the task is gone.
pub struct Status(String);

impl Status {
    /// `task` is a thread's id or `self`.
    pub fn of(task: impl Display) -> Self {
        Self(text(format_args!("proc/{task}/status")).unwrap_or_default())
    }

    pub fn field(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
    }

    /// The numbers of a field, such as the four of `Uid`.
    pub fn numbers(&self, key: &str) -> impl DoubleEndedIterator<Item = u32> {
        self.field(key).unwrap_or_default().split_whitespace().filter_map(|number| number.parse().ok())
    }

    pub fn number(&self, key: &str) -> Option<u32> {
        self.numbers(key).next()
    }

    /// A set of signals, such as `SigCgt`.
    pub fn signals(&self, key: &str) -> u64 {
        self.field(key).and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0)
    }

    /// Before Linux 5.9, any number of filters counts as one.
    pub fn seccomp_filters(&self) -> u32 {
        self.number("Seccomp_filters").unwrap_or(0).max(self.number("Seccomp").unwrap_or(0).min(1))
    }
}

pub fn process_of(tid: u32) -> Option<u32> {
    Status::of(tid).number("Tgid")
}

/// Empty if there is no such process.
pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(path(format_args!("proc/{pid}/task"))).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The thread's own `stat`. That of its process would add up all threads, however many there are.
pub fn stat(tid: u32) -> Option<Stat> {
    Stat::parse(&fs::read(path(format_args!("proc/{tid}/task/{tid}/stat"))).ok()?)
}

pub fn name(tid: u32) -> Option<OsString> {
    Some(stat(tid)?.name)
}

/// Whether the thread exists and has not begun to exit.
pub fn is_alive(tid: u32) -> bool {
    stat(tid).is_some_and(|stat| !stat.is_exiting)
}

pub fn has_children(tid: u32) -> bool {
    text(format_args!("proc/{tid}/task/{tid}/children")).is_some_and(|list| !list.is_empty())
}

/// The path of one of a task's entries that is opened rather than read, such as `root`, `mem` or `fd/3`.
pub fn task_path(task: impl Display, entry: impl Display) -> PathBuf {
    path(format_args!("proc/{task}/{entry}"))
}

/// Whether the thread is there, and this user may not see where it is blocked.
pub fn is_unreadable(tid: u32) -> bool {
    fs::read(task_path(tid, "syscall")).is_err() && is_alive(tid)
}

/// Where a thread is blocked. Outside a system call, the number is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockedCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub pc: u64,
}

/// `None` for a thread that runs. Reading it doesn't wake the thread.
pub fn blocked_call(tid: u32) -> Option<BlockedCall> {
    let line = text(format_args!("proc/{tid}/syscall"))?;
    let mut words = line.split_ascii_whitespace();
    let number = words.next()?.parse().ok()?;
    let words: Vec<_> =
        words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect::<Option<_>>()?;
    let (arguments, &[stack_pointer, pc]) = words.split_last_chunk()?;
    Some(BlockedCall { number, arguments: arguments.try_into().unwrap_or_default(), stack_pointer, pc })
}

/// What a descriptor leads to, as far as that decides how a signal ends a read or a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file, a disk or /dev/null.
    NeverWaits,
    /// Anything else that was opened with `O_NONBLOCK`.
    NonBlocking,
    /// Such as /dev/zero and /dev/urandom.
    MemoryDevice,
    Pipe,
    /// A TCP socket, or a Unix one that is known to be a stream.
    StreamSocket,
    /// A terminal, another device, or a socket that may be of either kind.
    Other,
    DatagramSocket,
    /// Such as an eventfd, a timerfd or a signalfd.
    Notifier,
}

pub fn file_kind(tid: u32, fd: i32) -> FileKind {
    const MEMORY_DEVICES: u32 = 1;
    const NULL_DEVICE: u64 = libc::makedev(MEMORY_DEVICES, 3);
    const KERNEL_LOG: u64 = libc::makedev(MEMORY_DEVICES, 11);
    let link = task_path(tid, format_args!("fd/{fd}"));
    let file = match fs::metadata(&link) {
        Ok(file) => file,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return FileKind::NeverWaits,
        // The process is protected, so the worst has to be assumed.
        Err(_) => return FileKind::Other,
    };
    let is_blocking = || {
        let info = Status(text(format_args!("proc/{tid}/fdinfo/{fd}")).unwrap_or_default());
        info.field("flags").and_then(|flags| i32::from_str_radix(flags, 8).ok()).unwrap_or(0) & libc::O_NONBLOCK == 0
    };
    match file.file_type() {
        kind if kind.is_file() || kind.is_dir() || kind.is_block_device() => FileKind::NeverWaits,
        _ if file.rdev() == NULL_DEVICE => FileKind::NeverWaits,
        _ if libc::major(file.rdev()) == MEMORY_DEVICES && file.rdev() != KERNEL_LOG => FileKind::MemoryDevice,
        _ if !is_blocking() => FileKind::NonBlocking,
        kind if kind.is_fifo() => FileKind::Pipe,
        kind if kind.is_socket() => socket_kind(link),
        kind if kind.is_char_device() => FileKind::Other,
        _ => FileKind::Notifier,
    }
}

/// Such as `TCP`, `UDPv6` or `UNIX-STREAM`, and empty if unknown. `link` is a descriptor's path.
pub fn socket_protocol(link: PathBuf) -> String {
    let Ok(link) = CString::new(link.into_os_string().into_vec()) else { return String::new() };
    let mut protocol = [0_u8; 32];
    // SAFETY: both names are C strings, and the buffer is as long as stated.
    unsafe {
        libc::getxattr(link.as_ptr(), c"system.sockprotoname".as_ptr(), protocol.as_mut_ptr().cast(), protocol.len())
    };
    String::from_utf8_lossy(&protocol).trim_end_matches('\0').into()
}

fn socket_kind(link: PathBuf) -> FileKind {
    let protocol = socket_protocol(link);
    let is_any_of = |names: [&str; 2]| names.iter().any(|name| protocol.starts_with(name));
    match () {
        () if is_any_of(["TCP", "UNIX-STREAM"]) => FileKind::StreamSocket,
        () if is_any_of(["UDP", "NETLINK"]) => FileKind::DatagramSocket,
        () => FileKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::net::{UnixDatagram, UnixStream};

    use super::super::with_fake;
    use super::*;

    #[test]
    fn a_status_field_is_found_by_its_whole_name() {
        let status = "Name:\tUid:\t9\nUid:\t1\t2\t3\t4\nSeccomp_filters:\t3\nSeccomp:\t2\nSigCgt:\t0000000100000002\n";
        let status = with_fake(&[("proc/7/status", status)], || Status::of(7));
        assert_eq!((status.numbers("Uid").nth(1), status.number("Tgid")), (Some(2), None));
        assert_eq!((status.seccomp_filters(), status.signals("SigCgt")), (3, 1 << 32 | 2));
    }

    #[test]
    fn a_descriptor_is_known_by_how_it_waits() {
        let kind = |file: &dyn AsRawFd| file_kind(std::process::id(), file.as_raw_fd());
        let (pipe, (blocking, other)) = (std::io::pipe().unwrap(), UnixStream::pair().unwrap());
        other.set_nonblocking(true).unwrap();
        assert_eq!([kind(&pipe.0), kind(&UnixDatagram::unbound().unwrap())], [FileKind::Pipe, FileKind::Other]);
        // Before Linux 5.15 all Unix sockets have one name.
        assert!(matches!(kind(&blocking), FileKind::StreamSocket | FileKind::Other));
        assert_eq!([kind(&other), kind(&tempfile::tempfile().unwrap())], [FileKind::NonBlocking, FileKind::NeverWaits]);
        assert_eq!(kind(&fs::File::open("/dev/zero").unwrap()), FileKind::MemoryDevice);
    }
}
