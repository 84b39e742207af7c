//! How much each way of sampling slows a busy program at the default rate, as a ratio to a plain run.

mod support;

use support::{Scratch, spread};

const ROUNDS: usize = 41;
/// The target times itself, so that pmcprof's start and end aren't counted.
const TARGET: &str = "start=$(date +%s%N); ./counted split 250000000; echo $(($(date +%s%N) - start))";
const WAYS: [(&str, &str); 4] = [
    ("mmap", "\"$PMCPROF\" run --via mmap"),
    ("signal", "\"$PMCPROF\" run --via signal"),
    ("timer", "./forbid perf \"$PMCPROF\" run"),
    ("wall", "\"$PMCPROF\" run --wall"),
];

fn main() {
    let scratch = Scratch::after("for name in counted forbid; do gcc -O2 \"$FIXTURES/$name.c\" -o $name; done");
    let time =
        |launcher: &str| scratch.sh(&format!("{launcher} sh -c '{TARGET}'")).parse::<f64>().expect("nanoseconds");
    let mut ratios = WAYS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        let plain = time("");
        ratios.iter_mut().zip(WAYS).for_each(|(ratios, (_, launcher))| ratios.push(time(launcher) / plain));
    }
    for (ratios, (name, _)) in ratios.into_iter().zip(WAYS) {
        println!("{name:7} {}", spread(ratios));
    }
}
