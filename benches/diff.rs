//! How often `diff` sees a change in a program that has none, and how often it finds a function
//! with a quarter of the time made 20% slower.

mod support;

use serde_json::Value;
use support::{Scratch, spread};

const COMPARISONS: usize = 20;
const RUNS: usize = 5;

fn main() {
    let scratch = Scratch::after("gcc -O2 -g \"$FIXTURES/changed.c\" -o changed");
    let record = |percent: u32| format!("\"$PMCPROF\" run --repeat {RUNS} ./changed time {percent}");
    let compare = |percent: u32| -> Value {
        let script = format!("{}; \"$PMCPROF\" diff --format json base.out pmcprof.out", record(percent));
        serde_json::from_str(&scratch.sh(&script)).expect("JSON")
    };
    let (mut false_alarms, mut detections, mut changes) = (0, 0, Vec::new());
    for _ in 0..COMPARISONS {
        scratch.sh(&format!("{}; mv pmcprof.out base.out", record(100)));
        let (same, slower) = (compare(100), compare(120));
        let mut rows = same["functions"].as_array().expect("rows").iter().chain([&same["total"]]);
        false_alarms += usize::from(rows.any(|row| row["verdict"] != "noise"));
        let mut rows = slower["functions"].as_array().expect("rows").iter();
        let quarter = rows.find(|row| row["name"] == "quarter").expect("its row");
        detections += usize::from(quarter["verdict"] == "worse");
        changes.extend(quarter["relative"].as_f64());
    }
    println!("false alarms: {false_alarms} in {COMPARISONS}");
    println!("detections:   {detections} in {COMPARISONS}, with a measured change of {}", spread(changes));
}
