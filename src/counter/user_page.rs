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
    /// Enabled and running, as of its last turn on the hardware.
    times: [u64; 2],
    capabilities: u64,
    width: u16,
}

pub(super) struct Value {
    pub count: u64,
    is_on_hardware: bool,
    /// It has counted whenever it was enabled, and so needs no scaling.
    pub is_whole: bool,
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
    pub fn sum(pages: &[Self]) -> Option<Value> {
        let mut sum = Value { count: 0, is_on_hardware: false, is_whole: pages.len() == 1 };
        for page in pages {
            let part = page.read()?;
            sum.count = sum.count.wrapping_add(part.count);
            sum.is_on_hardware |= part.is_on_hardware;
            sum.is_whole &= part.is_whole;
        }
        sum.is_on_hardware.then_some(sum)
    }

    #[inline]
    fn read(&self) -> Option<Value> {
        THIS_THREAD.try_with(|id| *id == self.owner).ok()?.then_some(())?;
        let page = self.map.as_ptr().cast::<Page>();
        // SAFETY: the page is mapped for as long as `self`. The kernel changes it only while this
        // thread is interrupted, and then changes `lock`. It has allowed the register to be read.
        unsafe {
            loop {
                let lock = (&raw const (*page).lock).read_volatile();
                compiler_fence(SeqCst);
                let Page { index, offset, times, capabilities, width, .. } = page.read_volatile();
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
                    let count = offset.wrapping_add(register).cast_unsigned();
                    return Some(Value { count, is_on_hardware: index != 0, is_whole: times[0] == times[1] });
                }
            }
        }
    }
}
