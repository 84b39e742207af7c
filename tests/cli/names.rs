//! Functions have the names that their programmers gave them, and different ones stay apart.

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;

pub fn weights(functions: &[&serde_json::Value]) -> Vec<u64> {
    let mut thousands: Vec<_> =
        functions.iter().map(|function| (function["self_weight"].as_u64().unwrap() + 500) / 1000).collect();
    thousands.sort_unstable();
    thousands
}

#[test]
fn inlined_functions_are_frames_with_a_file_and_a_line() {
    let recorded = Scratch::with("chain").faults("./chain");
    recorded.assert_whole("main;outer;middle;inlined;leaf", 1000);
    let inlined = recorded.function("inlined");
    assert_eq!(
        (&inlined["file"], &inlined["line"], &inlined["module"]),
        (&"chain.c".into(), &6.into(), &"chain".into())
    );
}

#[track_caller]
pub fn assert_cpp_names(compiler: &str) {
    let scratch = Scratch::after(&format!("{compiler} -O2 -g $F/names.cpp -o names"));
    let recorded = scratch.faults("./names");
    recorded.assert_whole("main;geometry::area(int)", 1000);
    recorded.assert_whole("main;geometry::area(double)", 2000);
    let containing = |part| {
        recorded.functions().filter(|function| function["name"].as_str().unwrap().contains(part)).collect::<Vec<_>>()
    };
    assert_eq!(weights(&containing("Hidden::work")), [1]);
    assert_eq!(weights(&containing("operator()")), [1, 2]);
    let instances = containing("::rebuild(");
    assert_eq!(weights(&instances), [1, 1]);
    assert_ne!(instances[0]["name"], instances[1]["name"]);
    for instance in instances {
        let (short, full) = (instance["name"].as_str().unwrap(), instance["full_name"].as_str().unwrap());
        assert!(short.len() < 140 && full.len() > 300, "{short}");
        assert_contains(&scratch.sh("pmcprof report --full-names").stdout, full);
    }
}

#[test]
fn cpp_overloads_templates_and_lambdas() {
    assert_cpp_names("g++");
}

#[test]
fn rust_in_both_manglings() {
    for (flags, method) in [("", "chain::Table<"), ("-C symbol-mangling-version=v0", "<chain::Table<u8>>::fill")] {
        let recorded = Scratch::after(&format!("rustc --edition 2024 -O -g {flags} $F/chain.rs")).faults("./chain");
        recorded.assert_faults("chain::main;chain::outer;chain::inlined", 1000);
        assert_contains(recorded.heaviest(), method);
        assert!(recorded.heaviest().starts_with("chain;_start;"), "{}", recorded.heaviest());
    }
}

#[test]
fn a_rust_release_build_is_told_about_the_debug_setting() {
    let scratch = Scratch::after("rustc --edition 2024 -O -C strip=debuginfo $F/chain.rs; strip chain -o stripped");
    let recorded = scratch.faults("./chain");
    recorded.assert_faults("chain::main;chain::outer", 1000);
    for summary in [recorded.summary, scratch.faults("./stripped").summary] {
        assert_eq!(summary.matches("debug = \"limited\"").count(), 1, "{summary}");
    }
}

#[test]
fn parts_and_clones_are_shown_under_their_function() {
    for flags in ["", "-g"] {
        let scratch = Scratch::after(&format!("gcc -O2 -freorder-blocks-and-partition {flags} $F/clones.c -o clones"));
        let symbols = scratch.sh("nm clones").stdout;
        assert!(symbols.contains("unlucky.cold") && symbols.contains("specialized."), "{symbols}");
        let recorded = scratch.faults("./clones");
        assert_eq!(weights(&recorded.named("unlucky")), [2]);
        recorded.assert_whole("main;unlucky", 2000);
        recorded.assert_whole("main;specialized", 1000);
    }
}

#[test]
fn two_static_functions_of_one_name_stay_two_rows() {
    for flags in ["", "-g", "-g -flto"] {
        let scratch = Scratch::after(&format!(
            "mkdir a b; cp $F/twin.c a/util.c; cp $F/twin.c b/util.c
             gcc -O2 {flags} -I$F -c a/util.c -o a.o -DENTRY=left -DPAGES=1000
             gcc -O2 {flags} -I$F -c b/util.c -o b.o -DENTRY=right -DPAGES=2000
             echo 'void left(void), right(void); int main(void) {{ left(); right(); }}' >main.c
             gcc -O2 {flags} main.c a.o b.o -o prog"
        ));
        let recorded = scratch.faults("./prog");
        assert_eq!(weights(&recorded.named("helper")), [1, 2], "{flags}");
        recorded.assert_whole("right;helper", 2000);
        assert_eq!(scratch.sh("pmcprof report").stdout.matches(" helper (").count(), 2);
    }
}

#[test]
fn libc_functions_have_their_public_names() {
    let source =
        "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 2000; i++) { void *volatile p = malloc(4000); } }";
    let recorded = Scratch::after(&format!("printf '{source}' >prog.c; gcc -O2 prog.c -o prog")).faults("./prog");
    assert!(recorded.share("main;malloc") > 0.8, "{:#?}", recorded.stacks);
}

#[track_caller]
fn assert_named_by_address(scratch: &Scratch, recorded: &Recorded, file: &str, function: &str) {
    let symbols = scratch.sh("nm full").stdout;
    let address =
        symbols.lines().find_map(|line| line.strip_suffix(&format!(" t {function}"))).unwrap().trim_start_matches('0');
    recorded.assert_whole(&format!("{file}+0x{address}"), 1000);
}

#[test]
fn stripped_code_is_grouped_by_function_and_advice_is_given_once() {
    let scratch = Scratch::after("gcc -O2 $F/chain.c -o full; strip full -o bare");
    let recorded = scratch.faults("./bare");
    assert_named_by_address(&scratch, &recorded, "bare", "leaf");
    assert_eq!(recorded.summary.matches("--symbol-dir").count(), 1, "{}", recorded.summary);
}

#[test]
fn stripped_code_is_not_charged_to_the_symbol_before_it() {
    let scratch = Scratch::after(
        r#"printf 'void neighbour(void) {}\n__asm__(".globl label\\nlabel: nop");\n#include "twin.c"' >lib.c
           gcc -O2 -fno-toplevel-reorder -shared -fPIC -I$F -DENTRY=entry -DPAGES=1000 lib.c -o full; strip full -o lib.so
           gcc -O2 $F/loader.c -o loader -ldl"#,
    );
    let recorded = scratch.faults("./loader ./lib.so entry");
    assert_named_by_address(&scratch, &recorded, "lib.so", "helper");
    recorded.assert_faults("main;entry", 1000);
}
