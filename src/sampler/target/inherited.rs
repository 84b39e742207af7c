//! The process state that pmcprof was started with, kept for the target. Rust's runtime changes
//! some of it before `main`, and pmcprof changes more.

use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

const SIGNALS: [i32; 3] = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGXFSZ];
const LIMITS: [Resource; 2] = [Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK];

struct State {
    actions: [libc::sighandler_t; 3],
    blocked: libc::sigset_t,
    closed_streams: [bool; 3],
    limits: [Option<(libc::rlim_t, libc::rlim_t)>; 2],
}

static AT_STARTUP: OnceLock<State> = OnceLock::new();

// The C library calls what `.init_array` lists before it calls Rust's runtime.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_AT_STARTUP: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: these calls only query, and all-zero signal structures are valid.
    let state = unsafe {
        let action_of = |signal| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action.sa_sigaction
        };
        let mut blocked = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, null(), &mut blocked);
        let closed_streams = [0, 1, 2].map(|fd| libc::fcntl(fd, libc::F_GETFD) == -1);
        State {
            actions: SIGNALS.map(action_of),
            blocked,
            closed_streams,
            limits: LIMITS.map(|limit| getrlimit(limit).ok()),
        }
    };
    let _ = AT_STARTUP.set(state);
}

/// Takes all the descriptors and locked memory that pmcprof may have.
pub fn raise_own_limits() {
    for limit in LIMITS {
        let _ = getrlimit(limit).and_then(|(_, hard)| setrlimit(limit, hard, hard));
    }
}

/// Puts the state back, in a child that is about to exec.
pub fn restore() {
    let Some(state) = AT_STARTUP.get() else { return };
    for (limit, (soft, hard)) in
        LIMITS.into_iter().zip(state.limits).filter_map(|(limit, values)| Some((limit, values?)))
    {
        let _ = setrlimit(limit, soft, hard);
    }
    // SAFETY: a new process has only default and ignored actions, which run no code of ours.
    unsafe {
        for (signal, action) in SIGNALS.into_iter().zip(state.actions) {
            libc::signal(signal, action);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &state.blocked, null_mut());
        // The runtime has opened /dev/null in each gap.
        for (fd, _) in (0..).zip(state.closed_streams).filter(|(_, was_closed)| *was_closed) {
            libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
}
