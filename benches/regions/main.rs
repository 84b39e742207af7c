//! What a region's mark costs, as a ratio to an empty call in the same run: idle, and under each command.

#[path = "../support/mod.rs"]
mod support;

use support::{Scratch, spread};

/// Each with its number of marks.
const WAYS: [(&str, &str, u64); 4] = [
    ("idle", "", 500_000_000),
    ("run", "\"$PMCPROF\" run -q", 10_000_000),
    ("run --region", "\"$PMCPROF\" run -q --region hot", 20_000),
    ("stat --by region", "\"$PMCPROF\" stat --by region", 20_000),
];

fn main() {
    let root = env!("CARGO_MANIFEST_DIR");
    let scratch = Scratch::after(&format!("gcc -O2 -I'{root}/capi/include' '{root}/benches/regions/marks.c' -o marks"));
    for (name, launcher, marks) in WAYS {
        let measure = |_| {
            let line = scratch.sh(&format!("{launcher} ./marks {marks}"));
            let [mark, call] =
                [0, 1].map(|index| line.split(' ').nth(index).and_then(|word| word.parse::<f64>().ok()).expect("ns"));
            (mark, mark / call)
        };
        let (nanoseconds, ratios) = (0..7).map(measure).unzip();
        println!("{name:17} ns: {}  over an empty call: {}", spread(nanoseconds), spread(ratios));
    }
}
