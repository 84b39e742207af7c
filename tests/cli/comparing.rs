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
    assert_contains(&scratch.sh("pmcprof diff").stdout, "only sampling error is known");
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
