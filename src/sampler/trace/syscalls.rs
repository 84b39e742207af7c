//! What a stop does to each system call, by the kernel's source. A call that isn't listed is never stopped in knowingly.

use libc::*;

use super::logic::{Call, Kind, Outcome, Progress, SystemCall, Timeout};
use super::stack_copy::words;
use crate::host::{self, FileKind};

/// A pipe takes this much whole, and the kernel looks for signals only after each page.
const SMALL_TRANSFER: u64 = 4096;
/// Linux moves no more than this in one call, so a program that asks for more expects a short result.
const LARGEST_TRANSFER: u64 = 0x7fff_f000;
/// The libc crate lacks these for some CPUs.
const SEMTIMEDOP: i64 = by_cpu(220, 192, 392);
const IO_PGETEVENTS: i64 = by_cpu(333, 292, 388);
const INTERRUPTED: i64 = -(EINTR as i64);
const RESUMING: i64 = -516;
/// One of the results, from -516 to this, by which the kernel has itself restart a call.
pub const RESTARTING: i64 = -512;
/// The i386 numbers of close and the two sigreturns.
const NEVER_REPEATED_32_BIT: [i64; 3] = [6, 119, 173];

const fn by_cpu(x86_64: i64, arm64: i64, power: i64) -> i64 {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else if cfg!(target_arch = "aarch64") {
        arm64
    } else {
        power
    }
}

/// Where a call has the size of its transfer.
#[derive(Clone, Copy)]
enum Size {
    Argument(usize),
    /// In the `iovec` array of arguments 1 and 2.
    Vector,
    /// In the `msghdr` of argument 1.
    Message,
}

#[derive(Clone, Copy)]
enum Rule {
    Restarts,
    Resumes,
    /// Has its timeout in milliseconds in argument 3.
    Epoll,
    /// Has a pointer to its timeout in this argument, and returns this when the time is up.
    Timed(usize, c_int),
    Socket,
    /// With the argument that has the `MSG_` flags, if any.
    Read(Size, Option<usize>),
    Write(Size, Option<usize>),
    /// A transfer even between regular files. Argument `veto` is a pointer that is checked first.
    Moves {
        size: Size,
        veto: usize,
    },
    /// `sendmmsg` and `recvmmsg`, with a pointer that is read first.
    Messages(usize),
    AioEvents,
    Uring,
    SetsSignals(Option<usize>),
}

