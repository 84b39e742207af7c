//! Every compiler, linker and layout gives the same names and stacks.

use std::fs;

use crate::harness::{Scratch, assert_contains};
use crate::names::assert_cpp_names;
use crate::stacks::assert_stubs_unwind;

pub const CHAIN: &str = "main;outer;middle;inlined;leaf";
pub const CHAIN_OF_SYMBOLS: &str = "main;outer;middle;leaf";
const LAYOUTS: [&str; 4] = ["-fPIE -pie", "-fno-pie -no-pie", "-static", "-fPIE -static-pie"];

#[track_caller]
fn assert_chain(compiler: &str) {
    println!("{compiler}");
    Scratch::after(&format!("{compiler} -O2 -g $F/chain.c -o chain")).faults("./chain").assert_whole(CHAIN, 1000);
}

#[test]
fn layouts_of_gnu_ld() {
    LAYOUTS.iter().for_each(|layout| assert_chain(&format!("gcc {layout}")));
    assert_chain("gcc -static -Wl,--no-eh-frame-hdr");
    assert_chain("gcc -Wl,-z,noseparate-code -Wl,--build-id=none");
}

#[test]
#[ignore = "needs gold, lld and mold"]
fn layouts_of_other_linkers() {
    for linker in ["gold", "lld", "mold"] {
        let layouts = LAYOUTS.iter().filter(|layout| linker != "gold" || !layout.contains("static-pie"));
        layouts.for_each(|layout| assert_chain(&format!("gcc -fuse-ld={linker} {layout}")));
        assert_stubs_unwind(&format!("-fuse-ld={linker}"));
    }
}

#[test]
fn dwarf_versions_and_only_debug_frame() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-flto", "-fno-asynchronous-unwind-tables -fno-unwind-tables"] {
        assert_chain(&format!("gcc {flags}"));
    }
}

#[test]
#[ignore = "needs clang"]
fn clang_output() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-fno-asynchronous-unwind-tables -fno-unwind-tables"] {
        assert_chain(&format!("clang {flags}"));
    }
    assert_cpp_names("clang++");
}

#[test]
#[ignore = "needs go"]
fn go_output() {
    let recorded = Scratch::after("GOCACHE=$PWD/cache go build -o chain $F/chain.go").faults("./chain");
    recorded.assert_whole("chain;runtime.goexit;runtime.main;main.main;main.outer;main.leaf", 1000);
}

#[test]
#[ignore = "needs gcc -m32"]
fn a_32_bit_target() {
    assert_chain("gcc -m32");
    assert_chain("gcc -m32 -static");
    assert_stubs_unwind("-m32");
}

#[test]
fn debug_info_of_discarded_functions_names_nothing() {
    let scratch = Scratch::after(
        r#"printf 'void discarded(volatile int *p) { __asm__(".fill 65536"); *p = 1; }\n#include "chain.c"' >prog.c
           gcc -O2 -g -I$F -ffunction-sections -Wl,--gc-sections prog.c -o prog"#,
    );
    let recorded = scratch.faults("./prog");
    recorded.assert_whole(CHAIN, 1000);
    assert_eq!(recorded.weight("discarded"), 0);
}

/// The offset and size of a section.
fn extent(scratch: &Scratch, section: &str) -> (usize, usize) {
    let table = scratch.sh("objdump -h chain").stdout;
    let row = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .find(|row| row.get(1) == Some(&section))
        .unwrap();
    (usize::from_str_radix(row[5], 16).unwrap(), usize::from_str_radix(row[2], 16).unwrap())
}

#[test]
fn corrupt_debug_info_costs_a_warning_and_the_symbols_remain() {
    let scratch = Scratch::with("chain");
    let (offset, size) = extent(&scratch, ".debug_info");
    let mut bytes = fs::read(scratch.path("chain")).unwrap();
    bytes[offset..offset + size].fill(0xfe);
    fs::write(scratch.path("bytes"), bytes).unwrap();
    let recorded = scratch.record_with("cp bytes chain; pmcprof run -e page-faults:u -c 100 ./chain");
    recorded.assert_whole(CHAIN_OF_SYMBOLS, 1000);
    assert_contains(&recorded.summary, "cannot read its debug info");
}

#[test]
fn a_truncated_file_keeps_its_stacks() {
    let scratch = Scratch::with("chain");
    scratch.sh(&format!("truncate -s {} chain", extent(&scratch, ".debug_info").0));
    let recorded = scratch.faults("./chain");
    assert!(recorded.heaviest().starts_with("chain;chain+0x"), "{}", recorded.heaviest());
    assert_contains(&recorded.summary, "truncated");
}

#[test]
fn a_huge_section_is_not_read() {
    let scratch = Scratch::with("chain");
    let (offset, size) = extent(&scratch, ".debug_info");
    let mut bytes = fs::read(scratch.path("chain")).unwrap();
    let header = [offset, size].map(|word| (word as u64).to_le_bytes());
    let at = bytes.windows(16).rposition(|window| window == header.as_flattened()).unwrap();
    bytes[at + 8..at + 16].copy_from_slice(&(60_u64 << 30).to_le_bytes());
    fs::write(scratch.path("bytes"), bytes).unwrap();
    scratch.sh("cp bytes chain; truncate -s 64G chain");
    let recorded = scratch.faults("./chain");
    recorded.assert_whole(CHAIN_OF_SYMBOLS, 1000);
    assert_contains(&recorded.summary, "larger than");
}

#[test]
fn random_damage_never_stops_a_recording() {
    let scratch = Scratch::with("chain");
    let sound = fs::read(scratch.path("chain")).unwrap();
    let regions = [extent(&scratch, ".eh_frame_hdr"), extent(&scratch, ".eh_frame")];
    let unloaded = extent(&scratch, ".comment").0;
    let mut state = 1_u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % below
    };
    for round in 0..40 {
        let (offset, size) = regions.get(round % 4).copied().unwrap_or((unloaded, sound.len() - unloaded));
        let mut bytes = sound.clone();
        (0..1 + size / 50).for_each(|_| bytes[offset + random(size)] = random(256) as u8);
        fs::write(scratch.path("bytes"), bytes).unwrap();
        let recorded = scratch.record_with("cp bytes chain; pmcprof run -e page-faults:u -c 100 ./chain");
        assert!(
            recorded.figure("samples") >= 8
                && !["panicked", "internal error"].iter().any(|sign| recorded.summary.contains(sign)),
            "round {round}: {}",
            recorded.summary
        );
    }
}
