//! How much each way of sampling slows a busy program, and ones that a tracer must often stop, at the default rate, as a ratio to a plain run.

mod support;
#[path = "support/ways.rs"]
mod ways;

use support::{Scratch, spread};
use ways::WAYS;

/// Each with its number of rounds.
const TARGETS: [(&str, usize); 5] = [
    ("counted split 250000000", 15),
    ("stops calls 500000", 5),
    ("stops processes 200", 5),
    ("stops threads 300", 5),
    ("stops threads 3000", 3),
];

fn main() {
    let scratch =
        Scratch::after("for name in counted forbid stops; do gcc -O2 -pthread \"$FIXTURES/$name.c\" -o $name; done");
    for (target, rounds) in TARGETS {
        // The target times itself, so that pmcprof's start and end aren't counted.
        let timed = format!("start=$(date +%s%N); ./{target}; echo $(($(date +%s%N) - start))");
        let time =
            |launcher: &str| scratch.sh(&format!("{launcher} sh -c '{timed}'")).parse::<f64>().expect("nanoseconds");
        let mut ratios = WAYS.map(|_| Vec::new());
        for _ in 0..rounds {
            let plain = time("");
            ratios.iter_mut().zip(WAYS).for_each(|(ratios, (_, launcher))| ratios.push(time(launcher) / plain));
        }
        println!("{target}");
        for (ratios, (name, _)) in ratios.into_iter().zip(WAYS) {
            println!("  {name:7} {}", spread(ratios));
        }
    }
}
