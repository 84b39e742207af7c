//! `--wall`: the three states of a thread, what it waits for, and who holds a lock.

use serde_json::Value;

use crate::harness::{ON_ONE_CPU, Scratch, assert_contains};
use crate::recorded::Recorded;
use crate::ways::{TRACED_WALL, WALL, with};

const IN_CONTAINER: &str = "./forbid perf pmcprof run --wall";

/// The sum of what the fixture has printed under this name.
fn printed(recorded: &Recorded, name: &str) -> f64 {
    let figures = recorded.stdout.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    figures.map(|figure| figure.parse::<f64>().unwrap()).sum()
}

fn seconds(nanoseconds: &Value) -> f64 {
    nanoseconds.as_f64().unwrap() / 1e9
}

/// The longest of the function's waits.
#[track_caller]
fn wait<'a>(recorded: &'a Recorded, function: &str) -> &'a Value {
    let found = recorded.json["waits"].as_array().unwrap().iter().find(|wait| wait["function"] == function);
    found.unwrap_or_else(|| panic!("no wait in {function}:\n{}\n{:#?}", recorded.summary, recorded.stacks))
}

/// The wait, with the function's time in the run queue, is within 5% of what the function has measured.
#[track_caller]
fn assert_timed(recorded: &Recorded, function: &str, kind: &str) {
    let (wait, row) = (wait(recorded, function), recorded.function(function));
    let (found, truth) = (seconds(&wait["weight"]) + seconds(&row["total_ready"]), printed(recorded, function));
    let is_timed = (0.95 * truth - recorded.stolen..1.05 * truth).contains(&found);
    assert!(wait["kind"] == kind && is_timed, "{wait:#}\n{row:#}\n{}", recorded.stdout);
}

#[test]
fn each_kind_of_wait_is_told_apart_and_timed() {
    let scratch = with("waits");
    for run in [WALL, IN_CONTAINER] {
        let recorded = scratch.record_with(&format!("{run} ./waits kinds"));
        for kind in ["sleep", "pipe", "poll", "child", "join", "condition"] {
            let function = format!("on_{kind}");
            assert_timed(&recorded, &function, kind);
            assert!(seconds(&wait(&recorded, &function)["weight"]) > 0.3, "{}", recorded.summary);
        }
        assert!(recorded.summary.lines().any(|line| line.starts_with("Waits: ")), "{}", recorded.summary);
        assert_contains(&scratch.sh("pmcprof report --format waits").stdout, "child      on_child (waits.c:");
    }
}

#[test]
fn kinds_hold_without_optimization_and_in_a_static_program() {
    let recorded = Scratch::built("waits", "-O0 -static").unprivileged().record("--wall ./waits kinds");
    for kind in ["sleep", "pipe", "poll", "child", "join", "condition"] {
        assert_timed(&recorded, &format!("on_{kind}"), kind);
    }
}

#[test]
fn a_wait_for_the_network_names_the_peer() {
    let scratch = with("waits");
    for run in [WALL, IN_CONTAINER] {
        let recorded = scratch.record_with(&format!("{run} ./waits network"));
        assert_timed(&recorded, "on_network", "network");
        let peer = format!("127.0.0.1:{}", printed(&recorded, "port"));
        assert_eq!(wait(&recorded, "on_network")["objects"][0]["name"], peer);
    }
}

#[test]
#[ignore = "needs a disk under the temporary folder"]
fn a_wait_for_the_disk_names_the_file() {
    let scratch = with("waits");
    for run in [WALL, IN_CONTAINER] {
        let recorded = scratch.record_with(&format!("{run} ./waits disk"));
        let (wait, truth) = (wait(&recorded, "on_disk"), printed(&recorded, "on_disk"));
        let found = seconds(&wait["weight"]) + seconds(&recorded.function("on_disk")["total_ready"]);
        // A fast disk has waits that are over before they can be read, and each call is held twice by a tracer.
        let held = (seconds(&recorded.json["elapsed_ns"]) - recorded.figure("weight") as f64 / 1e9).max(0.0);
        let elsewhere = if run == WALL { recorded.weight("[not seen]") as f64 / 1e9 } else { held };
        assert!(
            (0.6..1.05).contains(&(found / truth)) && found + elsewhere + recorded.stolen > 0.95 * truth,
            "{truth}\n{}",
            recorded.summary
        );
        assert!(wait["kind"] == "disk" && wait["objects"][0]["name"] == scratch.path("journal").to_str().unwrap());
    }
}

#[test]
fn time_in_the_run_queue_is_neither_running_nor_waiting() {
    let scratch = with("waits");
    for run in [WALL, IN_CONTAINER] {
        let recorded = scratch.record_with(&format!("{run} {ON_ONE_CPU} ./waits crowded"));
        let row = recorded.function("compute");
        let [all, ready, waiting] = ["weight", "ready", "waiting"].map(|key| seconds(&row[format!("total_{key}")]));
        assert!(waiting < 0.003 * all && (0.8..1.0).contains(&(all - ready)), "{row:#}");
        // The time that a tracer holds a thread is left out.
        let least = if run == WALL { 0.95 } else { 0.4 };
        assert!((least..1.05).contains(&(ready / printed(&recorded, "compute"))), "{row:#}\n{}", recorded.stdout);
        assert!(recorded.weight("compute;[ready]") > 0);
    }
}

