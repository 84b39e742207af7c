//! A scratch folder, and the commands that run in it. Nothing is retried, and every wait has a time limit.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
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

/// How long one command, or one wait for it, may take.
fn time_limit() -> Duration {
    Duration::from_secs(if is_guest() { 600 } else { 180 })
}

fn stolen_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    stat.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() / 100.0
}

pub struct Scratch {
    directory: tempfile::TempDir,
    time_limit: Duration,
    unprivileged: bool,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    /// With each of the summary's notes on one line.
    pub stderr: String,
    /// The same as it was printed.
    pub screen: String,
}

fn unwrapped(screen: &str) -> String {
    let (mut text, mut is_prose) = (String::new(), false);
    for line in screen.split_inclusive('\n') {
        match line.strip_prefix("      ").filter(|_| is_prose) {
            Some(rest) => text.replace_range(text.len() - 1.., &format!(" {rest}")),
            None => {
                is_prose = !line.trim().is_empty() && !line.starts_with(' ');
                text += line;
            }
        }
    }
    text
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("output is UTF-8");
        let screen = text(output.stderr);
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: unwrapped(&screen), screen }
    }
}

impl Scratch {
    /// Scripts find `pmcprof` in their PATH and the fixtures' sources in `$F`.
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o777)).unwrap();
        fs::create_dir(directory.path().join("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_pmcprof"), directory.path().join("bin/pmcprof")).unwrap();
        Self { directory, time_limit: time_limit(), unprivileged: false }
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

    /// Not yet started, so the caller must limit its time.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command
            .args(["-ec", script])
            .current_dir(self.directory.path())
            .env("PATH", path)
            .env("F", FIXTURES)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            // Cargo's would have each program's loader make hundreds of system calls.
            .env_remove("LD_LIBRARY_PATH")
            // No test should open a window on the desktop of whoever runs it.
            .envs(["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"].map(|name| (name, "")))
            .stdin(Stdio::null());
        if self.unprivileged {
            command.uid(NOBODY).gid(NOBODY).env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        }
        command
    }

    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Finished {
        let mut running = self.spawn(script, self.command(script).stderr(Stdio::piped()));
        running.read_until("the end of its output", |_| false);
        let status = running.exit_status();
        let [stdout, stderr] = [0, 1].map(|index| std::mem::take(&mut running.pipes[index].bytes));
        Output { status, stdout, stderr }.into()
    }

    fn spawn(&self, script: &str, command: &mut Command) -> Running {
        let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
        Running {
            pipes: pipes.into_iter().flatten().map(|fd| Pipe { file: Some(fd.into()), bytes: Vec::new() }).collect(),
            child,
            has_exited: false,
            consumed: 0,
            script: script.into(),
            stderr_file: self.path("stderr"),
            time_limit: self.time_limit,
        }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Finished {
        let finished = self.try_sh(script);
        assert_eq!(finished.code, Some(0), "{script}\n{}{}", finished.stdout, finished.stderr);
        finished
    }

    /// Runs `pmcprof run ARGUMENTS`.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Recorded {
        self.record_with(&format!("pmcprof run {arguments}"))
    }

    #[track_caller]
    pub fn record_with(&self, script: &str) -> Recorded {
        let stolen_before = stolen_seconds();
        let finished = self.sh(script);
        let stolen = stolen_seconds() - stolen_before;
        let recorded = Recorded { stdout: finished.stdout, summary: finished.stderr, stolen, ..self.recorded() };
        if let lost @ 1.. = recorded.figure("lost") {
            // The test runner shows this if an assertion fails later.
            println!("{lost} samples were lost and {} kept: {script}", recorded.figure("samples"));
        }
        recorded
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
        let script = format!("exec {command} 2>stderr");
        self.spawn(&script, self.command(&script).stdin(Stdio::piped()))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_stderr(&self, text: &str) {
        eventually(text, || unwrapped(&self.read("stderr")).contains(text));
    }
}

/// A command that leads a process group of its own.
pub struct Running {
    child: Child,
    has_exited: bool,
    /// Its stdout, and then its stderr unless that goes to `stderr_file`.
    pipes: Vec<Pipe>,
    /// How many bytes of stdout [`Running::line`] has returned.
    consumed: usize,
    script: String,
    stderr_file: PathBuf,
    time_limit: Duration,
}

