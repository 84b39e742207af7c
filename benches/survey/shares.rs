//! How many of a profiler's stacks are whole, and how many of their frames have a name or a mangled one.

use crate::support::Scratch;

/// perf doesn't say whether a stack is whole. One is taken to be if it has one of these near its outer end.
const ROOTS: [&str; 9] = [
    "_start",
    "_dl_start",
    "__libc_start",
    "start_thread",
    "clone",
    "__clone",
    "__GI___clone",
    "runtime.goexit",
    "runtime.mstart",
];
const PERF_PATIENCE_SECONDS: u32 = 300;
const TIMED_OUT: i32 = 124;

#[derive(Default)]
pub struct Shares {
    stacks: f64,
    whole: f64,
    frames: f64,
    named: f64,
    mangled: f64,
}

impl Shares {
    /// `frames` are those of user mode, with `None` for one that has no name.
    fn add<'a>(&mut self, weight: f64, is_whole: bool, frames: impl Iterator<Item = Option<&'a str>>) {
        self.stacks += weight;
        self.whole += if is_whole { weight } else { 0.0 };
        for name in frames {
            self.frames += weight;
            self.named += name.map_or(0.0, |_| weight);
            self.mangled +=
                name.filter(|name| name.starts_with("_Z") || name.starts_with("_RN")).map_or(0.0, |_| weight);
        }
    }

    /// Also gives the notes about cut stacks.
    pub fn of_pmcprof(scratch: &Scratch, command: &str) -> (Self, Vec<String>) {
        scratch.sh(&format!("$PMCPROF run {command}"));
        let mut shares = Self::default();
        for line in scratch.sh("$PMCPROF report --format folded --full-names --no-inline").lines() {
            let (stack, weight) = line.rsplit_once(' ').expect("a stack and its weight");
            let frames = stack.split(';').skip(1).filter(|frame| *frame != "[truncated]" && !frame.ends_with("_[k]"));
            let names = frames.map(|frame| Some(frame).filter(|frame| !frame.contains("+0x")));
            shares.add(weight.parse().expect("a weight"), !stack.contains(";[truncated]"), names);
        }
        let notes = scratch.sh("$PMCPROF report | grep 'stacks are cut' || true");
        (shares, notes.lines().map(String::from).collect())
    }

    /// `None` if perf takes too long.
    pub fn of_perf(scratch: &Scratch, command: &str) -> Option<Self> {
        scratch
            .sh(&format!("perf record -q -o perf.data -e cpu-clock -F 499 -m 16M --call-graph dwarf,65528 {command}"));
        let script = format!("timeout {PERF_PATIENCE_SECONDS} perf script -F comm,ip,sym --no-inline --max-stack 1000");
        let output = scratch.command(&script).output().ok().filter(|output| output.status.code() != Some(TIMED_OUT))?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut shares = Self::default();
        for sample in String::from_utf8_lossy(&output.stdout).split("\n\n").filter(|sample| !sample.trim().is_empty()) {
            let frames = sample.lines().skip(1).filter_map(|line| line.trim().split_once(' '));
            let names: Vec<_> =
                frames.filter(|(address, _)| !address.starts_with("ffff")).map(|(_, name)| name).collect();
            let is_whole = names.iter().rev().take(3).any(|name| ROOTS.iter().any(|root| name.starts_with(root)));
            shares.add(1.0, is_whole, names.into_iter().map(|name| Some(name).filter(|name| *name != "[unknown]")));
        }
        Some(shares)
    }

    /// Whole stacks, named frames and mangled names, in percent.
    pub fn percents(&self) -> [f64; 3] {
        [self.whole / self.stacks, self.named / self.frames, self.mangled / self.frames].map(|share| 100.0 * share)
    }
}
