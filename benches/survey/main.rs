//! Whole stacks, named frames and mangled names on real programs, beside perf's, and a check of the callers.
//!
//! `cargo bench --bench survey [-- NAME...]` takes names of programs, to run only those, and `no-perf`.

mod programs;
#[cfg(target_arch = "x86_64")]
mod returns;
mod shares;
#[path = "../support/mod.rs"]
#[allow(unused)]
mod support;

use programs::{PROGRAMS, Program};
use shares::Shares;
use support::Scratch;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let is_given = |word: &str| arguments.iter().any(|argument| argument == word);
    let wants_all = !PROGRAMS.iter().any(|program| is_given(program.name));
    println!("Percent, for pmcprof and for perf");
    println!("{:12}{:>16}{:>16}{:>16}", "", "whole stacks", "named frames", "mangled names");
    for Program { name, setup, command } in PROGRAMS.iter().filter(|program| wants_all || is_given(program.name)) {
        let scratch = Scratch::after(&format!("cp \"$FIXTURES\"/../../benches/workloads/* .\n{setup}"));
        let (ours, notes) = Shares::of_pmcprof(&scratch, command);
        let perfs = if is_given("no-perf") { None } else { Shares::of_perf(&scratch, command) };
        print!("{name:12}");
        for (index, own) in ours.percents().into_iter().enumerate() {
            let other = perfs.as_ref().map_or("-".into(), |shares| format!("{:.1}", shares.percents()[index]));
            print!("{own:9.1}{other:>7}");
        }
        print_callers(&scratch, command);
        notes.iter().for_each(|note| println!("    {note}"));
    }
}

#[cfg(target_arch = "x86_64")]
fn print_callers(scratch: &Scratch, command: &str) {
    let returns::Checked { callers, invented } = returns::check(scratch, command);
    assert!(callers > 0, "no caller could be checked; this needs ptrace");
    println!("    {callers} callers checked, {} stacks with a wrong one", invented.len());
    invented.iter().for_each(|stack| println!("    {stack}"));
}

#[cfg(not(target_arch = "x86_64"))]
fn print_callers(_: &Scratch, _: &str) {
    println!("    callers are checked only on x86_64");
}
