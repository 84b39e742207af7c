//! Whom a recording watches: launching, waiting, and passing signals on.

mod cpu_time;
mod inherited;
mod launch;
mod processes;
mod reaper;
mod signals;
mod watch;

pub use cpu_time::CpuTime;
pub use inherited::raise_own_limits;
pub use launch::{Ending, LaunchError, Streams, Target};
pub use processes::{Census, Processes};
pub use reaper::{Reaper, Waited};
pub use signals::{Requests, Signals};
pub use watch::{Anchor, Scope, Watch};
