//! The text reports of two stored profiles of format version 1, which every later release must open.

use crate::harness::Scratch;

fn printed(command: &str) -> String {
    let finished = Scratch::after("cp $F/v1/* .").sh(&format!("pmcprof {command}"));
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
    finished.stdout
}

#[test]
fn a_version_1_profile_opens_whole() {
    let report: serde_json::Value = serde_json::from_str(&printed("report new.out --format json")).unwrap();
    assert_eq!((&report["complete"], &report["runs"]), (&true.into(), &3.into()));
    let hash = report["functions"].as_array().unwrap().iter().find(|row| row["name"] == "hash").unwrap();
    assert_eq!((&hash["calls"], &hash["file"]), (&(3 * 151).into(), &"demo.c".into()));
}

#[test]
fn text_reports() {
    for (name, command) in [
        ("flat", "report new.out"),
        ("graph", "report new.out --format graph"),
        ("tree", "report new.out --format tree"),
        ("lines", "report new.out --format lines"),
        ("folded", "report new.out --format folded"),
        ("json", "report new.out --format json -n 2"),
        ("filtered", "report new.out --focus fill --no-inline --by thread -n 2"),
        ("sum", "report old.out new.out --event page-faults -n 3"),
        ("annotate", "annotate hash new.out --source-dir ."),
        ("diff", "diff old.out new.out"),
        ("markdown", "diff old.out new.out --format markdown"),
    ] {
        insta::assert_snapshot!(name, printed(command), command);
    }
}
