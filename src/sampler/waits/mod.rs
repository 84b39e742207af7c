//! What a blocked thread waits for, as far as its system call tells. The tracer and the watcher of `--wall` share this.

mod objects;
mod owners;

use libc::*;

use self::objects::Objects;
use self::owners::Owners;
use super::stream::{Futex, Record, Task, Wait};
use crate::host::{self, BlockedCall};
use crate::profile::waits::WaitKind;

/// The libc crate lacks this for some CPUs.
const FUTEX_LOCK_PI2: c_int = 13;

#[derive(Default)]
pub struct Waits {
    objects: Objects,
    owners: Owners,
}

/// The futex that a call wakes the waiters of.
pub fn woken_futex(number: i64, address: u64, operation: u64) -> Option<u64> {
    let wakes = [FUTEX_WAKE, FUTEX_WAKE_BITSET].contains(&(operation as c_int & FUTEX_CMD_MASK));
    (number == SYS_futex && wakes).then_some(address)
}

impl Waits {
    /// Call this for each wait that is sampled. `is_uninterruptible` is the thread's state.
    pub fn describe(&mut self, task: Task, call: &BlockedCall, is_uninterruptible: bool) -> Wait {
        // 32-bit programs number their calls differently.
        let is_known = call.number < 0 || call.stack_pointer >= 1 << 32;
        let wait = if is_known { self.of_call(task, call, is_uninterruptible) } else { Default::default() };
        match wait.futex {
            Some(Futex { address, may_have_owner: true }) => self.owners.add(task, address),
            _ => self.owners.remove(task.tid),
        }
        wait
    }

    /// The thread's last described wait is over.
    pub fn end(&mut self, tid: u32) {
        self.owners.remove(tid);
    }

    /// Reads who owns the locks that threads wait for. Call it at each tick, and before a wait's sample is sent.
    pub fn read_owners(&mut self, records: &mut Vec<Record>) {
        self.owners.read(records);
    }

    #[allow(non_upper_case_globals)]
    fn of_call(&mut self, task: Task, call: &BlockedCall, is_uninterruptible: bool) -> Wait {
        let [first, second, third, ..] = call.arguments;
        let plain = |kind| Wait { kind, ..Wait::default() };
        let named = |kind, object: &str| Wait { kind, object: Some(object.into()), futex: None };
        let mut file = |fd: u64| self.objects.of(task.tid, fd as c_int);
        match call.number {
            SYS_futex => futex(task, first, second as c_int, third as u32),
            SYS_nanosleep | SYS_clock_nanosleep => plain(WaitKind::Sleep),
            SYS_rt_sigsuspend | SYS_rt_sigtimedwait => named(WaitKind::Other, "a signal"),
            SYS_wait4 | SYS_waitid => plain(WaitKind::Child),
            SYS_clone | SYS_clone3 if is_uninterruptible => plain(WaitKind::Child),
            SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_pselect6 | SYS_io_uring_enter => plain(WaitKind::Poll),
            SYS_ppoll => self.poll(task, first, second),
            SYS_flock | SYS_fcntl => Wait { kind: WaitKind::Lock, ..file(first) },
            SYS_mq_timedsend | SYS_mq_timedreceive => named(WaitKind::Pipe, "a message queue"),
            SYS_io_getevents | SYS_sync | SYS_msync => plain(WaitKind::Disk),
            SYS_read | SYS_pread64 | SYS_readv | SYS_preadv | SYS_preadv2 | SYS_getdents64 => file(first),
            SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_pwritev2 | SYS_vmsplice => file(first),
            SYS_fsync | SYS_fdatasync | SYS_syncfs | SYS_fallocate | SYS_ftruncate | SYS_ioctl => file(first),
            SYS_accept | SYS_accept4 | SYS_connect => file(first),
            SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => file(first),
            // Only a disk is waited for uninterruptibly, whichever end it is.
            SYS_sendfile | SYS_splice | SYS_tee | SYS_copy_file_range => {
                let other = if [SYS_sendfile, SYS_tee].contains(&call.number) { second } else { third };
                let ends = [file(first), file(other)];
                let fitting = ends.iter().find(|end| (end.kind == WaitKind::Disk) == is_uninterruptible);
                fitting.cloned().unwrap_or_default()
            }
            // These wait for the lock of the address space.
            SYS_mmap | SYS_munmap | SYS_mprotect | SYS_madvise | SYS_mremap | SYS_brk => {
                named(WaitKind::Other, "the memory map")
            }
            #[cfg(not(target_arch = "aarch64"))]
            SYS_poll => self.poll(task, first, second),
            #[cfg(not(target_arch = "aarch64"))]
            SYS_epoll_wait | SYS_select => plain(WaitKind::Poll),
            #[cfg(not(target_arch = "aarch64"))]
            SYS_pause => named(WaitKind::Other, "a signal"),
            #[cfg(not(target_arch = "aarch64"))]
            SYS_vfork => plain(WaitKind::Child),
            #[cfg(not(target_arch = "powerpc64"))]
            SYS_semop | SYS_semtimedop => named(WaitKind::Lock, "a semaphore"),
            #[cfg(not(target_arch = "powerpc64"))]
            SYS_msgrcv | SYS_msgsnd => named(WaitKind::Pipe, "a message queue"),
            #[cfg(target_arch = "powerpc64")]
            SYS_recv | SYS_send => file(first),
            ..0 if is_uninterruptible => named(WaitKind::Disk, "a page fault"),
            _ if is_uninterruptible => plain(WaitKind::Disk),
            _ => plain(WaitKind::Other),
        }
    }

    /// Has an object if only one descriptor is polled.
    fn poll(&mut self, task: Task, list: u64, count: u64) -> Wait {
        let only = (count == 1).then(|| host::read_memory(task.tid, list, 4).try_into().ok()).flatten();
        let wait = only.map(|fd| self.objects.of(task.tid, c_int::from_ne_bytes(fd)));
        Wait { kind: WaitKind::Poll, ..wait.unwrap_or_default() }
    }
}

/// Most futexes are told apart only later, by the names in the stack. These rules need no names.
fn futex(task: Task, address: u64, operation: c_int, value: u32) -> Wait {
    const HAS_WAITERS: u32 = 1 << 31;
    let command = operation & FUTEX_CMD_MASK;
    let is_shared = operation & FUTEX_PRIVATE_FLAG == 0;
    let kind = match command {
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => WaitKind::Lock,
        // The kernel clears a word that holds the thread's id when the thread ends.
        _ if is_shared && value > 3 && value != task.tid && host::process_of(value) == Some(task.pid) => WaitKind::Join,
        _ => WaitKind::Other,
    };
    let is_robust = command == FUTEX_WAIT && value & HAS_WAITERS != 0 && value != u32::MAX;
    let may_have_owner = kind == WaitKind::Lock || is_robust || [2, 3].contains(&value);
    Wait { kind, object: None, futex: Some(Futex { address, may_have_owner }) }
}
