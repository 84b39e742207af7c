//! How often the 95% intervals cover the truth in a program that works in short bursts, for each way of sampling.

mod support;

use serde_json::Value;
use support::{Scratch, spread};

const RUNS: usize = 20;
const STEPS: [&str; 4] = ["step1", "step2", "step3", "step4"];
const WAYS: [(&str, &str); 5] = [
    ("mmap", "\"$PMCPROF\" run --via mmap"),
    ("signal", "\"$PMCPROF\" run --via signal"),
    ("timer", "./forbid perf \"$PMCPROF\" run"),
    ("wall", "\"$PMCPROF\" run --wall"),
    ("wall by timer", "./forbid perf \"$PMCPROF\" run --wall"),
];

/// Each step's share of all four, and its margin.
fn shares(report: &Value) -> [(f64, f64); 4] {
    let functions = report["functions"].as_array().expect("a report has functions");
    let figure = |name: &str, key: &str| {
        functions.iter().find(|row| row["name"] == name).and_then(|row| row[key].as_f64()).unwrap_or(0.0)
    };
    let all: f64 = STEPS.iter().map(|step| figure(step, "self_share")).sum();
    STEPS.map(|step| (figure(step, "self_share") / all, figure(step, "margin") / all))
}

fn main() {
    let scratch = Scratch::after("for name in forbid waits; do gcc -O2 -pthread \"$FIXTURES/$name.c\" -o $name; done");
    for burst in [0.0004, 0.0001] {
        println!("bursts of {} µs", burst * 1e6);
        for (name, launcher) in WAYS {
            let (mut covered, mut warned, mut found) = (0, 0, STEPS.map(|_| Vec::new()));
            for _ in 0..RUNS {
                let script = format!("{launcher} -q ./waits bursts 2 {burst} && \"$PMCPROF\" report --format json");
                let report: Value = serde_json::from_str(&scratch.sh(&script)).expect("a report in JSON");
                warned += usize::from(report["notes"].to_string().contains("beyond ±"));
                for (found, (share, margin)) in found.iter_mut().zip(shares(&report)) {
                    covered += usize::from((share - 0.25).abs() <= margin);
                    found.push(100.0 * share);
                }
            }
            println!("  {name:14} {covered} of {} covered, {warned} of {RUNS} runs warn", 4 * RUNS);
            println!("    {}", found.map(spread).join("; "));
        }
    }
}
