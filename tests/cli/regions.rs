//! The regions that a program marks: in reports, in `stat`, and as the switch of `run --paused`.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{Scratch, assert_contains};

const INCLUDE: &str = concat!("-I'", env!("CARGO_MANIFEST_DIR"), "/capi/include'");
const EACH_FAULT: &str = "-e page-faults:u -c 1";
const PHASES: &str = "[none] 8, parse 30, solve 20, step 10";

fn listed(figures: BTreeMap<String, String>) -> String {
    figures.iter().map(|(name, figure)| format!("{name} {figure}")).collect::<Vec<_>>().join(", ")
}

/// The faults of `touch` in each region.
fn touched(scratch: &Scratch, flags: &str) -> String {
    let report = scratch.json(&format!("pmcprof report --format json --by region --focus ^touch$ {flags}"));
    assert_eq!(report["events"][0]["lost"], 0);
    let group = |group: &Value| (group["key"].as_str().unwrap().into(), group["weight"].to_string());
    listed(report["groups"].as_array().unwrap().iter().map(group).collect())
}

/// Each region's first count and its entries, as `30/1`.
fn counts(report: &Value) -> String {
    let row = |row: &Value| (row["scope"].as_str().unwrap().into(), format!("{}/{}", row["value"], row["entries"]));
    listed(report["counts"].as_array().unwrap().iter().rev().map(row).collect())
}

fn stat(scratch: &Scratch, arguments: &str) -> Value {
    scratch.json(&format!("pmcprof stat --json -o - --by region -e page-faults:u {arguments}"))
}

#[test]
fn a_function_that_regions_share_is_split_exactly() {
    let scratch = Scratch::with("regions");
    let summary = scratch.record(&format!("{EACH_FAULT} sh -c './regions; true'")).summary;
    assert_contains(&summary, "report --by region");
    assert!(!summary.contains("pair up"), "{summary}");
    assert_eq!(touched(&scratch, ""), PHASES);
    assert_eq!(touched(&scratch, "--region solve"), "solve 20, step 10");
    assert_eq!(touched(&scratch, "--region '[none]'"), "[none] 8");
    assert_eq!(touched(&scratch, "--region step --region parse pmcprof.out pmcprof.out"), "parse 60, step 20");
    // The marks bring no fault of their own into a region.
    assert_eq!(scratch.sh("pmcprof report --format folded --region parse").stdout.lines().count(), 1);
    for (flags, advice) in [("Solve", "there is 'solve'"), ("parse --region x", "'parse', 'solve', 'step'")] {
        assert_contains(&scratch.sh(&format!("pmcprof report --region {flags}")).stdout, advice);
    }
    assert_contains(&scratch.record(&format!("{EACH_FAULT} --by region true")).summary, "no sample is in a region");
}

#[test]
fn stat_counts_each_region_with_those_inside_it() {
    let scratch = Scratch::with("regions");
    assert_eq!(counts(&stat(&scratch, "./regions")), "parse 30/1, solve 30/1, step 10/5");
    assert_eq!(counts(&stat(&scratch, "-r 2 ./regions recursion")), "recursion 10/10");
    let csv = scratch.sh("pmcprof stat -x, --by region -e page-faults:u ./regions").stderr;
    assert_contains(&csv, "step,5,,entries,0,100.00,,\nstep,10,,page-faults:u,");
    assert_contains(&scratch.sh("pmcprof stat --by region true").stderr, "no thread entered a region");
}

#[test]
#[ignore = "needs root"]
fn the_sleep_at_a_mark_is_no_context_switch_of_the_regions() {
    let scratch = Scratch::with("regions");
    let report = stat(&scratch, "-e context-switches ./regions time");
    // Each entry sleeps once, and the scheduler adds what it likes.
    let switches = |row: &Value| (row["event"] == "context-switches").then(|| row["value"].as_u64().unwrap());
    assert!(report["counts"].as_array().unwrap().iter().filter_map(switches).all(|count| count >= 10), "{report}");
    let quietest =
        (0..10).filter_map(|_| switches(&stat(&scratch, "-e context-switches ./regions")["counts"][5])).min();
    assert_eq!(quietest, Some(0));
}

#[test]
fn regions_belong_to_their_thread_and_a_fork_goes_on_in_them() {
    let scratch = Scratch::with("regions");
    scratch.record(&format!("{EACH_FAULT} ./regions threads"));
    assert_eq!(touched(&scratch, ""), "[none] 4, a 5, b 10, c 15");
    assert_contains(&counts(&stat(&scratch, "./regions threads")), "a 5/5, b 10/5, c 15/5, main ");

    let summary = scratch.record(&format!("{EACH_FAULT} ./regions fork")).summary;
    assert!(!summary.contains("pair up"), "{summary}");
    assert_eq!(touched(&scratch, "--region child --region parent"), "child 4, parent 3");
    // After a fork, the stack and the code fault once more.
    let both: u64 = touched(&scratch, "--region both").strip_prefix("both ").unwrap().parse().unwrap();
    assert!((15..25).contains(&both), "{both}");
    let report = stat(&scratch, "./regions fork");
    assert_contains(&counts(&report), "child 4/1, parent 3/1");
    assert!(!report["notes"].to_string().contains("pair up"), "{report}");
}

