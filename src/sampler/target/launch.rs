//! Starts the target in two steps, so that counters are open before its first instruction.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, execvp, fork};

use super::inherited;
use super::reaper::{Waited, wait};
use crate::threads::NoThread;

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{program}: {problem}")]
    NotFound { program: String, problem: String },
    #[error("cannot run {program}: {problem}")]
    NotRunnable { program: String, problem: String },
    #[error("cannot trace the program: {0}")]
    Untraceable(String),
    #[error("cannot start a process: {0}")]
    System(#[from] io::Error),
    #[error(transparent)]
    NoThread(NoThread),
}

/// How the target ended, and what it used with the descendants that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ending {
    pub exit_code: i32,
    pub signal: Option<i32>,
    pub user: Duration,
    pub system: Duration,
    /// How often a thread had to give up its CPU.
    pub preemptions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Streams {
    Inherited,
    /// For when pmcprof needs the terminal to itself.
    Discarded,
}

pub struct Target {
    pid: Pid,
    program: PathBuf,
    /// The child waits for a byte here.
    go: Option<PipeWriter>,
    /// It reports a failed exec here, and a successful one closes this. `None` once that has happened.
    failure: Option<PipeReader>,
    earlier_usage: Ending,
    ending: Option<Ending>,
}

impl Target {
    /// Forks a child that waits for [`Target::start`].
    pub fn fork(command: &[OsString], streams: Streams) -> Result<Self, LaunchError> {
        let arguments: Result<Vec<_>, _> = command.iter().map(|word| CString::new(word.as_bytes())).collect();
        let arguments = arguments.map_err(io::Error::from)?;
        let program = command.first().ok_or(io::Error::from(io::ErrorKind::InvalidInput))?.into();
        let (go_reader, go_writer) = io::pipe()?;
        let (failure_reader, failure_writer) = io::pipe()?;
        // SAFETY: the child makes only system calls, and allocates, which glibc keeps working across fork.
        match unsafe { fork() }.map_err(io::Error::from)? {
            ForkResult::Child => {
                drop((go_writer, failure_reader));
                exec_when_told(&arguments, streams, go_reader, failure_writer)
            }
            ForkResult::Parent { child } => Ok(Self {
                pid: child,
                program,
                go: Some(go_writer),
                failure: Some(failure_reader),
                earlier_usage: usage_of_ended_children(),
                ending: None,
            }),
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw().unsigned_abs()
    }

    /// Returns once the program has replaced the child.
    pub fn start(&mut self) -> Result<(), LaunchError> {
        while !self.await_start(PollTimeout::NONE)? {}
        Ok(())
    }

    /// The same without blocking. Returns whether the program has replaced the child yet.
    pub fn try_start(&mut self) -> Result<bool, LaunchError> {
        self.await_start(PollTimeout::ZERO)
    }

    /// Readable when [`Target::try_start`] has news. `None` once the program has started.
    pub fn start_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.failure.as_ref().map(AsFd::as_fd)
    }

    fn await_start(&mut self, timeout: PollTimeout) -> Result<bool, LaunchError> {
        if let Some(mut go) = self.go.take() {
            // This fails only if a signal has killed the child, which then ends as the program would have.
            let _ = go.write_all(&[1]);
        }
        let Some(failure) = &mut self.failure else { return Ok(true) };
        if poll(&mut [PollFd::new(failure.as_fd(), PollFlags::POLLIN)], timeout) != Ok(1) {
            return Ok(false);
        }
        let mut errno = [0; 4];
        if failure.read_exact(&mut errno).is_ok() {
            return Err(explain(&self.program, Errno::from_raw(i32::from_ne_bytes(errno))));
        }
        self.failure = None;
        Ok(true)
    }

    /// `None` while the target runs.
    pub fn ending(&mut self) -> Option<Ending> {
        self.reap(libc::WNOHANG)
    }

    pub fn signal(&self, signal: Signal) {
        // Once reaped, the id may belong to someone else.
        if self.ending.is_none() {
            let _ = kill(self.pid, signal);
        }
    }

    /// Only for use while nothing is traced: waiting would take the tracer's stops.
    fn reap(&mut self, options: i32) -> Option<Ending> {
        while self.ending.is_none()
            && let Ok(Some(waited)) = wait(self.pid.as_raw(), options)
        {
            self.take_status(&waited);
        }
        self.ending
    }

    pub fn take_status(&mut self, &Waited { id, status }: &Waited) {
        if id == self.pid() && self.ending.is_none() && !libc::WIFSTOPPED(status) {
            let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
            let (now, earlier) = (usage_of_ended_children(), self.earlier_usage);
            self.ending = Some(Ending {
                exit_code: signal.map_or(libc::WEXITSTATUS(status), |signal| 128 + signal),
                signal,
                user: now.user - earlier.user,
                system: now.system - earlier.system,
                preemptions: now.preemptions - earlier.preemptions,
            });
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }
}

/// wait4 could give a child's own, but would add up all its threads at every stop too.
fn usage_of_ended_children() -> Ending {
    let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds().unsigned_abs());
    getrusage(UsageWho::RUSAGE_CHILDREN).map_or(Ending::default(), |usage| Ending {
        user: duration(usage.user_time()),
        system: duration(usage.system_time()),
        preemptions: usage.involuntary_context_switches().unsigned_abs(),
        ..Ending::default()
    })
}

impl Drop for Target {
    fn drop(&mut self) {
        // Closing the pipe makes a child that was never told to start exit, as one whose exec failed does.
        self.go = None;
        if self.failure.is_some() {
            self.reap(0);
        }
    }
}

fn exec_when_told(arguments: &[CString], streams: Streams, mut go: PipeReader, mut failure: PipeWriter) -> ! {
    if go.read_exact(&mut [0]).is_ok() {
        inherited::restore();
        if streams == Streams::Discarded
            && let Ok(null) = std::fs::File::options().read(true).write(true).open("/dev/null")
        {
            let _ = dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null));
        }
        let Err(errno) = execvp(&arguments[0], arguments);
        let _ = failure.write_all(&(errno as i32).to_ne_bytes());
    }
    // SAFETY: ends the child without running the parent's exit handlers.
    unsafe { libc::_exit(127) }
}

fn explain(path: &Path, errno: Errno) -> LaunchError {
    let program = path.display().to_string();
    let is_bare = !program.contains('/');
    let problem = match errno {
        Errno::ENOENT if is_bare && path.is_file() => {
            format!("not found in PATH; write ./{program} for the one in this directory")
        }
        Errno::ENOENT if path.is_file() => {
            "its interpreter or loader is missing; check its #! line, or run ldd on it".into()
        }
        Errno::ENOENT if is_bare && program.contains(' ') => {
            "not found in PATH; give the program and its arguments as separate words, or use sh -c".into()
        }
        Errno::ENOENT if is_bare => "not found in PATH; check the name or give its path".into(),
        Errno::ENOENT | Errno::ENOTDIR => "no such file; check the path".into(),
        Errno::EACCES if path.is_dir() => "it is a directory; name the program inside it".into(),
        Errno::EACCES => "permission denied; make it executable with chmod +x".into(),
        Errno::ETXTBSY => "it is still being written; wait for the build to finish".into(),
        other => other.desc().to_lowercase(),
    };
    match errno {
        Errno::ENOENT | Errno::ENOTDIR => LaunchError::NotFound { program, problem },
        _ => LaunchError::NotRunnable { program, problem },
    }
}
