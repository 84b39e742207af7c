//! Costs by line and by instruction.

use crate::harness::{Scratch, assert_contains};

const SOURCE: &str = r#"#include "work.h"
static inline __attribute__((always_inline)) void inner(void) {
    TOUCH(1000); /* inlined */
}
FRAME void both(void) {
    TOUCH(3000); /* direct */
    inner();
}
FRAME void other(void) { TOUCH(500); }
int main(void) { both(); other(); return 0; }
"#;

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("lines.c"), SOURCE).unwrap();
    scratch.sh("gcc -O2 -g -I$F lines.c -o lines");
    scratch.faults("./lines");
    scratch
}

#[track_caller]
fn assert_share(text: &str, marker: &str, percent: f64) {
    let line = text.lines().find(|line| line.contains(marker)).unwrap_or_else(|| panic!("no {marker} in {text}"));
    let share: f64 = line.split_whitespace().next().unwrap().parse().unwrap();
    assert!((share - percent).abs() < 6.0, "{marker} should have {percent}% in {text}");
}

#[test]
fn each_line_has_its_share() {
    let scratch = recorded();
    let lines = scratch.sh("pmcprof report --format lines").stdout;
    assert_share(&lines, "lines.c:6 ", 66.0);
    assert_share(&lines, "lines.c:3 ", 22.0);
    assert_share(&scratch.sh("pmcprof report --format lines --no-inline").stdout, "lines.c:7 ", 22.0);
    let source = scratch.sh("pmcprof annotate both").stdout;
    assert_share(&source, "/* direct */", 75.0);
    assert_share(&source, "inner();", 25.0);
    assert!(!source.contains("other(") && !source.contains("Note: /"), "{source}");
    assert_share(&scratch.sh("pmcprof annotate lines.c:inner").stdout, "/* inlined */", 100.0);
    assert_contains(&scratch.try_sh("pmcprof annotate Both").stderr, "did you mean both?");
}

#[track_caller]
pub fn assert_same_addresses(ours: &str, objdump: &str) {
    let rows = objdump.lines().filter(|line| line.matches('\t').count() > 1);
    let theirs: Vec<_> = rows.filter_map(|line| Some(line.trim_start().split_once(":\t")?.0)).collect();
    let rows = ours.split_once("% total\n").unwrap().1.lines().filter_map(|line| line[15..].split_whitespace().next());
    assert_eq!(rows.filter(|word| !word.contains(':')).collect::<Vec<_>>(), theirs);
    assert!(theirs.len() > 3, "{objdump}");
}

#[test]
fn instructions_are_those_of_objdump() {
    let scratch = recorded();
    let ours = scratch.sh("pmcprof annotate both --asm").stdout;
    assert_same_addresses(&ours, &scratch.sh("objdump --disassemble=both lines").stdout);
    assert_contains(&ours, "lines.c:6  TOUCH(3000);");
    assert_contains(&ours, "<usleep@plt>");
    let sampled = ours
        .lines()
        .filter(|line| line.get(..6).is_some_and(|share| share.trim().parse::<f64>().is_ok_and(|share| share > 15.0)));
    assert_eq!(
        sampled.filter(|line| ["movb", "strb", "stb"].iter().any(|store| line.contains(store))).count(),
        2,
        "{ours}"
    );
}

#[test]
fn what_has_changed_is_named_and_not_shown() {
    let scratch = recorded();
    scratch.sh("mkdir kept; cp lines kept; sed 's/$/\\r/' lines.c >kept/lines.c; touch lines.c");
    assert_contains(&scratch.sh("pmcprof annotate both").stdout, "/* direct */");
    scratch.sh("sed -i '1i /* direct */' lines.c; gcc -O1 -g -I$F lines.c -o lines");
    let changed = scratch.sh("pmcprof annotate both --asm").stdout;
    assert_contains(&changed, "lines.c has changed since the recording");
    assert_contains(&changed, "lines has changed since the recording");
    assert!(!changed.contains("direct") && !changed.contains("usleep@plt"), "{changed}");
    let found = scratch.sh("pmcprof annotate both --asm --source-dir kept --symbol-dir kept").stdout;
    assert!(found.contains("/* direct */\n") && found.contains("usleep@plt") && !found.contains("changed"), "{found}");

    scratch.sh("touch -d '+1 minute' lines.c");
    scratch.faults("./lines");
    assert_contains(&scratch.sh("pmcprof annotate both").stdout, "had changed after the program was built");
}
