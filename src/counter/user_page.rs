//! Reads a hardware counter without a system call, through the page that the kernel keeps for it.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::thread::ThreadId;

use memmap2::{MmapOptions, MmapRaw};

use super::{Descriptor, arch};
use crate::host;

const CAN_READ_COUNTER: u64 = 1 << 2;

/// The start of `perf_event_mmap_page`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Page {
    versions: [u32; 2],
    lock: u32,
    /// The hardware counter's number plus one, or 0 while the event isn't on one.
    index: u32,
    offset: i64,
    times: [u64; 2],
    capabilities: u64,
    width: u16,
}

pub(super) struct UserPage {
    map: MmapRaw,
    /// The counted thread. Any other thread would read the register of the wrong CPU.
    owner: ThreadId,
    /// The thread may move to another type of core between reading the page and reading the register.
    is_hybrid: bool,
}

thread_local! {
    static THIS_THREAD: ThreadId = std::thread::current().id();
}

impl UserPage {
    /// `counter` counts the calling thread.
    pub fn map(counter: &Descriptor, is_hybrid: bool) -> Option<Self> {
        let map = MmapOptions::new().len(host::page_bytes()).map_raw_read_only(counter.as_fd().as_raw_fd()).ok()?;
        Some(Self { map, owner: THIS_THREAD.try_with(|id| *id).ok()?, is_hybrid })
    }

    /// The sum of one counter's parts, of which one at most is on the hardware. `None` if it must be read by system calls.
    #[inline]
    pub fn sum(pages: &[Self]) -> Option<u64> {
        let (mut sum, mut is_running) = (0_u64, false);
        for page in pages {
            let (value, is_on_hardware) = page.read()?;
            (sum, is_running) = (sum.wrapping_add(value), is_running || is_on_hardware);
        }
        is_running.then_some(sum)
    }

    /// The count, and whether the event is on a hardware counter.
    #[inline]
    fn read(&self) -> Option<(u64, bool)> {
        THIS_THREAD.try_with(|id| *id == self.owner).ok()?.then_some(())?;
        let page = self.map.as_ptr().cast::<Page>();
        // SAFETY: the page is mapped for as long as `self`. The kernel changes it only while this
        // thread is interrupted, and then changes `lock`. It has allowed the register to be read.
        unsafe {
            loop {
                let lock = (&raw const (*page).lock).read_volatile();
                compiler_fence(SeqCst);
                let Page { index, offset, capabilities, width, .. } = page.read_volatile();
                let register = match index.checked_sub(1) {
                    None => 0,
                    Some(_) if capabilities & CAN_READ_COUNTER == 0 || !(1..=64).contains(&width) => return None,
                    Some(number) if self.is_hybrid && !arch::is_on_every_core(number) => return None,
                    Some(number) => {
                        let unused_bits = 64 - u32::from(width);
                        (arch::read_counter(number)? << unused_bits).cast_signed() >> unused_bits
                    }
                };
                compiler_fence(SeqCst);
                if (&raw const (*page).lock).read_volatile() == lock {
                    return Some((offset.wrapping_add(register).cast_unsigned(), index != 0));
                }
            }
        }
    }
}
