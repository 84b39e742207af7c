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
