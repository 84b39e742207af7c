//! Profiles written by the first release must always give the figures that it reported for them.
//!
//! `tests/fixtures/v1` has each `NAME.out` with that release's own reports: `NAME.folded`, and `NAME.json` without its
//! indentation. Never regenerate them with a later release.

use serde_json::Value;

use crate::harness::Scratch;

/// Each with the arguments of `pmcprof run` that recorded it.
const PROFILES: [&str; 8] = [
    "kernel", // ./counted kernel 60000
    "wall",   // --wall -F 199 ./timed naps
    "calls",  // --calls leaf,recursive ./calls tasks
    "repeat", // -r 2 ./split callers 0.15
    "events", // -e page-faults:period=50,cpu-clock ./tasks threads
    "signal", // --via signal ./timed fork 0.2
    "notes",  // ./tasks daemon
    "cycles", // ./rates cores, with the PMU of drivers.c
];

/// Objects in `actual` may have more keys than those in `expected`.
fn assert_includes(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, expected) in expected {
                let actual = actual.get(key).unwrap_or_else(|| panic!("{place}.{key} is missing"));
                assert_includes(actual, expected, &format!("{place}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "the length of {place}");
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_includes(actual, expected, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

#[test]
fn profiles_of_the_first_release_give_the_same_figures() {
    let scratch = Scratch::after("cp $F/v1/* .");
    for name in PROFILES {
        let report = |format: &str| scratch.sh(&format!("pmcprof report {name}.out --format {format}")).stdout;
        let parse = |text: String| serde_json::from_str(&text).unwrap();
        assert_includes(&parse(report("json")), &parse(scratch.read(&format!("{name}.json"))), name);
        assert_eq!(report("folded"), scratch.read(&format!("{name}.folded")), "{name}");
    }
}
