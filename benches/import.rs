//! How long `pmcprof report` and `perf script` take for a DWARF recording of g++, and the top functions of both tools.

#[allow(unused, reason = "perf takes minutes, so there is one round and no spread")]
mod support;

use std::time::Instant;

fn main() {
    let scratch = support::Scratch::after(
        "perf record -q -N -o perf.data -e cpu-clock --call-graph dwarf g++ -O2 -c $FIXTURES/../../benches/workloads/parser.cpp",
    );
    let seconds = |script| {
        let started = Instant::now();
        scratch.sh(script);
        started.elapsed().as_secs_f64()
    };
    let (ours, perfs) =
        (seconds("\"$PMCPROF\" report --no-inline -n 8 -o ours perf.data"), seconds("perf script >/dev/null"));
    println!("{}", scratch.sh("cat ours; perf report --stdio --no-children -g none --sort sym | grep % | head -8"));
    println!("{ours:.2} s against {perfs:.0} s: {:.0} times sooner", perfs / ours);
}
