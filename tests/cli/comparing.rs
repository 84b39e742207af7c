//! `run --repeat`, `diff` and the flame graphs of differences.

use serde_json::Value;

use crate::harness::{Scratch, assert_contains};
use crate::reports::svg_titles;

const RUN: &str = "pmcprof run -e page-faults:u -c 10";

fn row<'a>(comparison: &'a Value, name: &str) -> &'a Value {
    comparison["functions"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn a_real_change_stands_out_across_a_rebuild() {
    let scratch = Scratch::after("gcc -O2 -g $F/changed.c -o before; gcc -O1 -no-pie $F/changed.c -o after");
    scratch.record_with(&format!("{RUN} --repeat 3 ./before faults 100 && cp pmcprof.out old"));
    assert_eq!(scratch.record_with(&format!("{RUN} --repeat 3 ./after faults 200")).json["runs"], 3);
    scratch.sh("mv old pmcprof.out.old");
    let comparison = scratch.json("pmcprof diff --format json");
    let quarter = &comparison["functions"][0];
    assert_eq!((&quarter["name"], &quarter["verdict"]), (&"quarter".into(), &"worse".into()), "{comparison}");
    assert!((quarter["change"].as_f64().unwrap() - 1000.0).abs() < quarter["margin"].as_f64().unwrap());
    assert_eq!((&row(&comparison, "half")["verdict"], &comparison["knows_spread"]), (&"noise".into(), &true.into()));
    assert_eq!(
        row(&scratch.json("pmcprof diff --format json pmcprof.out pmcprof.out.old"), "quarter")["verdict"],
        "better"
    );

    let gate = |arguments: &str| scratch.try_sh(&format!("pmcprof diff --fail-above {arguments}")).code;
    assert_eq!(
        ["30", "30%", "150", "30 --ignore quarter", "0 pmcprof.out pmcprof.out"].map(gate),
        [1, 1, 0, 0, 0].map(Some)
    );
    assert_eq!(["x", "5 --focus absent", "5 missing.out"].map(gate), [Some(2); 3]);
    assert_contains(&scratch.sh("pmcprof diff --format markdown").stdout, "| `quarter` | `after` |");

    let drawn = svg_titles(&scratch.sh("pmcprof flamegraph --base pmcprof.out.old -o -").stdout);
    let difference = |name: &str| -> f64 {
        let title = drawn.iter().find(|title| title.starts_with(name)).unwrap();
        title.rsplit("; ").next().unwrap().trim_end_matches("%)").parse().unwrap()
    };
    assert!((difference("quarter ") - 20.0).abs() < 2.0 && difference("half ").abs() < 2.0, "{drawn:?}");
}

#[test]
fn single_runs_admit_what_they_cannot_know_and_vanished_code_is_drawn() {
    let scratch = Scratch::with("changed");
    scratch.sh(&format!("{RUN} ./changed faults 100; {RUN} ./changed faults 0"));
    assert_contains(&scratch.sh("pmcprof diff").stdout, "single runs can't tell how much runs vary");
    let drawn = svg_titles(&scratch.sh("pmcprof flamegraph --base pmcprof.out.old -o -").stdout);
    assert!(drawn.iter().any(|title| title.starts_with("quarter ") && title.contains("; -")), "{drawn:?}");
}

#[test]
fn a_failed_run_ends_the_repeats() {
    let scratch = Scratch::new();
    let finished = scratch.try_sh("pmcprof run --repeat 5 sh -c 'echo; test -e once && exit 3; touch once'");
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(3), "\n\n"));
    assert_contains(&finished.stderr, "stopped after run 2 of 5");
    assert_eq!(scratch.recorded().json["runs"], 2);
}

#[test]
fn a_reversed_flame_graph_starts_from_the_leaves() {
    let scratch = Scratch::with("tasks");
    scratch.faults("./tasks");
    let count = |flags: &str, name: &str| {
        let drawn =
            svg_titles(&scratch.sh(&format!("pmcprof flamegraph --focus 'small|medium|large' -o - {flags}")).stdout);
        drawn.iter().filter(|title| title.starts_with(&format!("{name} "))).count()
    };
    assert_eq!([count("", "main"), count("--reverse", "main"), count("--reverse", "large")], [1, 3, 1]);
}

#[test]
fn the_gate_fails_a_program_that_has_come_to_sleep() {
    let scratch = Scratch::new();
    for (name, seconds) in [("old", 0.2), ("same", 0.2), ("new", 1.0)] {
        scratch.sh(&format!("pmcprof run -r 3 -F 9973 -o {name} sleep {seconds}"));
    }
    assert_contains(&scratch.sh("pmcprof diff old same --fail-above 50").stdout, "[elapsed]");
    let gate = scratch.try_sh("pmcprof diff old new --fail-above 50 --format json");
    let elapsed = &serde_json::from_str::<serde_json::Value>(&gate.stdout).unwrap()["elapsed"];
    assert_eq!((gate.code, &elapsed["failed"]), (Some(1), &true.into()), "{elapsed}");
    assert!((elapsed["change"].as_f64().unwrap() / 0.8e9 - 1.0).abs() < 0.3, "{elapsed}");
    // The first release stored only the sum of its runs' times.
    assert!(scratch.json("pmcprof diff $F/v1/old.out $F/v1/new.out --format json")["elapsed"]["new"].is_number());
}

#[test]
fn single_runs_fail_the_gate_only_beyond_what_noise_can_do() {
    let scratch = Scratch::with("split");
    for (name, seconds) in [("old", 0.3), ("slower", 0.45), ("much-slower", 1.2)] {
        scratch.sh(&format!("pmcprof run -o {name} ./split callers {seconds}"));
    }
    // Without the elapsed time, which a busy machine can stretch at will.
    let gate = |new| scratch.try_sh(&format!("pmcprof diff old {new} --fail-above 5 --time 0.."));
    assert_eq!([gate("slower").code, gate("much-slower").code], [Some(0), Some(1)], "{}", gate("slower").stdout);
    assert_contains(&gate("slower").stdout, "Can't tell: more than 5% worse here: [total]");
}
