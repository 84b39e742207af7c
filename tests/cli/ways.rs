//! Rings, signals and the timer give the same profile.

use crate::harness::{FAULTS, Scratch, assert_contains};

pub const SIGNAL: &str = "pmcprof run --via signal -e cpu-clock";
pub const TIMER: &str = "./forbid perf pmcprof run";
pub const WALL: &str = "pmcprof run --wall";
pub const TRACED_WALL: &str = "pmcprof run --wall --via signal";
const WAYS: [(&str, &str); 3] = [("mmap", "pmcprof run --via mmap"), ("signal", SIGNAL), ("timer", TIMER)];

/// With `./forbid` too, and no privileges.
pub fn with(fixture: &str) -> Scratch {
    let scratch = Scratch::with(fixture);
    scratch.build("forbid", "");
    scratch.unprivileged()
}

#[test]
fn splits_and_callers() {
    let scratch = with("split");
    for (via, run) in WAYS {
        let recorded = scratch.record_with(&format!("{run} ./split"));
        assert_eq!(recorded.json["events"][0]["via"], serde_json::json!([via]));
        recorded.assert_share("main;sixty", 0.6);
        recorded.assert_share("main;thirty", 0.3);
        assert!(
            (0.8e9..1.2e9).contains(&(recorded.figure("weight") as f64)) || recorded.json["event"] == "cycles",
            "{}",
            recorded.summary
        );
        scratch.record_with(&format!("{run} ./split callers")).assert_share("main;costly_caller;shared", 0.9);
    }
}

#[test]
fn threads_children_execs_and_blocked_signals() {
    let scratch = with("timed");
    for (_, run) in WAYS {
        for command in
            ["./timed threads", "./timed fork", "./timed main-exits", "./timed masked", "sh -c './timed threads; true'"]
        {
            println!("{run} {command}");
            let recorded = scratch.record_with(&format!("{run} {command}"));
            recorded.assert_share("large", 0.75);
            recorded.assert_share("main;small", 0.25);
            assert!(
                recorded.heaviest().starts_with("timed;") && recorded.figure("truncated") < 10,
                "{:#?}",
                recorded.stacks
            );
        }
    }
}

#[test]
fn page_faults_by_signal_are_exact_even_when_two_counters_overflow_at_once() {
    let scratch = Scratch::built("tasks", "-static");
    for (mode, events) in [("", ""), ("threads", ""), ("fork", "-e minor-faults:u")] {
        let recorded = scratch.record(&format!("--via signal {events} {FAULTS} ./tasks {mode}"));
        assert_eq!(
            ["small", "medium", "large"].map(|name| recorded.function(name)["self"].as_u64().unwrap()),
            [10, 20, 30],
            "{mode}"
        );
        assert!(
            recorded.json["events"]
                .as_array()
                .unwrap()
                .iter()
                .all(|event| event["samples"] == recorded.figure("samples"))
        );
    }
}

#[test]
fn no_signal_is_sent_for_every_page_fault_since_some_would_never_finish() {
    let scratch = Scratch::with("stacks");
    let finished = scratch.try_sh("pmcprof run --via signal -e faults -c 1 true");
    assert_eq!(finished.code, Some(125));
    assert_contains(&finished.stderr, "use -e minor-faults");
    let summary = scratch.sh("pmcprof run -e faults:u -c 1 sh -c './stacks wide; sleep 2'").stderr;
    assert_contains(&summary, "no event of this run can be sampled by signal");
}

#[test]
fn streams_and_exit_codes_pass_through_a_tracer() {
    let scratch = with("split");
    for run in [SIGNAL, TIMER, TRACED_WALL] {
        let finished = scratch.try_sh(&format!("echo in | {run} sh -c 'cat; exit 42'"));
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(42), "in\n"));
        assert_eq!(scratch.try_sh(&format!("{run} sh -c 'kill -TERM $$'")).code, Some(143));
        assert_eq!(scratch.try_sh(&format!("{run} ./missing")).code, Some(127));
    }
}

