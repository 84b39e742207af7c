//! The threads that a recording runs on.

mod numa_pool;

use std::io;
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};

pub use numa_pool::NumaPool;

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot start a thread, for lack of memory or of processes; raise `ulimit -v` or `ulimit -u`, or the container's limits"
)]
pub struct NoThread(#[from] io::Error);

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, NoThread> {
    Ok(Builder::new().name(name.into()).spawn(with_priority(work))?)
}

pub fn spawn_scoped<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, NoThread> {
    Ok(Builder::new().name(name.into()).spawn_scoped(scope, with_priority(work))?)
}

/// Puts the thread ahead of the target's, where that is allowed. With more busy threads than
/// CPUs, its fair share may be too small to keep up with their samples.
fn with_priority<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    const NICENESS: i32 = -10;
    || {
        // SAFETY: the arguments are integers. On Linux, 0 is the calling thread alone.
        unsafe {
            if libc::getpriority(libc::PRIO_PROCESS, 0) == 0 {
                libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS);
            }
        }
        work()
    }
}

/// Has the calling thread wake on time, even on a CPU that the target is using. Otherwise it would mostly get its turn
/// when the target blocks, and see little else. From Linux 6.12 on, a thread with a shorter time slice goes first.
pub fn be_punctual() {
    const SLICE_NS: u64 = 100_000;
    const SLACK_NS: libc::c_ulong = 1000;
    // SAFETY: the kernel fills in and reads an attribute of the stated size, for which zeros are valid.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, SLACK_NS);
        let mut attribute: libc::sched_attr = std::mem::zeroed();
        let is_read =
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attribute, size_of::<libc::sched_attr>(), 0) == 0;
        if is_read && attribute.sched_policy == libc::SCHED_OTHER as u32 {
            attribute.sched_runtime = SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attribute, 0);
        }
    }
}
