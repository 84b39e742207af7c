//! The allocator: huge pages for large tables, and a message where Rust's runtime would abort for lack of memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

/// With small pages, the page faults take longer than filling the block.
const SMALLEST_ON_HUGE_PAGES: usize = 4 << 20;
const SMALLEST_PAGE: usize = 4 << 10;

static EXIT_CODE: AtomicU8 = AtomicU8::new(super::ERROR);

/// `exit_code` is that of the command's own failures.
pub fn prepare(exit_code: u8) {
    EXIT_CODE.store(exit_code, Relaxed);
    #[cfg(target_env = "gnu")]
    // SAFETY: the arguments are integers.
    unsafe {
        // Otherwise the memory of each batch of stacks goes back to the kernel, and is faulted in again.
        libc::mallopt(libc::M_TRIM_THRESHOLD, SMALLEST_ON_HUGE_PAGES as i32);
        libc::mallopt(libc::M_MMAP_THRESHOLD, SMALLEST_ON_HUGE_PAGES as i32);
        if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(limit, _)| limit != RLIM_INFINITY) {
            // A heap of its own takes 64 MiB of address space for each thread.
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// The system's allocator, except that a failure ends pmcprof with a message. A target runs on.
pub struct Allocator;

fn checked(memory: *mut u8, size: usize) -> *mut u8 {
    const MESSAGE: &str = "pmcprof: out of memory; raise `ulimit -v`, or the container's limit\n";
    if memory.is_null() {
        // SAFETY: the message is as long as stated. Neither call allocates.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(EXIT_CODE.load(Relaxed).into());
        }
    }
    if size >= SMALLEST_ON_HUGE_PAGES {
        // Advice for only a part would split the block's mapping, and then it couldn't grow without being copied.
        let before = memory.addr() % SMALLEST_PAGE;
        // SAFETY: this advice leaves the content of the pages as it is. Where pages are larger, it may just fail.
        unsafe { libc::madvise(memory.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    memory
}

// SAFETY: each method only passes its caller's promises on to the system's allocator.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.realloc(memory, layout, size) }, size)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}
