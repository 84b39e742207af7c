//! Why a counter couldn't be opened.

use std::io;

use super::{Place, Subject, diagnosis};
use crate::event::{Event, EventError, Levels, Origin, TYPE_BREAKPOINT};

/// What can go wrong with counters. Each message names its remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An event's spelling was refused.
    #[error(transparent)]
    Event(#[from] EventError),
    /// This machine can't count the event.
    #[error("{event} is not supported: {reason}")]
    #[non_exhaustive]
    NotSupported {
        /// The event's name.
        event: String,
        /// What is missing.
        reason: String,
    },
    /// This process may not count the event, or not there.
    #[error("{event} is not permitted: {reason}")]
    #[non_exhaustive]
    NotPermitted {
        /// The event's name.
        event: String,
        /// What forbids it, and the least privilege that would allow it.
        reason: String,
    },
    /// A group needs more counters at once than the hardware has.
    #[error(
        "the group is too large: {event} doesn't fit beside the {fitted} before it; split it into groups of at most {fitted}"
    )]
    #[non_exhaustive]
    GroupTooLarge {
        /// The first event that didn't fit.
        event: String,
        /// How many did.
        fitted: usize,
    },
    /// The thread, process or CPU doesn't exist.
    #[error("there is no {0}")]
    NoSuchTarget(String),
    /// The settings contradict each other.
    #[error("{0}")]
    Invalid(String),
    /// Any other failure of a system call.
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::ENOSYS))
}

impl Error {
    /// Interprets a failure of perf_event_open.
    pub(crate) fn of_open(event: &Event, levels: Levels, place: &Place, error: io::Error) -> Self {
        let name = event.name.clone();
        if is_denial(&error) {
            return Self::NotPermitted { event: name, reason: diagnosis::denial(levels.kernel, place) };
        }
        if error.raw_os_error() == Some(libc::ENODEV)
            && let Some(reason) = diagnosis::total_denial()
        {
            return Self::NotSupported { event: name, reason };
        }
        let is_breakpoint = event.perf_type() == TYPE_BREAKPOINT;
        let reason = match (error.raw_os_error().unwrap_or(0), &place.subject) {
            (libc::ESRCH, Subject::Task(tid)) => return Self::NoSuchTarget(format!("thread or process {tid}")),
            (libc::EMFILE, _) => {
                return Self::Io(io::Error::other("too many open files for the counters; raise `ulimit -n`"));
            }
            (libc::ENOSPC, _) if is_breakpoint => {
                "all the CPU's breakpoint slots are in use; use fewer breakpoints".into()
            }
            (libc::ENOENT, Subject::Cgroup(_)) if !event.is_hardware() => {
                "the cgroup has no perf_event controller; name it in the hierarchy that has".into()
            }
            (libc::EBUSY, _) => "another user holds the PMU exclusively; try again later".into(),
            (libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL | libc::ENXIO, _) => match &event.origin {
                Origin::Sysfs { is_shared: true, .. } if place.is_task() => {
                    "its unit is shared between CPUs and can't follow a task; count it with -a".into()
                }
                _ if is_breakpoint => {
                    "this CPU or kernel has no such breakpoint (x86 has no :r, and POWER no :x)".into()
                }
                Origin::Kernel | Origin::Libpfm(_) | Origin::Tables if event.is_hardware() && !diagnosis::has_pmu() => {
                    diagnosis::no_pmu().into()
                }
                _ if event.encodings.iter().any(|encoding| encoding.needs_slots) => {
                    "a top-down metric can be counted but not sampled; use stat, or run -e topdown".into()
                }
                _ if event.modifiers.precise > 0 && event.modifiers.period.is_some() => {
                    "the PMU lacks it, or can't be that precise; try fewer :p".into()
                }
                _ if levels != Levels::ALL && error.raw_os_error() != Some(libc::ENOENT) => {
                    "the PMU lacks it, or can't tell user from kernel mode".into()
                }
                _ => "the PMU has no such event; `pmcprof list` shows what opens here".into(),
            },
            _ => return Self::Io(io::Error::new(error.kind(), format!("cannot open {name}: {error}"))),
        };
        Self::NotSupported { event: name, reason }
    }
}

/// Calls `open` at the levels that the event names or, if it names none, at the widest permitted.
pub fn at_permitted_levels<T>(
    event: &Event,
    place: &Place,
    mut open: impl FnMut(Levels) -> io::Result<T>,
) -> Result<(T, Levels), Error> {
    if let Origin::Libpfm(encoded) = &event.origin
        && !encoded.pmu.is_present
    {
        let reason = format!(
            "it is an event of another CPU ({}), and its code would count something else here",
            encoded.pmu.description
        );
        return Err(Error::NotSupported { event: event.name.clone(), reason });
    }
    let levels = event.modifiers.levels.unwrap_or(Levels::ALL);
    let error = match open(levels) {
        Ok(opened) => return Ok((opened, levels)),
        Err(error) => error,
    };
    if event.modifiers.levels.is_none() && !event.is_kernel_only() && is_denial(&error) {
        match open(Levels::USER) {
            Ok(opened) => return Ok((opened, Levels::USER)),
            // This PMU can't exclude kernel mode, so the first error, the denial, is the one to report.
            Err(second)
                if second.raw_os_error() == Some(libc::EINVAL)
                    && matches!(event.origin, Origin::Sysfs { is_shared: false, .. }) => {}
            Err(second) => return Err(Error::of_open(event, Levels::USER, place, second)),
        }
    }
    Err(Error::of_open(event, levels, place, error))
}
