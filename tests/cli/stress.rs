//! Hard targets and hard times. Whatever happens, the target is unharmed and the profile is honest.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::harness::{FAULTS, ON_ONE_CPU, Scratch, assert_contains, eventually};
use crate::recorded::Recorded;
use crate::ways::{SIGNAL, TIMER, TRACED_WALL, WALL, with};

/// 2,000 members with 100 faults each, sampled at every 50th.
#[track_caller]
fn assert_swarm_faults(recorded: &Recorded, via: &str) {
    // A thread that changes its CPU leaves a remainder on each. A busy machine may lose samples, and must say so.
    let least = 150_000 - (50 * recorded.figure("lost")).min(100_000);
    let weight = recorded.weight("start;member");
    assert!((least..=210_000).contains(&weight), "{weight} by {via}: {}", recorded.summary);
}

#[test]
fn thousands_of_short_processes_keep_their_names_and_stacks() {
    let scratch = Scratch::with("swarm");
    scratch.sh("for n in $(seq 50); do cp swarm tool$n; done");
    let build = "sh -c 'for round in $(seq 40); do for n in $(seq 50); do ./tool$n 1; done; done'";
    for via in ["mmap", "signal"] {
        let recorded = scratch.record(&format!("-e page-faults:u -c 50 --via {via} {build}"));
        assert_eq!(recorded.stdout, "done\n".repeat(2000));
        assert_swarm_faults(&recorded, via);
        assert!(recorded.functions().all(|function| function["module"] != "[unknown]"), "{}", recorded.summary);
    }
}

#[test]
fn two_thousand_threads() {
    let scratch = with("swarm");
    for via in ["mmap", "signal"] {
        let recorded = scratch.record(&format!("-e page-faults:u -c 50 --via {via} ./swarm 2000"));
        assert_swarm_faults(&recorded, via);
    }
    assert_eq!(scratch.record_with(&format!("{TIMER} ./swarm 2000")).stdout, "done\n");
    let recorded = scratch.record_with(&format!("{TRACED_WALL} ./swarm 2000"));
    assert!(recorded.share("start") > 0.9, "{}", recorded.summary);
}

#[test]
fn loading_throwing_and_forking_at_10_khz() {
    let scratch = Scratch::after(
        "g++ -O2 -g -pthread $F/churn.cpp -o churn -ldl; gcc -O2 -shared -fPIC $F/plugin.c -o libplugin.so",
    );
    let expected = scratch.sh("./churn").stdout;
    for run in ["pmcprof run --via mmap -e cpu-clock", SIGNAL] {
        for _ in 0..20 {
            assert_eq!(scratch.sh(&format!("{run} -F 10000 ./churn")).stdout, expected);
        }
        assert!(scratch.recorded().share("catcher(int)") > 0.1, "{:#?}", scratch.recorded().stacks);
    }
}

#[test]
fn what_is_lost_while_pmcprof_is_stopped_is_counted_exactly() {
    let scratch = Scratch::with("phases");
    let mut running = scratch.start(&format!("{ON_ONE_CPU} pmcprof run -e faults:u -c 2 ./phases"));
    running.phase("first");
    running.signal(Signal::SIGSTOP);
    (0..5).for_each(|_| running.phase("second"));
    std::thread::sleep(Duration::from_secs(2));
    running.signal(Signal::SIGCONT);
    running.phase("first");
    assert_eq!(running.finish(), Some(7));
    let recorded = scratch.recorded();
    assert!(recorded.figure("lost") > 1000);
    assert_eq!(recorded.figure("samples") + recorded.figure("lost"), recorded.figure("count") / 2);
    assert_contains(&scratch.read("stderr"), "were lost to full buffers");
}

