//! The system calls behind the log of marks.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::log::{Log, SEGMENT_BYTES};

const LARGEST_PAGE: usize = 65_536;

/// A log, mapped into this process. System V's shared memory needs no descriptor and no path, and can't be truncated.
pub struct Segment(NonNull<Log>);

// SAFETY: a log holds only atomics.
unsafe impl Send for Segment {}
// SAFETY: the same.
unsafe impl Sync for Segment {}

impl Segment {
    /// A log of zeros for this user and for `owner`, and its id. It goes away with the last process that has it mapped.
    pub fn create(owner: Option<u32>) -> io::Result<(Self, i32)> {
        // SAFETY: the arguments are integers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, SEGMENT_BYTES, 0o600) };
        if id < 0 {
            return Err(io::Error::last_os_error());
        }
        let segment = Self::attach(id);
        // SAFETY: the kernel reads one `shmid_ds`, and removal takes no argument.
        unsafe {
            if let Some((owner, mut status)) = owner.zip(status(id)) {
                status.shm_perm.uid = owner;
                libc::shmctl(id, libc::IPC_SET, &mut status);
            }
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
        }
        Ok((segment?, id))
    }

    pub fn attach(id: i32) -> io::Result<Self> {
        if status(id).is_some_and(|status| status.shm_segsz != SEGMENT_BYTES) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe { libc::shmat(id, ptr::null(), 0) };
        NonNull::new(address.cast()).filter(|_| address as isize != -1).map(Self).ok_or_else(io::Error::last_os_error)
    }

    /// The process that made a segment, if that is still there.
    pub fn creator(id: i32) -> Option<u32> {
        status(id).map(|status| status.shm_cpid.unsigned_abs())
    }

    /// Frees the entries' memory, which a process that was attached to would keep for good.
    pub fn discard_entries(&self) {
        // SAFETY: the range is within the segment, and zeros are valid for atomics.
        unsafe {
            libc::madvise(
                self.0.as_ptr().byte_add(LARGEST_PAGE).cast(),
                size_of::<Log>() - LARGEST_PAGE,
                libc::MADV_REMOVE,
            )
        };
    }
}

impl std::ops::Deref for Segment {
    type Target = Log;

    fn deref(&self) -> &Log {
        // SAFETY: the segment is large enough, stays mapped until it is dropped, and any bytes are valid for atomics.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: no reference to the log outlives `self`.
        unsafe { libc::shmdt(self.0.as_ptr().cast()) };
    }
}

fn status(id: i32) -> Option<libc::shmid_ds> {
    // SAFETY: the kernel fills in one `shmid_ds`, for which zeros are valid.
    unsafe {
        let mut status = std::mem::zeroed();
        (libc::shmctl(id, libc::IPC_STAT, &mut status) == 0).then_some(status)
    }
}

/// Maps all of the log's pages without a page fault. Says whether the kernel could, which takes Linux 5.14.
pub fn populate(log: &Log) -> bool {
    // SAFETY: it changes no byte.
    unsafe { libc::madvise(ptr::from_ref(log).cast_mut().cast(), size_of::<Log>(), libc::MADV_POPULATE_WRITE) == 0 }
}

/// A word that is zero now, and again in each forked child.
pub fn word_that_fork_clears() -> Option<&'static AtomicU32> {
    let (rights, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, aligned and never unmapped.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), LARGEST_PAGE, rights, flags, -1, 0);
        (page != libc::MAP_FAILED).then(|| {
            libc::madvise(page, LARGEST_PAGE, libc::MADV_WIPEONFORK);
            AtomicU32::from_ptr(page.cast())
        })
    }
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the word is valid, and is only used as an address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Sleeps while the word has this value, until a [`wake`] or a signal.
pub fn times_out(word: &AtomicU32, value: u32, limit: Duration) -> bool {
    let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: the kernel only reads the word and the limit.
    let status = unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &limit) };
    status != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ETIMEDOUT)
}

pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn thread_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn user_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { libc::geteuid() }
}

/// A mark may stand between a call and the reading of its error.
pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the address is that of this thread's own errno.
    let saved = unsafe { *libc::__errno_location() };
    work();
    // SAFETY: the same.
    unsafe { *libc::__errno_location() = saved };
}
