//! Running out of memory, which Rust's runtime would report by aborting.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

static EXIT_CODE: AtomicU8 = AtomicU8::new(super::ERROR);

/// `exit_code` is that of the command's own failures.
pub fn prepare(exit_code: u8) {
    EXIT_CODE.store(exit_code, Relaxed);
    if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit != RLIM_INFINITY) {
        // A heap of its own takes 64 MiB of address space for each thread.
        #[cfg(target_env = "gnu")]
        // SAFETY: the arguments are integers.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// The system's allocator, except that a failure ends pmcprof with a message. A target runs on.
pub struct Allocator;

fn checked(memory: *mut u8) -> *mut u8 {
    const MESSAGE: &str = "pmcprof: out of memory; raise `ulimit -v`, or the container's limit\n";
    if memory.is_null() {
        // SAFETY: the message is as long as stated. Neither call allocates.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(EXIT_CODE.load(Relaxed).into());
        }
    }
    memory
}

// SAFETY: each method only passes its caller's promises on to the system's allocator.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}
