//! One run of one profiler.

use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::{ClockId, clock_gettime};

use crate::support::Scratch;

/// Makes this program the target, which runs the real one and notes its times.
pub const WRAPPER_FLAG: &str = "--wrap";
const PERF_SECONDS: u32 = 30;
const OUT_OF_TIME: i32 = 124;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Pmcprof,
    Samply,
    Perf,
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub seconds: f64,
    pub target_seconds: f64,
    pub seconds_after_exit: f64,
    pub own_cpu_seconds: f64,
    pub profile_bytes: f64,
    pub lost: f64,
    pub ended: f64,
}

fn now() -> f64 {
    Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).expect("a clock")).as_secs_f64()
}

fn cpu_seconds(who: UsageWho) -> f64 {
    let usage = getrusage(who).expect("its usage");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

pub fn wrap(command: &[String]) {
    let started = now();
    assert!(Command::new(&command[0]).args(&command[1..]).status().expect("the target runs").success());
    let cpu = cpu_seconds(UsageWho::RUSAGE_CHILDREN) + cpu_seconds(UsageWho::RUSAGE_SELF);
    std::fs::write("times", format!("{started} {} {cpu}", now())).expect("a scratch file");
}

fn wrapped(command: &str) -> String {
    format!("'{}' {WRAPPER_FLAG} {command}", std::env::current_exe().expect("its own path").display())
}

/// When the last wrapped target started and ended, and its CPU time.
fn target_times(scratch: &Scratch) -> [f64; 3] {
    let times: Vec<_> = scratch.sh("cat times").split(' ').map(|word| word.parse().expect("seconds")).collect();
    times.try_into().expect("three times")
}

pub fn plain_seconds(scratch: &Scratch, command: &str) -> f64 {
    scratch.sh(&wrapped(command));
    let [started, ended, _] = target_times(scratch);
    ended - started
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Pmcprof, Self::Samply, Self::Perf];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pmcprof => "pmcprof",
            Self::Samply => "samply",
            Self::Perf => "perf",
        }
    }

    /// Ends with named stacks in files called `out.*`.
    fn script(self, command: &str, rate: u32) -> String {
        match self {
            Self::Pmcprof => format!("exec \"$PMCPROF\" run -F {rate} -o out.pmcprof {command}"),
            Self::Samply => {
                format!("exec samply record --save-only --unstable-presymbolicate -r {rate} -o out.json.gz {command}")
            }
            Self::Perf => format!(
                "perf record -N -F {rate} --call-graph dwarf,64000 -o out.data {command}
                 {{ timeout {PERF_SECONDS} perf script -i out.data || touch late; }} | inferno-collapse-perf >folded
                 test ! -e late || exit {OUT_OF_TIME}"
            ),
        }
    }

    /// `None` if it ran out of time.
    pub fn run(self, scratch: &Scratch, command: &str, rate: u32) -> Option<Figures> {
        scratch.sh("rm -f out.* late");
        let (started, cpu) = (now(), cpu_seconds(UsageWho::RUSAGE_CHILDREN));
        let output = scratch.command(&self.script(command, rate)).output().expect("sh runs");
        let (ended, own_cpu_seconds) = (now(), cpu_seconds(UsageWho::RUSAGE_CHILDREN) - cpu);
        let messages = String::from_utf8_lossy(&output.stderr);
        if output.status.code() == Some(OUT_OF_TIME) {
            return None;
        }
        assert!(output.status.success(), "{} failed: {messages}", self.name());
        let profile_bytes = scratch.sh("stat -c %s out.*").lines().filter_map(|size| size.parse::<f64>().ok()).sum();
        let lost = self.lost(scratch, &messages);
        Some(Figures { seconds: ended - started, ended, own_cpu_seconds, profile_bytes, lost, ..Figures::default() })
    }

    pub fn run_wrapped(self, scratch: &Scratch, command: &str, rate: u32) -> Option<Figures> {
        let run = self.run(scratch, &wrapped(command), rate)?;
        let [started, ended, cpu] = target_times(scratch);
        let own_cpu_seconds = run.own_cpu_seconds - cpu;
        Some(Figures { target_seconds: ended - started, seconds_after_exit: run.ended - ended, own_cpu_seconds, ..run })
    }

    fn lost(self, scratch: &Scratch, messages: &str) -> f64 {
        let number_after =
            |text: &str, label| text.split_once(label)?.1.split([' ', ',', '\n']).find_map(|word| word.parse().ok());
        match self {
            Self::Pmcprof => {
                let report = scratch.sh("\"$PMCPROF\" report --format json -n 1 out.pmcprof");
                number_after(&report, "\"lost\":").expect("a count")
            }
            // These two mention only a loss.
            Self::Samply => number_after(messages, "Lost ").unwrap_or(0.0),
            Self::Perf => {
                number_after(&scratch.sh("perf report --stats -i out.data"), "LOST_SAMPLES events:").unwrap_or(0.0)
            }
        }
    }

    /// The profiler's own, without its target's.
    pub fn peak_bytes(self, scratch: &Scratch, script: &str) -> f64 {
        let mut command = scratch.command(&self.script("sh -c \"$SCRIPT\"", crate::DEFAULT_RATE));
        let mut child =
            command.env("SCRIPT", script).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh runs");
        let mut peak: f64 = 0.0;
        while child.try_wait().expect("a child").is_none() {
            let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let kilobytes =
                status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            peak = peak.max(1024.0 * kilobytes.unwrap_or(0.0));
            std::thread::sleep(Duration::from_millis(1));
        }
        peak
    }
}
