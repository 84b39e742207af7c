//! The size of the HTML page, and how soon it is drawn and answers in Chromium, beside speedscope's time to draw.
//!
//! It needs Chromium, sqlite3, and the npm packages speedscope and playwright-core in `$NODE_PATH`.

#[path = "../support/made_up.rs"]
mod made_up;
#[allow(unused)]
#[path = "../../src/profile/mod.rs"]
mod profile;
#[allow(unused)]
#[path = "../support/mod.rs"]
mod support;

use std::time::Instant;

use support::Scratch;

const RECORD: &str = r#"cp "$FIXTURES"/../../benches/workloads/* .
    "$PMCPROF" run -o rustc.out "$(rustc --print sysroot)/bin/rustc" -O --edition 2024 --crate-type lib collections.rs
    "$PMCPROF" run -o sqlite3.out -F 20000 timeout 35 sh -c 'work() { while sqlite3 :memory: <rows.sql; do :; done; }; work & work' ||
        test $? = 124"#;

fn main() {
    let scratch = Scratch::after(RECORD);
    for millions in [1, 10] {
        let path = format!("{}/{millions}-million.out", scratch.sh("pwd"));
        made_up::write_profile(&path, millions * 1_000_000).expect("a scratch file");
    }
    for name in ["rustc", "sqlite3", "1-million", "10-million"] {
        let started = Instant::now();
        scratch.sh(&format!(r#""$PMCPROF" report --format html {name}.out -o page.html"#));
        let seconds = started.elapsed().as_secs_f64();
        let megabytes = scratch.sh("wc -c <page.html").parse::<f64>().expect("a size") / 1e6;
        let folded = if name == "rustc" { "folded.txt" } else { "" };
        scratch.sh(r#""$PMCPROF" report --format folded rustc.out -o folded.txt"#);
        println!("{name}: {megabytes:.2} MB, written in {seconds:.2} s");
        println!("{}", scratch.sh(&format!(r#"node "$FIXTURES"/../../benches/page/times.js page.html {folded}"#)));
    }
}
