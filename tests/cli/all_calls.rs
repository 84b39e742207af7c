//! `run --all-calls` counts every function, and leaves the program as it was.

use nix::sys::signal::Signal;

use crate::calls::{assert_refused, callers, calls};
use crate::harness::{Scratch, assert_contains, is_guest};
use crate::recorded::Recorded;

#[track_caller]
fn assert_callers(recorded: &Recorded, name: &str, expected: &[(&str, u64)]) {
    let expected = expected.iter().map(|&(caller, calls)| (caller.to_owned(), calls)).collect();
    assert_eq!(callers(recorded, name), expected, "{name}\n{}", recorded.summary);
}

#[track_caller]
fn assert_kinds(recorded: &Recorded, direct: u64) {
    assert_callers(recorded, "leaf", &[("direct", direct), ("indirect", 100), ("tail", 37), ("computed_tail", 6)]);
    assert_callers(recorded, "other", &[("indirect", 100), ("computed_tail", 3)]);
    assert_callers(recorded, "tail", &[("kinds", 30), ("tail_of_tail", 7)]);
    assert_callers(recorded, "jumper", &[("kinds", 4)]);
    assert_callers(recorded, "recursive", &[("kinds", 1), ("recursive", 5)]);
    assert_callers(recorded, "frames", &[("calls_at_once", 1)]);
}

#[track_caller]
fn check_kinds(scratch: &Scratch, run: &str) {
    let recorded = scratch.record_with(&format!("{run} --all-calls ./all_calls kinds"));
    assert_kinds(&recorded, 1000);
    assert_eq!(recorded.stdout, scratch.sh("./all_calls kinds").stdout);
    assert!(recorded.json["functions"].as_array().unwrap().iter().all(|function| function["name"] != "never"));
}

#[test]
fn every_kind_of_call_is_counted_with_its_caller() {
    for flags in ["", "-static"] {
        let scratch = Scratch::built("all_calls", flags).unprivileged();
        scratch.build("forbid", "");
        for run in ["pmcprof run", "pmcprof run --wall", "./forbid perf pmcprof run"] {
            check_kinds(&scratch, run);
        }
    }
}

#[test]
fn the_counts_are_the_same_in_any_build() {
    let protected = if cfg!(target_arch = "x86_64") { "-fcf-protection" } else { "-mbranch-protection=standard" };
    for flags in ["-Os", "-no-pie -fno-pic", "-O3 -flto", "-static-pie", "-fno-omit-frame-pointer", protected] {
        check_kinds(&Scratch::built("all_calls", flags), "pmcprof run");
    }
}

#[test]
fn a_stripped_program_has_the_same_counts() {
    let scratch = Scratch::with("all_calls");
    scratch.sh("strip all_calls");
    let recorded = scratch.record("--all-calls ./all_calls kinds");
    let counts: Vec<_> =
        recorded.json["functions"].as_array().unwrap().iter().map(|row| row["calls"].as_u64()).collect();
    assert!([1143, 103, 37, 9].iter().all(|count| counts.contains(&Some(*count))), "{counts:?}");
}

#[test]
fn threads_forks_and_execs_are_counted_exactly() {
    let scratch = Scratch::with("all_calls");
    scratch.build("forbid", "");
    for run in ["pmcprof run", "./forbid perf pmcprof run"] {
        let recorded = scratch.record_with(&format!("{run} --all-calls ./all_calls tasks"));
        assert_kinds(&recorded, 1 + 800_000 + 20 + 300 + 1000);
        assert_callers(&recorded, "direct", &[("main", 3), ("in_thread", 8), ("kinds", 1)]);
    }
    let by_process = scratch.sh("pmcprof report --by process").stdout;
    assert!(by_process.lines().any(|line| line.contains(" 20 ") && line.contains("leaf")), "{by_process}");
}

#[test]
fn signal_handlers_that_interrupt_the_counting_lose_no_call() {
    let recorded = Scratch::with("all_calls").record("--all-calls ./all_calls signals");
    let [rounds, signals] = [0, 1].map(|at| recorded.stdout.split_whitespace().nth(at).unwrap().parse().unwrap());
    assert_callers(&recorded, "tail", &[("busy", rounds), ("handler", signals)]);
    assert_callers(&recorded, "leaf", &[("tail", rounds + signals)]);
    assert_callers(&recorded, "other", &[("computed_tail", rounds + signals)]);
}

