//! `--own`, `--hide`, `--root`, `--collapse-recursion` and `--sort`, and the reports of callers.

use crate::first_screen::{assert_percent, line_with, owners, place};
use crate::harness::{FAULTS, ON_ONE_CPU, Scratch, assert_contains};
use crate::recorded::Recorded;

fn recorded(mode: &str) -> Scratch {
    let scratch = owners("");
    scratch.try_sh(&format!("{ON_ONE_CPU} pmcprof run {FAULTS} ./owners {mode}"));
    scratch
}

fn shaped(scratch: &Scratch, flags: &str) -> Recorded {
    let report = |format: &str| scratch.sh(&format!("pmcprof report --format {format} {flags}")).stdout;
    Recorded::parse(&report("json"), &report("folded"))
}

#[track_caller]
fn assert_stack(recorded: &Recorded, stack: &str, faults: u64) {
    let weight = recorded.stacks.iter().find(|(found, _)| found == stack).map_or(0, |(_, weight)| *weight);
    assert!(weight.abs_diff(faults) <= 200 + 100 * recorded.figure("lost"), "{stack} in {:#?}", recorded.stacks);
}

#[test]
fn hidden_cost_goes_to_the_nearest_caller_that_stays_and_none_is_lost() {
    let scratch = recorded("");
    for flags in ["--own", "--own --no-inline", "--hide '^_|^std::|^memset'"] {
        let own = shaped(&scratch, flags);
        assert_stack(&own, "owners;main;app::load();app::clear(long)", 8000);
        assert_stack(&own, "owners;main;app::load();app::number(long)", 3000);
        assert_eq!(own.stacks.iter().map(|(_, weight)| weight).sum::<u64>(), own.figure("weight"));
        assert_contains(&own.json["notes"].to_string(), "left frames out");
    }
    let own = shaped(&scratch, "--own");
    assert!(own.functions().all(|row| row["file"] == "owners.cpp" || row["name"] == "[hidden]"), "{:#?}", own.stacks);
    assert_stack(&shaped(&scratch, "--own --focus memset --hide clear"), "owners;main;app::load()", 8000);
    assert_contains(&scratch.sh("pmcprof report --hide numbr").stdout, "did you mean app::number?");
    assert!(!scratch.sh("pmcprof flamegraph --own -o -").stdout.contains("__memset"));
    let rows = scratch.json("pmcprof diff pmcprof.out pmcprof.out --own --format json")["functions"].clone();
    assert!(rows.as_array().unwrap().iter().all(|row| row["module"] != "libc.so.6"), "{rows}");
}

#[test]
fn a_root_keeps_only_its_stacks_even_if_it_is_inlined_or_a_librarys() {
    let scratch = recorded("");
    let number = shaped(&scratch, "--root number --own");
    assert_eq!(number.stacks.len(), 1);
    assert_stack(&number, "owners;app::number(long)", 3000);
    assert_eq!(number.function("app::number(long)")["self_share"], 1.0);
    assert!(shaped(&scratch, "--root fill_n --own").heaviest().starts_with("owners;std::fill_n<"));
    let mistyped = scratch.try_sh("pmcprof report --root Numbre");
    assert_eq!(mistyped.code, Some(2));
    assert_contains(&mistyped.stderr, "did you mean app::number?");
}

#[test]
fn every_depth_of_a_recursion_or_a_cycle_becomes_one_stack() {
    let collapsed = shaped(&recorded("recursion"), "--collapse-recursion --own");
    assert_stack(&collapsed, "owners;main;app::down(int);app::leaf()", 1000);
    assert_stack(&collapsed, "owners;main;<cycle: app::even, app::odd>;app::even(int);app::leaf()", 1000);
}

#[test]
fn functions_are_sorted_by_the_cost_that_is_asked_for() {
    let scratch = recorded("");
    let first = |flags| shaped(&scratch, flags).functions().next().unwrap()["name"].clone();
    assert_eq!(first("--own --sort SELF"), "app::clear(long)");
    assert_eq!(first("--root load --sort total"), "app::load()");
    let diff = scratch.json("pmcprof diff pmcprof.out pmcprof.out --sort total --format json");
    let load = diff["functions"].as_array().unwrap().iter().find(|row| row["name"] == "app::load()").unwrap();
    assert!((load["new"].as_f64().unwrap() - 11_000.0).abs() < 500.0, "{load}");
    assert_contains(&scratch.try_sh("pmcprof report --sort calls").stderr, "run --calls");
    let counted = scratch.json("pmcprof report $F/v1/calls.out --sort calls --format json");
    let calls = |row: usize| counted["functions"][row]["calls"].as_u64().unwrap();
    assert!(calls(0) > calls(1));
}

#[test]
fn callers_are_named_with_their_lines() {
    let scratch = recorded("");
    let [in_libc, first, second] = ["IN LIBC", "FIRST CALL", "SECOND CALL"].map(|comment| place("owners.cpp", comment));
    for command in [
        "callers memset",
        "callers memset --own",
        "callers app::clear",
        "report --format inverted --root load --focus memset",
    ] {
        let text = scratch.sh(&format!("pmcprof {command}")).stdout;
        assert_percent(line_with(&text, &first), 75.0);
        assert_percent(line_with(&text, &second), 25.0);
        assert_eq!(text.contains(&in_libc), command != "callers app::clear", "{text}");
    }
    let text = recorded("recursion").sh("pmcprof callers down").stdout;
    assert_percent(line_with(&text, "main  owners.cpp:"), 100.0);
}

#[test]
fn a_flame_graph_marks_own_code_keeps_names_and_shortens_a_spike() {
    let scratch = recorded("spike");
    let svg = scratch.sh("pmcprof flamegraph -o -").stdout;
    let document = roxmltree::Document::parse_with_options(
        &svg,
        roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
    )
    .unwrap();
    let part = |name: &str, tag: &str| {
        let title =
            document.descendants().find(|node| node.has_tag_name("title") && node.text().unwrap().starts_with(name));
        title
            .unwrap_or_else(|| panic!("no {name}"))
            .parent()
            .unwrap()
            .children()
            .find(|node| node.has_tag_name(tag))
            .unwrap()
    };
    let red = |name| part(name, "rect").attribute("fill").unwrap()[4..7].parse::<u8>().unwrap();
    assert!(red("app::clear") >= 245 && red("__memset") < 210 && red("std::fill_n") < 210);
    assert_eq!(part("app::down", "text").text(), Some("down"));
    ["your code", "libraries", "[deeper frames]", "--depth 0 draws all"]
        .iter()
        .for_each(|text| assert_contains(&svg, text));
    assert!(document.root_element().attribute("height").unwrap().parse::<u32>().unwrap() < 800);
    part("app::leaf", "rect");
    assert_eq!(scratch.sh("pmcprof flamegraph --depth 0 -o -").stdout.matches("<title>app::down").count(), 301);
}
