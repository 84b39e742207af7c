//! Hardware counters. These run one at a time, on a host that has a PMU and in the guests.

use serde_json::Value;

use crate::counting::value;
use crate::harness::{Scratch, assert_contains, is_guest};

/// More than any PMU has counters.
const CROWD: usize = 24;
const WORK: &str = "./counted split 200000000";

fn crowd(event: &str) -> String {
    [event; CROWD].join(",")
}

fn running_share(count: &Value) -> f64 {
    count["running_ns"].as_f64().unwrap() / count["enabled_ns"].as_f64().unwrap()
}

#[track_caller]
fn assert_near(measured: u64, expected: u64, tolerance: f64) {
    assert!((measured as f64 / expected as f64 - 1.0).abs() <= tolerance, "{measured} is not {expected}");
}

#[test]
#[ignore = "needs a PMU"]
fn user_and_kernel_separate() {
    let scratch = Scratch::with("counted");
    let measure = |work| {
        scratch
            .stat(&format!("-e '{{instructions,instructions:u,instructions:k}}' {work}"))
            .iter()
            .map(value)
            .collect::<Vec<_>>()
    };
    let (computing, reading) = (measure(WORK), measure("./counted kernel 2000"));
    assert!(computing[1] > 20 * computing[2] && reading[2] > 3 * reading[1], "{computing:?} {reading:?}");
    assert_near(computing[1] + computing[2], computing[0], 0.01);
}

#[test]
#[ignore = "needs a PMU"]
fn an_oversized_group_is_explained() {
    let scratch = Scratch::with("counted");
    let counts = scratch.stat(&format!("-e '{{{}}},instructions' ./counted split 1000", crowd("instructions")));
    assert_eq!((&counts[0]["status"], &counts[CROWD]["status"]), (&"not-scheduled".into(), &"counted".into()));
    assert_contains(counts[0]["reason"].as_str().unwrap(), "split it into groups of at most");
    let finished = scratch.try_sh(&format!("pmcprof run -e '{{{}}}' true", crowd("instructions")));
    assert_eq!(finished.code, Some(125));
    assert_contains(&finished.stderr, "the group is too large");
}

#[test]
#[ignore = "needs a PMU"]
fn multiplexed_counts_are_scaled_and_a_group_keeps_together() {
    let scratch = Scratch::with("counted");
    let alone = value(&scratch.stat(&format!("-e instructions:u {WORK}"))[0]);
    let arguments = format!("-e '{{instructions:u,cycles:u}}' -e {} {WORK}", ["instructions:u"; 14].join(","));
    let counts = scratch.stat(&arguments);
    assert_eq!(counts[0]["running_ns"], counts[1]["running_ns"]);
    assert_eq!(counts[0]["derived"]["unit"], "instructions per cycle");
    // A real CPU's speed varies between turns.
    let tolerance = if is_guest() { 0.01 } else { 0.1 };
    for count in &counts[2..] {
        assert!(running_share(count) < 0.99 && count["raw"].as_u64() < Some(value(count)), "{count}");
        assert_near(value(count), alone, tolerance);
    }
    println!(
        "worst scaling error: {:.4}%",
        counts[2..].iter().map(|count| value(count).abs_diff(alone)).max().unwrap() as f64 * 100.0 / alone as f64
    );
    assert_contains(&scratch.sh(&format!("pmcprof stat {arguments}")).stderr, "(scaled; counted ");
}

#[test]
#[ignore = "needs a PMU"]
fn pinned_counters_keep_their_place_or_say_that_they_had_none() {
    let scratch = Scratch::with("counted");
    let counts = scratch.stat(&format!("-e {},instructions:uD {WORK}", crowd("instructions:u")));
    assert!(running_share(&counts[CROWD]) == 1.0 && running_share(&counts[0]) < 0.9);
    let counts = scratch.stat(&format!("-e {} ./counted split 1000", crowd("instructions:uD")));
    assert_eq!(counts[0]["status"], "counted");
    assert_eq!((&counts[CROWD - 1]["status"], &counts[CROWD - 1]["value"]), (&"not-scheduled".into(), &Value::Null));
}

#[test]
#[ignore = "needs a PMU"]
fn an_exclusive_counter_shares_the_pmu_with_no_other() {
    let scratch = Scratch::with("counted");
    let counts = scratch.stat(&format!("-e instructions:ue,cycles:u {WORK}"));
    let shares: f64 = counts.iter().filter(|count| count["status"] == "counted").map(running_share).sum();
    assert!(shares > 0.9 && shares < 1.01, "{counts:?}");
    assert_eq!(scratch.stat("-e instructions:uD,cycles:uDe ./counted split 1000")[1]["status"], "not-scheduled");
}

#[test]
#[ignore = "needs a PMU"]
fn cycles_split_a_program_rightly() {
    let scratch = Scratch::with("counted");
    let recorded = scratch.record(&format!("-e cycles -c 1000003 {WORK}"));
    println!(
        "split: {:.4} and {:.4} of {} samples",
        recorded.share("three_quarters"),
        recorded.share("one_quarter"),
        recorded.figure("samples")
    );
    recorded.assert_share("main;three_quarters", 0.75);
    recorded.assert_share("main;one_quarter", 0.25);
}

#[test]
#[ignore = "needs a PMU"]
fn the_default_has_seconds_and_the_programs_cycles() {
    let scratch = Scratch::with("counted");
    // As root, the instructions that take a sample are counted too.
    let recorded = scratch.record(&format!("-F 200 {WORK}"));
    let (cycles, counts) = (&recorded.json["events"][1], scratch.stat(&format!("-e cycles,instructions {WORK}")));
    assert_eq!((&recorded.json["event"], &cycles["name"]), (&"cpu-clock".into(), &"cycles".into()));
    assert_near(cycles["weight"].as_u64().unwrap(), value(&counts[0]), 0.15);
    assert_near(cycles["instructions"].as_u64().unwrap(), value(&counts[1]), 0.05);
    assert_contains(&recorded.summary, "instructions per cycle");
}

#[test]
#[ignore = "needs a PMU"]
fn the_self_test_passes() {
    let finished = Scratch::new().try_sh("pmcprof doctor --self-test");
    println!("{}", finished.stdout);
    for name in ["instructions", "split by ring", "split by signal", "multiplexing"] {
        assert_contains(&finished.stdout, &format!("pass  {name}"));
    }
    // QEMU's POWER opens the events for misses and never counts them, and the self-test must say so.
    let is_faulty = cfg!(target_arch = "powerpc64") && is_guest();
    assert_eq!(finished.stdout.matches("FAIL").count(), if is_faulty { 2 } else { 0 });
    assert_eq!(finished.code, Some(is_faulty.into()));
}

#[test]
#[ignore = "needs a PMU"]
fn cycles_and_instructions_share_a_table() {
    let scratch = Scratch::with("counted");
    let recorded = scratch.record(&format!("-e cycles:u,instructions:u -c 1000003 {WORK}"));
    assert_contains(&recorded.summary, "per cycle");
    let counts = scratch.stat(&format!("-e '{{cycles:u,instructions:u}}' {WORK}"));
    let overall = value(&counts[1]) as f64 / value(&counts[0]) as f64;
    for name in ["three_quarters", "one_quarter"] {
        let ratio = recorded.function(name)["ratios"]["instructions:u/cycles:u"].as_f64().unwrap();
        assert!((ratio / overall - 1.0).abs() < 0.15, "{name} has {ratio}, and the program {overall}");
    }
}
