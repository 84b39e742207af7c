//! Launches a program, or attaches to one, and turns what the kernel says of it into one time-ordered stream.

mod batching;
mod cycles;
mod error;
mod observer;
mod pace;
mod plan;
mod regions;
pub mod ring;
mod sampled_event;
mod session;
pub mod stream;
pub mod target;
mod ticks;
mod trace;
mod waits;
mod wall;

pub use cycles::CycleCounters;
pub use error::SetupError;
pub use observer::{Backlog, Observer, Outcome, Schedule, Status};
pub use pace::unthrottled_hertz;
pub use plan::{Departure, Plan, Via, try_tracing};
pub use regions::Regions;
pub use sampled_event::SampledEvent;
pub use session::Session;
pub use trace::{CallCounter, CallStop, Pacing, held};