#[allow(non_upper_case_globals)]
fn rule(number: i64) -> Option<Rule> {
    use Size::{Argument, Message, Vector};
    Some(match number {
        SYS_futex | SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall => Rule::Resumes,
        SYS_ppoll | SYS_pselect6 | SYS_wait4 | SYS_waitid | SYS_rt_sigsuspend | SYS_flock => Rule::Restarts,
        SYS_futex_waitv | SYS_mq_timedsend | SYS_mq_timedreceive => Rule::Restarts,
        SYS_epoll_pwait => Rule::Epoll,
        SYS_epoll_pwait2 => Rule::Timed(3, 0),
        SYS_rt_sigtimedwait => Rule::Timed(2, -EAGAIN),
        SYS_accept | SYS_accept4 | SYS_connect => Rule::Socket,
        SYS_read | SYS_pread64 => Rule::Read(Argument(2), None),
        SYS_readv | SYS_preadv | SYS_preadv2 => Rule::Read(Vector, None),
        SYS_recvfrom => Rule::Read(Argument(2), Some(3)),
        SYS_recvmsg => Rule::Read(Message, Some(2)),
        SYS_write | SYS_pwrite64 => Rule::Write(Argument(2), None),
        SYS_writev | SYS_pwritev | SYS_pwritev2 => Rule::Write(Vector, None),
        SYS_sendto => Rule::Write(Argument(2), Some(3)),
        SYS_sendmsg => Rule::Write(Message, Some(2)),
        SYS_sendmmsg => Rule::Messages(1),
        SYS_recvmmsg => Rule::Messages(4),
        SYS_sendfile => Rule::Moves { size: Argument(3), veto: 2 },
        SYS_copy_file_range | SYS_splice => Rule::Moves { size: Argument(4), veto: 1 },
        SYS_vmsplice => Rule::Moves { size: Vector, veto: 1 },
        SYS_getrandom => Rule::Moves { size: Argument(1), veto: 0 },
        SYS_io_getevents => Rule::AioEvents,
        IO_PGETEVENTS => Rule::Timed(4, 0),
        SYS_io_uring_enter => Rule::Uring,
        SYS_rt_sigprocmask | SYS_rt_sigaction => Rule::SetsSignals(Some(1)),
        SYS_rt_sigreturn => Rule::SetsSignals(None),
        #[cfg(not(target_arch = "aarch64"))]
        SYS_select | SYS_pause => Rule::Restarts,
        #[cfg(not(target_arch = "aarch64"))]
        SYS_poll => Rule::Resumes,
        #[cfg(not(target_arch = "aarch64"))]
        SYS_epoll_wait => Rule::Epoll,
        #[cfg(not(target_arch = "powerpc64"))]
        SYS_msgrcv | SYS_msgsnd => Rule::Restarts,
        SEMTIMEDOP => Rule::Timed(3, -EAGAIN),
        #[cfg(target_arch = "powerpc64")]
        SYS_recv => Rule::Read(Argument(2), Some(3)),
        #[cfg(target_arch = "powerpc64")]
        SYS_send => Rule::Write(Argument(2), Some(3)),
        _ => return None,
    })
}

/// 32-bit programs number their calls differently, so none of theirs is known.
pub fn classify(tid: u32, raw: SystemCall, is_32_bit: bool) -> Call {
    let rule = rule(raw.number).filter(|_| !is_32_bit);
    let (kind, veto_argument) = rule.map_or((Kind::Other, None), |rule| Arguments { tid, raw }.apply(rule));
    let progress = matches!(kind, Kind::Transfers { .. }).then(|| progress(tid, &raw)).flatten();
    Call { raw, kind, veto_argument, progress }
}

/// Only for calls that, if their result was short by nature, end at once when they are made for the rest.
#[allow(non_upper_case_globals)]
fn progress(tid: u32, SystemCall { number, arguments }: &SystemCall) -> Option<Progress> {
    let file = || host::file_kind(tid, arguments[0] as c_int);
    let (length, positions): (_, &[_]) = match *number {
        SYS_read | SYS_write | SYS_sendto => (2, &[1]),
        SYS_recvfrom if arguments[3] as c_int & MSG_PEEK == 0 && file() == FileKind::StreamSocket => (2, &[1]),
        SYS_pread64 | SYS_pwrite64 => (2, &[1, 3]),
        SYS_getrandom => (1, &[0]),
        SYS_sendfile if file() != FileKind::Pipe => (3, &[]),
        SYS_copy_file_range => (4, &[]),
        _ => return None,
    };
    Some(Progress { length, positions })
}

pub fn outcome(tid: u32, call: &Call, result: i64, is_32_bit: bool) -> Outcome {
    // A close has closed its descriptor by then, and a sigreturn gives back the result of an earlier call.
    let never_repeated = if is_32_bit { &NEVER_REPEATED_32_BIT[..] } else { &[SYS_close, SYS_rt_sigreturn] };
    let is_transfer = matches!(call.kind, Kind::Transfers { .. });
    match result {
        _ if never_repeated.contains(&call.raw.number) => Outcome::Completed,
        INTERRUPTED => Outcome::Interrupted,
        RESUMING => Outcome::Resuming,
        -515..=RESTARTING => Outcome::Restarting,
        1.. if is_transfer
            && (result.cast_unsigned() + 1..=LARGEST_TRANSFER).contains(&Arguments { tid, raw: call.raw }.wanted()) =>
        {
            Outcome::Short
        }
        _ => Outcome::Completed,
    }
}

