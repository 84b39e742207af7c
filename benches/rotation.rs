//! The recorder's memory over an hour of `--rotate 10s --push`, with the server down from the 15th to the 40th minute.
//! `MINUTES` scales it.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cli/server.rs"]
mod server;
#[allow(dead_code, unused_imports, reason = "nothing here has a spread")]
mod support;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// New processes and threads all the time, at about a tenth of a CPU.
const WORK: &str = "while :; do ./tasks threads; gcc -O2 -c $FIXTURES/tasks.c; sleep 1; done >/dev/null";

fn main() {
    let minutes: u64 = std::env::var("MINUTES").map_or(60, |minutes| minutes.parse().expect("a number"));
    let (scratch, server) =
        (support::Scratch::after("gcc -O2 -g -pthread $FIXTURES/tasks.c -o tasks"), server::Server::start(200));
    let run = format!("exec \"$PMCPROF\" run -q --rotate 10s --push http://127.0.0.1:{} sh -c '{WORK}'", server.port);
    let mut recorder = scratch.command(&run).spawn().expect("it starts");
    let mut first = None;
    for twelfth in 1..=12 {
        std::thread::sleep(Duration::from_secs(minutes * 5));
        server.status.store(if (3..8).contains(&twelfth) { 503 } else { 200 }, SeqCst);
        let script = format!(
            "awk '/VmRSS/ {{ print $2 }}' /proc/{0}/status; ls /proc/{0}/fd | wc -l; ls *.out | wc -l",
            recorder.id()
        );
        let figures: Vec<f64> = scratch.sh(&script).lines().map(|line| line.parse().expect("a number")).collect();
        let ratio = figures[0] / *first.get_or_insert(figures[0]);
        println!(
            "{:5.1} min: {} kB, {ratio:.2} of the first; {} descriptors, {} files",
            (twelfth * minutes) as f64 / 12.0,
            figures[0],
            figures[1],
            figures[2]
        );
    }
    kill(Pid::from_raw(recorder.id().cast_signed()), Signal::SIGTERM).expect("it runs");
    recorder.wait().expect("it ends");
    println!("the server took {} profiles", server.received().len());
}
