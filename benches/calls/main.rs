//! `run --all-calls`: how right it is, how many functions it reaches, and what it costs.
//! It needs valgrind, clang, lld and SQLite's static library. An argument picks one part: exact, patched or cost.

mod callgrind;
#[path = "../support/mod.rs"]
mod support;

use std::time::Instant;

use support::{Scratch, spread};

const SETUP: &str = r#"cp "$FIXTURES"/../../benches/workloads/* .
sed s/1000000/3000/ rows.sql | cat - features.sql >small.sql
gcc -O2 queries.c -l:libsqlite3.a -lm -o queries; g++ -O2 parser.cpp -o parser; rustc -O ranking.rs"#;
const COUNTED: &str = "\"$PMCPROF\" run -q --all-calls";
const ROUNDS: usize = 11;
const MANY_FUNCTIONS: usize = 100_000;

fn main() {
    let scratch = Scratch::after(SETUP);
    let part = std::env::args().nth(1).filter(|argument| !argument.starts_with('-'));
    let is_wanted = |name: &str| part.as_ref().is_none_or(|part| part == name);
    if is_wanted("exact") {
        for (program, input) in [("queries", "<small.sql"), ("parser", ""), ("ranking", "")] {
            callgrind::compare(&scratch, program, input);
        }
    }
    if is_wanted("patched") {
        patched_shares(&scratch);
    }
    if is_wanted("cost") {
        cost_of_a_call(&scratch);
        let time =
            |launcher: &str| scratch.sh(&format!("{launcher} ./queries <rows.sql")).parse::<f64>().expect("a time");
        println!(
            "SQLite's time over its plain time: {}",
            spread((0..ROUNDS).map(|_| time(COUNTED) / time("")).collect())
        );
        cost_of_patching(&scratch);
    }
}

fn patched_shares(scratch: &Scratch) {
    let variants = ["", "-fcf-protection", "-flto", "-fcf-protection -flto", "-static", "-Os"];
    let cpp = ["g++", "clang++ -std=c++17 -fuse-ld=lld"]
        .into_iter()
        .flat_map(|compiler| variants.map(|variant| format!("{compiler} -O2 {variant} parser.cpp")));
    let rust = ["-O", "-O -C lto", "-C opt-level=s"].map(|variant| format!("rustc {variant} ranking.rs"));
    for build in cpp.chain(rust) {
        let report = scratch.sh(&format!("{build} -o built; {COUNTED} ./built >output; \"$PMCPROF\" report"));
        let note = report.lines().find(|line| line.contains("can't be patched") || line.contains("weren't counted"));
        println!("{build}: {:.90}", note.unwrap_or("all are patched"));
    }
}

fn seconds(scratch: &Scratch, script: &str) -> f64 {
    let start = Instant::now();
    scratch.sh(script);
    start.elapsed().as_secs_f64()
}

fn cost_of_a_call(scratch: &Scratch) {
    const CALLS: f64 = 2e8;
    let source = r#"#include <stdlib.h>\n__attribute__((noipa)) long step(long x) { return x * 3 + 1; }
        int main(int c, char **v) { long x = 0; for (long n = atol(v[1]); n > 0; n -= 2) x = step(x) ^ step(n); }"#;
    scratch.sh(&format!("printf '{source}' >step.c; gcc -O2 step.c -o plain; gcc -O2 -pg step.c -o instrumented"));
    let nanoseconds = |command: &str| {
        1e9 * (seconds(scratch, &format!("{command} {CALLS}")) - seconds(scratch, &format!("{command} 0"))) / CALLS
    };
    let added = |_| {
        let plain = nanoseconds("./plain");
        (nanoseconds(&format!("{COUNTED} ./plain")) - plain, nanoseconds("./instrumented") - plain)
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(added).unzip();
    let ratios = ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect();
    println!("ns added to a call: {}; by -pg: {}; the ratio: {}", spread(ours), spread(theirs), spread(ratios));
}

fn cost_of_patching(scratch: &Scratch) {
    let function = r#"f%d: .cfi_startproc; push %%rbx; mov %%rdi, %%rbx; .rept 10; lea 8(%%rdi), %%rdi; test %%edi, %%edi; je .+7; call main; .endr; pop %%rbx; ret; .cfi_endproc; .type f%d, @function; .size f%d, .-f%d; .p2align 4\n"#;
    scratch.sh(&format!(
        "seq {MANY_FUNCTIONS} | awk '{{ printf \"{function}\", $1, $1, $1, $1 }}' >many.s
         echo 'int main(void) {{}}' >empty.c; gcc -O2 empty.c many.s -Wl,-z,noexecstack -o many"
    ));
    let added = |_| seconds(scratch, &format!("{COUNTED} ./many")) - seconds(scratch, "\"$PMCPROF\" run -q ./many");
    println!(
        "seconds added to a run with {MANY_FUNCTIONS} functions of 144 bytes: {}",
        spread((0..5).map(added).collect())
    );
}