struct Arguments {
    tid: u32,
    raw: SystemCall,
}

impl Arguments {
    fn apply(&self, rule: Rule) -> (Kind, Option<usize>) {
        let argument = self.raw.arguments;
        let has_flag = |flags: Option<usize>, flag: c_int| flags.is_some_and(|at| argument[at] as c_int & flag != 0);
        let file = |flags| match has_flag(flags, MSG_DONTWAIT) {
            true => FileKind::NonBlocking,
            false => host::file_kind(self.tid, argument[0] as c_int),
        };
        let transfer = |size, veto| (Kind::Transfers { is_large: self.size(size) > SMALL_TRANSFER }, Some(veto));
        let (restarts, socket, other) = ((Kind::Restarts, None), Kind::Waits(Timeout::Unknown), (Kind::Other, None));
        match rule {
            Rule::Restarts => restarts,
            Rule::Resumes => (Kind::Resumes, None),
            Rule::Epoll => {
                let after = |time: u64| Timeout::After { nanoseconds: time * 1_000_000, result: 0 };
                (Kind::Waits(u64::try_from(argument[3] as c_int).map_or(Timeout::Never, after)), None)
            }
            Rule::Timed(at, result) => (Kind::Waits(self.timeout(at, result)), None),
            Rule::Socket if file(None) == FileKind::NonBlocking => other,
            Rule::Socket => (socket, None),
            Rule::Read(size, flags) => match file(flags) {
                FileKind::NeverWaits | FileKind::NonBlocking => other,
                FileKind::Pipe | FileKind::Notifier => restarts,
                FileKind::MemoryDevice => transfer(size, 1),
                FileKind::StreamSocket | FileKind::Other if has_flag(flags, MSG_WAITALL) => transfer(size, 1),
                // It can also be told to wait for a least amount, by SO_RCVLOWAT or a terminal's VMIN.
                FileKind::StreamSocket | FileKind::Other | FileKind::DatagramSocket => (socket, Some(1)),
            },
            Rule::Write(size, flags) => match file(flags) {
                FileKind::NeverWaits | FileKind::NonBlocking => other,
                FileKind::Notifier => restarts,
                FileKind::Pipe if self.size(size) <= SMALL_TRANSFER => restarts,
                FileKind::DatagramSocket => (socket, None),
                FileKind::Pipe | FileKind::StreamSocket | FileKind::Other | FileKind::MemoryDevice => transfer(size, 1),
            },
            // Whoever makes these on such a descriptor expects short results.
            Rule::Moves { .. } if self.raw.number != SYS_getrandom && file(None) == FileKind::NonBlocking => other,
            Rule::Moves { size, veto } => transfer(size, veto),
            Rule::Messages(_) if file(Some(3)) == FileKind::NonBlocking => other,
            Rule::Messages(veto) => (Kind::Transfers { is_large: argument[2] as u32 > 1 }, Some(veto)),
            Rule::AioEvents if argument[1] > 1 => (Kind::Transfers { is_large: true }, Some(4)),
            Rule::AioEvents => (Kind::Waits(self.timeout(4, 0)), None),
            Rule::Uring => self.uring(),
            Rule::SetsSignals(veto) => (Kind::SetsSignals, veto),
        }
    }

    /// If it has submitted anything or has some completions, a stop ends its wait with success.
    fn uring(&self) -> (Kind, Option<usize>) {
        const WAITS: u64 = 1;
        const HAS_MASK_IN_STRUCT: u64 = 8;
        let [_, to_submit, to_complete, flags, pointer, _] = self.raw.arguments;
        let mask = match flags & HAS_MASK_IN_STRUCT {
            0 => Some(pointer),
            _ => words(self.tid, pointer, 1).map(|words| words[0]),
        };
        match (to_submit as u32, to_complete as u32) {
            _ if flags & WAITS == 0 => (Kind::Other, None),
            (_, 0) => (Kind::Other, None),
            // A signal mask of the call's own would undo one of the tracer's, so this kind is only made again.
            _ if mask != Some(0) => (Kind::Waits(Timeout::After { nanoseconds: u64::MAX, result: 0 }), None),
            (0, 1) => (Kind::Waits(Timeout::Unknown), None),
            _ => (Kind::Transfers { is_large: true }, Some(3)),
        }
    }

