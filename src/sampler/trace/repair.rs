//! Puts right a system call that a stop broke, so that the target never learns of the stop.
//!
//! The kernel restarts most calls by itself. The others return EINTR or a short count, and are
//! made again from where they left off. The thread is followed until the call returns, and isn't
//! stopped again meanwhile.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use super::ptrace::{self, signal_bit};
use super::{memory, wait};
use crate::sampler::arch::{Context, SystemCall};

const INTERRUPTED: i64 = -(libc::EINTR as i64);
const RESTART_CODES: std::ops::RangeInclusive<i64> = -516..=SystemCall::RESTARTED;
/// Linux moves no more than this in one call.
const LARGEST_TRANSFER: u64 = 0x7fff_f000;
const MEMORY_DEVICES: u32 = 1;
/// The i386 numbers of close and sigreturn, which must never be made again.
const ONCE_ONLY_32_BIT: [i64; 3] = [6, 119, 173];
/// A call may have reasons of its own to be interrupted every time.
const MOST_RETRIES: u32 = 1000;

pub struct Repair {
    /// The registers as the broken call left them.
    broken: Context,
    call: SystemCall,
    /// What is still to be done of a transfer, the call in progress first. Empty for a plain restart.
    remaining: Vec<Piece>,
    transferred: i64,
    /// When the call times out, if that is known.
    deadline: Option<Instant>,
    retries: u32,
    has_entered: bool,
    /// The thread's own mask, while an ignored signal is held off.
    mask: Option<u64>,
}

struct Piece {
    call: SystemCall,
    length: u64,
}

pub fn was_waiting(call: &SystemCall) -> bool {
    call.result == INTERRUPTED || RESTART_CODES.contains(&call.result)
}

impl Repair {
    /// `None` if nothing is broken. `waited` is how long the call is known to have been waiting.
    pub fn begin(tid: u32, broken: Context, waited: impl FnOnce() -> Duration) -> Option<Self> {
        let call = broken.system_call()?;
        let is_native = !broken.is_32_bit();
        let mut repair = Self {
            broken,
            call,
            remaining: Vec::new(),
            transferred: 0,
            deadline: None,
            retries: 0,
            has_entered: false,
            mask: None,
        };
        match call.result {
            INTERRUPTED
                if is_native && call.number == libc::SYS_close
                    || !is_native && ONCE_ONLY_32_BIT.contains(&call.number) =>
            {
                return None;
            }
            INTERRUPTED | SystemCall::ALWAYS_RESTARTED => {
                let timeout = wait::timeout(call.number, &call.arguments).filter(|_| is_native);
                repair.deadline =
                    timeout.map(|timeout| timeout.saturating_sub(waited())).map(|left| Instant::now() + left);
            }
            1.. if is_native => {
                repair.remaining = rest_of_transfer(tid, &call).filter(|pieces| !pieces.is_empty())?;
                repair.transferred = call.result;
            }
            _ => return None,
        }
        repair.make_call(tid)
    }

    fn make_call(self, tid: u32) -> Option<Self> {
        let mut call = self.remaining.first().map_or(self.call, |piece| piece.call);
        if let Some(deadline) = self.deadline {
            call.arguments[3] =
                deadline.saturating_duration_since(Instant::now()).as_nanos().div_ceil(1_000_000) as u64;
        }
        self.broken.making(&call).write(tid).ok().map(|()| self)
    }

    /// Keeps a signal that the thread ignores from breaking the call again. Untraced, the kernel
    /// would have dropped it.
    pub fn hold_off(&mut self, tid: u32, signal: i32) {
        if let Ok(mask) = ptrace::signal_mask(tid) {
            self.mask.get_or_insert(mask);
            ptrace::set_signal_mask(tid, mask | signal_bit(signal));
        }
    }

    /// Whether the registers would mislead the thread if its tracer went away now.
    pub fn needs_tracer(&self) -> bool {
        self.transferred != 0
    }

    /// Gives the thread its broken call back, because a handler is about to run and would have broken it too.
    pub fn abandon(self, tid: u32) {
        let result = if self.transferred == 0 { self.broken } else { self.broken.returning(self.transferred) };
        self.restore(tid, result);
    }

    pub fn has_entered(&self) -> bool {
        self.has_entered
    }

    /// Handles the entry to or the return from a call. `None` once the repair is over.
    pub fn advance(mut self, tid: u32) -> Option<Self> {
        self.has_entered = !self.has_entered;
        if self.has_entered {
            return Some(self);
        }
        let returned = Context::read(tid).ok()?.system_call()?;
        let is_transfer = !self.remaining.is_empty();
        // Another thread may take the signal that broke it again, and then no stop would follow this one.
        if self.retries < MOST_RETRIES && (returned.result == INTERRUPTED || is_transfer && was_waiting(&returned)) {
            self.retries += 1;
            return self.make_call(tid);
        }
        if is_transfer && returned.result > 0 {
            self.transferred += returned.result;
            if returned.result.cast_unsigned() != self.remaining.remove(0).length {
                let so_far = SystemCall { result: self.transferred, ..self.call };
                self.remaining = rest_of_transfer(tid, &so_far).unwrap_or_default();
            }
            if !self.remaining.is_empty() {
                return self.make_call(tid);
            }
        }
        let context = self.broken.returning(if is_transfer { self.transferred } else { returned.result });
        self.restore(tid, context);
        None
    }

