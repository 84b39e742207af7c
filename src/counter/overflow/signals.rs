//! The system calls that take a signal over, give it back, and look at its queue.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use super::handler;
use crate::counter::Error;

/// A handler that returns from a real fault meets it again. And for each of these, the kernel's
/// `siginfo_t` has its own meaning, in which no counter can be named.
const RESERVED: [i32; 7] =
    [libc::SIGILL, libc::SIGTRAP, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV, libc::SIGSYS, libc::SIGCHLD];

/// What a signal does when it arrives.
#[derive(Clone, Copy)]
pub struct Action(libc::sigaction);

impl Action {
    fn new(handler: libc::sighandler_t, flags: i32) -> Self {
        // SAFETY: an all-zero `sigaction` is valid.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        Self(action)
    }

    /// Go and other runtimes with small stacks need `SA_ONSTACK` on every handler in the process.
    pub fn ours() -> Self {
        Self::new(handler::address(), libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK)
    }

    pub fn is_ours(&self) -> bool {
        self.0.sa_sigaction == handler::address()
    }
}

/// Gives the signal's action, and sets a new one if there is one. `None` if the signal can't be handled.
fn exchange(signal: i32, new: Option<&Action>) -> Option<Action> {
    let mut old = Action::new(libc::SIG_DFL, 0);
    // SAFETY: both pointers are valid or null. An `Action` holds our handler, no handler, or what the program had set.
    let status = unsafe { libc::sigaction(signal, new.map_or(std::ptr::null(), |new| &new.0), &mut old.0) };
    (status == 0).then_some(old)
}

/// Installs our handler, unless the program has one. Gives the action that it replaced.
pub fn take_over(signal: i32) -> Result<Action, Error> {
    let refusal =
        |why| Error::Invalid(format!("signal {signal} {why}; choose a free real-time signal, such as SIGRTMIN"));
    if RESERVED.contains(&signal) {
        return Err(refusal("is the kernel's way to report a fault, a trap or a child's end"));
    }
    let is_free = |action: &Action| action.is_ours() || [libc::SIG_DFL, libc::SIG_IGN].contains(&action.0.sa_sigaction);
    let replaced = exchange(signal, None).filter(is_free).and_then(|_| exchange(signal, Some(&Action::ours())));
    replaced.ok_or_else(|| refusal("can't be used or already has a handler"))
}

/// Empties every thread's queue of `signal`, and then sets `next`. If the program has replaced our
/// handler, the signal is the program's, and nothing changes.
pub fn discard_queued(signal: i32, next: &Action) {
    // Ignoring a signal discards it even where it is blocked.
    if exchange(signal, None).is_some_and(|action| action.is_ours())
        && let Some(replaced) = exchange(signal, Some(&Action::new(libc::SIG_IGN, 0)))
    {
        // Another thread of the program may set its own action at any point, and that one stays.
        let interim = exchange(signal, Some(if replaced.is_ours() { next } else { &replaced }));
        if let Some(programs) = interim.filter(|interim| interim.0.sa_sigaction != libc::SIG_IGN) {
            exchange(signal, Some(&programs));
        }
    }
}

/// Whether `signal` is queued for a thread of this process. Also true if that can't be told.
pub fn may_be_queued(signal: i32, tid: u32) -> bool {
    if tid == current_thread() {
        // SAFETY: an all-zero `sigset_t` is valid, and the calls touch only that local.
        return unsafe {
            let mut pending = std::mem::zeroed();
            libc::sigpending(&mut pending) != 0 || libc::sigismember(&pending, signal) != 0
        };
    }
    let status = match std::fs::read(crate::host::task_path("self", format_args!("task/{tid}/status"))) {
        Ok(status) => String::from_utf8_lossy(&status).into_owned(),
        Err(error) => return error.kind() != io::ErrorKind::NotFound,
    };
    let pending = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigPnd:")?.trim(), 16).ok());
    pending.is_none_or(|pending| pending >> (signal - 1) & 1 != 0)
}

pub fn current_thread() -> u32 {
    // SAFETY: gettid takes no arguments and can't fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// A duplicate with the first free number from `lowest` on. `None` if `ulimit -n` allows none.
pub fn duplicate(fd: BorrowedFd<'_>, lowest: i32) -> Option<OwnedFd> {
    // SAFETY: the arguments are integers, and the new descriptor has no other owner.
    unsafe {
        let duplicate = libc::fcntl(fd.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest);
        (duplicate >= 0).then(|| OwnedFd::from_raw_fd(duplicate))
    }
}

/// Turns a counter's signals on. The kernel tags them with this descriptor's number, even after it is closed.
pub fn signal_as(duplicate: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the arguments are integers.
    let status = unsafe { libc::fcntl(duplicate.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Has every `fork` call `before`, and then one of the others in each process.
pub fn around_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: all are safe functions.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