#[test]
fn no_mark_is_lost_in_a_flood_from_threads_and_signal_handlers() {
    let scratch = Scratch::with("regions");
    let summary = scratch.record(&format!("{EACH_FAULT} ./regions flood")).summary;
    assert!(!summary.contains("pair up"), "{summary}");
    assert_eq!(touched(&scratch, "--region a --region b --region c"), "a 20, b 20, c 20");
}

#[test]
fn stat_keeps_count_through_signal_handlers_and_an_exec() {
    let scratch = Scratch::with("regions");
    let report = stat(&scratch, "./regions interrupted");
    assert!(!report["notes"].to_string().contains("pair up"), "{report}");
    // A handler's first frame may take a new page of the stack.
    let work = report["counts"].as_array().unwrap().iter().find(|row| row["scope"] == "work").unwrap();
    assert!(work["entries"] == 2000 && (2000..2004).contains(&work["value"].as_u64().unwrap()), "{report}");
    assert_contains(&counts(&stat(&scratch, "./regions exec")), "/1, parse 30/1, solve 30/1, step 10/5");
}

#[test]
fn a_region_that_one_side_lacks_is_no_improvement() {
    let scratch = Scratch::after("gcc -O2 $F/regions.c -o marked; gcc -O2 -DPMCPROF_NO_REGIONS $F/regions.c -o plain");
    scratch.sh(&format!("pmcprof run {EACH_FAULT} ./marked; pmcprof run {EACH_FAULT} ./plain"));
    let refused = scratch.try_sh("pmcprof diff --region solve --fail-above 5");
    assert_eq!(refused.code, Some(2));
    assert_contains(&refused.stderr, "the new profile has no sample in that --region");
}

#[test]
fn marks_that_do_not_pair_up_get_a_note() {
    let scratch = Scratch::with("regions");
    let recorded = scratch.record(&format!("{EACH_FAULT} ./regions unpaired"));
    assert_eq!(touched(&scratch, ""), "[none] 1, forgotten 9");
    for notes in [&recorded.json["notes"], &stat(&scratch, "./regions unpaired")["notes"]] {
        assert_contains(&notes.to_string(), "inside the region 'forgotten'");
        assert_contains(&notes.to_string(), "1 end came with no region open");
    }
}

#[test]
fn any_name_stays_text() {
    let scratch = Scratch::with("regions");
    let summary = scratch.record(&format!("{EACH_FAULT} ./regions names")).summary;
    assert_contains(&summary, "first 238 bytes");
    let long = "x".repeat(238);
    assert_eq!(touched(&scratch, ""), format!("=1,\x1b[31m\n\\xff 3, [none] 1, [unnamed] 1, all 2, {long} 4"));
    let screens = scratch
        .sh("pmcprof report --by region; for x in '' -x,; do pmcprof stat -o - $x --by region ./regions names; done");
    assert!(!screens.stdout.contains('\x1b') && screens.stdout.contains("\"'=1,"), "{}", screens.stdout);
}

#[test]
fn sampling_starts_and_stops_at_a_region() {
    let scratch = Scratch::with("regions");
    let recorded = scratch.record(&format!("{EACH_FAULT} --paused --region solve ./regions"));
    assert_eq!(touched(&scratch, ""), "solve 20, step 10");
    assert_eq!((recorded.figure("weight"), recorded.figure("count")), (30, 30));
    scratch.record(&format!("{EACH_FAULT} --region step --region parse ./regions"));
    assert_eq!(touched(&scratch, ""), "parse 30, step 10");
    // The workers are sampled as long as the main thread is in its region.
    scratch.record(&format!("{EACH_FAULT} --region main ./regions threads"));
    assert_eq!(touched(&scratch, ""), "[none] 3, a 5, b 10, c 15");
    assert_contains(&scratch.record("--region Solve ./regions").summary, "there is 'solve'");
}

