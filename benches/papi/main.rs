//! What `pmcprof_read` costs, as a ratio to `PAPI_read`. It needs make, pkg-config and PAPI (libpapi-dev).

#[path = "../support/mod.rs"]
mod support;

use support::{Scratch, spread};

/// Each list as pmcprof and as PAPI spell it. PAPI makes a group of every list.
const EVENTS: [(&str, &str); 5] = [
    ("page-faults:u", "perf::PAGE-FAULTS"),
    ("{page-faults,minor-faults}:u", "perf::PAGE-FAULTS perf::MINOR-FAULTS"),
    ("page-faults:u,minor-faults:u", "perf::PAGE-FAULTS perf::MINOR-FAULTS"),
    ("instructions:u", "perf::INSTRUCTIONS"),
    ("{instructions,cycles}:u", "perf::INSTRUCTIONS perf::CYCLES"),
];

fn main() {
    let root = env!("CARGO_MANIFEST_DIR");
    let scratch = Scratch::after(&format!(
        "make -s -C '{root}/capi' install PREFIX=$PWD/prefix; export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
         gcc -O2 '{root}/benches/papi/read.c' $(pkg-config --cflags --libs pmcprof papi) -o read"
    ));
    for (ours, theirs) in EVENTS {
        let output = scratch.sh(&format!("./read '{ours}' {theirs}"));
        let round =
            |line: &str| line.split_once(' ').and_then(|(a, b)| a.parse::<f64>().ok().zip(b.parse::<f64>().ok()));
        let Some(rounds) = output.lines().map(round).collect::<Option<Vec<_>>>() else {
            println!("{output}");
            continue;
        };
        let (papi, ratios) = rounds.into_iter().map(|(pmcprof, papi)| (papi, pmcprof / papi)).unzip();
        println!("{ours}\n  PAPI_read, ns   {}\n  pmcprof, ratio  {}", spread(papi), spread(ratios));
    }
}