#[test]
fn after_a_kill_at_any_moment_the_target_finishes_and_a_profile_opens() {
    let scratch = with("split");
    scratch.sh("pmcprof run true");
    for (round, run) in (0..30_u32).zip(["pmcprof run", SIGNAL, WALL, TRACED_WALL].into_iter().cycle()) {
        scratch.sh("rm -f began ended");
        let mut running = scratch.start(&format!("{run} -F 5000 sh -c ': >began; ./split split 0.1 && : >ended'"));
        // From 0.5 ms to 250 ms, through the start, the run and the end.
        std::thread::sleep(Duration::from_secs_f64(0.0005 * 1.24_f64.powi(round.cast_signed())));
        running.signal(Signal::SIGKILL);
        running.wait();
        if scratch.path("began").exists() {
            eventually("the target's end", || scratch.path("ended").exists());
        }
        assert_contains(&scratch.sh("pmcprof report").stdout, "Flat profile");
    }
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_fills_up_costs_only_the_rest_of_the_profile() {
    let scratch = Scratch::with("split");
    let finished = scratch.sh(
        "mkdir small; unshare --mount sh -ec 'mount -t tmpfs -o size=64k none small
         pmcprof run -F 10000 -o small/out sh -c \"./split split 0.7; sleep 1; cat /dev/zero >small/rest; ./split split 1.5; echo alive\" || echo $?
         cp small/out pmcprof.out
         pmcprof run -o small/out echo again || echo $?; cmp small/out pmcprof.out'",
    );
    assert_eq!(finished.stdout, "alive\n125\n125\n");
    assert_contains(&finished.stderr, "small/out is incomplete: no space left");
    assert_contains(&finished.stderr, "free some space");
    scratch.recorded().assert_share("main;sixty", 0.6);
}

#[test]
fn with_few_descriptors_a_profile_is_right_or_the_limit_is_named() {
    let scratch = Scratch::with("tasks");
    let cpus = std::thread::available_parallelism().unwrap().get();
    let mut successes = 0;
    for (limit, via) in
        (4..60).step_by(2).chain([100 + 4 * cpus]).flat_map(|limit| [(limit, "mmap"), (limit, "signal")])
    {
        scratch.sh("rm -f pmcprof.out");
        let finished = scratch.try_sh(&format!("ulimit -n {limit}; pmcprof run --via {via} {FAULTS} ./tasks threads"));
        let context = format!("{limit} descriptors by {via}: {}", finished.stderr);
        if finished.stderr.contains("ulimit -n") {
            assert!(matches!(finished.code, Some(0 | 125)), "{context}");
            continue;
        }
        assert_eq!(finished.code, Some(0), "{context}");
        assert!(scratch.recorded().weight("large") >= 2000, "{context}");
        assert!(!finished.stderr.contains("no names"), "{context}");
        successes += 1;
    }
    assert!(successes >= 2);

    let scratch = with("swarm");
    for run in [SIGNAL, TIMER] {
        let finished = scratch.sh(&format!("ulimit -n {}; {run} ./swarm {}", 100 + 4 * cpus, 100 + 4 * cpus));
        assert_eq!(finished.stdout, "done\n");
        assert_contains(&finished.stderr, "some threads have no samples, because too many files are open");
    }
}

#[test]
fn too_little_memory_is_said_to_be_that() {
    let scratch = Scratch::with("split");
    let outcomes = [70, 100, 160, 190, 220, 1000].map(|megabytes| {
        let finished = scratch.try_sh(&format!("ulimit -v {megabytes}000; pmcprof run ./split split 0.05"));
        let is_explained = finished.code == Some(125) && finished.stderr.contains("`ulimit -v`");
        assert!(is_explained || finished.code == Some(0), "{megabytes} MB: {}", finished.stderr);
        is_explained
    });
    assert!(outcomes[0] && !outcomes[5], "{outcomes:?}");
}

#[test]
fn what_lost_samples_stood_for_is_not_charged_to_the_next_one() {
    let scratch = Scratch::with("loss");
    let recorded = scratch.record("--via mmap -e page-faults:u -F 997 ./loss");
    assert!(recorded.figure("lost") > 0 && recorded.weight("seen") < 30_000, "{}", recorded.summary);
}