#[test]
fn time_is_split_in_each_way_of_sampling() {
    let scratch = Scratch::with("regions");
    scratch.build("forbid", "");
    let ways = [
        ("pmcprof run", "--focus spin", 0.75),
        ("pmcprof run --via signal", "--focus spin", 0.75),
        ("./forbid perf pmcprof run", "--focus spin", 0.75),
        ("pmcprof run --wall", "--focus waiting", 0.25),
        ("./forbid perf pmcprof run --region long", "--focus spin", 1.0),
    ];
    for (command, focus, share) in ways {
        scratch.sh(&format!("{command} ./regions time"));
        let report = scratch.json(&format!("pmcprof report --format json --by region {focus}"));
        let weight = |name: &str| {
            let group = report["groups"].as_array().unwrap().iter().find(|group| group["key"] == name);
            group.map_or(0.0, |group| group["weight"].as_f64().unwrap())
        };
        let found = weight("long") / (weight("long") + weight("short") + weight("[none]"));
        assert!((found - share).abs() < 0.12, "{command}: {found}");
    }
}

#[test]
fn a_running_process_marks_while_it_is_watched() {
    let scratch = Scratch::with("regions");
    let mut program = scratch.start("./regions on-demand");
    assert_eq!(program.line(), "ready");
    for _ in 0..2 {
        let mut recorder = scratch.start(&format!("pmcprof run {EACH_FAULT} --by region -p {}", program.pid()));
        scratch.await_stderr("recording");
        program.send("");
        assert_eq!(program.line(), "ready");
        recorder.signal(Signal::SIGINT);
        assert_eq!(recorder.wait(), Some(0));
        assert_eq!(touched(&scratch, ""), PHASES.replace('8', "7"));
        scratch.sh("rm stderr");
    }
    assert_eq!(program.finish(), Some(0));
}

#[test]
fn a_program_outlives_a_recorder_that_it_waits_for() {
    let scratch = Scratch::with("regions");
    let mut stat = scratch.start("pmcprof stat --by region ./regions on-demand");
    assert_eq!(stat.line(), "ready");
    stat.signal(Signal::SIGKILL);
    stat.send("");
    assert_eq!(stat.line(), "ready");
}

#[test]
fn marks_leave_a_program_as_it_is() {
    let scratch = Scratch::with("regions");
    let alone = scratch.sh("./regions locked-down; ./regions errno").stdout;
    for command in ["run", "stat --by region"] {
        assert_eq!(scratch.sh(&format!("pmcprof {command} ./regions errno")).stdout, alone);
    }
}

#[test]
fn one_header_serves_many_files_libraries_and_languages() {
    let strictly =
        format!("-O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror {INCLUDE} -include pmcprof/region.h");
    let scratch = Scratch::after(&format!(
        r#"echo 'void inner(void) {{ pmcprof_region_begin("c"); pmcprof_region_end(); }}' >c.c
        echo 'extern "C" void inner(); int main() {{ pmcprof::region guard("c++"); inner(); inner(); }}' >main.cpp
        gcc -std=c99 -fPIC {strictly} -c c.c; gcc -shared c.o -o libc-part.so
        cxx="g++ -std=c++11 -Wold-style-cast -Wzero-as-null-pointer-constant"
        $cxx {strictly} -flto main.cpp c.o -o one
        $cxx {strictly} -static -s -Wl,--gc-sections main.cpp c.o -o static
        $cxx {strictly} main.cpp ./libc-part.so -o shared
        $cxx -DPMCPROF_NO_REGIONS {strictly} main.cpp c.o -o half"#
    ));
    let entries = |program| {
        let report = stat(&scratch, program);
        report["counts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| format!("{}:{}", row["scope"], row["entries"]))
            .collect::<String>()
    };
    assert_eq!(["./one", "./static", "./shared"].map(entries), [r#""c++":1"c":2"#; 3]);
    assert_eq!(entries("./half"), r#""c":2"#);
}

/// The Rust test below runs this one as its program.
#[test]
fn rust_guards_nest_and_keep_errno() {
    // SAFETY: the argument is an integer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let mut memory = memmap2::MmapMut::map_anon(40 * page).unwrap();
    memory.advise(memmap2::Advice::NoHugePage).ok();
    let mut pages = memory.chunks_mut(page);
    let mut touch = |name, count| {
        let _region = pmcprof::Region::begin(name);
        pages.by_ref().take(count).for_each(|page| page[0] = 1);
    };
    assert!(std::fs::metadata("").is_err());
    touch("warm-up", 1);
    assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
    let _outer = pmcprof::Region::begin("outer");
    (0..3).for_each(|_| touch("inner", 13));
}

#[test]
fn a_rust_program_has_a_guard() {
    let scratch = Scratch::new();
    let program = format!("'{}' rust_guards_nest", std::env::current_exe().unwrap().display());
    scratch.sh(&format!("pmcprof stat --json -o counts --by region -e page-faults:u {program}"));
    assert_contains(&counts(&scratch.json("cat counts")), "inner 39/3, outer ");
    assert_eq!(scratch.record(&format!("{EACH_FAULT} --region inner {program}")).figure("weight"), 39);
}
