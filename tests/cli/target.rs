//! The target can't tell that it is profiled.

use nix::sys::signal::{Signal, killpg};

use crate::harness::{FAULTS, Scratch, assert_contains};

#[test]
fn streams_and_exit_status_pass_through() {
    let finished = Scratch::new().try_sh("echo in | pmcprof run sh -c 'cat; echo err >&2; exit 42'");
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(42), "in\n"));
    assert!(finished.stderr.starts_with("err\n"));
}

#[test]
fn a_fatal_signal_gives_128_plus_its_number_and_a_profile() {
    let scratch = Scratch::with("tasks");
    for signal in [11, 9, 40] {
        let finished = scratch.try_sh(&format!("ulimit -c 0; pmcprof run {FAULTS} sh -c './tasks; kill -{signal} $$'"));
        assert_eq!(finished.code, Some(128 + signal));
        assert!(scratch.recorded().weight("large") > 0);
    }
}

#[test]
fn everything_from_the_program_on_is_the_programs() {
    let scratch = Scratch::new();
    assert_eq!(scratch.sh("pmcprof run printf '%s|' -o x --help -- -F ''").stdout, "-o|x|--help|--|-F||");
    assert_eq!(scratch.sh("pmcprof run -F 99 -- printf '%s|' -- -c").stdout, "--|-c|");
    assert_eq!(scratch.sh("pmcprof run basename -- -x").stdout, "-x\n");
}

#[test]
fn inherited_state_is_the_same() {
    let scratch = Scratch::new();
    let probes = [
        "env",
        "ls /proc/self/fd",
        "cat /proc/self/limits",
        "grep -E '^(Sig[BI]|Umask|Cpus_allowed|TracerPid)' /proc/self/status",
    ];
    let settings =
        ["", "trap '' PIPE INT HUP USR1 XFSZ; ulimit -Sn 200; ulimit -Sl 32; umask 27; exec 7</dev/null 0<&-;"];
    for (probe, setting) in probes.into_iter().flat_map(|probe| settings.map(|setting| (probe, setting))) {
        let seen = |launcher| scratch.sh(&format!("{setting} {launcher} {probe}")).stdout;
        assert_eq!(seen("pmcprof run"), seen(""), "{setting} {probe}");
    }
}

#[test]
fn term_and_hup_are_passed_on() {
    let scratch = Scratch::with("phases");
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        let mut running = scratch.start(&format!("env --default-signal pmcprof run {FAULTS} ./phases"));
        running.phase("first");
        running.signal(signal);
        assert_eq!(running.wait(), Some(128 + signal as i32));
        assert!(scratch.recorded().weight("main;first") > 0);
    }
}

#[test]
fn an_interrupt_to_the_group_arrives_once_and_the_target_decides() {
    let scratch = Scratch::with("phases");
    let mut running = scratch.start(&format!("pmcprof run {FAULTS} ./phases"));
    running.phase("catch");
    killpg(running.pid(), Signal::SIGINT).unwrap();
    assert_eq!(running.line(), "INT");
    running.phase("second");
    assert_eq!(running.finish(), Some(7));
    assert!(scratch.recorded().weight("main;second") > 0);
}

#[test]
fn killing_pmcprof_leaves_the_target_running_and_a_named_profile() {
    let scratch = Scratch::with("phases");
    let mut running = scratch.start(&format!("pmcprof run {FAULTS} ./phases"));
    running.phase("first");
    crate::harness::eventually("names on disk", || {
        scratch.try_sh("pmcprof report --format folded").stdout.contains("main;first")
    });
    running.signal(Signal::SIGKILL);
    assert_eq!(running.wait(), None);
    running.phase("second");
    assert_contains(&scratch.sh("rm phases; pmcprof report").stderr, "incomplete");
    assert_eq!(scratch.recorded().json["complete"], false);
    assert!(scratch.recorded().weight("main;first") > 0);
}

#[test]
fn when_the_profile_cannot_grow_the_target_goes_on() {
    let scratch = Scratch::with("split");
    let finished =
        scratch.try_sh("ulimit -f 8; pmcprof run -e cpu-clock -F 2000 sh -c './split split 3; echo done; exit 3'");
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(3), "done\n"));
    assert_contains(&finished.stderr, "pmcprof.out is incomplete");
    assert!(scratch.recorded().figure("samples") > 0);
}
