//! Whole stacks through C libraries and runtimes whose unwind data is missing, or doesn't tell everything.

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;

#[track_caller]
fn assert_mostly_whole(recorded: &Recorded, least: f64) {
    let whole = 1.0 - recorded.figure("truncated") as f64 / recorded.figure("samples") as f64;
    assert!(recorded.figure("samples") > 100 && whole > least, "{}", recorded.summary);
}

#[test]
#[ignore = "needs musl-gcc"]
fn musl_has_no_unwind_data_and_needs_none() {
    for flags in ["", "-static"] {
        let scratch = Scratch::after(&format!("musl-gcc -O2 -g {flags} $F/stacks.c -o stacks"));
        for (mode, outer, inner) in
            [("callback", "main;sorter", "compare;leaf"), ("signal", "main;crasher", "handler;leaf")]
        {
            let recorded = scratch.faults(&format!("./stacks {mode}"));
            recorded.assert_whole(inner, 1000);
            recorded.assert_faults(outer, 1000);
        }
        let with_threads = format!("musl-gcc -O2 -s {flags} $F/../../benches/workloads/words.c -o words");
        assert_mostly_whole(&Scratch::after(&with_threads).record("./words"), 0.95);
    }
}

#[test]
#[ignore = "needs Go"]
fn go_has_its_callers_when_stripped_and_under_c() {
    let scratch =
        Scratch::after("export GOCACHE=$PWD/cache; go build -ldflags='-s -w' $F/chain.go; go build $F/cgo.go");
    scratch.faults("./chain").assert_whole("runtime.main;main.main;main.outer;main.leaf", 1000);
    let traced = scratch.faults("--via signal ./cgo");
    let through = "main.main;main.outer;main._Cfunc_in_c;runtime.cgocall;runtime.asmcgocall";
    assert!(traced.share(through) > 0.5, "{:#?}", traced.stacks);
    assert_contains(&scratch.faults("./cgo").summary, "at runtime.asmcgocall: its callers are on another stack");
}

#[test]
#[ignore = "needs ocamlopt"]
fn ocaml_and_its_collector() {
    let recorded = Scratch::after("cp $F/lists.ml .; ocamlopt -g lists.ml -o lists").record("./lists");
    assert_mostly_whole(&recorded, 0.9);
}

#[test]
#[ignore = "needs a JDK"]
fn a_jvm_needs_no_frame_pointers() {
    let scratch = Scratch::after("javac -d . $F/../../benches/workloads/Records.java");
    let recorded = scratch.record("java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Records");
    let is_java = |stack: &str| stack.contains("java.util.HashMap.merge");
    let weight = |is_wanted: &dyn Fn(&str) -> bool| -> u64 {
        recorded.stacks.iter().filter(|(stack, _)| is_wanted(stack)).map(|(_, weight)| weight).sum()
    };
    let whole = weight(&|stack| is_java(stack) && stack.contains(";JavaMain;"));
    assert!(2 * whole > weight(&is_java), "{}", recorded.summary);
}

#[test]
#[ignore = "needs node"]
fn nodes_jitdump_has_the_lines_of_its_scripts() {
    let scratch = Scratch::new();
    let recorded = scratch.record("node --perf-prof $F/../../benches/workloads/records.js");
    assert_mostly_whole(&recorded, 0.9);
    let lines = scratch.sh("pmcprof report --format lines").stdout;
    let comparison = lines.lines().find(|row| row.contains("records.js:5:")).unwrap();
    assert_contains(comparison, " records.js:5 ");
}

#[test]
#[ignore = "needs Python 3.12 or later, as $PYTHON"]
fn pythons_functions_show_between_the_interpreters() {
    let scratch = Scratch::after(
        "printf 'def inner(): return sum(n * n for n in range(10**7))\\ndef outer(): return inner()\\nouter()' >work.py",
    );
    let recorded = scratch.record("${PYTHON:-python3} -X perf work.py");
    assert_mostly_whole(&recorded, 0.9);
    let stack = recorded.heaviest();
    let positions = ["Py_RunMain", "py::<module>:", "py::outer:", "py::inner:"].map(|part| stack.find(part));
    assert!(positions[0].is_some() && positions.is_sorted(), "{stack}");
}
