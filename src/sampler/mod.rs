//! Launches a program, or attaches to one, and turns what the kernel says of it into one time-ordered stream.

mod batching;
mod error;
mod observer;
mod plan;
pub mod ring;
mod sampled_event;
mod session;
pub mod stream;
pub mod target;
mod trace;

pub use error::SetupError;
pub use observer::{Backlog, Observer, Outcome, Schedule, Status};
pub use plan::{Plan, Via, try_tracing};
pub use sampled_event::SampledEvent;
pub use session::Session;
pub use trace::{CallCounter, Pacing};
