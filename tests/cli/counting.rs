//! `pmcprof stat`, on events that every machine has.

use serde_json::Value;

use crate::harness::{Scratch, assert_contains};

pub fn value(count: &Value) -> u64 {
    count["value"].as_u64().unwrap_or_else(|| panic!("{count}"))
}

#[test]
fn threads_and_children_are_counted() {
    let scratch = Scratch::with("tasks").unprivileged();
    for mode in ["threads", "fork", "main-exits"] {
        let counts = scratch.stat(&format!("-e 'Page-Faults,{{minor-faults:u,task-clock}}' ./tasks {mode}"));
        assert_eq!(
            (&counts[0]["event"], &counts[0]["status"], &counts[2]["unit"]),
            (&"page-faults".into(), &"counted".into(), &"ns".into())
        );
        assert!(counts[..2].iter().all(|count| (6000..6400).contains(&value(count))), "{counts:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_breakpoint_counts_exactly_and_five_make_too_large_a_group() {
    use crate::harness::ON_ONE_CPU;
    let scratch = Scratch::with("counted");
    assert_eq!(value(&scratch.stat("-e mem:0x20000000/8:w:u ./counted writes 12345")[0]), 12345);
    // Each CPU counts towards a period of its own.
    let recorded = scratch
        .record_with(&format!("{ON_ONE_CPU} pmcprof run -e mem:0x20000000:w:u:period=100 ./counted writes 1000"));
    assert_eq!(recorded.function("main")["self"], 10);
    let crowd = ["mem:0x20000000:w:u"; 5].join(",");
    assert_contains(&scratch.sh(&format!("pmcprof stat -e {crowd} true")).stderr, "breakpoint slots");
}

#[test]
fn the_target_keeps_its_streams_status_and_state_in_every_run() {
    let scratch = Scratch::new();
    let finished = scratch.try_sh("echo in | pmcprof stat sh -c 'cat; exit 9'");
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(9), "in\n"));
    ["task-clock", "page-faults", "elapsed", "user", "system", "CPUs used"]
        .iter()
        .for_each(|word| assert_contains(&finished.stderr, word));
    let probe = "grep -hE '^(Sig[BI]|Max open)' /proc/self/status /proc/self/limits";
    let seen = |launcher| scratch.sh(&format!("ulimit -Sn 100; {launcher} {probe}")).stdout;
    assert_eq!(seen("pmcprof stat --repeat 3"), seen("").repeat(3));
}

#[test]
fn what_cannot_be_counted_is_never_zero() {
    let scratch = Scratch::new().unprivileged();
    let counts = scratch.stat("-e software/config=999/,context-switches,page-faults sleep 0.01");
    assert_eq!(
        (&counts[0]["status"], &counts[0]["value"], &counts[0]["raw"]),
        (&"not-supported".into(), &Value::Null, &Value::Null)
    );
    let may_see_kernel = counts[2]["kernel"] == true;
    assert_eq!(counts[1]["status"], if may_see_kernel { "counted" } else { "not-permitted" });
    assert_ne!(counts[1]["value"], 0);
}

#[test]
fn repeats_have_a_mean_and_a_spread_and_stop_at_a_failure() {
    let scratch = Scratch::with("tasks");
    let count = &scratch.stat("--repeat 2 -e page-faults sh -c 'test -e seen && ./tasks; : >seen'")[0];
    let values: Vec<_> = count["values"].as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect();
    assert!(values[1] - values[0] > 6000.0);
    assert!((value(count) as f64 - (values[0] + values[1]) / 2.0).abs() <= 0.5);
    assert!((count["stddev"].as_f64().unwrap() - (values[1] - values[0]) / 2_f64.sqrt()).abs() < 0.001);
    let finished = scratch.try_sh("pmcprof stat --repeat 5 false");
    assert_eq!(finished.code, Some(1));
    assert_contains(&finished.stderr, "stopped after run 1 of 5");
}

#[test]
fn intervals_add_up_to_the_total() {
    let scratch = Scratch::with("tasks");
    scratch.sh("pmcprof stat --json -o counts --interval 50ms -e page-faults sh -c './tasks; sleep 0.5; ./tasks'");
    let lines: Vec<Value> = scratch.read("counts").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (total, intervals) = lines.split_last().unwrap();
    assert!(intervals.len() >= 3 && total["interval_end_ns"].is_null());
    assert_eq!(intervals.iter().map(|interval| value(&interval["counts"][0])).sum::<u64>(), value(&total["counts"][0]));
}

#[test]
fn bad_input_stops_before_the_target_and_keeps_the_output() {
    let scratch = Scratch::after("echo old >counts");
    for (arguments, code, words) in [
        ("-e cylces touch ran", 125, "did you mean cycles"),
        ("-I 100 touch ran", 125, "100ms"),
        ("./missing", 127, "no such file"),
    ] {
        let finished = scratch.try_sh(&format!("pmcprof stat -o counts {arguments}"));
        assert_eq!(finished.code, Some(code));
        assert_contains(&finished.stderr, words);
        assert_eq!(scratch.sh("ls -A; cat counts").stdout, "bin\ncounts\nold\n");
    }
}

#[test]
#[ignore = "needs perf"]
fn page_faults_agree_with_perf_stat() {
    let scratch = Scratch::with("tasks");
    let theirs: u64 =
        scratch.sh("perf stat -x, -e page-faults ./tasks fork").stderr.split(',').next().unwrap().parse().unwrap();
    let ours = value(&scratch.stat("-e page-faults ./tasks fork")[0]);
    // Address randomization moves a few faults at start-up.
    assert!(ours.abs_diff(theirs) <= 12, "{ours} and {theirs}");
}

#[test]
#[ignore = "needs root and tracefs"]
fn a_tracepoint_is_counted_and_listed() {
    let scratch = Scratch::new();
    let mounted = |command| {
        format!(
            "unshare --mount sh -ec 'mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; {command}'"
        )
    };
    let report = scratch.json(&mounted("pmcprof stat --json -o - -e sched:sched_process_exec env env true"));
    assert_eq!(value(&report["counts"][0]), 3);
    assert_contains(&scratch.sh(&mounted("pmcprof list sched_process_exec")).stdout, "available");
}
