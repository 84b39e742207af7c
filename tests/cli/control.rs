//! Choosing when to sample, and for how long.

use nix::sys::signal::Signal;

use crate::harness::{FAULTS, Scratch, assert_contains, eventually};

#[test]
fn sigusr1_turns_sampling_on_and_off() {
    let scratch = Scratch::with("phases");
    let mut running = scratch.start(&format!("pmcprof run {FAULTS} --paused ./phases"));
    running.phase("first");
    running.signal(Signal::SIGUSR1);
    scratch.await_stderr("sampling is on\n");
    running.phase("second");
    running.signal(Signal::SIGUSR1);
    scratch.await_stderr("sampling is paused\n");
    running.phase("third");
    assert_eq!(running.finish(), Some(7));
    let recorded = scratch.recorded();
    recorded.assert_whole("main;second", 1000);
    assert_eq!(recorded.weight("first") + recorded.weight("third"), 0);
}

#[test]
fn a_delay_and_a_duration_make_a_window_and_the_target_runs_on() {
    let scratch = Scratch::with("phases");
    let mut running = scratch.start(&format!("pmcprof run {FAULTS} --delay 2s --duration 3s ./phases"));
    running.phase("first");
    eventually("samples after the delay", || {
        running.phase("second");
        scratch.recorded().weight("second") > 0
    });
    scratch.await_stderr("the recording is over");
    running.phase("third");
    assert_eq!(running.finish(), Some(7));
    let recorded = scratch.recorded();
    assert_eq!(recorded.weight("first") + recorded.weight("third"), 0);
    assert_eq!(recorded.json["complete"], true);
}

#[test]
fn descendants_that_outlive_the_target_are_named_or_followed() {
    let scratch = Scratch::with("tasks");
    let mut running = scratch.start(&format!("pmcprof run {FAULTS} ./tasks daemon"));
    assert_eq!(running.wait(), Some(0));
    assert_contains(&scratch.read("stderr"), "1 descendant outlived the program (tasks)");
    scratch.faults("--wait-all ./tasks daemon").assert_whole("main;large", 3000);
}

#[test]
fn a_run_without_samples_says_why() {
    let scratch = Scratch::new();
    for (arguments, reason) in [
        ("-e cpu-clock -F 1 true", "too little to sample"),
        ("-e cpu-clock -F 1 sleep 1", "waiting, not computing"),
        ("-e emulation-faults true", "never occurred"),
        ("--delay 1m true", "before the --delay"),
        ("--paused true", "--paused throughout"),
    ] {
        assert_contains(&scratch.record(arguments).summary, reason);
        assert_contains(&scratch.sh("pmcprof report").stdout, reason);
    }
    assert_eq!(scratch.try_sh("pmcprof flamegraph").code, Some(2));
    assert!(!scratch.path("flamegraph.svg").exists());
}

#[test]
fn samples_that_did_not_fit_are_counted() {
    let scratch = Scratch::with("phases");
    let mut running = scratch.start("pmcprof run -e page-faults:u -c 1 ./phases");
    running.phase("first");
    running.signal(Signal::SIGSTOP);
    (0..5).for_each(|_| running.phase("second"));
    running.signal(Signal::SIGCONT);
    running.phase("third");
    running.finish();
    let recorded = scratch.recorded();
    assert!(recorded.figure("lost") > 1000);
    assert_eq!(recorded.figure("samples") + recorded.figure("lost"), recorded.figure("count"));
    assert_contains(&scratch.read("stderr"), "of samples were lost");
}

#[test]
#[ignore = "needs root"]
fn a_setuid_program_is_reported_as_missing() {
    let scratch = Scratch::after("cp \"$(command -v sleep)\" elevated; chmod 4755 elevated").unprivileged();
    for command in ["./elevated 1", "sh -c './elevated 1; true'"] {
        assert_contains(&scratch.record(command).summary, "setuid");
    }
}
