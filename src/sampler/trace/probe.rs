//! What a thread is doing, read from /proc without disturbing it.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, FileTypeExt};

use super::ptrace::signal_bit;
use crate::sampler::Task;

const NANOSECONDS_PER_TICK: u64 = 10_000_000;

pub struct Probe {
    task: Task,
    stat: Option<File>,
    schedule: Option<File>,
    pub lacks_descriptors: bool,
}

#[derive(Clone, Default)]
pub struct Stat {
    pub name: OsString,
    pub is_runnable: bool,
    /// It is stopped, and its tracer has to let it go on.
    pub is_held: bool,
    pub has_siblings: bool,
    pub cpu: u32,
    /// Changes if the thread may have begun to run newly mapped code.
    pub memory_stamp: (u64, u64),
    /// Where the process's first stack began.
    pub stack_top: u64,
    coarse_cpu_ns: u64,
}

/// Exact only while the thread is off its CPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_ns: u64,
    /// How often it has been put on a CPU.
    pub turns: u64,
}

/// Where a thread is blocked. Outside a system call, the number is negative.
pub struct BlockedCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub pc: u64,
}

/// `None` for a thread that runs.
pub fn blocked_call(Task { pid, tid }: Task) -> Option<BlockedCall> {
    let line = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let mut words = line.split_ascii_whitespace();
    let number = words.next()?.parse().ok()?;
    let words: Vec<_> =
        words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect::<Option<_>>()?;
    let (arguments, &[stack_pointer, pc]) = words.split_last_chunk()?;
    Some(BlockedCall { number, arguments: arguments.try_into().unwrap_or_default(), stack_pointer, pc })
}

/// Whether a signal without a handler could show in the call that a thread is blocked in.
pub fn is_in_fragile_wait(task: Task) -> bool {
    let Some(call) = blocked_call(task) else { return false };
    let file = || std::fs::metadata(format!("/proc/{}/fd/{}", task.tid, call.arguments[0] as i32));
    match call.number {
        ..0 | libc::SYS_futex | libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_rt_sigsuspend => false,
        libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_restart_syscall => false,
        #[cfg(not(target_arch = "aarch64"))]
        libc::SYS_poll | libc::SYS_select | libc::SYS_pause => false,
        libc::SYS_read | libc::SYS_readv => file().is_ok_and(|file| file.file_type().is_socket()),
        _ => true,
    }
}

impl Probe {
    pub fn new(task: Task) -> Self {
        let open = |name| File::open(format!("/proc/{}/task/{}/{name}", task.pid, task.tid));
        let (stat, schedule) = (open("stat"), open("schedstat"));
        let lacks_descriptors = schedule.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EMFILE));
        Self { task, stat: stat.ok(), schedule: schedule.ok(), lacks_descriptors }
    }

    pub fn stat(&self) -> Option<Stat> {
        let mut buffer = [0; 1024];
        let length = self.stat.as_ref()?.read_at(&mut buffer, 0).ok()?;
        let text = &buffer[..length];
        let (open, close) = (text.iter().position(|&byte| byte == b'(')?, text.iter().rposition(|&byte| byte == b')')?);
        let fields: Vec<_> = str::from_utf8(&text[close + 1..]).ok()?.split_ascii_whitespace().collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3).and_then(|field| field.parse::<u64>().ok()).unwrap_or(0);
        Some(Stat {
            name: OsString::from_vec(text.get(open + 1..close)?.to_vec()),
            is_runnable: fields.first() == Some(&"R"),
            is_held: fields.first() == Some(&"t"),
            has_siblings: field(20) > 1,
            cpu: field(39) as u32,
            memory_stamp: (field(10) + field(12), field(23)),
            stack_top: field(28),
            coarse_cpu_ns: (field(14) + field(15)) * NANOSECONDS_PER_TICK,
        })
    }

    pub fn usage(&self) -> Usage {
        let exact = || {
            let mut buffer = [0; 96];
            let length = self.schedule.as_ref()?.read_at(&mut buffer, 0).ok()?;
            let mut numbers =
                str::from_utf8(&buffer[..length]).ok()?.split_ascii_whitespace().map(|number| number.parse().ok());
            Some(Usage { cpu_ns: numbers.next()??, turns: numbers.nth(1)?? }).filter(|usage| usage.turns != 0)
        };
        exact().unwrap_or_else(|| Usage { cpu_ns: self.stat().map_or(0, |stat| stat.coarse_cpu_ns), turns: 0 })
    }

    pub fn has_signal_to_take(&self) -> bool {
        let pending = self.signals("SigPnd") | self.signals("ShdPnd");
        pending != 0 && pending & !self.signals("SigBlk") != 0
    }

    /// The id of its process in its own namespace.
    pub fn own_pid(&self) -> u32 {
        let ids = crate::counter::system::status(self.task.tid, "NStgid");
        ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(self.task.pid)
    }

    pub fn has_children(&self) -> bool {
        let Task { pid, tid } = self.task;
        std::fs::read(format!("/proc/{pid}/task/{tid}/children")).is_ok_and(|list| !list.is_empty())
    }

    pub fn catches(&self, signal: i32) -> bool {
        self.signals("SigCgt") & signal_bit(signal) != 0
    }

    /// One of the signal sets in the thread's status, such as `SigCgt`.
    pub fn signals(&self, set: &str) -> u64 {
        crate::counter::system::status(self.task.tid, set)
            .and_then(|hex| u64::from_str_radix(&hex, 16).ok())
            .unwrap_or(0)
    }
}
