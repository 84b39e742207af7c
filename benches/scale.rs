//! The time and the memory that `report` and `flamegraph` take for one million samples and for ten.

#[path = "support/made_up.rs"]
mod made_up;
#[allow(unused)]
#[path = "../src/profile/mod.rs"]
mod profile;
mod support;

use std::time::Instant;

use made_up::write_profile;
use support::{Scratch, spread};

const ROUNDS: usize = 5;

fn main() {
    let scratch = Scratch::after("command -v /usr/bin/time");
    for millions in [1, 10] {
        let stacks = write_profile(&format!("{}/{millions}.out", scratch.sh("pwd")), millions * 1_000_000);
        println!("{millions} million samples have {} distinct stacks", stacks.expect("a scratch file"));
    }
    for command in ["report -o out", "report --format graph -o out", "flamegraph"] {
        let run = |millions: u32| {
            let started = Instant::now();
            let peak =
                scratch.sh(&format!("/usr/bin/time -f %M -o peak \"$PMCPROF\" {command} {millions}.out; cat peak"));
            (started.elapsed().as_secs_f64(), peak.parse::<f64>().expect("KiB") * 1024.0 / 1e6)
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| (run(1), run(10))).collect();
        let ratio = spread(rounds.iter().map(|(one, ten)| ten.0 / one.0).collect());
        let (seconds, megabytes) = rounds[0].1;
        println!("{command:30} ten million take {ratio} times as long: {seconds:.2} s and {megabytes:.0} MB");
    }
}
