//! Closures, lambdas, async functions and OpenMP bodies go by the name of the function that they are written in.

use crate::first_screen::{assert_percent, line_with, owners};
use crate::harness::{Scratch, assert_contains};

#[track_caller]
fn assert_hot_line(scratch: &Scratch, function: &str, comment: &str) {
    let annotation = scratch.sh(&format!("pmcprof annotate {function}")).stdout;
    assert_percent(line_with(&annotation, comment), 99.0);
    scratch.sh(&format!("pmcprof callers {function}; pmcprof report --root {function}"));
}

#[test]
fn rust() {
    for flags in ["-g", "-C debuginfo=1 -C symbol-mangling-version=v0", "-C debuginfo=line-tables-only"] {
        let scratch = Scratch::after(&format!("rustc --edition 2021 -O {flags} $F/bodies.rs"));
        let recorded = scratch.faults("./bodies");
        for (function, comment) in [("mark", "IN A CLOSURE"), ("fetch", "IN ASYNC"), ("Pages::next", "IN NEXT")] {
            assert_hot_line(&scratch, function, comment);
        }
        let names: Vec<_> = recorded.functions().take(3).map(|row| row["name"].as_str().unwrap()).collect();
        ["mark::{", "fetch::{", "Pages"].iter().for_each(|owner| assert_contains(&names.join(" "), owner));
        let annotation = scratch.sh("pmcprof annotate mark").stdout;
        assert!(!annotation.lines().any(|line| line.contains(".sum()") && line.contains("100.0")), "{annotation}");
        assert_contains(&scratch.try_sh("pmcprof annotate fecth").stderr, "fetch?");
    }
}

fn assert_cpp_bodies(scratch: &Scratch) {
    let recorded = scratch.faults("./owners bodies");
    assert_hot_line(scratch, "in_thread", "IN A LAMBDA");
    assert_hot_line(scratch, "app::in_parallel", "IN OPENMP");
    let names: Vec<_> = recorded.functions().take(2).map(|row| row["name"].as_str().unwrap()).collect();
    ["in_thread", "in_parallel"].iter().for_each(|owner| assert_contains(&names.join(" "), owner));
}

#[test]
fn gcc() {
    ["", "-g1"].iter().for_each(|flags| assert_cpp_bodies(&owners(flags)));
}

#[test]
#[ignore = "needs clang and libomp"]
fn clang() {
    for flags in ["-g", "-gline-tables-only"] {
        assert_cpp_bodies(&Scratch::after(&format!("clang++ -O2 {flags} -fopenmp $F/owners.cpp -o owners")));
    }
}
