//! Code that stands for several identical functions says so, and aliases don't.

use crate::harness::{Scratch, assert_contains};

const LINKER_FOLDS: &str = "-O2 -fno-ipa-icf -ffunction-sections -Wl,--icf=all";

#[track_caller]
fn assert_folded(flags: &str, rows: &[(&str, u64)]) -> Scratch {
    let scratch = Scratch::after(&format!("gcc {flags} $F/folded.c -o folded"));
    let recorded = scratch.faults("./folded");
    rows.iter().for_each(|(row, faults)| recorded.assert_whole(&format!("main;{row}"), *faults));
    scratch
}

#[test]
fn functions_that_gcc_folds_share_a_row() {
    for flags in ["-O2", "-O2 -g", "-O2 -g -flto"] {
        assert_folded(flags, &[("pack or unpack", 2000)]);
    }
}

#[test]
fn a_folded_row_is_found_under_each_name() {
    let scratch = assert_folded("-O2 -g", &[("flush", 3000)]);
    for name in ["pack", "unpack", "'pack or unpack'"] {
        assert_contains(&scratch.sh(&format!("pmcprof annotate {name}")).stdout, "pack or unpack in folded");
    }
    assert_contains(&scratch.sh("pmcprof report --format folded --focus '^unpack$'").stdout, "main;pack or unpack ");
    assert_eq!(scratch.faults("--calls unpack ./folded").function("pack or unpack")["calls"], 1);
}

#[test]
fn a_twin_that_gcc_made_a_jump_is_named_but_a_wrapper_is_not() {
    let scratch = Scratch::after(
        r#"printf '#include "work.h"
           #define BODY { TOUCH(pages); TOUCH(pages); TOUCH(pages); TOUCH(pages); }
           void idle(long pages) BODY
           void busy(long pages) BODY
           FRAME void inner(void) { TOUCH(1000); }
           void wrapper(void) { inner(); }' >lib.c
           echo 'void busy(long), wrapper(void); int main(void) { busy(500); wrapper(); }' >main.c
           gcc -O2 -g -I$F lib.c main.c -o prog"#,
    );
    let recorded = scratch.faults("./prog");
    recorded.assert_whole("main;idle or busy", 2000);
    recorded.assert_whole("main;inner", 1000);
}

#[test]
#[ignore = "needs Debian's lld and mold"]
fn functions_that_lld_or_mold_folds_share_a_row() {
    for flags in ["-fuse-ld=lld", "-fuse-ld=lld -g", "-fuse-ld=mold", "-fuse-ld=mold -g"] {
        assert_folded(&format!("{LINKER_FOLDS} {flags}"), &[("load or load_all", 1000), ("pack or unpack", 2000)]);
    }
}

#[test]
#[ignore = "needs the gold linker"]
fn functions_that_gold_folds_share_a_row() {
    assert_folded(&format!("{LINKER_FOLDS} -fuse-ld=gold"), &[("load or load_all", 1000)]);
    let rows = [("load or load_all", 1000), ("pack or unpack", 2000), ("flush", 3000)];
    assert_folded(&format!("{LINKER_FOLDS} -fuse-ld=gold -g"), &rows);
}

#[test]
fn functions_that_rustc_merges_share_a_row() {
    let scratch = Scratch::after(
        r##"for name in a b c d e f g h i j; do
               echo "#[inline(never)] pub fn fill_$name(bytes: &mut [u8]) { bytes.iter_mut().step_by(4096).for_each(|byte| *byte = 1) }"
           done >twins.rs
           echo 'fn main() { twins::fill_j(&mut vec![0; 400 * 4096]) }' >main.rs
           rustc -O -g --crate-type rlib twins.rs; rustc --edition 2024 -O -g --extern twins=libtwins.rlib main.rs"##,
    );
    let recorded = scratch.record("-e page-faults:u -c 1 ./main");
    recorded.function("twins::fill_a or twins::fill_b or 8 more");
}
