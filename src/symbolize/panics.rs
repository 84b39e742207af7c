//! Turns a panic while naming into an error, so that a bug costs some names and not the profile.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};

/// A panic that was caught.
#[derive(Debug, thiserror::Error)]
#[error("internal error at {place}: {message}; this is a bug in pmcprof, please report it")]
pub struct InternalError {
    message: String,
    place: String,
}

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// Only a panic hook is told where the panic happened, so it leaves that here.
    static PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Keeps the panics that [`catch_panic`] reports away from the present panic hook. Other panics still reach it.
pub fn install_panic_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if IS_CATCHING.get() {
            PLACE.set(panic.location().map(ToString::to_string));
        } else {
            previous(panic);
        }
    }));
}

/// After an error, the caller must not use state that `work` may have left half changed.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, InternalError> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        InternalError {
            message: message.unwrap_or("no message").into(),
            place: PLACE.take().unwrap_or_else(|| "an unknown place".into()),
        }
    })
}