struct Pipe {
    /// `None` after its end.
    file: Option<File>,
    bytes: Vec<u8>,
}

impl Pipe {
    /// Appends what is ready, without waiting. Says whether anything was.
    fn read(&mut self) -> bool {
        let Some(file) = &mut self.file else { return false };
        if poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], 0_u8) != Ok(1) {
            return false;
        }
        let mut buffer = [0; 1 << 16];
        let length = file.read(&mut buffer).unwrap();
        self.bytes.extend(&buffer[..length]);
        if length == 0 {
            self.file = None;
        }
        true
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // After a command's own end, what it left running belongs to the test, unless that has failed.
        if !self.has_exited || std::thread::panicking() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let deadline = Instant::now() + self.time_limit;
            while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// The next line of stdout, which is empty after its end.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let start = self.consumed;
        self.read_until("a line", |stdout| stdout[start..].contains(&b'\n'));
        let line = self.pipes[0].bytes[start..].split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        self.consumed += line.len();
        str::from_utf8(line).expect("output is UTF-8").trim_end().into()
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Has `phases.c` run one phase to its end.
    #[track_caller]
    pub fn phase(&mut self, name: &str) {
        self.send(name);
        assert_eq!(self.line(), name);
    }

    /// Waits without closing the input.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        self.exit_status().code()
    }

    /// Closes the input, and waits.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        self.child.stdin = None;
        self.wait()
    }

    #[track_caller]
    fn exit_status(&mut self) -> ExitStatus {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                self.has_exited = true;
                return status;
            }
            self.check_time(started, "its exit");
            if !self.pipes[0].read() {
                std::thread::sleep(
                    (started.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(10)),
                );
            }
        }
    }

    /// Reads until stdout is enough, or all pipes have ended.
    #[track_caller]
    fn read_until(&mut self, what: &str, is_enough: impl Fn(&[u8]) -> bool) {
        let started = Instant::now();
        while !is_enough(&self.pipes[0].bytes) && self.pipes.iter().any(|pipe| pipe.file.is_some()) {
            self.check_time(started, what);
            let open = self.pipes.iter().filter_map(|pipe| pipe.file.as_ref());
            let _ =
                poll(&mut open.map(|file| PollFd::new(file.as_fd(), PollFlags::POLLIN)).collect::<Vec<_>>(), 250_u8);
            self.pipes.iter_mut().for_each(|pipe| _ = pipe.read());
        }
    }

    /// Past the time limit, kills the whole process group and fails the test.
    #[track_caller]
    fn check_time(&mut self, started: Instant, what: &str) {
        if started.elapsed() < self.time_limit {
            return;
        }
        let _ = killpg(self.pid(), Signal::SIGKILL);
        self.pipes.iter_mut().for_each(|pipe| _ = pipe.read());
        let text = |index: usize| self.pipes.get(index).map(|pipe| String::from_utf8_lossy(&pipe.bytes).into_owned());
        let stderr = text(1).or_else(|| fs::read_to_string(&self.stderr_file).ok());
        panic!(
            "killed after waiting {:?} for {what}: {}\nstdout:\n{}\nstderr:\n{}",
            self.time_limit,
            self.script,
            text(0).unwrap_or_default(),
            stderr.unwrap_or_default()
        );
    }
}

#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < time_limit() / 3, "timed out waiting for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[test]
fn a_command_that_hangs_is_killed_with_its_group_and_fails_the_test() {
    const SCRIPT: &str =
        "sh -c 'sleep 1000 & echo $! >pid; echo partial | tr a-z A-Z; echo fault | tr a-z A-Z >&2; wait'";
    let waits: [fn(&Scratch); 3] = [
        |scratch| _ = scratch.try_sh(SCRIPT),
        |scratch| _ = scratch.start(SCRIPT).finish(),
        |scratch| {
            let mut running = scratch.start(SCRIPT);
            (0..2).for_each(|_| _ = running.line());
        },
    ];
    for wait in waits {
        let scratch = Scratch { time_limit: Duration::from_secs(2), ..Scratch::new() };
        let message = std::panic::catch_unwind(|| wait(&scratch)).unwrap_err().downcast::<String>().unwrap();
        [SCRIPT, "PARTIAL", "FAULT"].iter().for_each(|part| assert_contains(&message, part));
        let pid: u32 = scratch.read("pid").trim().parse().unwrap();
        eventually("the grandchild's end", || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
    }
}
