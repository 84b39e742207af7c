//! What sampling takes from a shallow program, beside the bare interrupt. The program measures the gaps in its own
//! running, which vary far less than its total time does. It needs root, or 8 MiB of lockable memory.

mod support;

use support::{Scratch, spread};

const ROUNDS: usize = 21;
const WAYS: [(&str, &str); 5] = [
    ("the bare interrupt", "./gaps 0"),
    ("with 2 KiB of stack", "./gaps 2048"),
    ("with 8 KiB", "./gaps 8192"),
    ("with 64 KiB", "./gaps 65000"),
    ("pmcprof", "\"$PMCPROF\" run ./gaps"),
];

fn main() {
    let scratch = Scratch::after("gcc -O2 \"$FIXTURES\"/../../benches/workloads/gaps.c -o gaps");
    let lost = |command| scratch.sh(command).parse::<f64>().expect("a percentage");
    let rounds: Vec<_> = (0..ROUNDS).map(|_| (lost("./gaps"), WAYS.map(|(_, command)| lost(command)))).collect();
    for (index, (name, _)) in WAYS.iter().enumerate() {
        let added = spread(rounds.iter().map(|(plain, ways)| ways[index] - plain).collect());
        let beyond = spread(rounds.iter().map(|(_, ways)| ways[index] - ways[0]).collect());
        println!("{name:22}takes {added}% of the time, {beyond} points more than the bare interrupt");
    }
}
