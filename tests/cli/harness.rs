//! A scratch folder, and the commands that run in it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};

use crate::recorded::Recorded;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
pub const ON_ONE_CPU: &str = "taskset -c $(cut -d' ' -f39 /proc/self/stat)";
/// Exact, and needs neither a PMU nor privileges.
pub const FAULTS: &str = "-e page-faults:u -c 100";
const NOBODY: u32 = 65534;

pub fn is_guest() -> bool {
    std::env::var_os("PREBUILT_FIXTURES").is_some()
}

pub struct Scratch {
    directory: tempfile::TempDir,
    unprivileged: bool,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("output is UTF-8");
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Scratch {
    /// Scripts find `pmcprof` in their PATH and the fixtures' sources in `$F`.
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o777)).unwrap();
        fs::create_dir(directory.path().join("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_pmcprof"), directory.path().join("bin/pmcprof")).unwrap();
        Self { directory, unprivileged: false }
    }

    /// With `./NAME` built from `NAME.c` in the ordinary way.
    pub fn with(name: &str) -> Self {
        Self::built(name, "")
    }

    pub fn built(name: &str, flags: &str) -> Self {
        let scratch = Self::new();
        scratch.build(name, flags);
        scratch
    }

    /// A guest has no compiler, and has the builds that `tests/guest/run` lists.
    pub fn build(&self, name: &str, flags: &str) {
        self.sh(&match std::env::var("PREBUILT_FIXTURES") {
            Ok(directory) => format!("cp {directory}/{name}{} {name}", flags.replace(' ', "")),
            Err(_) => format!("gcc -O2 -g -pthread {flags} $F/{name}.c -o {name}"),
        });
    }

    pub fn after(script: &str) -> Self {
        let scratch = Self::new();
        scratch.sh(script);
        scratch
    }

    /// From here on, scripts run as an ordinary user even if the tests run as root.
    pub fn unprivileged(self) -> Self {
        self.sh("cp bin/pmcprof bin/copy; mv bin/copy bin/pmcprof");
        Self { unprivileged: geteuid().is_root(), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command
            .args(["-ec", script])
            .current_dir(self.directory.path())
            .env("PATH", path)
            .env("F", FIXTURES)
            .stdin(Stdio::null());
        if self.unprivileged {
            command.uid(NOBODY).gid(NOBODY).env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        }
        command
    }

    pub fn try_sh(&self, script: &str) -> Finished {
        self.command(script).output().unwrap().into()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Finished {
        let finished = self.try_sh(script);
        assert_eq!(finished.code, Some(0), "{script}\n{}{}", finished.stdout, finished.stderr);
        finished
    }

    /// Runs `pmcprof run ARGUMENTS`, again if a busy machine made it lose samples.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Recorded {
        self.record_with(&format!("pmcprof run {arguments}"))
    }

    #[track_caller]
    pub fn record_with(&self, script: &str) -> Recorded {
        for _ in 0..10 {
            let finished = self.sh(script);
            let recorded = Recorded { stdout: finished.stdout, summary: finished.stderr, ..self.recorded() };
            if recorded.figure("lost") == 0 {
                return recorded;
            }
        }
        panic!("every attempt lost samples: {script}");
    }

    #[track_caller]
    pub fn faults(&self, program: &str) -> Recorded {
        self.record(&format!("{FAULTS} {program}"))
    }

    #[track_caller]
    pub fn recorded(&self) -> Recorded {
        Recorded::parse(
            &self.sh("pmcprof report --format json").stdout,
            &self.sh("pmcprof report --format folded").stdout,
        )
    }

    /// The `counts` of `pmcprof stat --json ARGUMENTS`.
    #[track_caller]
    pub fn stat(&self, arguments: &str) -> Vec<serde_json::Value> {
        self.json(&format!("pmcprof stat --json -o - {arguments}"))["counts"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.sh(script).stdout).unwrap()
    }

    /// Starts a command in its own process group, to be talked to through its standard streams.
    pub fn start(&self, command: &str) -> Running {
        let mut command = self.command(&format!("exec {command} 2>stderr"));
        let mut child = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Running { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_stderr(&self, text: &str) {
        eventually(text, || self.read("stderr").contains(text));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// Has `phases.c` run one phase to its end.
    #[track_caller]
    pub fn phase(&mut self, name: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{name}").unwrap();
        assert_eq!(self.line(), name);
    }

    /// Waits without closing the input.
    pub fn wait(&mut self) -> Option<i32> {
        let input = self.child.stdin.take();
        let code = self.finish();
        self.child.stdin = input;
        code
    }

    pub fn finish(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(60), "timed out waiting for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
