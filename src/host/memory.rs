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

/// An address in the C library's own data about the thread, which glibc keeps just above the thread's stack.
pub fn robust_list(tid: u32) -> Option<u64> {
    let (mut head, mut length) = (0_u64, 0_usize);
    // SAFETY: the kernel writes one pointer and one length.
    let result = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    (result == 0 && head != 0).then_some(head)
}
