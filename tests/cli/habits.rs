//! What users of perf and gprof type.

use crate::harness::{Scratch, assert_contains};

#[test]
fn perfs_ways_of_recording_work() {
    let scratch = Scratch::with("split");
    let event = |habit: &str| {
        scratch.record_with(&format!("rm -f pmcprof.out; pmcprof {habit} ./split callers 0.05")).json["events"][0]
            .clone()
    };
    for habit in ["record -g", "", "run --call-graph dwarf,8192", "RUN", "-g -F 997 --"] {
        assert_eq!(event(habit)["frequency"], 997, "{habit}");
    }
    assert!(event("run -F max")["frequency"].as_u64() > Some(997));
    let with_terms = event("run -e cpu-clock/period=1000000/u");
    assert_eq!((&with_terms["period"], &with_terms["kernel"]), (&1_000_000.into(), &false.into()));
    let quiet = scratch.try_sh("pmcprof record -q sh -c 'echo out; exit 7'");
    assert_eq!((quiet.code, &*quiet.stdout, &*quiet.stderr), (Some(7), "out\n", ""));
}

#[test]
fn perfs_and_gprofs_ways_of_reporting_work() {
    let scratch = Scratch::after("cp $F/v1/new.out saved.out; cp $F/v1/old.out pmcprof.out");
    let output = |command: &str| scratch.sh(&format!("pmcprof {command}")).stdout;
    let (flat, graph) = (output("report saved.out"), output("report saved.out --format graph"));
    for habit in ["report -i saved.out --stdio --no-children", "saved.out", "report -b -p saved.out", "-bp saved.out"] {
        assert_eq!(output(habit), flat, "{habit}");
    }
    assert_eq!(output("-b -q saved.out"), graph);
    assert_eq!(output("report -p -q saved.out"), flat + &graph);
    assert_eq!(output("report --children"), output("report --sort total"));
    assert_eq!(output("annotate -i saved.out --stdio hash"), output("annotate hash saved.out"));
}

#[test]
fn other_habits_are_answered_and_run_nothing() {
    let scratch = Scratch::after("printf '#!/bin/sh\ntouch ran' >prog; chmod +x prog");
    for (habit, answer) in [
        ("./prog gmon.out", "`pmcprof run ./prog`"),
        ("-b -p ./prog", "`pmcprof run ./prog`"),
        ("-p ./prog", "`pmcprof run ./prog`"),
        ("prog", "`pmcprof run ./prog`"),
        ("script", "--format folded"),
        ("reprot", "'report'"),
        ("record -D 100 ./prog", "--delay 500ms"),
        ("record -e cpu-clock/freq=99/ ./prog", "-F"),
        ("report --sort dso", "--by module"),
        ("report -g", "--format inverted"),
        ("stat -x ,, ./prog", "one character"),
    ] {
        let finished = scratch.try_sh(&format!("pmcprof {habit}"));
        assert!(matches!(finished.code, Some(2 | 125)) && !scratch.path("ran").exists(), "{habit}");
        assert_contains(&finished.stderr, answer);
    }
}

#[test]
fn stat_prints_perfs_csv_and_keeps_a_name_from_becoming_a_formula() {
    let scratch = Scratch::with("tasks");
    let csv = scratch.sh("pmcprof stat -x, -e task-clock,page-faults:u ./tasks").stderr;
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(
        (&rows[0][1..3], rows[0].len(), rows[1][2], rows[1][4]),
        (&["msec", "task-clock"][..], 7, "page-faults:u", "100.00")
    );
    assert!((6000..6300).contains(&rows[1][0].parse::<u32>().unwrap()), "{csv}");
    assert_eq!(scratch.json("pmcprof stat -j -o - -e faults true")["counts"][0]["event"], "faults");

    scratch.sh("cp /bin/sh '=1+1;\"x\"'");
    let mut target = scratch.start("'./=1+1;\"x\"' -c 'echo ready; read line'");
    target.line();
    let csv =
        scratch.sh(&format!("pmcprof stat -x';' -e faults --by process -p {} --duration 10ms", target.pid())).stderr;
    assert!(csv.starts_with(&format!("\"'=1+1;\"\"x\"\" ({})\";0;;faults;", target.pid())), "{csv}");
}
