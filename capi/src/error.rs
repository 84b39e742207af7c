//! Turns errors and panics into a code, and a message for the calling thread.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::fmt::Arguments;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pmcprof::{Error, EventError};

/// A null pointer, a bad index, a buffer that is too small, or settings that contradict each other.
pub const PMCPROF_ERROR_INVALID: c_int = -1;
/// An event's name, code or PMU is unknown, or its spelling is malformed.
pub const PMCPROF_ERROR_BAD_EVENT: c_int = -2;
/// This machine can't count the event.
pub const PMCPROF_ERROR_NOT_SUPPORTED: c_int = -3;
/// This process may not count the event, or not there.
pub const PMCPROF_ERROR_NOT_PERMITTED: c_int = -4;
/// A group needs more counters at once than the hardware has.
pub const PMCPROF_ERROR_GROUP_TOO_LARGE: c_int = -5;
/// The thread, process or CPU doesn't exist.
pub const PMCPROF_ERROR_NO_SUCH_TARGET: c_int = -6;
/// The counter was enabled but got no turn on the hardware, so it has no value.
pub const PMCPROF_ERROR_NOT_SCHEDULED: c_int = -7;
/// Any other failure of a system call.
pub const PMCPROF_ERROR_SYSTEM: c_int = -8;
/// A bug in the library.
pub const PMCPROF_ERROR_INTERNAL: c_int = -9;

/// A longer message is cut.
const MESSAGE_BYTES: usize = 2048;

thread_local! {
    /// Of a fixed size, so that a call in a signal handler can fail without allocating.
    static MESSAGE: Cell<[u8; MESSAGE_BYTES]> = const { Cell::new([0; MESSAGE_BYTES]) };
}

/// A code whose message has been stored.
pub struct Failure(c_int);

pub type Outcome<T = ()> = Result<T, Failure>;

#[cold]
pub fn fail(code: c_int, message: Arguments<'_>) -> Failure {
    let mut bytes = [0; MESSAGE_BYTES];
    let _ = (&mut bytes[..MESSAGE_BYTES - 1]).write_fmt(message);
    MESSAGE.set(bytes);
    Failure(code)
}

pub fn invalid(message: Arguments<'_>) -> Failure {
    fail(PMCPROF_ERROR_INVALID, message)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Invalid(_) => PMCPROF_ERROR_INVALID,
            Error::Event(_) => PMCPROF_ERROR_BAD_EVENT,
            Error::NotSupported { .. } => PMCPROF_ERROR_NOT_SUPPORTED,
            Error::NotPermitted { .. } => PMCPROF_ERROR_NOT_PERMITTED,
            Error::GroupTooLarge { .. } => PMCPROF_ERROR_GROUP_TOO_LARGE,
            Error::NoSuchTarget(_) => PMCPROF_ERROR_NO_SUCH_TARGET,
            _ => PMCPROF_ERROR_SYSTEM,
        };
        fail(code, format_args!("{error}"))
    }
}

impl From<EventError> for Failure {
    fn from(error: EventError) -> Self {
        Error::from(error).into()
    }
}

/// The body of every call that can fail.
#[inline]
pub fn guarded(work: impl FnOnce() -> Outcome) -> c_int {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(fail(
            PMCPROF_ERROR_INTERNAL,
            format_args!("a bug in pmcprof, please report it: {}", cause.unwrap_or_default()),
        ))
    });
    outcome.map_or_else(|Failure(code)| code, |()| 0)
}

/// The body of every call that frees something.
pub fn release<T>(handle: Option<Box<T>>) {
    guarded(|| {
        drop(handle);
        Ok(())
    });
}

/// What this thread's last failed call has to say, with its remedy. It is never null, and holds until the thread's next
/// failure.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_last_error() -> *const c_char {
    MESSAGE.with(|message| message.as_ptr().cast_const().cast())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> String {
        std::ffi::CStr::from_bytes_until_nul(&MESSAGE.get()).unwrap().to_str().unwrap().to_owned()
    }

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        assert_eq!(guarded(|| panic!("out of {}", std::hint::black_box("luck"))), PMCPROF_ERROR_INTERNAL);
        assert!(message().ends_with("out of luck"));
    }

    #[test]
    fn a_long_message_is_cut_and_still_ends() {
        assert_eq!(guarded(|| Err(invalid(format_args!("{:5000}", "")))), PMCPROF_ERROR_INVALID);
        assert_eq!(message().len(), MESSAGE_BYTES - 1);
    }
}
