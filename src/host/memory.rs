//! Another process's memory.

use std::io;
use std::os::unix::fs::FileExt;

/// As much of the range as is mapped from its start.
pub fn read_memory(tid: u32, address: u64, length: usize) -> Vec<u8> {
    // Not zeroed first: for a large stack that takes as long as the copy, and the thread is waiting.
    let mut bytes = Vec::<u8>::with_capacity(length);
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
    // SAFETY: the kernel writes at most `length` bytes to the vector's buffer, and says how many.
    unsafe {
        if let Ok(copied) = usize::try_from(libc::process_vm_readv(tid.cast_signed(), &local, 1, &remote, 1, 0)) {
            bytes.set_len(copied);
            return bytes;
        }
    }
    if matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EFAULT | libc::ESRCH)) {
        return Vec::new();
    }
    // Some sandboxes allow ptrace and not that call.
    bytes.resize(length, 0);
    let copied =
        std::fs::File::open(super::task_path(tid, "mem")).and_then(|memory| memory.read_at(&mut bytes, address));
    bytes.truncate(copied.unwrap_or(0));
    bytes
}

/// For its tracer, this can also write to code. That makes private copies of the pages, and leaves the file alone.
pub fn open_memory(tid: u32) -> io::Result<std::fs::File> {
    std::fs::File::options().read(true).write(true).open(super::task_path(tid, "mem"))
}

/// The most address space that the process may have.
pub fn address_space_limit(pid: u32) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the kernel writes one limit.
    unsafe { libc::prlimit(pid.cast_signed(), libc::RLIMIT_AS, std::ptr::null(), &raw mut limit) };
    limit.rlim_cur
}

/// An address in the C library's own data about the thread, which glibc keeps just above the thread's stack.
pub fn robust_list(tid: u32) -> Option<u64> {
    let (mut head, mut length) = (0_u64, 0_usize);
    // SAFETY: the kernel writes one pointer and one length.
    let result = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    (result == 0 && head != 0).then_some(head)
}

/// The file that a process has open, for reading and writing.
pub fn reopen_descriptor(pid: u32, descriptor: u64) -> io::Result<std::fs::File> {
    std::fs::File::options().read(true).write(true).open(super::task_path(pid, format_args!("fd/{descriptor}")))
}
