//! Programs that lean on signals behave as they do unprofiled, in every way of sampling.

use crate::harness::Scratch;
use crate::ways::{SIGNAL, TIMER, TRACED_WALL, WALL};

fn assert_same_output(setup: &str, command: &str) {
    let scratch = Scratch::after(setup);
    scratch.build("forbid", "");
    let plain = scratch.sh(command).stdout;
    for run in ["pmcprof run", SIGNAL, TIMER, WALL, TRACED_WALL] {
        let recorded = scratch.record_with(&format!("{run} {command}"));
        assert!(recorded.stdout == plain && recorded.figure("samples") > 0, "{run}: {}", recorded.stdout);
    }
}

#[test]
#[ignore = "needs Go"]
fn go_preempts_its_goroutines() {
    assert_same_output("GOCACHE=$PWD/cache go build -o preempted $F/preempted.go", "./preempted");
}

#[test]
#[ignore = "needs a JDK"]
fn a_jvm_gets_its_faults_and_its_children() {
    assert_same_output("javac -d . $F/Busy.java", "java Busy");
}

#[test]
#[ignore = "needs stress-ng"]
fn stress_ng_verifies_its_signals_and_pipes() {
    let stressors = ["signal", "sigq", "sigfd", "sigsuspend", "sigpending", "sigpipe", "pipe", "pipeherd"];
    let flags = stressors.map(|name| format!("--{name} 1")).join(" ");
    assert_same_output("true", &format!("stress-ng -q --verify -t 2 {flags}"));
}