#[test]
fn counts_survive_any_end_of_the_program() {
    let scratch = Scratch::with("all_calls");
    for (signal, code) in [("", 0), ("11", 139), ("9", 137)] {
        let finished = scratch.try_sh(&format!("ulimit -c 0; pmcprof run --all-calls ./all_calls ends {signal}"));
        assert_eq!(finished.code, Some(code), "{}", finished.stderr);
        assert_callers(&scratch.recorded(), "leaf", &[("direct", 77)]);
    }
}

#[test]
fn the_program_runs_on_when_pmcprof_is_killed() {
    let scratch = Scratch::with("all_calls");
    let mut running = scratch.start("pmcprof run --all-calls ./all_calls waits");
    assert_eq!(running.line(), "ready");
    running.signal(Signal::SIGKILL);
    running.send("");
    assert_eq!(running.line(), "0");
}

#[test]
fn hard_first_instructions_move_or_are_left_without_a_count() {
    let scratch = Scratch::with("shapes");
    let recorded = scratch.record("--all-calls ./shapes");
    assert_eq!(recorded.stdout, scratch.sh("./shapes").stdout);
    let once =
        "loops_at_start loops_early loops_over_call branches_first tiny calls_first jumps_if keeps_state switches";
    once.split(' ').for_each(|name| assert_callers(&recorded, name, &[("main", 10)]));
    assert_callers(&recorded, "reads_data", &[("loops_over_call", 30), ("jumps_if", 5)]);
    assert_callers(&recorded, "reached", &[("computes", 10)]);
    assert_callers(&recorded, "return_address", &[("calls_first", 10)]);
    let functions = recorded.json["functions"].as_array().unwrap();
    assert!(functions.iter().all(|function| function["name"] != "unpatchable" || function["calls"].is_null()));
    assert_contains(&recorded.json["notes"].to_string(), "unpatchable");
}

#[test]
fn exceptions_pass_through_counted_functions() {
    let scratch =
        Scratch::after("g++ -O2 -g $F/throws.cc -o throws; g++ -O2 -fnon-call-exceptions $F/throws.cc -o faults");
    let recorded = scratch.record("--all-calls ./throws");
    assert_eq!(recorded.stdout, "25\n");
    assert_eq!(["thrower(int)", "cleaned()", "guarded(int)"].map(|name| calls(&recorded, name)), [100; 3]);
    assert_eq!(scratch.record("--all-calls ./faults 1").stdout, "1025\n");
}

#[test]
fn a_rust_program_still_panics_with_a_backtrace() {
    let source = r#"#[inline(never)] fn check(n: u32) { assert!(n % 5 != 0) }
        fn main() { for n in 0..20 { _ = std::panic::catch_unwind(|| check(std::hint::black_box(n))) } }"#;
    let scratch = Scratch::new();
    std::fs::write(scratch.path("panics.rs"), source).unwrap();
    let recorded = scratch.record_with("rustc -O panics.rs; RUST_BACKTRACE=1 pmcprof run --all-calls ./panics");
    assert_eq!((calls(&recorded, "panics::check"), recorded.summary.matches(": panics::main\n").count()), (20, 4));
}

#[test]
fn samples_in_added_code_are_whole_and_their_cost_is_given() {
    let rounds = if is_guest() { 500_000 } else { 20_000_000 };
    let recorded = Scratch::with("all_calls").record(&format!("--all-calls ./all_calls busy {rounds}"));
    assert!(recorded.share("main;busy") > 0.9, "{:#?}", recorded.stacks);
    assert!(recorded.stacks.iter().all(|(stack, _)| !stack.contains("[unknown]") && !stack.contains("anon")));
    assert_contains(&recorded.summary, "counting calls took about");
}

#[test]
fn named_modules_are_counted_whenever_they_are_loaded() {
    let scratch = Scratch::after(
        "gcc -O2 -g -shared -fPIC $F/plugin.c -o libplugin.so; gcc -O2 -pthread -DPLUGINS $F/calls.c -o loading
         gcc -O2 -g -shared -fPIC -Dmain=start $F/all_calls.c -o liball.so.1 -Wl,-soname,liball.so.1
         echo 'int start(); int main(int c, char **v) { start(c, v); }' | gcc -xc - -xnone liball.so.1 -Wl,-rpath,$PWD -o linked",
    );
    for name in ["libplugin", "Plugin", "./libplugin.so,libc"] {
        let recorded = scratch.record(&format!("--all-calls={name} ./loading"));
        assert_callers(&recorded, "plugged", &[("loaded", 2), ("visit", 12)]);
    }
    // Here each call and each tail call goes through the PLT.
    assert_kinds(&scratch.record("--all-calls=liball ./linked kinds"), 1000);
    let finished = scratch.try_sh("pmcprof run --all-calls=libplugn ./loading");
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(125), "55\n"));
    assert_contains(&finished.stderr, "did you mean libplugin?");
}

