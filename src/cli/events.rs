//! The flags that name events.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::event::tables;

#[derive(clap::Args)]
pub struct EventDir {
    /// Read the CPU's own event names from these tables: Intel's perfmon, or Linux's pmu-events
    #[arg(long, value_name = "DIR")]
    pub event_dir: Option<PathBuf>,
}

impl EventDir {
    /// Call this before any event is looked up.
    pub fn apply(&self) -> Result<()> {
        self.event_dir.as_deref().map_or(Ok(()), tables::use_folder).map_err(|absence| anyhow!("{absence}"))
    }
}