    fn timeout(&self, argument: usize, result: c_int) -> Timeout {
        let pointer = self.raw.arguments[argument];
        match (pointer != 0).then(|| words(self.tid, pointer, 2)) {
            None => Timeout::Never,
            Some(None) => Timeout::Unknown,
            Some(Some(time)) => Timeout::After {
                nanoseconds: time[0].saturating_mul(1_000_000_000).saturating_add(time[1]),
                result: result.into(),
            },
        }
    }

    /// What a transfer returns if it does everything. 0 if that can't be told.
    fn wanted(&self) -> u64 {
        match rule(self.raw.number) {
            Some(Rule::Read(size, _) | Rule::Write(size, _) | Rule::Moves { size, .. }) => self.size(size),
            Some(Rule::Messages(_)) => self.raw.arguments[2],
            Some(Rule::AioEvents) => self.raw.arguments[1],
            _ => 0,
        }
    }

    /// Memory that can't be read counts as a large transfer.
    fn size(&self, size: Size) -> u64 {
        let total = |list: u64, count: u64| {
            let pairs = words(self.tid, list, 2 * count.min(UIO_MAXIOV as u64) as usize)?;
            Some(pairs.into_iter().skip(1).step_by(2).fold(0, u64::saturating_add))
        };
        let [_, pointer, count, ..] = self.raw.arguments;
        let bytes = match size {
            Size::Argument(index) => Some(self.raw.arguments[index]),
            Size::Vector => total(pointer, count),
            Size::Message => words(self.tid, pointer.wrapping_add(16), 2).and_then(|list| total(list[0], list[1])),
        };
        bytes.unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    fn call(number: i64, [a, b, c, d]: [u64; 4]) -> Call {
        classify(std::process::id(), SystemCall { number, arguments: [a, b, c, d, 0, 0] }, false)
    }

    #[test]
    fn a_write_to_a_pipe_can_be_cut_short_only_beyond_its_atomic_size() {
        let (_reader, writer) = std::io::pipe().unwrap();
        let (fd, parts) = (writer.as_raw_fd() as u64, [0_u64, 4000, 0, 97]);
        assert_eq!(call(SYS_write, [fd, 0, 4096, 0]).kind, Kind::Restarts);
        let vector = call(SYS_writev, [fd, parts.as_ptr() as u64, 2, 0]);
        assert_eq!(vector.kind, Kind::Transfers { is_large: true });
        let outcomes = [4096, 4097, INTERRUPTED].map(|result| outcome(std::process::id(), &vector, result, false));
        assert_eq!(outcomes, [Outcome::Short, Outcome::Completed, Outcome::Interrupted]);
    }

    #[test]
    fn a_timeout_is_read_from_a_register_or_from_memory() {
        let time = [2_u64, 5];
        let after = |nanoseconds, result| Kind::Waits(Timeout::After { nanoseconds, result });
        assert_eq!(call(SYS_epoll_pwait, [0, 0, 1, 7]).kind, after(7_000_000, 0));
        assert_eq!(call(SYS_epoll_pwait, [0, 0, 1, u32::MAX.into()]).kind, Kind::Waits(Timeout::Never));
        assert_eq!(call(SYS_rt_sigtimedwait, [0, 0, time.as_ptr() as u64, 8]).kind, after(2_000_000_005, -11));
    }

    #[test]
    fn a_close_is_never_made_again() {
        assert_eq!(outcome(0, &call(SYS_close, [3, 0, 0, 0]), INTERRUPTED, false), Outcome::Completed);
    }
}