#[test]
fn the_reports_have_all_of_gprofs_output() {
    let scratch = Scratch::with("all_calls");
    scratch.record("--all-calls ./all_calls kinds");
    let has_line = |text: &str, words: &[&str]| {
        assert!(text.lines().any(|line| words.iter().all(|word| line.contains(word))), "{words:?}\n{text}");
    };
    has_line(&scratch.sh("pmcprof report").stdout, &[" 1,143 ", "leaf"]);
    let graph = scratch.sh("pmcprof report --format graph").stdout;
    has_line(&graph, &[" 1+10 ", "<cycle 1 as a whole>"]);
    has_line(&graph, &[" 5/6 ", "odd <cycle 1>"]);
    has_line(&graph, &[" 1+5 ", "recursive"]);
    let gprof = scratch.sh("pmcprof report --format gmon -o gmon.out; gprof -b all_calls gmon.out").stdout;
    has_line(&gprof, &[" 37/1143 ", "tail"]);
    has_line(&gprof, &[" 1+10 ", "<cycle 1 as a whole>"]);
    for filter in ["--by cpu", "--time 0s..9s"] {
        assert_contains(&scratch.sh(&format!("pmcprof report {filter}")).stdout, "calls are left out");
    }
}

#[test]
fn diff_lists_the_counts_that_changed() {
    let scratch = Scratch::with("all_calls");
    scratch.sh("pmcprof run --all-calls -r 2 ./all_calls busy 1000; pmcprof run --all-calls ./all_calls busy 1001");
    let changed = scratch.json("pmcprof diff --format json")["calls"].as_array().unwrap().clone();
    let mut names: Vec<_> = changed.iter().map(|row| row["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["computed_tail", "leaf", "other", "tail"]);
    assert!(changed.iter().all(|row| row["old"] == 1000.0 && row["new"] == 1001.0), "{changed:?}");
    assert_contains(&scratch.sh("pmcprof diff").stdout, "1,000  1,001      +1  leaf");
    assert_contains(&scratch.sh("pmcprof diff --format md").stdout, "| 1,000 | 1,001 | +1 |");
    assert_contains(&scratch.sh("pmcprof diff pmcprof.out pmcprof.out").stdout, "No count of calls has changed");
}

#[test]
fn what_cannot_be_patched_is_refused_before_it_starts() {
    let scratch = Scratch::after(
        "gcc -O2 -pthread -fsanitize=address $F/calls.c -o checked; gcc -O2 -pthread $F/calls.c -o calls",
    );
    assert_refused(&scratch, "--all-calls ./checked", "sanitizer");
    assert_refused(&scratch, "--all-calls=libm ./calls", "no such module");
    assert_refused(&scratch, "--all-calls -p $$", "name a program");
    let recorded = scratch.record("--all-calls sh -c './checked; ./calls'");
    let leaves = recorded.json["functions"].as_array().unwrap().iter().filter(|function| function["name"] == "leaf");
    let counts: Vec<_> = leaves.filter_map(|function| function["calls"].as_u64()).collect();
    assert_eq!((counts, recorded.stdout.lines().count()), (vec![310], 2));
    assert_contains(&recorded.json["notes"].to_string(), "the calls of checked weren't counted");
}

#[test]
#[ignore = "needs go"]
fn a_go_program_is_refused() {
    let scratch = Scratch::after("echo 'package main; func main() {}' >main.go; GOCACHE=$PWD/cache go build main.go");
    assert_refused(&scratch, "--all-calls ./main", "Go's runtime");
}

#[test]
#[ignore = "needs clang"]
fn clangs_builds_have_the_same_counts() {
    for flags in ["-O2", "-Os -flto -fuse-ld=lld", "-O2 -fcf-protection -fno-plt"] {
        check_kinds(&Scratch::after(&format!("clang -g {flags} -pthread $F/all_calls.c -o all_calls")), "pmcprof run");
    }
}
