//! Code that a program generates: its frames, and its names from a jitdump or a perf map.

use crate::harness::{Scratch, assert_contains};

#[test]
fn a_jitdump_gives_names_lines_and_unwind_data() {
    let scratch = Scratch::with("jitdump");
    let recorded = scratch.faults("./jitdump dump");
    recorded.assert_whole("main;interpreter;early;early_callee", 1000);
    recorded.assert_whole("main;interpreter;late;late_callee", 2000);
    let late = recorded.function("late");
    assert_eq!((&late["file"], &late["line"]), (&"script.toy".into(), &7.into()));
    scratch.sh("seq -f 'source line %g' 30 >script.toy");
    let annotated = scratch.sh("pmcprof annotate late").stdout;
    assert!(annotated.lines().any(|line| line.contains("100.0") && line.ends_with("source line 22")), "{annotated}");
}

#[test]
fn code_that_is_listed_late_does_not_get_the_name_of_what_it_replaced() {
    let recorded = Scratch::with("jitdump").faults("./jitdump buffered");
    recorded.assert_whole("main;interpreter;early;early_callee", 1000);
    recorded.assert_faults("late;late_callee", 2000);
}

#[test]
fn a_damaged_jitdump_keeps_the_names_before_the_damage() {
    let recorded = Scratch::with("jitdump").faults("./jitdump damaged");
    recorded.assert_whole("main;interpreter;early;early_callee", 1000);
    assert_contains(&recorded.summary, "a jitdump file was used only in part");
}

#[test]
fn a_child_has_its_parents_names() {
    Scratch::with("jitdump").faults("./jitdump fork").assert_whole("main;interpreter;early;early_callee", 1000);
}

#[test]
fn a_map_that_is_written_anew_is_read_anew() {
    let scratch = Scratch::with("jitdump");
    for (mode, name) in [("same-size", "later"), ("longer", "late and longer"), ("replaced", "later")] {
        let recorded = scratch.faults(&format!("./jitdump {mode}"));
        recorded.assert_whole("main;interpreter;early;early_callee", 1000);
        recorded.assert_whole(&format!("main;interpreter;{name};late_callee"), 2000);
    }
}
