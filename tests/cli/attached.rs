//! Processes and threads that are running already, and `pmcprof doctor`.

use nix::sys::signal::Signal;

use crate::counting::value;
use crate::harness::{FAULTS, Running, Scratch, assert_contains};

/// The process, and the id of its busy thread.
pub fn crowd(scratch: &Scratch, idle_threads: u32) -> (Running, String) {
    let mut crowd = scratch.start(&format!("./crowd {idle_threads}"));
    let busy = crowd.line();
    (crowd, busy)
}

#[test]
fn the_one_busy_thread_among_a_thousand_is_found() {
    let scratch = Scratch::with("crowd").unprivileged();
    let (crowd, busy) = crowd(&scratch, 1000);
    let recorded = scratch.record_with(&format!("ulimit -Sn 256; pmcprof run -p {} --duration 500ms", crowd.pid()));
    assert!(recorded.share("busy;hot") > 0.95 && recorded.figure("truncated") == 0, "{:#?}", recorded.stacks);
    let group = &scratch.json("pmcprof report --by thread --format json")["groups"][0];
    assert_eq!((&group["key"], &group["functions"][0]["name"]), (&format!("crowd ({busy})").into(), &"hot".into()));
}

#[test]
fn two_recordings_at_once_each_see_new_threads_and_end_in_their_own_way() {
    let scratch = Scratch::with("crowd");
    let (mut crowd, _) = crowd(&scratch, 3);
    let mut recorders = ["one", "two"].map(|name| {
        scratch.sh(&format!("mkdir {name}"));
        let recorder = scratch.start(&format!("sh -c 'cd {name}; exec pmcprof run {FAULTS} -p {} 2>log'", crowd.pid()));
        crate::harness::eventually("the start", || scratch.read(&format!("{name}/log")).contains("recording"));
        recorder
    });
    crowd.phase("first");
    recorders[0].signal(Signal::SIGINT);
    assert_eq!(recorders[0].finish(), Some(0));
    crowd.phase("second");
    assert_eq!((crowd.finish(), recorders[1].finish()), (Some(0), Some(0)));
    for (name, faults) in [("one", 1000), ("two", 2000)] {
        scratch.sh(&format!("cp {name}/pmcprof.out ."));
        scratch.recorded().assert_whole("newcomer", faults);
    }
}

#[test]
fn threads_born_while_attaching_are_sampled_exactly_once() {
    let scratch = Scratch::with("births");
    for _ in 0..3 {
        let mut births = scratch.start("./births");
        let mut recorder = scratch.start(&format!("pmcprof run -e page-faults:u -c 1 -p {}", births.pid()));
        scratch.await_stderr("recording");
        assert_eq!((births.finish(), recorder.finish()), (Some(0), Some(0)));
        let (faults, recorded) = (10 * births.line().parse::<u64>().unwrap(), scratch.recorded());
        let sampled = recorded.function("newcomer")["self"].as_u64().unwrap();
        assert!(
            (sampled..=sampled + recorded.figure("lost")).contains(&faults),
            "{sampled} of {faults}: {}",
            scratch.read("stderr")
        );
        scratch.sh("rm stderr");
    }
}

#[test]
fn several_targets_are_reported_each_on_its_own() {
    let scratch = Scratch::with("crowd");
    let ((first, _), (second, busy)) = (crowd(&scratch, 1), crowd(&scratch, 1));
    let summary = scratch.record(&format!("-p {} -t {busy} --by process sleep 0.5", first.pid())).summary;
    let counts = scratch.stat(&format!("-e task-clock -p {} -t {busy} --by process --duration 300ms", first.pid()));
    for pid in [first.pid(), second.pid()] {
        assert_contains(&summary, &format!("Process crowd ({pid})"));
        assert!(
            counts.iter().any(|count| count["scope"] == format!("crowd ({pid})") && value(count) > 10_000_000),
            "{counts:?}"
        );
    }
    assert_eq!(counts.len(), 2);
    assert_eq!(scratch.record(&format!("-t {} --duration 300ms", second.pid())).figure("samples"), 0);
    assert_eq!(scratch.json("pmcprof report pmcprof.out.old --by module --format json")["groups"][0]["key"], "crowd");
}

