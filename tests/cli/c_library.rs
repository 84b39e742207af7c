//! The C library, as C and C++ programs use it. The fixtures hold the checks.

use std::sync::LazyLock;

use crate::harness::{Scratch, assert_contains};

const CAPI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/capi");
const TARGET_DIR: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/capi");
const CC: &str = "gcc -O2 -g -pthread -Wall -Werror";

/// The compiler's flags for a static link, once the library is built.
static FLAGS: LazyLock<String> = LazyLock::new(|| {
    Scratch::after(&format!(
        "cd '{CAPI}'; '{}' build -q --locked --release --target-dir '{TARGET_DIR}'",
        env!("CARGO")
    ));
    format!("-I'{CAPI}/include' '{TARGET_DIR}/release/libpmcprof_capi.a' -ldl -lm")
});

fn with(fixture: &str) -> Scratch {
    Scratch::after(&format!("{CC} $F/{fixture}.c {} -o {fixture}", *FLAGS)).unprivileged()
}

#[test]
fn counters_count_their_target_exactly_and_refuse_mistakes() {
    with("c_counting")
        .sh("for mode in exactly groups one-call targets forks mistakes; do echo $mode; ./c_counting $mode; done");
}

#[test]
fn overflows_reach_a_callback_or_a_poller() {
    with("c_overflows").sh("for mode in callback polled closing; do echo $mode; ./c_overflows $mode; done");
}

/// The figure in column `column` of gprof's row for `function`.
fn gprof_figure(flat: &str, function: &str, column: usize) -> f64 {
    let row = flat.lines().find(|row| row.contains(function)).unwrap_or_else(|| panic!("no {function} in {flat}"));
    row.split_whitespace().nth(column).unwrap().parse().unwrap()
}

#[test]
fn gprof_reads_the_histogram_of_two_threads() {
    let flat =
        with("c_overflows").sh("./c_overflows histogram; gprof c_overflows empty.out; gprof -b c_overflows").stdout;
    assert_eq!(["three_quarters", "one_quarter"].map(|function| gprof_figure(&flat, function, 2)), [60.0, 20.0]);
}

#[test]
fn the_catalogue_lists_finds_and_encodes() {
    with("c_catalogue").sh("./c_catalogue local");
}

#[test]
#[ignore = "needs libpfm4 on x86"]
fn the_catalogue_has_the_events_of_other_cpus() {
    with("c_catalogue").sh("./c_catalogue another-cpu");
}

#[test]
fn the_header_is_strict_c_and_cpp() {
    let strictly = format!("-Wall -Wextra -Wpedantic -Werror -fsyntax-only -I'{CAPI}/include'");
    Scratch::after(&format!(
        "gcc -std=c99 {strictly} '{CAPI}'/examples/*.c; g++ -std=c++11 {strictly} '{CAPI}'/examples/*.cpp"
    ));
}

#[test]
#[ignore = "needs make, pkg-config, cmake, libpfm4 and gcc's sanitizers"]
fn an_installed_copy_serves_pkg_config_and_cmake() {
    LazyLock::force(&FLAGS);
    let scratch =
        Scratch::after(&format!("CARGO_TARGET_DIR='{TARGET_DIR}' make -C '{CAPI}' install PREFIX=$PWD/prefix"));
    let sh = |script: &str| scratch.sh(&format!("export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig; {script}")).stdout;
    assert_eq!(sh("pkg-config --modversion pmcprof").trim(), env!("CARGO_PKG_VERSION"));
    let exported =
        sh("nm -D --defined-only -j prefix/lib/libpmcprof.so; nm -g --defined-only -j prefix/lib/libpmcprof.a");
    assert!(exported.lines().all(|name| name.starts_with("pmcprof_")), "{exported}");

    let build = |fixture, flags| format!("{CC} $F/{fixture}.c {flags} -o program;");
    let shared = "$(pkg-config --cflags --libs pmcprof)";
    let sanitized = format!("-fsanitize=address,undefined {shared}");
    for flags in ["-static $(pkg-config --static --cflags --libs pmcprof)", &sanitized, shared] {
        sh(&(build("c_counting", flags) + "./program exactly; ./program mistakes"));
    }
    sh("echo '#include <pmcprof/region.h>' | gcc $(pkg-config --cflags pmcprof) -fsyntax-only -xc -");
    assert_contains(&sh("readelf -d program"), "[libpmcprof.so.1]");
    sh(&(build("c_overflows", &sanitized) + "./program callback; ./program closing"));
    sh(&(build("c_catalogue", &sanitized) + "./program local; ./program another-cpu"));

    sh(&format!(
        "cmake -S '{CAPI}/examples' -B build -DCMAKE_PREFIX_PATH=$PWD/prefix -DCMAKE_BUILD_TYPE=Release; cmake --build build"
    ));
    assert_contains(&sh("build/count"), "  page-faults\n");
    let flat = sh(
        "build/profile; nm -n --synthetic build/profile | sed -n 's/ [tTW] / T /p' >syms; gprof -b -S syms build/profile",
    );
    assert_contains(&flat, "0.001 seconds");
    assert!((55.0..90.0).contains(&gprof_figure(&flat, "spin<300000000", 0)), "{flat}");
}
