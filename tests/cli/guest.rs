//! Whole CPUs, sysctls and hotplug. These run one at a time, as root, in a guest with eight CPUs on two nodes.

use std::collections::BTreeMap;
use std::fs;

use crate::attached::verdict;
use crate::counting::value;
use crate::harness::{Running, Scratch, assert_contains};

/// An emulated CPU is slow.
const PACE: &str = "-F 100";

fn guest() -> Scratch {
    assert!(std::env::var_os("PREBUILT_FIXTURES").is_some(), "run this through tests/guest/run amd64");
    sysctl("perf_event_paranoid", 2);
    sysctl("kptr_restrict", 0);
    Scratch::after("cp $PREBUILT_FIXTURES/* .; cp crowd left; cp crowd right")
}

fn sysctl(name: &str, value: i32) {
    fs::write(format!("/proc/sys/kernel/{name}"), value.to_string()).unwrap();
}

fn pinned(scratch: &Scratch, program: &str, cpu: u32) -> Running {
    let mut running = scratch.start(&format!("taskset -c {cpu} ./{program}"));
    running.line();
    running
}

/// The module and the name of each CPU's hottest function.
fn hottest(scratch: &Scratch, event: &str) -> BTreeMap<u32, String> {
    let report = scratch.json(&format!("pmcprof report --by cpu --format json --event {event}"));
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let entry = |group: &serde_json::Value| {
        (
            text(&group["key"]).parse().unwrap(),
            text(&group["functions"][0]["module"]) + " " + &text(&group["functions"][0]["name"]),
        )
    };
    report["groups"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
#[ignore = "needs the amd64 guest"]
fn two_pinned_workloads_are_told_apart_and_idle_time_has_its_row() {
    let scratch = guest();
    let _workloads = (pinned(&scratch, "left", 1), pinned(&scratch, "right", 6));
    let recorded = scratch.record(&format!("{PACE} -a sleep 2"));
    let cpus = hottest(&scratch, "cpu-clock");
    assert_eq!((&*cpus[&1], &*cpus[&6]), ("left hot", "right hot"));
    assert!(
        recorded.share("swapper;[idle]") > 0.3 && recorded.share("left;[truncated]") < 0.005,
        "{:#?}",
        recorded.stacks
    );
    scratch.record(&format!("{PACE} -C 6 --duration 1s"));
    assert_eq!(hottest(&scratch, "cpu-clock"), BTreeMap::from([(6, "right hot".into())]));
    assert_contains(&scratch.sh(&format!("pmcprof top {PACE} -C 1 --duration 2s")).stdout, "left");
}

#[test]
#[ignore = "needs the amd64 guest"]
fn different_events_on_different_cpus() {
    let scratch = guest();
    let _workload = pinned(&scratch, "left", 1);
    let arguments = "-a -e cpu-clock:period=10M@0-3 -e page-faults:period=100@4-7 sh -c 'taskset -c 5 ./tasks; taskset -c 2 ./tasks'";
    scratch.record(arguments);
    assert!(hottest(&scratch, "cpu-clock").keys().all(|cpu| *cpu < 4));
    let faults = hottest(&scratch, "page-faults");
    assert!(faults[&5] == "tasks large" && faults.keys().all(|cpu| *cpu >= 4), "{faults:?}");
    let counts = scratch.stat(&format!("--by cpu {arguments}"));
    assert_eq!(counts.len(), 8);
    assert!(counts[5]["scope"] == "cpu5" && (6000..7000).contains(&value(&counts[5])), "{counts:?}");
}

#[test]
#[ignore = "needs the amd64 guest"]
fn a_cgroup_is_watched_alone() {
    let scratch = guest();
    let (left, _right) = (pinned(&scratch, "left", 1), pinned(&scratch, "right", 6));
    scratch.sh(&format!(
        "cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir watched; echo {} >watched/cgroup.procs",
        left.pid()
    ));
    let recorded = scratch.record(&format!("{PACE} --cgroup watched --duration 1s"));
    assert!(recorded.share("left") == 1.0 && recorded.share("busy;hot") > 0.8, "{:#?}", recorded.stacks);
    assert!(value(&scratch.stat("-e task-clock --cgroup /sys/fs/cgroup/watched --duration 500ms")[0]) > 100_000_000);
}

#[test]
#[ignore = "needs the amd64 guest"]
fn a_cpu_that_goes_offline_ends_nothing_else_and_workers_keep_to_their_nodes() {
    let scratch = guest();
    let script = "sleep 1; for task in /proc/$PPID/task/*; do echo $(cat $task/comm; grep Cpus_allowed_list $task/status); done
                  echo 0 >/sys/devices/system/cpu/cpu7/online; taskset -c 1 ./split split 1; echo 1 >/sys/devices/system/cpu/cpu7/online";
    let recorded = scratch.record(&format!("{PACE} -a sh -ec '{script}'"));
    // Eight emulated CPUs on a busy host lose samples, each of which stands for 10 ms.
    let (seen, lost) = (recorded.weight("main;sixty"), recorded.figure("lost") * 10_000_000);
    assert!(seen > 50_000_000 && seen + lost > 300_000_000, "{:#?}", recorded.stacks);
    for worker in ["drain-0 Cpus_allowed_list: 0-3", "unwind-1 Cpus_allowed_list: 4-7"] {
        assert_contains(&recorded.stdout, worker);
    }
}

#[test]
#[ignore = "needs the amd64 guest"]
fn kernel_threads_are_named_unless_kptr_restrict_hides_them() {
    let scratch = guest();
    let command = "-a -e context-switches:k -c 1 sleep 0.3";
    assert!(scratch.record(command).weight("kthread_[k]") > 0);
    sysctl("kptr_restrict", 2);
    let recorded = scratch.record(command);
    assert_eq!(recorded.weight("kthread_[k]"), 0);
    assert_contains(&recorded.summary, "kernel.kptr_restrict");
}

#[test]
#[ignore = "needs the amd64 guest"]
fn every_paranoid_level_gives_a_profile_or_the_remedy() {
    let scratch = guest().unprivileged();
    for level in [3, 2, 1, 0, -1] {
        sysctl("perf_event_paranoid", level);
        // Emulated, the timer's stops for the loader's system calls take a fifth of a second.
        let recorded = scratch.record(&format!("{PACE} ./split split {}", if level == 3 { 2.0 } else { 0.5 }));
        assert!(recorded.share("main") > 0.7, "{level}: {:#?}", recorded.stacks);
        assert_eq!(recorded.json["events"][0]["via"][0], if level == 3 { "timer" } else { "mmap" });
        let report = scratch.json("pmcprof doctor --json");
        for (arguments, check, highest) in
            [("-e faults", "software", 2), ("-e faults:k", "events in the kernel", 1), ("-a", "CPUs", 0)]
        {
            let finished = scratch.try_sh(&format!("pmcprof run {PACE} {arguments} true"));
            assert_eq!(
                (finished.code == Some(0), verdict(&report, check).is_ok()),
                (level <= highest, level <= highest),
                "{level} {arguments}"
            );
            if let Err(reason) = verdict(&report, check) {
                assert_contains(
                    &reason,
                    &if level == 3 { "set it to 2".into() } else { format!("needs {highest}, CAP_PERFMON") },
                );
                assert_contains(&finished.stderr, &reason);
            }
        }
    }
}

#[test]
#[ignore = "needs the amd64 guest"]
fn a_trusted_group_may_watch_everything_and_passes_nothing_on() {
    let scratch = guest();
    scratch.sh(
        "cp bin/pmcprof trusted; cp trusted others; chgrp 65534 trusted; chgrp 12345 others; chmod 750 trusted others",
    );
    scratch.sh("mkdir planted; cp /lib/libm.so.6 planted/libpfm.so.4");
    // What `setcap cap_perfmon=ep` stores.
    let capability = [0x0200_0001_u32, 0, 0, 1 << (38 - 32), 0];
    let path = std::ffi::CString::new(scratch.path("trusted").to_str().unwrap()).unwrap();
    // SAFETY: both names are C strings, and the value is as long as stated.
    let status =
        unsafe { libc::setxattr(path.as_ptr(), c"security.capability".as_ptr(), capability.as_ptr().cast(), 20, 0) };
    assert_eq!(status, 0);

    let scratch = scratch.unprivileged();
    assert_eq!(scratch.try_sh("./others run -a true").code, Some(126));
    for target in ["-a", ""] {
        let recorded = scratch.record_with(&format!(
            "./trusted run {PACE} {target} sh -c 'grep -E ^Cap[PEA] /proc/self/status; ./split split 0.5'"
        ));
        assert!(
            recorded.weight("main;sixty") > 0 && recorded.json["events"][0]["kernel"] == true,
            "{}",
            recorded.summary
        );
        assert_eq!(recorded.stdout.matches("0000000000000000").count(), 3, "{}", recorded.stdout);
    }
    // Opening the planted library for reading would update its access time.
    let is_read_by = |program| {
        let script = format!(
            "cp planted/libpfm.so.4 libpfm.so.4; touch -t 200001010000 libpfm.so.4; LD_LIBRARY_PATH=$PWD {program} list faults >&2; stat -c %X libpfm.so.4"
        );
        scratch.sh(&script).stdout.trim().parse::<u64>().unwrap() > 1_000_000_000
    };
    assert_eq!((is_read_by("pmcprof"), is_read_by("./trusted")), (true, false));
    sysctl("perf_event_paranoid", 3);
    assert_contains(&scratch.sh("./trusted doctor").stdout, "even CAP_PERFMON doesn't lift");
}
