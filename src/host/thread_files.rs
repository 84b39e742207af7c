//! A thread's state and CPU time, from files that stay open because they are read at every sample.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::path;

const NANOSECONDS_PER_TICK: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunState {
    /// On a CPU, or waiting for one.
    Runnable,
    #[default]
    Blocked,
    /// Stopped until its tracer lets it go on.
    Held,
}

#[derive(Clone, Debug, Default)]
pub struct Stat {
    pub name: OsString,
    pub state: RunState,
    /// It is blocked so that no signal wakes it, as for a disk.
    pub is_uninterruptible: bool,
    pub is_exiting: bool,
    /// It was forked, and has made no exec since.
    pub is_copy: bool,
    pub cpu: u32,
    /// Page faults and the size of the address space. It changes before the thread runs newly mapped code.
    pub memory_stamp: (u64, u64),
    /// Where the process's first stack began.
    pub stack_top: u64,
    /// Those of the signals up to 31 that it blocks or has a handler for.
    pub blocked_or_caught: u64,
    /// Since the machine booted, rounded down to 10 ms.
    pub started_ns: u64,
    pub parent: u32,
    /// User and system time, in steps of 10 ms.
    pub cpu_time: (Duration, Duration),
    /// The same of the children that it has waited for.
    pub(super) children_cpu_time: (Duration, Duration),
}

impl Stat {
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        const LAST_FIELD: usize = 39;
        const EXITING: u64 = 4;
        const FORKED_WITHOUT_EXEC: u64 = 0x40;
        let (open, close) = (text.iter().position(|&byte| byte == b'(')?, text.iter().rposition(|&byte| byte == b')')?);
        let mut fields = Vec::with_capacity(LAST_FIELD);
        fields.extend(str::from_utf8(&text[close + 1..]).ok()?.split_ascii_whitespace().take(LAST_FIELD));
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3).and_then(|field| field.parse::<u64>().ok()).unwrap_or(0);
        let time = |number| Duration::from_nanos(field(number).saturating_mul(NANOSECONDS_PER_TICK));
        Some(Self {
            name: OsString::from_vec(text.get(open + 1..close)?.to_vec()),
            state: match *fields.first()? {
                "R" => RunState::Runnable,
                "t" => RunState::Held,
                _ => RunState::Blocked,
            },
            is_uninterruptible: fields[0] == "D",
            is_exiting: field(9) & EXITING != 0,
            is_copy: field(9) & FORKED_WITHOUT_EXEC != 0,
            cpu: field(39) as u32,
            memory_stamp: (field(10) + field(12), field(23)),
            stack_top: field(28),
            blocked_or_caught: field(32) | field(34),
            started_ns: field(22) * NANOSECONDS_PER_TICK,
            parent: field(4) as u32,
            cpu_time: (time(14), time(15)),
            children_cpu_time: (time(16), time(17)),
        })
    }
}

/// Exact only while the thread is off its CPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_ns: u64,
    /// How long it has been ready without a CPU.
    pub queued_ns: u64,
    /// How often it has been switched onto a CPU. `None` if the kernel doesn't count that.
    pub switches: Option<u64>,
}

#[derive(Default)]
pub struct ThreadFiles {
    stat: Option<File>,
    schedstat: Option<File>,
}

impl ThreadFiles {
    /// Fails only if too many files are open.
    pub fn open(pid: u32, tid: u32) -> io::Result<Self> {
        let open = |name| match File::open(path(format_args!("proc/{pid}/task/{tid}/{name}"))) {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => Err(error),
            opened => Ok(opened.ok()),
        };
        Ok(Self { stat: open("stat")?, schedstat: open("schedstat")? })
    }

    pub fn stat(&self) -> Option<Stat> {
        let mut buffer = [0; 1024];
        let length = self.stat.as_ref()?.read_at(&mut buffer, 0).ok()?;
        Stat::parse(&buffer[..length])
    }

    pub fn usage(&self) -> Usage {
        let coarse_ns = |stat: Stat| (stat.cpu_time.0 + stat.cpu_time.1).as_nanos() as u64;
        let exact = || {
            let mut buffer = [0; 96];
            let length = self.schedstat.as_ref()?.read_at(&mut buffer, 0).ok()?;
            let mut numbers =
                str::from_utf8(&buffer[..length]).ok()?.split_ascii_whitespace().map(|number| number.parse().ok());
            let (cpu_ns, queued_ns, switches) = (numbers.next()??, numbers.next()??, numbers.next()??);
            (switches != 0).then_some(Usage { cpu_ns, queued_ns, switches: Some(switches) })
        };
        exact().unwrap_or_else(|| Usage { cpu_ns: self.stat().map_or(0, coarse_ns), ..Usage::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::super::with_fake;
    use super::*;

    #[test]
    fn a_name_may_look_like_fields_and_cpu_time_is_coarse_without_schedstat() {
        let stat = ("proc/1/task/2/stat", "2 (a) R (b) t 1 1 1 0 -1 4 0 0 0 0 3 4 0 0 20 0 1 0 5\n");
        let read = || ThreadFiles::open(1, 2).map(|files| (files.stat().unwrap(), files.usage())).unwrap();
        let (parsed, coarse) = with_fake(&[stat], read);
        assert_eq!((parsed.name.to_str(), parsed.state, parsed.is_exiting), (Some("a) R (b"), RunState::Held, true));
        assert_eq!((coarse.cpu_ns, coarse.switches), (70_000_000, None));
        let (_, exact) = with_fake(&[stat, ("proc/1/task/2/schedstat", "71234567 9 12\n")], read);
        assert_eq!((exact.cpu_ns, exact.switches), (71_234_567, Some(12)));
    }
}
