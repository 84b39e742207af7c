//! Debug info is found wherever it was moved to, and used only if it belongs.

use crate::binaries::{CHAIN, CHAIN_OF_SYMBOLS};
use crate::harness::{Scratch, assert_contains};

const SPLIT: &str = "objcopy --only-keep-debug chain chain.debug; strip chain";

fn split(flags: &str, then: &str) -> Scratch {
    Scratch::after(&format!("gcc -O2 -g {flags} $F/chain.c -o chain; {SPLIT}; {then}"))
}

#[test]
fn a_debuglink_is_followed() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none", "-fno-asynchronous-unwind-tables -fno-unwind-tables"] {
        let scratch = split(flags, "objcopy --add-gnu-debuglink=chain.debug chain");
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
        scratch.sh("mkdir .debug; mv chain.debug .debug");
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
    }
}

#[test]
fn a_symbol_dir_is_searched_by_build_id_and_by_name() {
    let by_id = "id=$(readelf -n chain | sed -n 's/.*Build ID: //p'); d=symbols/.build-id/${id%${id#??}}
                 mkdir -p $d; mv chain.debug $d/${id#??}.debug";
    for placement in [by_id, "mkdir symbols; mv chain.debug symbols", "mkdir symbols; mv chain.debug symbols/chain"] {
        let scratch = split("-Wl,--build-id", placement);
        assert_eq!(scratch.faults("./chain").weight("leaf"), 0);
        scratch.faults("--symbol-dir symbols ./chain").assert_whole(CHAIN, 1000);
    }
}

#[test]
fn a_debug_file_from_another_build_is_never_used() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let impostor =
            format!("gcc -O2 -g {flags} -Dleaf=fake $F/chain.c -o other; objcopy --only-keep-debug other chain.debug");
        let recorded = split(flags, &format!("objcopy --add-gnu-debuglink=chain.debug chain; {impostor}"))
            .faults("--symbol-dir . ./chain");
        assert_eq!(recorded.weight("fake") + recorded.weight("outer"), 0);
        assert_contains(&recorded.summary, "chain.debug is from another build");
    }
}

#[test]
fn a_unit_is_found_whether_or_not_the_address_table_lists_it() {
    for unlisted in ["chain.o", "other.o"] {
        let scratch = Scratch::after(&format!(
            "echo 'int other(int n) {{ return n + 1; }}' >other.c; gcc -O2 -g -c other.c $F/chain.c
             objcopy -R .debug_aranges -R .rela.debug_aranges {unlisted}; gcc other.o chain.o -o chain"
        ));
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
    }
}

#[test]
fn zlib_sections() {
    for kind in ["zlib", "zlib-gnu"] {
        let scratch = Scratch::with("chain");
        scratch.sh(&format!("objcopy --compress-debug-sections={kind} chain"));
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
    }
}

#[test]
#[ignore = "needs binutils 2.40"]
fn zstd_sections() {
    let scratch = Scratch::with("chain");
    assert_contains(&scratch.sh("objcopy --compress-debug-sections=zstd chain; readelf -t chain").stdout, "ZSTD");
    scratch.faults("./chain").assert_whole(CHAIN, 1000);
}

#[test]
fn dwo_files_and_what_happens_without_them() {
    for version in [4, 5] {
        let compile = format!("gcc -O2 -gdwarf-{version} -gsplit-dwarf -c $F/chain.c");
        let scratch = Scratch::after(&format!("{compile}; gcc chain.o -o chain"));
        let recorded = scratch.faults("./chain");
        recorded.assert_whole(CHAIN, 1000);
        assert_eq!(recorded.function("inlined")["file"], "chain.c");
        scratch.sh(&format!("{compile} -Dinlined=fake"));
        let recorded = scratch.faults("./chain");
        recorded.assert_whole(CHAIN_OF_SYMBOLS, 1000);
        assert_contains(&recorded.summary, "chain.dwo is missing or from another build");
    }
}

#[test]
#[ignore = "needs clang, dwp and llvm-dwp"]
fn dwp_packages() {
    for (compiler, packer) in [("gcc -gdwarf-4", "dwp"), ("clang -gdwarf-5", "llvm-dwp")] {
        let build = format!(
            "{compiler} -O2 -gsplit-dwarf -c $F/chain.c; gcc chain.o -o chain; {packer} -e chain -o chain.dwp; rm chain.dwo"
        );
        Scratch::after(&build).faults("./chain").assert_whole(CHAIN, 1000);
    }
}

#[test]
#[ignore = "needs dwz"]
fn dwz_supplements() {
    for flags in ["-M $PWD/common.debug", "-M common.debug", "--dwarf-5 -M common.debug"] {
        let scratch = Scratch::after(&format!(
            "gcc -O2 -g $F/chain.c -o chain; cp chain twin; dwz -m common.debug {flags} chain twin
             {SPLIT}; objcopy --add-gnu-debuglink=chain.debug chain"
        ));
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
        scratch.sh("cp chain.debug wrong; objcopy -R .debug_sup wrong common.debug");
        let recorded = scratch.faults("./chain");
        recorded.assert_whole(CHAIN_OF_SYMBOLS, 1000);
        assert_contains(&recorded.summary, "common.debug is missing or from another build");
    }
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info() {
    let pack =
        "objcopy -g chain.debug mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz chain; rm chain.debug";
    split("", pack).faults("./chain").assert_whole(CHAIN_OF_SYMBOLS, 1000);
}