#[test]
fn a_target_that_is_not_there_is_named() {
    let scratch = Scratch::new();
    for (arguments, words) in [
        ("-p 2147483000", "no process"),
        ("-C 60000", "not online"),
        ("-C 1..2", "0-3,8"),
        ("--cgroup nothing", "not a cgroup"),
        ("", "nothing to watch"),
    ] {
        for command in ["run", "stat", "top"] {
            let finished = scratch.try_sh(&format!("pmcprof {command} {arguments}"));
            assert_eq!(finished.code, Some(if command == "top" { 2 } else { 125 }));
            assert_contains(&finished.stderr, words);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_waits_of_a_running_process_are_sampled_on_request() {
    let scratch = Scratch::with("crowd");
    let (mut crowd, _) = crowd(&scratch, 3);
    let recorded = scratch.record(&format!("--wall -p {} --duration 1s", crowd.pid()));
    recorded.assert_share("idle;pause", 0.6);
    crowd.phase("unharmed");
}

#[test]
#[ignore = "needs root and the msr PMU"]
fn a_counter_without_an_interrupt_is_polled() {
    let scratch = Scratch::with("split");
    for via in ["auto", "signal"] {
        let recorded = scratch.record(&format!("--via {via} -e msr/tsc/ ./split"));
        recorded.assert_share("main;sixty", 0.6);
        assert!(recorded.figure("unsampled") * 20 < recorded.figure("count"));
        assert_contains(&recorded.summary, "so it was polled");
    }
}

#[test]
#[ignore = "needs root"]
fn a_setuid_copy_refuses_to_run() {
    let scratch = Scratch::after("cp bin/pmcprof elevated; chmod 4755 elevated").unprivileged();
    let finished = scratch.try_sh("./elevated run touch ran");
    assert_eq!((finished.code, scratch.path("ran").exists()), (Some(125), false));
    assert_contains(&finished.stderr, "refuses to run setuid");
}

/// Whether a check of `pmcprof doctor` passes, or its reason.
pub fn verdict(report: &serde_json::Value, name: &str) -> Result<(), String> {
    let check = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"].as_str().unwrap().starts_with(name))
        .unwrap();
    check["reason"].as_str().map_or(Ok(()), |reason| Err(reason.into()))
}

#[test]
fn the_doctor_finds_out_by_trying() {
    let scratch = crate::ways::with("split");
    let plain = scratch.json("pmcprof doctor --json");
    assert_eq!(["software", "rings", "timer"].map(|name| verdict(&plain, name)), [Ok(()), Ok(()), Ok(())]);
    assert_eq!(verdict(&plain, "hardware").is_ok(), scratch.stat("-e cycles:u true")[0]["status"] == "counted");
    let contained = scratch.json("./forbid perf pmcprof doctor --json");
    assert_contains(&verdict(&contained, "rings").unwrap_err(), "seccomp");
    assert_eq!(verdict(&contained, "a launched"), Ok(()));
    assert_contains(&scratch.sh("./forbid both pmcprof doctor").stdout, "NO   a launched program: a seccomp filter");
}

#[test]
fn a_name_brings_the_workers_that_exist_and_the_header_has_their_whole_cpu_time() {
    let scratch = Scratch::with("family");
    // Longer than the kernel keeps, and like no other process's.
    let name = format!("server-of-a-test-{}", std::process::id());
    scratch.sh(&format!("cp family {name}"));
    let mut server = scratch.start(&format!("./{name}"));
    server.line();
    let by_name = scratch.record(&format!("-e cpu-clock:u -p {name} --duration 300ms"));
    assert_contains(&by_name.summary, &format!("{name} is processes "));
    let by_id = scratch.record(&format!("-e cpu-clock:u -p {} --duration 1s", server.pid()));
    assert_contains(&by_id.summary, "also watching 2 descendants");
    assert_contains(&by_id.summary, "3 threads in 3 processes");
    assert!(by_name.weight("serve") > 0 && by_id.weight("serve") > 0);

    let time = |key: &str| by_id.json[key].as_u64().unwrap_or_else(|| panic!("no {key}: {}", by_id.summary));
    assert!(time("cpu_ns") > 2 * by_id.figure("weight") && time("system_ns") > time("user_ns"), "{}", by_id.summary);
    assert!(time("cpu_ns").abs_diff(by_id.figure("count")) < time("cpu_ns") / 4, "{}", by_id.summary);
    assert_contains(&by_id.summary, "it was in the kernel, which was not sampled; leave out :u");

    let alone = scratch.record(&format!("-p {} --no-existing-children --duration 100ms", server.pid()));
    assert_eq!(alone.weight("serve"), 0);
    let mistyped = scratch.try_sh("pmcprof run -p Server-of-a-tes --duration 10ms");
    assert_eq!(mistyped.code, Some(125));
    assert_contains(&mistyped.stderr, "did you mean server-of-a-tes?");
}
