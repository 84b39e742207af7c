//! Signs of life on a terminal, for waits of over a second.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::termios::{LocalFlags, tcgetattr};

use super::say;

const QUIET_START: Duration = Duration::from_secs(1);

/// Shows progress until it is dropped.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

/// Not when pmcprof is in the background, or a full-screen program has the terminal.
fn may_write() -> bool {
    nix::unistd::tcgetpgrp(io::stderr()).ok().is_none_or(|group| group == nix::unistd::getpgrp())
        && tcgetattr(io::stderr()).is_ok_and(|terminal| terminal.local_flags.contains(LocalFlags::ICANON))
}

impl Progress {
    /// One line that is redrawn, for when nothing else writes to the terminal.
    pub fn spinner(describe: impl Fn() -> String + Send + 'static) -> Self {
        Self::start(move |is_over| {
            let started = Instant::now();
            if is_over(QUIET_START) || !may_write() {
                return;
            }
            for spoke in ['|', '/', '-', '\\'].into_iter().cycle() {
                let _ = write!(io::stderr(), "\r{spoke} {} ({} s)\x1b[K", describe(), started.elapsed().as_secs());
                if is_over(Duration::from_millis(120)) {
                    break;
                }
            }
            let _ = write!(io::stderr(), "\r\x1b[K");
        })
    }

    /// Whole lines, ever more rarely, because redrawing would garble a running target's output.
    pub fn lines(describe: impl Fn() -> String + Send + 'static) -> Self {
        Self::start(move |is_over| {
            for seconds in [1, 9, 20, 30].into_iter().chain(std::iter::repeat(60)) {
                if is_over(Duration::from_secs(seconds)) {
                    return;
                }
                if may_write() {
                    say(describe());
                }
            }
        })
    }

    fn start(show: impl FnOnce(&dyn Fn(Duration) -> bool) + Send + 'static) -> Self {
        if !io::stderr().is_terminal() {
            return Self(None);
        }
        let (alive, watched) = mpsc::channel();
        let is_over = move |wait| watched.recv_timeout(wait) != Err(RecvTimeoutError::Timeout);
        Self(std::thread::Builder::new().spawn(move || show(&is_over)).ok().map(|thread| (alive, thread)))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}
