//! What the benchmarks share.

mod spread;

use std::process::{Command, Stdio};

pub use spread::spread;

/// A folder in which scripts find `$PMCPROF` and the fixtures' sources in `$FIXTURES`.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn after(script: &str) -> Self {
        let scratch = Self(tempfile::tempdir().expect("a scratch folder"));
        scratch.sh(script);
        scratch
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("PMCPROF", env!("CARGO_BIN_EXE_pmcprof"));
        // Cargo's would have each program's loader make hundreds of system calls.
        command.env_remove("LD_LIBRARY_PATH");
        command.env("FIXTURES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"));
        command
    }

    /// The script's output.
    pub fn sh(&self, script: &str) -> String {
        let output = self.command(script).output().expect("sh runs");
        assert!(output.status.success(), "{script} failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }
}
