//! What a thread is doing, read from /proc without disturbing it.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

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

    /// The stack pointer and the program counter of a thread that is blocked.
    pub fn blocked_at(&self) -> Option<(u64, u64)> {
        let line = std::fs::read_to_string(format!("/proc/{}/task/{}/syscall", self.task.pid, self.task.tid)).ok()?;
        let mut words =
            line.split_ascii_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (pc, stack_pointer) = (words.next()??, words.next()??);
        Some((stack_pointer, pc))
    }

    pub fn has_signal_to_take(&self) -> bool {
        let pending = self.signals("SigPnd") | self.signals("ShdPnd");
        pending != 0 && pending & !self.signals("SigBlk") != 0
    }

    /// One of the signal sets in the thread's status, such as `SigCgt`.
    pub fn signals(&self, set: &str) -> u64 {
        crate::counter::system::status(self.task.tid, set)
            .and_then(|hex| u64::from_str_radix(&hex, 16).ok())
            .unwrap_or(0)
    }
}
