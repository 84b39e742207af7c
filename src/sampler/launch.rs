//! Starts the target in two steps, so that counters are open before its first instruction.

use std::ffi::{CString, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, execvp, fork};

use super::inherited;
use super::trace::ptrace;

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
}

/// How the target ended, and what it used with the descendants that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ending {
    pub exit_code: i32,
    pub signal: Option<i32>,
    pub user: Duration,
    pub system: Duration,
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
    /// The child waits for a byte on the first pipe, and reports a failed exec on the second.
    gate: Option<(PipeWriter, PipeReader)>,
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
            ForkResult::Parent { child } => {
                Ok(Self { pid: child, program, gate: Some((go_writer, failure_reader)), ending: None })
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw().unsigned_abs()
    }

    /// Returns once the program has replaced the child.
    pub fn start(&mut self) -> Result<(), LaunchError> {
        let Some((mut go, mut failure)) = self.gate.take() else { return Ok(()) };
        go.write_all(&[1])?;
        let mut errno = [0; 4];
        if failure.read_exact(&mut errno).is_err() {
            return Ok(());
        }
        self.reap(0);
        Err(explain(&self.program, Errno::from_raw(i32::from_ne_bytes(errno))))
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
            // A child whose exec failed reports its exit to its tracer first.
            if libc::WIFSTOPPED(waited.status) {
                ptrace::resume(waited.id, ptrace::Resume::Detach, 0);
            }
        }
        self.ending
    }

    pub(super) fn take_status(&mut self, &Waited { id, status, user, system }: &Waited) {
        if id == self.pid() && self.ending.is_none() && !libc::WIFSTOPPED(status) {
            let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
            self.ending = Some(Ending {
                exit_code: signal.map_or(libc::WEXITSTATUS(status), |signal| 128 + signal),
                signal,
                user,
                system,
            });
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ending.is_some()
    }
}

pub(super) struct Waited {
    pub id: u32,
    pub status: i32,
    user: Duration,
    system: Duration,
}

/// nix has no wait4, and its waitpid fails on real-time signals.
pub(super) fn wait(pid: i32, options: i32) -> io::Result<Option<Waited>> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and both pointers are to locals.
    let (id, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, options, &mut usage), usage)
    };
    let id = u32::try_from(id).map_err(|_| io::Error::last_os_error())?;
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((id != 0).then(|| Waited { id, status, user: duration(usage.ru_utime), system: duration(usage.ru_stime) }))
}

impl Drop for Target {
    fn drop(&mut self) {
        // Closing the gate makes a child that never started exit.
        if self.gate.take().is_some() {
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
