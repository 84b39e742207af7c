//! Stacks are whole at any depth, and only threads that need it are traced.

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;
use crate::ways::{SIGNAL, TIMER, with};

const AUTO: &str = "pmcprof run -e cpu-clock";

fn whole_share(recorded: &Recorded) -> f64 {
    1.0 - recorded.share("[truncated]")
}

fn tracers(recorded: &Recorded) -> Vec<bool> {
    recorded.stdout.lines().filter_map(|line| line.strip_prefix("TracerPid:")).map(|pid| pid.trim() != "0").collect()
}

#[test]
fn a_megabyte_of_recursion_a_huge_frame_and_an_alternate_stack() {
    let scratch = with("timed");
    let recursion = format!("main;{}whole", "descend;".repeat(1024));
    let cases = [
        ("megabyte", recursion.as_str()),
        ("wide", "main;wide;whole"),
        ("wide-thread", "wide_thread;wide;whole"),
        ("wide-masked", "main;wide;whole"),
        ("alternate-stack", "main;raiser"),
    ];
    for (mode, frames) in cases {
        for (run, seconds) in [(AUTO, 2.0), (SIGNAL, 0.3), (TIMER, 0.3)] {
            let recorded = scratch.record_with(&format!("{run} ./timed {mode} {seconds}"));
            println!("{run} {mode}: {:.3} whole", whole_share(&recorded));
            assert!(
                whole_share(&recorded) >= 0.95 && recorded.share(frames) >= 0.9,
                "{run} {mode}: {}",
                recorded.summary
            );
            let counted_once =
                (0.7 * seconds..1.15 * seconds + recorded.stolen).contains(&(recorded.figure("weight") as f64 / 1e9));
            assert!(
                counted_once && recorded.summary.contains("--via mmap never traces") == (run == AUTO),
                "{run} {mode}: {}",
                recorded.summary
            );
        }
    }
}

#[test]
fn a_recursion_is_whole_where_a_huge_frame_has_just_been() {
    let recorded = with("timed").record_with(&format!("{SIGNAL} ./timed wide-and-deep 0.7"));
    let recursion = format!("main;{}shift", "descend;".repeat(250));
    assert!(recorded.share("main;wide_shift;shift") > 0.3 && recorded.share(&recursion) > 0.3);
    assert_eq!(recorded.share("descend"), recorded.share("main;descend"));
}

#[test]
fn there_is_no_frame_limit() {
    let recorded = Scratch::with("stacks").record("--via signal -e page-faults:u -c 100 ./stacks recurse 20000");
    recorded.assert_whole(&format!("main;{}leaf", "recurse;".repeat(20_000)), 1000);
}

#[test]
fn two_callers_of_one_deep_recursion_are_never_confused() {
    let recorded = with("timed").record("./timed two-callers 2");
    for (stack, _) in &recorded.stacks {
        assert!(
            !(stack.contains(";left;") && stack.contains("right_leaf")
                || stack.contains(";right;") && stack.contains("left_leaf")),
            "{stack}"
        );
    }
    recorded.assert_share("left_leaf", 0.75);
    assert!(recorded.share("main;left") > 0.6 && recorded.share("main;right") > 0.15);
}

#[test]
fn tracing_covers_one_thread_for_as_long_as_it_needs_it() {
    let scratch = with("timed");
    let recorded = scratch.record_with(&format!("{AUTO} ./timed deep-then-shallow 3"));
    assert_eq!(tracers(&recorded), [true, false, false]);
    assert_eq!(recorded.json["events"][0]["via"], serde_json::json!(["mmap", "signal"]));
    recorded.assert_share("small", 0.25);
    assert_eq!(tracers(&scratch.record("./timed deep-then-exec")), [false]);
    assert_eq!(tracers(&scratch.record("./timed shallow")), [false]);
}

#[test]
fn a_deep_thread_with_too_many_calls_to_follow_is_still_traced_in_user_mode() {
    let source = "#include \"work.h\"\\nint main(void) { char wide[1 << 20]; while (cpu_seconds() < 1) { (void)!read(0, wide, 8192); SPIN(10000); } }";
    let recorded = Scratch::after(&format!("printf '{source}' >prog.c; gcc -O2 -I$F prog.c -o prog"))
        .record("-e cpu-clock:u ./prog </dev/zero");
    assert!(whole_share(&recorded) > 0.9, "{}", recorded.summary);
}

#[test]
fn where_a_thread_cannot_be_traced_its_stacks_stay_cut_and_the_summary_says_why() {
    let recorded = with("timed").record_with("./forbid ptrace pmcprof run ./timed wide 0.5");
    assert!(whole_share(&recorded) < 0.05);
    assert_contains(&recorded.summary, "a seccomp filter forbids ptrace");
}

#[test]
#[ignore = "needs libasan"]
fn a_program_with_a_sanitizer_is_not_traced_unasked() {
    for flags in ["", "-static-libasan"] {
        let scratch = Scratch::after(&format!(
            "gcc $F/forbid.c -o forbid; gcc -O2 -fsanitize=address {flags} -pthread $F/timed.c -o timed"
        ));
        for run in ["pmcprof run", TIMER] {
            let recorded = scratch.record_with(&format!("{run} ./timed deep-then-shallow 2"));
            assert_eq!(tracers(&recorded), [false; 3]);
            assert_contains(&recorded.summary, "sanitizer");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_handed_over_thread_keeps_its_kernel_frames() {
    let source = "#include \"work.h\"\\nint main(void) { char wide[4 << 20]; while (cpu_seconds() < 1.5) { (void)!read(0, wide, sizeof wide); SPIN(1500000); (void)!read(0, wide, sizeof wide); SPIN(1500000); } }";
    let recorded = Scratch::after(&format!("printf '{source}' >prog.c; gcc -O2 -I$F prog.c -o prog"))
        .record("-e cpu-clock ./prog </dev/zero");
    assert!(recorded.share("vfs_read_[k]") > 0.05 && whole_share(&recorded) > 0.9, "{}", recorded.summary);
    assert!(
        (0.85..1.05).contains(&(recorded.figure("weight") as f64 / recorded.figure("count") as f64)),
        "{}",
        recorded.summary
    );
}
