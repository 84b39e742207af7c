//! Costs go to the function, caller, thread and process that had them.

use crate::harness::{FAULTS, Scratch, assert_contains};
use crate::recorded::Recorded;

#[track_caller]
fn assert_exact(recorded: &Recorded) {
    let mut missing = 0;
    for (name, samples) in [("small", 10), ("medium", 20), ("large", 30)] {
        let own: u64 = recorded.named(name).iter().map(|function| function["self"].as_u64().unwrap()).sum();
        assert!(own <= samples + 1 && recorded.named(name).len() <= 1, "{name} has {own} samples");
        missing += (samples - 1).saturating_sub(own);
    }
    // A busy machine may lose samples, but each must be reported, and some must remain.
    assert!(missing <= recorded.figure("lost").min(50), "{missing} are missing from {:#?}", recorded.stacks);
}

#[test]
fn a_three_way_split_of_time_is_found_by_an_ordinary_user() {
    let recorded = Scratch::with("split").unprivileged().record("./split");
    recorded.assert_share("main;sixty", 0.6);
    recorded.assert_share("main;thirty", 0.3);
    recorded.assert_share("main;ten", 0.1);
    assert_contains(&recorded.summary, "sixty");
    assert_contains(&recorded.summary, "pmcprof flamegraph");
}

#[test]
fn callers_with_equal_call_counts_are_charged_by_cost() {
    let recorded = Scratch::with("split").record("./split callers");
    recorded.assert_share("costly_caller;shared", 0.9);
    recorded.assert_share("cheap_caller;shared", 0.1);
}

#[test]
fn page_faults_are_exact() {
    let recorded = Scratch::with("tasks").record("-e page-faults -c 100 ./tasks");
    assert_exact(&recorded);
    assert_eq!(recorded.figure("period"), 100);
    assert_eq!(recorded.figure("count"), recorded.figure("samples") * 100 + recorded.figure("unsampled"));
}

#[test]
fn threads_and_children_are_followed() {
    let scratch = Scratch::with("tasks");
    for mode in ["threads", "fork", "main-exits"] {
        assert_exact(&scratch.faults(&format!("./tasks {mode}")));
    }
}

#[test]
fn a_program_started_by_a_shell_is_its_own_process() {
    let scratch = Scratch::with("tasks");
    for script in ["./tasks; true", "exec ./tasks"] {
        let recorded = scratch.faults(&format!("sh -c '{script}'"));
        assert_exact(&recorded);
        assert!(recorded.heaviest().starts_with("tasks;_start;"), "{}", recorded.heaviest());
    }
}

#[test]
fn work_in_threads_too_short_to_sample_is_reported() {
    let recorded = Scratch::with("tasks").faults("./tasks brief");
    assert!(recorded.weight("brief") + recorded.figure("unsampled") >= 3000);
    // Kernels before 6.12 let short threads finish each other's periods.
    assert_eq!(
        recorded.summary.contains("too short to be sampled"),
        recorded.figure("unsampled") > 200,
        "{}",
        recorded.summary
    );
}

#[test]
fn a_target_may_leave_the_cpu_that_pmcprof_is_pinned_to() {
    let allowed = "$(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status)";
    let script =
        format!("all={allowed}; taskset -c ${{all%%[-,]*}} pmcprof run {FAULTS} taskset -c ${{all##*[-,]}} ./tasks");
    assert_exact(&Scratch::with("tasks").record_with(&script));
}

#[test]
fn no_lockable_memory_is_needed() {
    let recorded =
        Scratch::with("tasks").unprivileged().record_with(&format!("ulimit -l 0; pmcprof run {FAULTS} ./tasks"));
    assert_exact(&recorded);
    recorded.assert_whole("main;large", 3000);
}

#[test]
fn several_events_are_kept_apart() {
    let scratch = Scratch::with("tasks");
    let recorded = scratch.record("-e Major_Faults:u,minor-faults:u -c 100 ./tasks");
    assert_eq!(recorded.json["event"], "major-faults:u");
    assert_eq!(recorded.function("large")["total"], 0);
    let report = |format| scratch.sh(&format!("pmcprof report --event MINOR-FAULTS --format {format}")).stdout;
    assert_exact(&Recorded::parse(&report("json"), &report("folded")));
}

#[test]
fn under_a_frequency_shares_come_from_weights() {
    let recorded = Scratch::with("tasks").record("-e page-faults:u -F 500 ./tasks");
    assert!(recorded.json["events"][0]["period"].is_null());
    // On a busy machine the kernel can pick a period that skips any one function.
    let top = recorded.functions().next().unwrap();
    assert!((top["total_share"].as_f64().unwrap() - recorded.share(top["name"].as_str().unwrap())).abs() < 1e-9);
    // Kernels before 6.12 give no exact weights.
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map(|part| part.parse().unwrap()).collect();
    let is_exact = recorded.figure("weight") * 100 <= recorded.figure("count") * 103;
    assert!(is_exact || version < vec![6, 12] && recorded.summary.contains("use -c N"), "{}", recorded.summary);
    assert!(recorded.figure("weight") > recorded.figure("samples"));
}

#[test]
#[ignore = "needs root"]
fn kernel_frames_sit_on_top_of_the_user_stack() {
    let recorded = Scratch::new().record("dd if=/dev/urandom of=/dev/null bs=1M count=100 status=none");
    let stack = recorded.heaviest();
    let (user, kernel) = stack.split_at(stack.find("_[k]").unwrap());
    assert!(user.contains(";read;") && !user.contains("[truncated]"), "{stack}");
    assert_contains(kernel, ";vfs_read_[k];");
}
