//! Other tools, given the same program, say the same.

use crate::harness::Scratch;

#[test]
#[ignore = "needs gdb"]
fn stacks_agree_with_gdb() {
    let builds = ["gcc -O2 -g", "gcc -O2 -g -static", "gcc -O2 -g -fno-asynchronous-unwind-tables -fno-unwind-tables"];
    for build in builds {
        let scratch = Scratch::after(&format!("{build} $F/stacks.c -o stacks"));
        for mode in ["callback", "signal", "noreturn", "realign", "recurse 50"] {
            let script = format!(
                "STOP_IN_LEAF=1 gdb -q -batch -nx -ex 'set backtrace past-main on' -ex 'handle SIGSEGV nostop pass' -ex run -ex bt --args ./stacks {mode}"
            );
            let backtrace = scratch.sh(&script).stdout;
            let function = |line: &str| {
                let call = line.split_once(" in ").map_or(line.split_once(' ').unwrap().1, |(_, call)| call);
                call.trim_start().split(" (").next().unwrap().to_owned()
            };
            // gdb starts inside raise, and adds the frames that tail calls removed.
            let mut theirs: Vec<_> = backtrace
                .lines()
                .filter(|line| line.starts_with('#'))
                .map(function)
                .skip_while(|name| name != "leaf")
                .collect();
            theirs.retain(|name| !name.ends_with("qsort"));
            let recorded = scratch.faults(&format!("./stacks {mode}"));
            let ours: Vec<_> = recorded.heaviest().split(';').skip(1).filter(|name| *name != "qsort").collect();
            assert_eq!(ours.len(), theirs.len(), "{build} {mode}: {ours:?} {theirs:?}");
            for (our, their) in ours.iter().zip(theirs.iter().rev()) {
                let is_same = their.contains(our.split('.').next().unwrap())
                    || their == "??" && our.contains("+0x")
                    || their == "<signal handler called>";
                assert!(is_same, "{build} {mode}: {our} is {their} in {theirs:?}");
            }
        }
    }
}
