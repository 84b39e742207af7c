//! The time and the memory that `report` and `flamegraph` take for one million samples and for ten.
//!
//! `cargo bench --bench scale -- OTHER` also times another build of pmcprof, such as an earlier release.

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
    let other = std::env::args().skip(1).find(|word| word != "--bench");
    let scratch = Scratch::after("command -v /usr/bin/time");
    for millions in [1, 10] {
        let stacks = write_profile(&format!("{}/{millions}.out", scratch.sh("pwd")), millions * 1_000_000);
        println!("{millions} million samples have {} distinct stacks", stacks.expect("a scratch file"));
    }
    for command in ["report -o out", "report --format graph -o out", "flamegraph"] {
        let run = |program: &str, millions: u32| {
            let started = Instant::now();
            let peak =
                scratch.sh(&format!("/usr/bin/time -f %M -o peak \"{program}\" {command} {millions}.out; cat peak"));
            (started.elapsed().as_secs_f64(), peak.parse::<f64>().expect("KiB") * 1024.0 / 1e6)
        };
        let round = |_| (run("$PMCPROF", 1), run("$PMCPROF", 10), other.as_ref().map(|other| run(other, 10)));
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let ratio = spread(rounds.iter().map(|(one, ten, _)| ten.0 / one.0).collect());
        let (seconds, megabytes) = (spread(rounds.iter().map(|(_, ten, _)| ten.0).collect()), rounds[0].1.1);
        println!("{command:30} ten million take {ratio} times as long: {seconds} s and {megabytes:.0} MB");
        if let Some((_, megabytes)) = rounds[0].2 {
            let ratio = spread(rounds.iter().filter_map(|&(_, ten, other)| Some(ten.0 / other?.0)).collect());
            println!("{:30} that is {ratio} of the time of the other build, which takes {megabytes:.0} MB", "");
        }
    }
}