#[test]
fn without_perf_one_line_says_so_and_what_cannot_be_had_is_refused() {
    let scratch = with("split");
    let summary = scratch.record_with(&format!("{TIMER} ./split split 0.1")).summary;
    assert_eq!(summary.matches("pmcprof:").count(), 1, "{summary}");
    assert_contains(
        &summary,
        "without kernel frames or other events, because a seccomp filter forbids perf_event_open",
    );
    for (command, words) in [
        ("perf pmcprof run -e page-faults", "seccomp"),
        ("perf pmcprof run --via mmap", "seccomp"),
        ("both pmcprof run", "forbids ptrace"),
        ("ptrace pmcprof run --wall --via signal", "forbids ptrace"),
    ] {
        let finished = scratch.try_sh(&format!("./forbid {command} touch ran"));
        assert_eq!((finished.code, scratch.path("ran").exists()), (Some(125), false));
        assert_contains(&finished.stderr, words);
        assert_eq!(scratch.recorded().json["command"][0], "./split");
    }
}

#[test]
fn the_timer_follows_libraries_that_replace_each_other() {
    let scratch = Scratch::after(
        r#"gcc $F/forbid.c -o forbid; gcc -O2 $F/loader.c -o loader -ldl
           printf '#include "work.h"\nvoid NAME(void) { for (double end = cpu_seconds() + 0.1; cpu_seconds() < end;) SPIN(100000); }' >lib.c
           gcc -O2 -I$F -shared -fPIC -DNAME=alpha lib.c -o a.so; gcc -O2 -I$F -shared -fPIC -DNAME=omega lib.c -o b.so"#,
    );
    let recorded = scratch
        .record_with(&format!("{TIMER} ./loader {}", "./a.so alpha ./b.so omega ./b.so omega ./b.so omega ".repeat(3)));
    recorded.assert_share("main;alpha", 0.25);
    recorded.assert_share("main;omega", 0.75);
}

#[test]
fn the_timer_charges_no_cpu_time_to_a_sleep() {
    let recorded = with("timed").record_with(&format!("{TIMER} ./timed naps"));
    assert!(recorded.share("main;worker") > 0.9, "{:#?}", recorded.stacks);
}

#[test]
fn wall_time_tells_waiting_from_running() {
    for (flags, run) in ["", "-O0 -static"].into_iter().flat_map(|flags| [(flags, WALL), (flags, TRACED_WALL)]) {
        let scratch = Scratch::built("timed", flags).unprivileged();
        let recorded = scratch.record_with(&format!("{run} ./timed naps"));
        let slept: f64 = recorded.stdout.parse().unwrap();
        // The program's own clock also has the time for which a tracer held it, nearly all of it in the worker's calls.
        let unheld = if run == WALL {
            1.0
        } else {
            recorded.figure("weight") as f64 / recorded.json["elapsed_ns"].as_f64().unwrap()
        };
        assert!(unheld > 0.7, "{}", recorded.summary);
        recorded.assert_share("main;sleeper", slept / unheld);
        recorded.assert_share("main;worker", 1.0 - slept / unheld);
        let waiting = |name| {
            recorded.function(name)["total_waiting"].as_f64().unwrap()
                / recorded.function(name)["total_weight"].as_f64().unwrap()
        };
        assert!(waiting("sleeper") > 0.8 && waiting("worker") < 0.1, "{:#?}", recorded.stacks);
        assert!(recorded.stacks.iter().any(|(stack, _)| stack.contains(";sleeper;") && stack.ends_with(";[waiting]")));
        assert_contains(&recorded.summary, "of it waiting");

        let recorded = scratch.record_with(&format!("{run} ./timed one-wait"));
        let switches: u64 = recorded.stdout.split_whitespace().last().unwrap().parse().unwrap();
        assert!(switches < 20 && recorded.share("main;sleeper") > 0.8, "{switches} switches: {:#?}", recorded.stacks);

        let recorded = scratch.record_with(&format!("{run} ./timed one-followed-wait"));
        let switches: u64 = recorded.stdout.split_whitespace().last().unwrap().parse().unwrap();
        // Where POWER has the `scv` instruction, libc saves the return address before a system call.
        const HAS_SCV: u64 = 1 << 20;
        // SAFETY: it only reads the auxiliary vector.
        let has_scv = cfg!(target_arch = "powerpc64") && unsafe { libc::getauxval(libc::AT_HWCAP2) } & HAS_SCV != 0;
        let is_cut = run == WALL && !has_scv;
        let stack = if is_cut { "[truncated]" } else { "main;receiver" };
        assert!(switches < 20 && recorded.share(stack) > 0.3, "{switches} switches: {:#?}", recorded.stacks);
        assert_eq!(recorded.summary.contains("too few registers"), is_cut, "{}", recorded.summary);
    }
}
