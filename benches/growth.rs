//! How the recorder's own CPU time and memory grow with ten times the processes, threads, stack depth and duration,
//! in each way of sampling.

#[allow(unused, reason = "a ratio of ten needs no spread")]
mod support;
#[path = "support/ways.rs"]
mod ways;

use support::Scratch;
use ways::WAYS;

/// The arguments of `growing.c` for the small job and for the large one.
const JOBS: [(&str, [&str; 2]); 4] = [
    ("processes", ["40 1 8 20", "400 1 8 20"]),
    ("threads", ["1 40 8 20", "1 400 8 20"]),
    ("depth", ["1 1 200 2000", "1 1 2000 2000"]),
    ("duration", ["1 1 20 1000", "1 1 20 10000"]),
];
const SETUP: &str = r#"gcc -O2 "$FIXTURES/forbid.c" -o forbid
gcc -O2 -pthread -D_GNU_SOURCE "$FIXTURES/../../benches/workloads/growing.c" -o growing"#;

fn main() {
    let scratch = Scratch::after(SETUP);
    for (job, sizes) in JOBS {
        println!("{job}");
        for (way, launcher) in WAYS {
            let [small, large] = sizes.map(|size| {
                let script = format!("/usr/bin/time -f '%U %S %M' -o used {launcher} ./growing {size}; cat used");
                let figures: Vec<f64> =
                    scratch.sh(&script).split_whitespace().map(|word| word.parse().expect("a number")).collect();
                let [target, user, system, kibibytes] = figures.try_into().expect("four figures");
                (user + system - target, kibibytes * 1024.0 / 1e6)
            });
            let (time, memory) = (large.0 / small.0, large.1 / small.1);
            println!("  {way:7}{:.2} s, {time:.1} times as much; {:.0} MB, {memory:.1} times", large.0, large.1);
        }
    }
}
