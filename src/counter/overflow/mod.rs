//! Overflow signals: the process-wide handler, and the table that tells it which counter fired.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use super::{Descriptor, Error, arch};

/// A counter reached its period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overflow {
    /// Which counter: its position in [`Counters::counters`](crate::Counters::counters).
    pub counter: usize,
    /// The instruction that was running. Hardware events land a few instructions late.
    pub address: u64,
}

const FREE: i32 = -1;
const CLAIMED: i32 = -2;

/// A fixed table of atomics, because a signal handler can neither lock nor follow freed memory.
struct Slot {
    fd: AtomicI32,
    counter: AtomicUsize,
    handler: AtomicPtr<()>,
}

static SLOTS: [Slot; 4096] = [const {
    Slot { fd: AtomicI32::new(FREE), counter: AtomicUsize::new(0), handler: AtomicPtr::new(std::ptr::null_mut()) }
}; 4096];

/// The start of a `siginfo_t` that a descriptor caused.
#[repr(C)]
struct PollInfo {
    signal: c_int,
    errno: c_int,
    code: c_int,
    band: libc::c_long,
    fd: c_int,
}

/// One counter's entry in the table.
pub(super) struct Route(&'static Slot);

impl Route {
    pub fn new(
        descriptor: &Descriptor,
        counter: usize,
        signal: i32,
        tid: u32,
        handler: fn(Overflow),
    ) -> Result<Self, Error> {
        install(signal)?;
        let slot = SLOTS.iter().find(|slot| slot.fd.compare_exchange(FREE, CLAIMED, SeqCst, SeqCst).is_ok());
        let route =
            Self(slot.ok_or_else(|| Error::Invalid(format!("at most {} counters can signal at once", SLOTS.len())))?);
        route.0.counter.store(counter, SeqCst);
        route.0.handler.store(handler as *mut (), SeqCst);
        route.0.fd.store(descriptor.as_fd().as_raw_fd(), SeqCst);
        descriptor.signal_overflows(signal, tid)?;
        Ok(route)
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.0.fd.store(FREE, SeqCst);
    }
}

fn install(signal: i32) -> Result<(), Error> {
    let own = dispatch as *const () as usize;
    let unusable = || {
        Error::Invalid(format!(
            "signal {signal} can't be used or already has a handler; choose a free real-time signal"
        ))
    };
    // SAFETY: an all-zero `sigaction` is valid, and `dispatch` has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &mut action) != 0
            || ![libc::SIG_DFL, libc::SIG_IGN, own].contains(&action.sa_sigaction)
        {
            return Err(unusable());
        }
        (action.sa_sigaction, action.sa_flags) = (own, libc::SA_SIGINFO | libc::SA_RESTART);
        if libc::sigaction(signal, &action, std::ptr::null_mut()) == 0 { Ok(()) } else { Err(unusable()) }
    }
}

extern "C" fn dispatch(_signal: c_int, info: *const PollInfo, context: *const c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t` and `ucontext_t`. A slot with a descriptor
    // holds a `fn(Overflow)`, whose owner promised that it may run here.
    unsafe {
        let (fd, is_from_descriptor) = ((*info).fd, (*info).code > 0 && (*info).fd >= 0);
        let Some(slot) = SLOTS.iter().find(|slot| is_from_descriptor && slot.fd.load(SeqCst) == fd) else { return };
        let (counter, handler) = (slot.counter.load(SeqCst), slot.handler.load(SeqCst));
        if slot.fd.load(SeqCst) == fd {
            let errno = *libc::__errno_location();
            std::mem::transmute::<*mut (), fn(Overflow)>(handler)(Overflow {
                counter,
                address: arch::interrupted_address(&*context.cast()),
            });
            *libc::__errno_location() = errno;
        }
    }
}
