//! Launches a program and turns what the kernel says of it into one time-ordered stream.

mod arch;
mod buffers;
mod cadence;
mod calls;
mod decode;
mod handover;
mod inherited;
mod launch;
mod observer;
mod order;
mod plan;
mod procfs;
mod rings;
mod sampled_event;
mod session;
mod signals;
mod stream;
mod tasks;
mod trace;
mod twins;
mod watch;
mod weights;

pub use calls::{CallFinder, Calls, Findings, MOST_BREAKPOINTS, Site};
pub use inherited::raise_own_limits;
pub use launch::{Ending, LaunchError, Streams, Target};
pub use observer::{Backlog, Observer, Outcome, Schedule, Status};
pub use plan::{Plan, Via};
pub use procfs::executable_mappings;
pub use rings::Rings;
pub use sampled_event::SampledEvent;
pub use session::Session;
pub use signals::Signals;
pub use stream::{Body, CountedCalls, FileIdentity, Mapping, Record, Sample, Taken, Task, Totals, UserState, now};
pub use trace::{Hint, Hollow, Pacing, try_tracing};
pub use watch::{Scope, Watch, process_of};
