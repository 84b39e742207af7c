//! What compilers and assemblers do to a function's name is undone.

use crate::harness::Scratch;
use crate::names::weights;

#[track_caller]
fn assert_modern_cpp_names(compiler: &str) {
    for (flags, unreadable) in [("", "_Z10unreadableY"), ("-g", "unreadable")] {
        let scratch = Scratch::after(&format!("{compiler} -std=c++20 -O1 {flags} $F/modern.cpp -o modern"));
        let recorded = scratch.faults("./modern");
        let names =
            ["constrained<int>(int)", "enabled<int>(int&, int&)", "Row::Row<int>(int&)", "pump(int)", "versioned(int)"];
        for name in names.into_iter().chain([unreadable]) {
            assert_eq!(weights(&recorded.named(name)), [1], "{name} with {flags:?} in {:#?}", recorded.stacks);
        }
        recorded.assert_whole("main;Row::Row<int>(int&, int)", 2000);
    }
}

#[test]
fn cpp_20_from_gcc() {
    assert_modern_cpp_names("g++");
}

#[test]
#[ignore = "needs Debian's clang"]
fn cpp_20_from_clang() {
    assert_modern_cpp_names("clang++");
}

#[test]
#[ignore = "needs Debian's clang"]
fn clangs_suffixes_neither_split_nor_merge_functions() {
    let scratch = Scratch::after(
        "cp $F/twin.c a.c; cp $F/twin.c b.c
         echo 'void left(void), right(void); int main(void) { left(); right(); }' >main.c",
    );
    for flags in ["-funique-internal-linkage-names", "-funique-internal-linkage-names -g", "-fbasic-block-sections=all"]
    {
        scratch.sh(&format!(
            "clang -O2 {flags} -I$F -c a.c -DENTRY=left -DPAGES=1000; clang -O2 {flags} -I$F -c b.c -DENTRY=right -DPAGES=2000
             clang main.c a.o b.o -o prog"
        ));
        let recorded = scratch.faults("./prog");
        let is_helper =
            |function: &&serde_json::Value| ["helper", "helper()"].contains(&function["name"].as_str().unwrap());
        assert_eq!(weights(&recorded.functions().filter(is_helper).collect::<Vec<_>>()), [1, 2], "{flags}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn labels_do_not_split_assembly_but_a_called_one_is_a_function() {
    let split = "objcopy --only-keep-debug labels labels.debug; objcopy -S --add-gnu-debuglink=labels.debug labels";
    for (flags, then) in [("", ""), ("-g", ""), ("-g", split)] {
        let recorded =
            Scratch::after(&format!("gcc -O2 -Wa,-L {flags} $F/labels.c -o labels; {then}")).faults("./labels");
        assert_eq!(
            ["sweep", "helper"].map(|name| weights(&recorded.named(name))),
            [[3], [1]],
            "{:#?}",
            recorded.stacks
        );
    }
}

#[test]
#[ignore = "needs Debian's gdc and ocaml-nox"]
fn d_and_ocaml_functions_have_their_qualified_names() {
    let scratch = Scratch::after(
        "echo 'module grid; __gshared int[1 << 20] all; void fill(T)(T[] cells) { cells[] = 1; } void main() { fill(all[]); }' >grid.d
         echo 'let[@inline never] ( <+> ) n x = Array.length (Array.make n x) + 1 let _ = 4000000 <+> 1' >rows.ml",
    );
    for flags in ["", "-g"] {
        scratch.sh(&format!("gdc {flags} grid.d -o grid; ocamlopt {flags} rows.ml -o rows"));
        scratch.record("-e page-faults:u -c 1 ./grid").function("grid.fill");
        scratch.record("-e page-faults:u -c 1 ./rows").function("Rows.<+>");
    }
}

#[test]
fn a_coroutine_and_a_function_with_versions_count_each_call_once() {
    let scratch = Scratch::after("g++ -std=c++20 -O1 $F/modern.cpp -o modern");
    let recorded = scratch.faults("--calls pump --calls versioned ./modern");
    assert_eq!(["pump(int)", "versioned(int)"].map(|name| recorded.function(name)["calls"].as_u64()), [Some(1); 2]);
}
