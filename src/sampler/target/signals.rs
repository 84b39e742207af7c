//! The signals that pmcprof receives while it watches a target.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::launch::{Ending, Target};

/// A terminal sends its interrupt to the target too. One from kill(2) may have gone to the whole
/// group or to pmcprof alone, and a second Ctrl-C often means "skip the clean-up". So it is passed
/// on only if the target is still there after this long.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);

pub struct Signals {
    fd: SignalFd,
    held: Option<(Signal, Instant)>,
    was_interrupted: bool,
    asked_to_suspend: Option<Instant>,
}

/// What the signals received since the last look ask for.
#[derive(Default)]
pub struct Requests {
    pub toggle: bool,
    pub stop: bool,
    /// A child or a traced thread that has stopped or ended. Others may have too.
    pub changed_child: Option<u32>,
}

impl Signals {
    /// Call this before starting any thread, so that all of them block these signals.
    pub fn catch() -> io::Result<Self> {
        use Signal::*;
        let caught = SigSet::from_iter([SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGCHLD, SIGTSTP, SIGCONT]);
        caught.thread_block()?;
        // SAFETY: neither action runs code of ours.
        unsafe {
            // An inherited SIG_IGN would discard the target's exit status.
            signal(SIGCHLD, SigHandler::SigDfl)?;
            // A file size limit then fails the write, as a full disk does.
            signal(SIGXFSZ, SigHandler::SigIgn)?;
        }
        let fd = SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { fd, held: None, was_interrupted: false, asked_to_suspend: None })
    }

    /// Waits at most `patience` for the target to end, still passing signals on.
    pub fn wait(&mut self, target: &mut Target, patience: Duration) -> Option<Ending> {
        let started = Instant::now();
        while target.ending().is_none() && started.elapsed() < patience {
            self.pause(Some(target), patience.saturating_sub(started.elapsed()));
        }
        target.ending()
    }

    /// Sleeps until a signal arrives, for a short while at most.
    pub fn pause(&mut self, target: Option<&Target>, at_most: Duration) {
        let _ = ppoll(
            &mut [PollFd::new(self.fd.as_fd(), PollFlags::POLLIN)],
            Some(at_most.min(Duration::from_millis(50)).into()),
            None,
        );
        self.handle(target);
        self.suspend_if_asked(|| Duration::ZERO);
    }

    pub fn wait_for_end(&mut self, target: &mut Target) -> Ending {
        loop {
            if let Some(ending) = self.wait(target, Duration::MAX) {
                return ending;
            }
        }
    }

    /// Acts on a Ctrl-Z that is at least `grace` old. A traced target can't stop before its tracer lets it.
    pub fn suspend_if_asked(&mut self, grace: impl FnOnce() -> Duration) {
        if self.asked_to_suspend.take_if(|asked| asked.elapsed() >= grace()).is_some() {
            let stop = SigSet::from(Signal::SIGTSTP);
            let _ = raise(Signal::SIGTSTP).and_then(|()| stop.thread_unblock()).and_then(|()| stop.thread_block());
        }
    }

    /// Ends the sleep of whichever thread waits for signals, as a child's stop would.
    pub fn wake() {
        let _ = kill(nix::unistd::getpid(), Signal::SIGCHLD);
    }

    /// Whether the user has asked pmcprof to end.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    /// Reads the pending signals and passes on those that are meant for the target.
    pub fn handle(&mut self, target: Option<&Target>) -> Requests {
        let mut requests = Requests::default();
        while let Ok(Some(info)) = self.fd.read_signal() {
            match Signal::try_from(info.ssi_signo as i32) {
                Ok(Signal::SIGTSTP) => self.asked_to_suspend = Some(Instant::now()),
                Ok(Signal::SIGCONT) => self.asked_to_suspend = None,
                Ok(Signal::SIGCHLD) => requests.changed_child = Some(info.ssi_pid),
                Ok(Signal::SIGUSR1) => requests.toggle ^= true,
                Ok(signal @ (Signal::SIGTERM | Signal::SIGHUP)) => {
                    if let Some(target) = target {
                        target.signal(signal);
                    }
                    requests.stop = true;
                }
                Ok(signal @ (Signal::SIGINT | Signal::SIGQUIT)) => {
                    if info.ssi_code != libc::SI_KERNEL {
                        self.held.get_or_insert((signal, Instant::now() + INTERRUPT_GRACE));
                    }
                    requests.stop = true;
                }
                _ => {}
            }
        }
        if let Some(((signal, _), target)) = self.held.take_if(|(_, due)| *due <= Instant::now()).zip(target) {
            target.signal(signal);
        }
        self.was_interrupted |= requests.stop;
        requests
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
