//! Each format shows the same profile, and names stay text in all of them.

use crate::harness::{FAULTS, Scratch, assert_contains};

pub fn svg_titles(svg: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    assert_eq!(document.descendants().filter(|node| node.has_tag_name("script")).count(), 1);
    document
        .descendants()
        .filter(|node| node.has_tag_name("title"))
        .map(|node| node.text().unwrap().to_owned())
        .collect()
}

fn columns<'a>(report: &'a str, wanted: &str) -> Vec<Vec<&'a str>> {
    report
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|words| words.contains(&wanted))
        .collect()
}

#[test]
fn the_formats_agree() {
    let scratch = Scratch::with("tasks");
    let recorded = scratch.faults("--flamegraph run.svg ./tasks");
    scratch.sh("rm tasks; pmcprof flamegraph");
    let weight = recorded.function("large")["self_weight"].as_u64().unwrap();
    assert_eq!(recorded.weight("main;large"), weight);
    let amount = format!("{},{:03}", weight / 1000, weight % 1000);
    let percent = format!("{:.1}", 100.0 * recorded.share("large"));
    let report = |format| scratch.sh(&format!("pmcprof report --format {format}")).stdout;

    let flat = report("FLAT");
    assert_eq!(columns(&flat, "large")[0][2..], [&amount, &amount, &amount, "large", "tasks"]);
    assert_eq!(columns(&report("tree"), "large"), [[&percent, &amount, &amount, "large"]]);
    let graph = report("graph");
    let entry = graph
        .split("-\n")
        .find(|entry| entry.lines().any(|line| line.starts_with('[') && line.contains(" large ")))
        .unwrap();
    assert_eq!(columns(entry, "main")[0][..4], [&percent, &amount, "0", "main"]);

    assert_eq!(scratch.read("run.svg"), scratch.read("flamegraph.svg"));
    let titles = svg_titles(&scratch.read("run.svg"));
    assert_eq!(titles.iter().filter(|title| title.starts_with(&format!("large ({amount} "))).count(), 1, "{titles:?}");
}

#[test]
fn rows_can_be_limited_and_inlining_ignored() {
    let scratch = Scratch::with("chain");
    scratch.faults("./chain");
    let flat = scratch.sh("pmcprof report -n 1").stdout;
    assert!(flat.contains(" leaf ") && !flat.contains(" middle "), "{flat}");
    assert_contains(&flat, "more functions");
    assert_contains(&scratch.sh("pmcprof report --no-inline --format folded").stdout, ";middle;leaf ");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::with("stacks");
    scratch.faults("./stacks recurse 1500");
    let finished = scratch.sh("(pmcprof report --format tree; echo $? >code) | head -c 1");
    assert_eq!((finished.stderr.as_str(), scratch.read("code").as_str()), ("", "0\n"));
}

#[test]
fn hostile_names_stay_text() {
    let scratch = Scratch::after(
        r#"gcc -O2 -c $F/tasks.c
           objcopy --redefine-sym "small=$(printf 'a;b<script>&"'\''\033[2J\nc')" --redefine-sym "medium=$(printf 'caf\351 12')" \
                   --redefine-sym "large=$(printf 'caf\350 12')" tasks.o
           gcc -pthread tasks.o -o "$(printf '# ;<&\033\377')""#,
    );
    let recorded = scratch.record(&format!("{FAULTS} --flamegraph out.svg ./#*"));
    assert!(recorded.function("a;b<script>&\"'\x1b[2J\nc")["self"].as_u64() > Some(7));
    recorded.assert_faults("main;a；b<script>&\"'\\x1b[2J\\x0ac", 1000);
    recorded.assert_faults("main;caf\\xe9\u{a0}12", 2000);
    recorded.assert_faults("main;caf\\xe8\u{a0}12", 3000);

    let titles = svg_titles(&scratch.read("out.svg"));
    assert!(titles.iter().any(|title| title.starts_with("a；b<script>&\"'")), "{titles:?}");
    assert!(titles.iter().any(|title| title.starts_with("caf\\xe8\u{a0}12 (")), "{titles:?}");
    let texts = ["flat", "graph", "tree", "folded", "json"]
        .map(|format| scratch.sh(&format!("pmcprof report --format {format}")).stdout);
    for text in texts.iter().chain([&recorded.summary]) {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[test]
fn a_function_is_drawn_once_beside_a_longer_name() {
    let scratch = Scratch::after(
        r#"printf '#include "work.h"\nFRAME void b(void) { TOUCH(1000); }\nFRAME void a(void) { TOUCH(1000); b(); }
           FRAME void a2(void) { TOUCH(1000); }\nint main(void) { a(); a2(); }' >prog.c; gcc -O2 -I$F prog.c -o prog"#,
    );
    scratch.faults("--flamegraph out.svg ./prog");
    assert_eq!(svg_titles(&scratch.read("out.svg")).iter().filter(|title| title.starts_with("a (")).count(), 1);
}
