//! Counting a whole CPU, which only a guest may do.

use super::*;

#[test]
#[ignore = "needs a guest, since it counts a whole CPU"]
fn a_cpu_counts_whatever_runs_on_it() {
    assert!(std::env::var_os("PREBUILT_FIXTURES").is_some(), "run this through tests/guest/run");
    nix::sched::sched_setaffinity(nix::unistd::Pid::from_raw(0), &{
        let mut first = nix::sched::CpuSet::new();
        first.set(0).unwrap();
        first
    })
    .unwrap();
    let mut counters = Counters::builder(["page-faults"]).cpu(0).mode(Mode::Both).open().unwrap();
    let (_, counts) = counters.measure(|| std::thread::spawn(|| touch(2000)).join().unwrap()).unwrap();
    assert_faults(counts.get("page-faults"), 2000);
}