#[test]
fn a_running_thread_is_never_stopped() {
    let recorded = with("timed").record("--wall ./timed shallow 0.3");
    assert_eq!(recorded.json["events"][0]["via"], serde_json::json!(["mmap"]));
    assert_contains(&recorded.stdout, "TracerPid:\t0");
}

#[test]
fn the_waits_of_a_process_that_cannot_be_read_are_not_charged_to_its_work() {
    let scratch = with("waits");
    for run in [WALL, IN_CONTAINER] {
        let recorded = scratch.record_with(&format!("{run} ./waits protected"));
        let waited = recorded.weight("[waiting]") as f64 / 1e9;
        assert_contains(&recorded.summary, "can't be read");
        assert!((0.35..printed(&recorded, "on_sleep") * 1.05).contains(&waited), "{:#?}", recorded.stacks);
        assert!(!recorded.stacks.iter().any(|(stack, _)| stack.contains("compute") && stack.ends_with("[waiting]")));
    }
}

/// The fixture prints the long holder's true share.
#[track_caller]
fn assert_blamed(scratch: &Scratch, command: &str, prefix: &str) {
    let recorded = scratch.record_with(command);
    let wait = wait(&recorded, &format!("{prefix}waiter"));
    let share = |name: &str| {
        let holders = wait["holders"].as_array().unwrap().iter();
        let held = holders.filter(|holder| holder["function"] == format!("{prefix}{name}"));
        held.map(|holder| seconds(&holder["weight"])).sum::<f64>() / seconds(&wait["weight"])
    };
    let long: f64 = recorded.stdout.parse().unwrap();
    let errors = [share("hold_long") - long, share("hold_short") - (1.0 - long)];
    // On a loaded machine some holders stay unknown, and a tracer misses more of the short holds.
    let most = if command.starts_with(TRACED_WALL) { 0.1 } else { 0.05 };
    let stolen = (recorded.stolen / seconds(&wait["weight"])).min(0.1);
    let allowed = -2.0 * most - stolen..most + stolen;
    assert!(
        wait["kind"] == "lock" && errors.iter().all(|error| allowed.contains(error)),
        "{command}: {long}\n{wait:#}"
    );
    // Notes can leave the summary room for only one wait.
    let has_notes = recorded.summary.contains("Note:");
    let shown = if has_notes { scratch.sh("pmcprof report --format waits").stdout } else { recorded.summary };
    assert_contains(&shown, &format!("% held by {prefix}hold_long ("));
}

#[test]
fn a_pthread_lock_is_blamed_on_those_who_held_it() {
    let scratch = with("locks");
    for (run, mode) in [(WALL, "mutex"), (WALL, "sleepers"), (WALL, "writers"), (IN_CONTAINER, "mutex")] {
        assert_blamed(&scratch, &format!("{run} ./locks {mode}"), "");
    }
}

#[test]
fn a_lock_without_an_owner_is_blamed_on_those_who_woke_the_waiter() {
    let scratch = Scratch::with("locks");
    scratch.sh("rustc --edition 2021 -O -g $F/locks.rs -o rust 2>/dev/null");
    let scratch = scratch.unprivileged();
    for run in [WALL, TRACED_WALL] {
        if cfg!(target_arch = "x86_64") {
            assert_blamed(&scratch, &format!("{run} ./locks readers"), "");
        }
        assert_blamed(&scratch, &format!("{run} ./rust"), "locks::");
    }
    assert_blamed(&scratch, &format!("{WALL} ./rust rwlock"), "locks::");
}

#[test]
#[ignore = "needs the crate registry"]
fn the_locks_of_parking_lot_too() {
    let scratch = Scratch::after(
        "cargo init -q --vcs none --name locks; cp $F/locks.rs src/main.rs; cargo add -q --optional parking_lot@0.12
         CARGO_PROFILE_RELEASE_DEBUG=true cargo build -q --release --features parking_lot --target-dir target",
    );
    for mode in ["", "rwlock"] {
        assert_blamed(&scratch, &format!("{WALL} target/release/locks {mode}"), "locks::");
    }
}

#[test]
fn a_pool_of_parked_threads_is_one_line() {
    let scratch = with("waits");
    for run in [WALL, IN_CONTAINER] {
        let recorded = scratch.record_with(&format!("{run} ./waits pool"));
        assert_contains(&recorded.summary, "Idle, and left out: 200 threads in on_condition (condition, waits.c:");
        assert!(!recorded.summary.contains("condition  on_condition"), "{}", recorded.summary);
        // Machines get all of it.
        assert_eq!(wait(&recorded, "on_condition")["threads"], 200);
        let parallelism = |state: &str| recorded.json["parallelism"][state].as_f64().unwrap();
        assert!(parallelism("running") < 1.0 && parallelism("waiting") > 150.0, "{:#}", recorded.json["parallelism"]);
        assert_contains(&scratch.sh("pmcprof report --format waits --idle").stdout, "200  condition  on_condition");
    }
    let tables = scratch.sh("pmcprof top --wall -I 1s -n 3 ./waits pool 3").stdout;
    let second = tables.split("\n\n").nth(1).unwrap();
    assert_contains(second, "Idle, and left out: 200 threads in on_condition");
    assert_contains(second.lines().nth(3).unwrap(), " main ");
}

#[test]
fn a_profile_without_waits_says_how_to_get_them() {
    let scratch = Scratch::with("tasks");
    scratch.faults("./tasks");
    assert_contains(&scratch.sh("pmcprof report --format waits").stdout, "record one with `pmcprof run --wall`");
}