    fn restore(self, tid: u32, context: Context) {
        let _ = context.write(tid);
        self.mask.into_iter().for_each(|mask| ptrace::set_signal_mask(tid, mask));
    }
}

/// The calls that finish a transfer which only a signal can have cut short. A read from a pipe or
/// a socket is short by nature, and a regular file ignores signals.
fn rest_of_transfer(tid: u32, call: &SystemCall) -> Option<Vec<Piece>> {
    use libc::{
        SYS_getrandom, SYS_pread64, SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_sendfile, SYS_sendmsg,
        SYS_sendto, SYS_write, SYS_writev,
    };
    let [fd, address, length, flags, ..] = call.arguments;
    let done = call.result.cast_unsigned();
    let piece = |number, arguments, length| Piece { call: SystemCall { number, arguments, result: 0 }, length };
    let file = || std::fs::metadata(format!("/proc/{tid}/fd/{}", fd as i32)).ok();
    let is_stream = || file().is_some_and(|file| !file.is_file() && !file.file_type().is_block_device());
    let is_generator =
        || file().is_some_and(|file| file.file_type().is_char_device() && libc::major(file.rdev()) == MEMORY_DEVICES);
    let waits_for_all =
        |flags: u64| flags as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK | libc::MSG_DONTWAIT) == libc::MSG_WAITALL;
    let listed =
        |list: u64, count: u64| Some(memory::words(tid, list, 2 * count.min(1024) as usize)?.as_chunks().0.to_vec());
    let in_message = || memory::words(tid, address.wrapping_add(16), 2).and_then(|header| listed(header[0], header[1]));

    // POWER has calls of its own for those without an address.
    #[cfg_attr(not(target_arch = "powerpc64"), allow(clippy::match_single_binding))]
    let number = match call.number {
        #[cfg(target_arch = "powerpc64")]
        libc::SYS_send => SYS_sendto,
        #[cfg(target_arch = "powerpc64")]
        libc::SYS_recv => SYS_recvfrom,
        number => number,
    };
    let (number, flags, buffers) = match number {
        _ if done >= LARGEST_TRANSFER => return None,
        number if number == SYS_getrandom && done < address => {
            return Some(vec![piece(number, [fd.wrapping_add(done), address - done, length, 0, 0, 0], address - done)]);
        }
        number if number == SYS_sendfile && done < flags && is_stream() => {
            return Some(vec![piece(number, [fd, address, length, flags - done, 0, 0], flags - done)]);
        }
        number if (number == SYS_read || number == SYS_pread64) && done < length && is_generator() => {
            (SYS_read, 0, vec![[address, length]])
        }
        number if number == SYS_readv && is_generator() => (SYS_read, 0, listed(address, length)?),
        number if number == SYS_write && done < length && is_stream() => (SYS_write, 0, vec![[address, length]]),
        number if number == SYS_writev && is_stream() => (SYS_write, 0, listed(address, length)?),
        number if number == SYS_sendto => (SYS_sendto, flags, vec![[address, length]]),
        number if number == SYS_sendmsg => (SYS_sendto, length, in_message()?),
        number if number == SYS_recvfrom && waits_for_all(flags) && is_stream_socket(tid, fd) => {
            (SYS_recvfrom, flags, vec![[address, length]])
        }
        number if number == SYS_recvmsg && waits_for_all(length) && is_stream_socket(tid, fd) => {
            (SYS_recvfrom, length, in_message()?)
        }
        _ => return None,
    };
    let mut skipped = done;
    let unfinished = buffers.into_iter().filter_map(|[address, length]: [u64; 2]| {
        let skip = skipped.min(length);
        skipped -= skip;
        (skip < length)
            .then(|| piece(number, [fd, address.wrapping_add(skip), length - skip, flags, 0, 0], length - skip))
    });
    Some(unfinished.collect())
}

/// A short datagram is whole, and reading on would join the next one to it.
fn is_stream_socket(tid: u32, fd: u64) -> bool {
    let Ok(path) = std::ffi::CString::new(format!("/proc/{tid}/fd/{}", fd as i32)) else { return false };
    let mut protocol = [0_u8; 32];
    // SAFETY: both names are C strings, and the buffer is as long as stated.
    unsafe {
        libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), protocol.as_mut_ptr().cast(), protocol.len())
    };
    protocol.starts_with(b"TCP") || protocol.starts_with(b"UNIX-STREAM")
}
