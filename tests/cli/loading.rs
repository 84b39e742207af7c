//! A program keeps its names and stacks however it was stripped, packed, mapped or started.

use std::fs;

use crate::binaries::{CHAIN, CHAIN_OF_SYMBOLS};
use crate::harness::{FAULTS, Scratch, assert_contains};
use crate::ways::TIMER;

const EXPORTING: &str = "sed 's/^static FRAME/FRAME/' $F/chain.c >chain.c; gcc -O2 -I$F -rdynamic chain.c -o chain";
const BARE: &str = "gcc -O2 -g -shared -fPIC -nostdlib -Wl,-Bsymbolic,-e,outer,-soname,bare.so $F/bare.c -o bare.so";
const LOADER: &str = r"$(readelf -p .interp chain | grep -o '/.*')";
const WAYS_TO_MOVE: [&str; 5] = ["mmap", "writable", "mremap", "memfd", "file"];
const SOURCES_OF_MAPPINGS: [&str; 2] = ["--via mmap", "--via signal"];

fn patch(scratch: &Scratch, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(scratch.path(name)).unwrap();
    change(&mut bytes);
    // A file that this process had open for writing may be busy in a child of another test.
    fs::write(scratch.path("bytes"), bytes).unwrap();
    scratch.sh(&format!("cp bytes {name}"));
}

fn drop_sections(scratch: &Scratch, name: &str) {
    patch(scratch, name, |bytes| bytes[0x28..0x30].fill(0));
}

fn assert_exported_chain(flags: &str) {
    println!("{flags}");
    let scratch = Scratch::after(&format!("{EXPORTING} {flags}"));
    drop_sections(&scratch, "chain");
    scratch.faults("./chain").assert_whole(CHAIN_OF_SYMBOLS, 1000);
    assert_contains(&scratch.sh("pmcprof annotate --asm leaf").stdout, "<munmap@plt>");
}

#[test]
fn exported_names_and_stubs_need_no_sections() {
    ["", "-no-pie -Wl,--hash-style=sysv", "-Wl,-z,noseparate-code,-z,now"].into_iter().for_each(assert_exported_chain);
    if cfg!(target_arch = "x86_64") {
        assert_exported_chain("-fcf-protection -Wl,-z,ibtplt");
    }
}

#[test]
#[ignore = "needs gold, lld, mold and patchelf"]
fn other_linkers_need_no_sections_either() {
    ["-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"].into_iter().for_each(assert_exported_chain);
    for layout in ["-pie", "-no-pie"] {
        let scratch = Scratch::built("chain", layout);
        scratch.sh("patchelf --set-rpath $(printf %09000d 0) chain");
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
    }
}

#[test]
fn a_static_program_without_sections_keeps_its_stacks() {
    for flags in ["-static", "-static -Wl,-z,noseparate-code", "-static-pie"] {
        let scratch = Scratch::built("chain", flags);
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
        drop_sections(&scratch, "chain");
        let recorded = scratch.faults("./chain");
        let stack = recorded.heaviest();
        assert!(!stack.contains("[truncated]") && stack.split(';').count() > 6, "{flags}: {stack}");
    }
}

#[test]
fn one_segment_holds_code_and_data() {
    // The C library's start-up code needs the program headers, which this layout doesn't load.
    let scratch = Scratch::after(
        r#"echo '#include "bare.c"
           char memory[1000 << 16];
           void _start(void) { for (int i = 0; i < 10; i++) outer(memory + (100 * i << 16), 1 << 16); _exit(0); }' >one.c
           gcc -O2 -g -I$F -static -nostartfiles -Wl,-N one.c -o one"#,
    );
    assert!(scratch.record("-e page-faults:u -c 5 ./one").share("_start;outer;leaf") > 0.8);
}

#[test]
fn sections_that_contradict_the_segments_are_ignored() {
    // A field of each loaded section's header: its address, its offset or its size.
    for (field, change) in [(16, 0x40), (24, 0x18), (32, 1 << 20)] {
        let scratch = Scratch::with("chain");
        patch(&scratch, "chain", |bytes| {
            let word = |bytes: &[u8], at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap());
            let table = word(bytes, 0x28) as usize;
            for header in bytes[table..].chunks_mut(64).filter(|header| word(header, 16) != 0) {
                let wrong = word(header, field) + change;
                header[field..field + 8].copy_from_slice(&wrong.to_le_bytes());
            }
        });
        scratch.faults("./chain").assert_whole(CHAIN, 1000);
    }
}

fn assert_is_the_program(scratch: &Scratch, command: &str) {
    for way in SOURCES_OF_MAPPINGS {
        scratch.faults(&format!("{way} {command}")).assert_faults(CHAIN, 1000);
        assert_contains(&scratch.sh("pmcprof report --format gmon -o gmon.out; cat gmon.out.syms").stdout, "middle");
    }
}

#[test]
fn a_program_that_is_started_through_its_loader_is_the_program() {
    let scratch = Scratch::with("chain");
    assert_is_the_program(&scratch, &format!("{LOADER} ./chain"));
    scratch.sh(&format!("cp {LOADER} renamed"));
    assert_is_the_program(&scratch, "./renamed --inhibit-cache --library-path . ./chain");
}

