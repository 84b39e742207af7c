//! `run --calls` counts exactly.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;

const PLUGIN: &str = "gcc -O2 -g -shared -fPIC $F/plugin.c -o libplugin.so";

pub fn calls(recorded: &Recorded, name: &str) -> u64 {
    recorded.function(name)["calls"].as_u64().unwrap()
}

pub fn callers(recorded: &Recorded, name: &str) -> BTreeMap<String, u64> {
    let callers = recorded.function(name)["callers"].as_array().unwrap().iter();
    callers.map(|caller| (caller["name"].as_str().unwrap().into(), caller["calls"].as_u64().unwrap())).collect()
}

#[track_caller]
pub fn assert_refused(scratch: &Scratch, arguments: &str, message: &str) {
    let finished = scratch.try_sh(&format!("pmcprof run {arguments}"));
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(125), ""), "{}", finished.stderr);
    assert_contains(&finished.stderr, message);
}

#[test]
fn counts_and_callers_are_those_of_a_pg_build() {
    let scratch = Scratch::after("gcc -O2 -pg -pthread $F/calls.c -o instrumented; ./instrumented");
    let graph = scratch.sh("gprof -b -q instrumented gmon.out").stdout;
    // Above each entry, a caller's line ends with `CALLS/TOTAL name [index]`, or `CALLS name [index]` for itself.
    let theirs = |name: &str| -> BTreeMap<String, u64> {
        let is_primary = |line: &&str| line.starts_with('[') && line.contains(&format!(" {name} ["));
        let entry = graph.split("\n---").find(|entry| entry.lines().any(|line| is_primary(&line))).unwrap();
        let caller = |line: &str| {
            let [.., count, name, _] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            Some((name.into(), count.split('/').next()?.parse().ok()?))
        };
        entry.lines().take_while(|line| !is_primary(line)).filter_map(caller).collect()
    };
    assert_eq!(theirs("leaf"), [("often".into(), 300), ("seldom".into(), 10)].into());
    for flags in ["", "-g -no-pie", "-g -static"] {
        scratch.sh(&format!("gcc -O2 {flags} -pthread $F/calls.c -o calls"));
        let recorded = scratch.record("--calls leaf --calls often --calls recursive --calls seldom ./calls");
        for name in ["leaf", "often", "recursive", "seldom"] {
            assert_eq!(callers(&recorded, name), theirs(name), "{name} with {flags}");
            assert_eq!(calls(&recorded, name), theirs(name).values().sum::<u64>());
        }
    }
    let graph = scratch.sh("pmcprof report --format graph").stdout;
    assert!(graph.lines().any(|line| line.contains(" 10/310 ") && line.contains("seldom")), "{graph}");
    assert_contains(&scratch.sh("pmcprof report").stdout, "/call");
}

#[test]
fn counts_whatever_thread_or_child_makes_the_call() {
    let scratch = Scratch::with("calls");
    for way in
        ["", "--via mmap", "--via signal", "--wall", "--wall -F 9000", "--by cpu", "--by cpu --wall --via signal"]
    {
        let recorded = scratch.record(&format!("{way} --calls leaf,never,early --calls looping ./calls tasks"));
        assert_eq!(callers(&recorded, "leaf"), [("often".into(), 1200), ("seldom".into(), 11)].into(), "{way}");
        assert_eq!((calls(&recorded, "never"), calls(&recorded, "early")), (0, 1));
        assert_eq!(callers(&recorded, "looping"), [("main".into(), 10)].into(), "{way}");
        assert_eq!(recorded.stdout, "55\n");
    }
}

#[test]
fn more_than_four_functions_are_counted_even_without_perf_event_open() {
    let scratch = Scratch::with("calls");
    scratch.build("forbid", "");
    let recorded = scratch.record_with("./forbid perf pmcprof run --calls leaf,never,early,looping,cloned ./calls");
    assert_eq!(["leaf", "never", "early", "looping", "cloned"].map(|name| calls(&recorded, name)), [310, 0, 1, 10, 10]);
}

#[test]
fn calls_are_followed_through_a_shell_and_repeats_without_privileges() {
    let scratch = Scratch::with("calls").unprivileged();
    let recorded = scratch.record("--repeat 2 --calls leaf --calls cloned sh -c './calls; exec ./calls'");
    assert_eq!((calls(&recorded, "leaf"), calls(&recorded, "cloned")), (4 * 310, 4 * 10));
}

#[test]
fn a_library_is_counted_from_its_constructor_and_wherever_it_is_loaded() {
    let scratch = Scratch::after(&format!(
        "{PLUGIN}; gcc -O2 -pthread -DPLUGINS $F/calls.c -o loading
         gcc -O2 -pthread $F/calls.c -o linked -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -lplugin"
    ));
    let recorded = scratch.record("--calls plugged --calls libc:printf ./linked");
    assert_eq!((calls(&recorded, "plugged"), calls(&recorded, "printf")), (1, 1));
    let recorded = scratch.record("--calls plugged ./loading");
    assert_eq!(callers(&recorded, "plugged"), [("loaded".into(), 2), ("visit".into(), 12)].into());
    let finished = scratch.try_sh("pmcprof run --calls pluged ./loading");
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(125), "55\n"));
    assert_contains(&finished.stderr, "did you mean plugged?");
}

#[test]
fn the_total_is_exact_when_records_are_lost() {
    let scratch = Scratch::with("calls");
    let mut running = scratch.start("pmcprof run --by cpu --calls quick ./calls flood 150000");
    assert_eq!(running.line(), "ready");
    running.signal(Signal::SIGSTOP);
    running.phase("flood");
    running.signal(Signal::SIGCONT);
    assert_eq!(running.finish(), Some(0));
    let recorded = scratch.recorded();
    assert_eq!(calls(&recorded, "quick"), 150_000);
    assert!(callers(&recorded, "quick")["main"] < 150_000);
    assert_contains(&recorded.json["notes"].to_string(), "the total is exact");
}

#[test]
fn a_sanitized_program_is_counted_and_left_free_to_check_for_leaks() {
    let scratch = Scratch::after("gcc -O2 -g -fsanitize=address -pthread $F/calls.c -o calls");
    assert_refused(&scratch, "--calls leaf,often,seldom,never,quick ./calls", "at most four");
    assert_eq!(calls(&scratch.record("--calls leaf ./calls"), "leaf"), 310);
}

#[test]
fn what_cannot_be_counted_is_refused_before_the_program_starts() {
    let scratch = Scratch::after(
        "for n in 1 2; do cp $F/twin.c t$n.c; gcc -O2 -g -I$F -c -DPAGES=$n -DENTRY=entry$n t$n.c; done
         gcc -O2 -g -pthread $F/calls.c t1.o t2.o -o calls",
    );
    assert_refused(&scratch, "--calls Leaf ./calls", "did you mean leaf?");
    assert_refused(&scratch, "--calls inlined ./calls", "only inlined");
    assert_refused(&scratch, "--calls helper ./calls", "ambiguous; write 't1.c:helper' or 't2.c:helper'");
    assert_refused(&scratch, "--calls strlen ./calls", "several versions");
    assert!(!scratch.path("pmcprof.out").exists());
    assert_eq!(calls(&scratch.record("--calls t2.c:helper ./calls"), "helper"), 0);
}

#[test]
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn all_calls_is_refused_on_another_cpu() {
    assert_refused(&Scratch::built("calls", ""), "--all-calls ./calls", "only on x86_64 and arm64");
}
