//! pmcprof beside samply and perf, in turn, on real programs. Prints medians with their quartiles.
//!
//! `cargo bench --bench peers [-- NAME...]` takes names of programs and of tools, to run only those.

mod measure;
#[path = "../support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;
use std::process::Command;

use measure::{Figures, Tool};
use support::{Scratch, spread};

const ROUNDS: usize = 5;
const DEFAULT_RATE: u32 = 997;
const HIGH_RATE: u32 = 10_000;
const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
const PROGRAMS: [(&str, &str); 4] = [
    ("sqlite3", "sqlite3 :memory: '.read rows.sql'"),
    ("cpython", "/usr/bin/python3 mixed.py"),
    ("g++", "g++ -O2 -c patterns.cpp"),
    ("rustc", "./rustc -O --edition 2024 --crate-type lib collections.rs"),
];
const SETUP: &str = r#"cp "$FIXTURES"/../../benches/workloads/* .; ln -s "$(rustc --print sysroot)/bin/rustc" .
cat >mixed.py <<END
import json, re
fibonacci = lambda n: n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
fibonacci(33)
for _ in range(12):
    text = json.dumps([{"id": n, "name": hex(n * n)} for n in range(40000)])
    json.loads(text), re.findall(r"0x[a-f]+\d", text)
END"#;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [flag, command @ ..] = &*arguments
        && flag == measure::WRAPPER_FLAG
    {
        return measure::wrap(command);
    }
    let scratch = Scratch::after(SETUP);
    show_samply_a_lower_paranoid_level(&scratch, &arguments);
    let tools = chosen(&Tool::ALL, |tool| tool.name(), &arguments);

    println!("true");
    let runs = in_turn(&tools, 3 * ROUNDS, |tool| tool.run(&scratch, "true", DEFAULT_RATE));
    compare("seconds in all", &runs, |run| run.seconds);
    for (name, command) in chosen(&PROGRAMS, |program| program.0, &arguments) {
        println!("{name}");
        let run = |tool: Tool, rate| tool.run_wrapped(&scratch, command, rate);
        let runs = in_turn(&tools, ROUNDS, |tool| run(tool, DEFAULT_RATE));
        compare("seconds from exit to names", &runs, |run| run.seconds_after_exit);
        compare("kB of profile", &runs, |run| run.profile_bytes / 1e3);
        compare("own CPU seconds", &runs, |run| run.own_cpu_seconds);

        let runs = in_turn(&tools, ROUNDS, |tool| {
            let (plain, fast) = (measure::plain_seconds(&scratch, command), run(tool, HIGH_RATE)?);
            Some(Figures { target_seconds: fast.target_seconds / plain, ..fast })
        });
        compare("slowdown at 10 kHz", &runs, |run| run.target_seconds);
        compare("samples lost at 10 kHz", &runs, |run| run.lost);
        compare("own CPU seconds at 10 kHz", &runs, |run| run.own_cpu_seconds);

        for tool in tools.iter().filter(|&&tool| tool != Tool::Perf) {
            let [once, tenfold] = [1, 10].map(|times| tool.peak_bytes(&scratch, &format!("{command}; ").repeat(times)));
            let (name, ratio) = (tool.name(), tenfold / once);
            println!("  {:28}{name:9}{:.0} MB, and {ratio:.2} times that over ten runs", "peak memory", once / 1e6);
        }
    }
}

/// samply won't start at level 2, even for root. Only this process's own mounts are changed.
fn show_samply_a_lower_paranoid_level(scratch: &Scratch, arguments: &[String]) {
    if scratch.sh(&format!("cat {PARANOID}")).parse().is_ok_and(|level: i32| level > 1) {
        let script = format!("echo 1 >level; mount --bind level {PARANOID}; \"$0\" \"$@\"; rm -r \"$PWD\"");
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", &script]).arg(std::env::current_exe().expect("its own path"));
        panic!("cannot run unshare: {}", command.args(arguments).current_dir(scratch.sh("pwd")).exec());
    }
}

/// Those that the arguments name, or else all.
fn chosen<T: Copy>(all: &[T], name: impl Fn(T) -> &'static str, arguments: &[String]) -> Vec<T> {
    let named: Vec<_> = all.iter().copied().filter(|&item| arguments.iter().any(|word| word == name(item))).collect();
    if named.is_empty() { all.to_vec() } else { named }
}

/// A tool that runs out of time sits out the later rounds, and so does perf once it has been slow.
fn in_turn(tools: &[Tool], rounds: usize, run: impl Fn(Tool) -> Option<Figures>) -> Vec<(Tool, Vec<Figures>)> {
    let mut results: Vec<_> = tools.iter().map(|&tool| (tool, Vec::new())).collect();
    for round in 0..rounds {
        for (tool, runs) in results.iter_mut().filter(|(_, runs)| runs.len() == round) {
            let is_slow = *tool == Tool::Perf && runs.iter().any(|run: &Figures| run.seconds > 5.0);
            runs.extend(if is_slow { None } else { run(*tool) });
        }
    }
    results
}

fn compare(title: &str, results: &[(Tool, Vec<Figures>)], figure: impl Fn(&Figures) -> f64) {
    let ours = results.iter().find(|(tool, _)| *tool == Tool::Pmcprof).map_or(&[][..], |(_, runs)| runs);
    for (tool, runs) in results {
        let ratios = ours.iter().zip(runs).map(|(ours, theirs)| figure(ours) / figure(theirs));
        let ratios: Vec<_> = ratios.filter(|ratio| *tool != Tool::Pmcprof && ratio.is_finite()).collect();
        let own = if runs.is_empty() { "out of time".into() } else { spread(runs.iter().map(&figure).collect()) };
        let ratio = if ratios.is_empty() { String::new() } else { format!("pmcprof's is {} of it", spread(ratios)) };
        println!("  {title:28}{:9}{own:35} {ratio}", tool.name());
    }
}