#[test]
#[ignore = "needs musl-gcc and execute breakpoints"]
fn calls_are_counted_through_either_loader() {
    for (compiler, options) in
        [("gcc", "--library-path . --inhibit-cache"), ("musl-gcc", "--library-path=. --argv0 x --")]
    {
        let scratch = Scratch::after(&format!("{compiler} -O2 -g $F/chain.c -o chain; cp {LOADER} renamed"));
        scratch.sh(&format!(
            "{compiler} -O2 -shared -fPIC -Dmain=entry $F/chain.c -o libchain.so
             echo 'void outer(); int main() {{ outer(); }}' >user.c; {compiler} user.c -L. -lchain -o user"
        ));
        assert_eq!(
            scratch.faults(&format!("--calls middle -- ./renamed {options} ./user")).function("middle")["calls"],
            1
        );
        for command in [format!("{LOADER} ./chain"), format!("./renamed {options} ./chain")] {
            assert_is_the_program(&scratch, &command);
            let recorded = scratch.faults(&format!("--calls middle -- {command}"));
            assert_eq!(recorded.function("middle")["calls"], 1, "{command}");
            assert!(!recorded.summary.contains("watching for it"), "{}", recorded.summary);
        }
    }
}

#[test]
fn code_that_moves_to_other_pages_keeps_its_names() {
    let scratch = Scratch::with("moved");
    for (way, source) in WAYS_TO_MOVE.into_iter().flat_map(|way| SOURCES_OF_MAPPINGS.map(|source| (way, source))) {
        println!("{way} {source}");
        scratch.faults(&format!("{source} ./moved {way}")).assert_whole("main;outer;leaf", 1000);
    }
}

#[test]
fn moved_code_is_found_without_perf_events() {
    let scratch = Scratch::with("moved");
    scratch.build("forbid", "");
    let recorded = scratch.record_with(&format!("{TIMER} --wall ./moved mmap"));
    assert!(recorded.weight("main;outer;leaf") > 0, "{:#?}", recorded.stacks);
}

#[test]
fn code_that_cannot_be_compared_gets_no_names_and_a_note() {
    let recorded = Scratch::with("moved").unprivileged().faults("./moved hidden");
    assert_eq!(recorded.weight("leaf"), 0);
    assert_contains(&recorded.summary, "could not be read to compare");
}

#[test]
fn code_that_moved_before_we_attached_keeps_its_names() {
    let scratch = Scratch::with("moved");
    let mut program = scratch.start("./moved mmap wait");
    assert_eq!(program.line(), "started");
    let mut recorder = scratch.start(&format!("pmcprof run {FAULTS} -p {}", program.pid()));
    scratch.await_stderr("recording");
    assert_eq!((program.finish(), recorder.finish()), (Some(0), Some(0)));
    scratch.recorded().assert_whole("main;outer;leaf", 1000);
}

#[test]
fn generated_code_where_a_library_was_gets_none_of_its_names() {
    let scratch = Scratch::after(&format!("{BARE}; gcc -O2 $F/moved.c -o moved -ldl"));
    for (way, source) in WAYS_TO_MOVE.into_iter().flat_map(|way| SOURCES_OF_MAPPINGS.map(|source| (way, source))) {
        let recorded = scratch.faults(&format!("{source} ./moved {way} ./bare.so"));
        let is_named = recorded.functions().any(|function| function["module"] == "bare.so");
        assert!(!is_named && recorded.figure("weight") >= 800, "{way} {source}: {:#?}", recorded.stacks);
    }
}

#[test]
fn a_library_is_mapped_from_inside_a_zip() {
    const START: usize = 64 << 10;
    let scratch = Scratch::after(&format!("{BARE}; gcc -O2 $F/own_loader.c -o loader; cp bare.so app.zip"));
    patch(&scratch, "app.zip", |bytes| {
        let name = b"lib/inner.so";
        let lengths = [name.len(), START - 30 - name.len()].map(|length| (length as u16).to_le_bytes());
        let mut header = [b"PK\x03\x04", &[0; 22][..], lengths.as_flattened(), name].concat();
        header.resize(START, 0);
        bytes.splice(..0, header);
    });
    for source in SOURCES_OF_MAPPINGS {
        let recorded = scratch.faults(&format!("{source} ./loader map app.zip {START}"));
        recorded.assert_whole("main;outer;leaf", 1000);
        assert_eq!(recorded.function("leaf")["module"], "inner.so");
    }
    assert_contains(&scratch.sh("pmcprof annotate --asm leaf").stdout, "ret");

    scratch.sh("cp loader both; truncate -s 1M both; cat bare.so >>both");
    scratch.faults("./both map both 1048576").assert_whole("main;outer;leaf", 1000);
}

#[test]
fn a_file_that_is_unpacked_in_memory_is_read_from_there() {
    let scratch = Scratch::after(&format!("{BARE}; gcc -O2 $F/own_loader.c -o loader"));
    for source in SOURCES_OF_MAPPINGS {
        let recorded = scratch.faults(&format!("{source} ./loader copy bare.so 0"));
        recorded.assert_whole("main;outer;leaf", 1000);
        assert_contains(&recorded.summary, "unpacked in memory");
    }
    scratch.sh("gcc -O2 -static $F/own_loader.c -o packed");
    drop_sections(&scratch, "packed");
    let recorded = scratch.faults("./packed headless bare.so 0");
    assert_eq!(recorded.weight("leaf"), 0);
    assert_contains(&recorded.summary, "seems to be packed");
}

#[test]
#[ignore = "needs go"]
fn a_stripped_go_program_has_names_lines_and_instructions() {
    let scratch = Scratch::after("GOCACHE=$PWD/cache go build -ldflags='-s -w' -o inlined $F/inlined.go");
    for _ in 0..2 {
        scratch.faults("./inlined").assert_faults("main.leaf", 1000);
        let listing = scratch.sh("pmcprof annotate --asm main.leaf").stdout;
        ["syscall.Getpagesize()] = 1", "<time.Sleep>"].iter().for_each(|part| assert_contains(&listing, part));
        drop_sections(&scratch, "inlined");
    }
}
