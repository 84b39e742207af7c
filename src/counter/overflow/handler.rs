//! The process-wide signal handler, and the table in which it looks a signal's tag up.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use super::Overflow;
use crate::counter::{Error, arch};

const FREE: i32 = -1;

struct Slot {
    tag: AtomicI32,
    counter: AtomicUsize,
    handler: AtomicPtr<()>,
}

/// A fixed table of atomics, because a signal handler can neither lock nor follow freed memory.
/// Only the holder of the registry's lock writes to it.
static SLOTS: [Slot; 4096] = [const {
    Slot { tag: AtomicI32::new(FREE), counter: AtomicUsize::new(0), handler: AtomicPtr::new(std::ptr::null_mut()) }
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

fn slot_of(tag: i32) -> Option<&'static Slot> {
    SLOTS.iter().find(|slot| slot.tag.load(SeqCst) == tag)
}

pub fn add(tag: i32, counter: usize, handler: fn(Overflow)) -> Result<(), Error> {
    let slot =
        slot_of(FREE).ok_or_else(|| Error::Invalid(format!("at most {} counters can signal at once", SLOTS.len())))?;
    slot.counter.store(counter, SeqCst);
    slot.handler.store(handler as *mut (), SeqCst);
    slot.tag.store(tag, SeqCst);
    Ok(())
}

pub fn remove(tag: i32) {
    if let Some(slot) = slot_of(tag) {
        slot.tag.store(FREE, SeqCst);
    }
}

/// The handler, as `sigaction` takes it with `SA_SIGINFO`.
pub fn address() -> libc::sighandler_t {
    dispatch as *const () as usize
}

extern "C" fn dispatch(_signal: c_int, info: *const PollInfo, context: *const c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t` and `ucontext_t`. A slot with a tag holds a
    // `fn(Overflow)`, whose owner promised that it may run here.
    unsafe {
        let (tag, is_from_descriptor) = ((*info).fd, (*info).code > 0 && (*info).fd >= 0);
        let Some(slot) = slot_of(tag).filter(|_| is_from_descriptor) else { return };
        let (counter, handler) = (slot.counter.load(SeqCst), slot.handler.load(SeqCst));
        // Another thread may have given the slot to a new counter between those loads.
        if slot.tag.load(SeqCst) == tag {
            let errno = *libc::__errno_location();
            std::mem::transmute::<*mut (), fn(Overflow)>(handler)(Overflow {
                counter,
                address: arch::interrupted_address(&*context.cast()),
            });
            *libc::__errno_location() = errno;
        }
    }
}
