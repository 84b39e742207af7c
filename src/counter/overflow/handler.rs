//! The process-wide signal handler, and the table in which it looks a signal's tag up.

use std::ffi::{c_int, c_void};
use std::panic::RefUnwindSafe;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use super::Overflow;
use crate::counter::{Error, arch};

const FREE: i32 = -1;

pub type Closure = Arc<dyn Fn(Overflow) + Send + Sync + RefUnwindSafe>;

#[derive(Clone)]
pub enum Handler {
    Function(fn(Overflow)),
    /// Its counter is dropped only once no thread is in it, since that frees its state.
    Closure(Closure),
}

impl std::fmt::Debug for Handler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Handler")
    }
}

struct Slot {
    tag: AtomicI32,
    counter: AtomicUsize,
    /// One of these two is null.
    function: AtomicPtr<()>,
    closure: AtomicPtr<Closure>,
    /// How many threads may be using `closure`.
    users: AtomicUsize,
}

/// A fixed table of atomics, because a signal handler can neither lock nor follow freed memory.
/// Only the holder of the registry's lock writes to it.
static SLOTS: [Slot; 4096] = [const {
    Slot {
        tag: AtomicI32::new(FREE),
        counter: AtomicUsize::new(0),
        function: AtomicPtr::new(null_mut()),
        closure: AtomicPtr::new(null_mut()),
        users: AtomicUsize::new(0),
    }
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

pub fn add(tag: i32, counter: usize, handler: Handler) -> Result<(), Error> {
    let slot =
        slot_of(FREE).ok_or_else(|| Error::Invalid(format!("at most {} counters can signal at once", SLOTS.len())))?;
    slot.counter.store(counter, SeqCst);
    match handler {
        Handler::Function(function) => slot.function.store(function as *mut (), SeqCst),
        Handler::Closure(closure) => slot.closure.store(Box::into_raw(Box::new(closure)), SeqCst),
    }
    slot.tag.store(tag, SeqCst);
    Ok(())
}

pub fn remove(tag: i32) {
    let Some(slot) = slot_of(tag) else { return };
    slot.tag.store(FREE, SeqCst);
    slot.function.store(null_mut(), SeqCst);
    let closure = slot.closure.swap(null_mut(), SeqCst);
    if !closure.is_null() {
        while slot.users.load(SeqCst) > 0 {
            std::thread::sleep(std::time::Duration::from_micros(50));
        }
        // SAFETY: `add` made the box, and no thread has the pointer any more.
        drop(unsafe { Box::from_raw(closure) });
    }
}

/// For the child of a fork, which has none of the threads that were in a handler.
pub fn forget_users() {
    SLOTS.iter().filter(|slot| slot.users.load(SeqCst) > 0).for_each(|slot| slot.users.store(0, SeqCst));
}

/// The handler, as `sigaction` takes it with `SA_SIGINFO`.
pub fn address() -> libc::sighandler_t {
    dispatch as *const () as usize
}

extern "C" fn dispatch(_signal: c_int, info: *const PollInfo, context: *const c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t` and `ucontext_t`. A slot with a tag holds a handler whose owner
    // promised that it may run here, and `remove` frees no closure that has users.
    unsafe {
        let (tag, is_from_descriptor) = ((*info).fd, (*info).code > 0 && (*info).fd >= 0);
        let Some(slot) = slot_of(tag).filter(|_| is_from_descriptor) else { return };
        let overflow =
            Overflow { counter: slot.counter.load(SeqCst), address: arch::interrupted_address(&*context.cast()) };
        let (errno, function) = (*libc::__errno_location(), slot.function.load(SeqCst));
        // Another thread may have given the slot to a new counter between the loads.
        let is_current = || slot.tag.load(SeqCst) == tag;
        if function.is_null() {
            slot.users.fetch_add(1, SeqCst);
            if let Some(closure) = slot.closure.load(SeqCst).as_ref().filter(|_| is_current()) {
                closure(overflow);
            }
            // A fork inside the closure has reset the number.
            let _ = slot.users.fetch_update(SeqCst, SeqCst, |users| users.checked_sub(1));
        } else if is_current() {
            std::mem::transmute::<*mut (), fn(Overflow)>(function)(overflow);
        }
        *libc::__errno_location() = errno;
    }
}
