//! What real PMU drivers demand, on a model of them. Its hardware events count nanoseconds.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::counting::value;
use crate::harness::{FIXTURES, Scratch, assert_contains};
use crate::model::Model;
use crate::recorded::Recorded;

const WORK: &str = "./rates cores";
/// Of `on_big` and of `on_small`.
const NANOSECONDS: f64 = 2e8;

#[track_caller]
fn assert_about(measured: u64, expected: f64) {
    assert!((0.5..1.6).contains(&(measured as f64 / expected)), "{measured} is far from {expected}");
}

#[track_caller]
fn assert_on_both_cores(recorded: &Recorded) {
    ["on_big", "on_small"].iter().for_each(|function| assert_about(recorded.weight(function), NANOSECONDS));
}

#[track_caller]
fn refusal(model: &Model, arguments: &str) -> String {
    let finished = model.try_sh(&format!("pmcprof run {arguments} true"));
    assert_eq!(finished.code, Some(125), "{}", finished.stderr);
    finished.stderr
}

fn names(events: &Value) -> Vec<&str> {
    events.as_array().unwrap().iter().map(|event| event["name"].as_str().unwrap()).collect()
}

#[test]
fn the_default_has_seconds_and_cycles_at_one_interrupt_a_sample() {
    let model = Model::alder_lake();
    for options in ["", "--via signal", "--calls on_big", "--repeat 2", "--delay 1ms"] {
        let recorded = model.record(&format!("{options} {WORK}"));
        let runs = recorded.json["runs"].as_f64().unwrap();
        assert_eq!(names(&recorded.json["events"]), ["cpu-clock", "cycles"]);
        assert!(model.requests().iter().all(|request| request.contains("counted")));
        assert_contains(&recorded.summary, "seconds");
        assert_contains(&recorded.summary, " instructions per cycle, in ");
        assert!(!recorded.summary.contains("Also"), "{}", recorded.summary);
        let cycles = &recorded.json["events"][1];
        assert_about(cycles["instructions"].as_u64().unwrap(), cycles["count"].as_f64().unwrap());
        for function in ["on_big", "on_small"] {
            let cycles = &recorded.function(function)["other_events"]["cycles"];
            assert_about(cycles["total_weight"].as_u64().unwrap(), runs * NANOSECONDS);
        }
    }
    assert_contains(&model.sh("pmcprof report --event cycles").stdout, "spread over a clock's samples");
}

#[test]
fn the_header_divides_instructions_by_cycles() {
    let model = Model::plain("");
    model.stand_ins("0:0,0:1");
    assert_contains(
        &model.record("./rates 1000,2000 3000,5000").summary,
        "1.75 instructions per cycle, in 4,000 cycles",
    );
}

#[test]
fn a_default_profile_compares_with_one_without_a_pmu_and_with_the_first_releases() {
    let (laptop, server) = (Model::ice_lake(), Model::without_pmu(""));
    laptop.record(WORK);
    assert_eq!(names(&server.record(WORK).json["events"]), ["cpu-clock"]);
    let old = format!("{FIXTURES}/v1/cycles.out");
    for (other, event) in [(server.path("pmcprof.out").to_str().unwrap(), "cpu-clock"), (&old, "cycles")] {
        for files in [format!("{other} pmcprof.out"), format!("pmcprof.out {other}")] {
            let diff = laptop.json(&format!("pmcprof diff --format json {files}"));
            assert_eq!(diff["event"], event);
            assert!(!diff["notes"].to_string().contains("cycles is left out"), "{diff}");
        }
    }
}

#[test]
fn a_period_alone_still_means_cycles() {
    assert_eq!(names(&Model::plain("").record(&format!("-c 1M {WORK}")).json["events"]), ["cycles"]);
    assert_contains(&Model::without_pmu("").record("-c 1M true").summary, "-c counts nanoseconds");
}

#[test]
fn a_pmu_that_never_counts_is_noticed() {
    let model = Model::plain("dead,");
    let recorded = model.record(WORK);
    assert_on_both_cores(&recorded);
    assert_eq!(
        (names(&recorded.json["events"]), recorded.summary.matches("never counts").count()),
        (vec!["cpu-clock"], 1)
    );
    assert_contains(&refusal(&model, "-e instructions"), "never counts");
    assert_contains(&model.doctor("hardware events").unwrap(), "never counts");
    assert_eq!(model.stat("-e cycles true")[0]["status"], "not-supported");
}

#[test]
fn a_pmu_that_never_interrupts_is_noticed_and_polled() {
    let model = Model::plain("mute,");
    assert_contains(&model.record("true").summary, "never interrupts");
    let recorded = model.record(&format!("-e cycles {WORK}"));
    assert_eq!(recorded.json["events"][0]["polled"], true);
    assert_on_both_cores(&recorded);
    assert_eq!(model.doctor("hardware events"), None);
    assert_contains(&model.doctor("sampling hardware events").unwrap(), "never interrupts");
}

#[test]
fn an_event_that_one_type_of_core_lacks_is_kept_on_the_other_and_not_scaled() {
    let model = Model::alder_lake();
    for via in ["mmap", "signal"] {
        assert_on_both_cores(&model.record(&format!("--via {via} -e cycles {WORK}")));
        let recorded = model.record(&format!("--via {via} -e L1-dcache-load-misses {WORK}"));
        assert_about(recorded.weight("on_big"), NANOSECONDS);
        assert!(recorded.share("on_small") < 0.02, "{:#?}", recorded.stacks);
        assert_eq!(recorded.json["events"][0]["core_types"], json!(["cpu_core"]));
        assert_contains(&recorded.summary, "sampled only on cpu_core");
        assert!(!recorded.summary.contains("had a counter only"), "{}", recorded.summary);
    }
    let counts = model.stat(&format!("-e L1-dcache-load-misses,cpu_atom/instructions/,cycles {WORK}"));
    for (count, core_types, parts) in
        [(0, json!(["cpu_core"]), 1.0), (1, json!(["cpu_atom"]), 1.0), (2, Value::Null, 2.0)]
    {
        assert_about(value(&counts[count]), parts * NANOSECONDS);
        assert_eq!(counts[count]["core_types"], core_types);
    }
    assert_contains(&model.sh("pmcprof stat -e L1-dcache-load-misses true").stderr, "counted only on cpu_core");
}

#[test]
fn a_group_is_paired_by_pmu() {
    let model = Model::alder_lake();
    for pmu in ["cpu_core", "cpu_atom"] {
        for count in model.stat(&format!("-e '{{{pmu}/event=0xc0/,cycles}}' {WORK}")) {
            assert_about(value(&count), NANOSECONDS);
            assert_eq!(count["core_types"], json!([pmu]));
        }
    }
    let recorded = model.record(&format!("-e '{{cpu_atom/event=0xc0/,cycles,minor-faults:period=100}}' {WORK}"));
    assert_about(recorded.weight("on_small"), NANOSECONDS);
    assert_about(recorded.json["events"][2]["count"].as_u64().unwrap(), 2000.0);
    let both = "-e '{cpu_core/event=0xc0/,cpu_atom/event=0xc0/}'";
    assert_contains(model.stat(&format!("{both} true"))[0]["reason"].as_str().unwrap(), "can't span two PMUs");
    assert_contains(&refusal(&model, both), "can't span two PMUs");
}

#[test]
fn a_software_member_counts_once() {
    let model = Model::alder_lake();
    for first in ["cycles", "L1-dcache-load-misses", "cpu_atom/cycles/"] {
        let faults = value(&model.stat(&format!("-e '{{{first},page-faults}}' {WORK}"))[1]);
        assert!((2000..2400).contains(&faults), "{faults} beside {first}");
    }
}

#[test]
fn the_library_has_overflows_from_each_type_of_core() {
    const NAME: &str = "drivers::the_library_has_overflows_from_each_type_of_core";
    if std::env::var_os("MODEL_ROOT").is_none() {
        let (model, tests) = (Model::alder_lake(), std::env::current_exe().unwrap());
        let finished = model.sh(&format!("{} {} --exact {NAME}", model.variables(), tests.display()));
        return assert_contains(&finished.stdout, " 1 passed");
    }
    static SIGNALS: AtomicUsize = AtomicUsize::new(0);
    let compute_on = |variable: &str, counter: &pmcprof::Counter| {
        let mut cpus = nix::sched::CpuSet::new();
        cpus.set(std::env::var(variable).unwrap().parse().unwrap()).unwrap();
        nix::sched::sched_setaffinity(nix::unistd::Pid::from_raw(0), &cpus).unwrap();
        let end = counter.raw().unwrap() + 100_000_000;
        while counter.raw().unwrap() < end {
            (0..100_000).for_each(|step| _ = std::hint::black_box(step));
        }
    };
    let builder = pmcprof::Counters::builder(["cycles:u:period=5M"]);
    // SAFETY: the handler touches only an atomic.
    let signalling = unsafe { builder.clone().on_overflow(libc::SIGRTMIN(), |_| _ = SIGNALS.fetch_add(1, SeqCst)) };
    for (builder, is_polled) in [(builder, true), (signalling, false)] {
        let counters = builder.open().unwrap();
        let counter = &counters.counters()[0];
        counters.enable().unwrap();
        for variable in ["BIG_CPU", "SMALL_CPU"] {
            compute_on(variable, counter);
            let mut polled = [nix::poll::PollFd::new(std::os::fd::AsFd::as_fd(counter), nix::poll::PollFlags::POLLIN)];
            assert!(!is_polled || nix::poll::poll(&mut polled, 0_u8) == Ok(1));
            assert_about((counter.overflows().len() + SIGNALS.swap(0, SeqCst)) as u64, 20.0);
        }
    }
    let mut partial = pmcprof::Counters::open(["L1-dcache-load-misses:u"]).unwrap();
    let clock = pmcprof::Counters::open(["task-clock"]).unwrap();
    clock.enable().unwrap();
    let work = || ["BIG_CPU", "SMALL_CPU"].map(|variable| compute_on(variable, &clock.counters()[0]));
    let (_, counts) = partial.measure(work).unwrap();
    assert_eq!(counts.iter().next().unwrap().core_types(), ["cpu_core"]);
    assert_about(counts.get("L1-dcache-load-misses").unwrap(), 1e8);
}

#[test]
fn cycles_get_a_fixed_period_for_their_frequency() {
    let model = Model::plain("");
    for via in ["mmap", "signal"] {
        let recorded = model.record(&format!("--via {via} -e cycles -F 500 {WORK}"));
        assert_eq!(model.requests(), ["0:0 period precise=0"]);
        assert_eq!(recorded.figure("frequency"), 500);
        assert_about(recorded.figure("samples"), 200.0);
    }
    // The trial may have met a core that was still slow.
    model.file("sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "4000000");
    assert_about(model.record(&format!("-e cycles -F 500 {WORK}")).figure("samples"), 50.0);
}

#[test]
fn slots_lead_top_down_metrics() {
    for model in [Model::ice_lake(), Model::alder_lake()] {
        for events in ["'{slots,topdown-retiring}'", "'{topdown-bad-spec,cycles,slots}'", "topdown-retiring", "r8100"] {
            let counts = model.stat(&format!("-e {events} {WORK}"));
            assert!(counts.iter().all(|count| count["value"].as_f64() > Some(NANOSECONDS / 2.0)), "{counts:?}");
        }
        assert_contains(&refusal(&model, "-e topdown-retiring"), "run -e topdown");
    }
}

#[test]
fn the_default_rate_gives_way_to_the_kernels_limit_and_timers_have_none() {
    let model = Model::plain("rate=500,");
    model.file("proc/sys/kernel/perf_event_max_sample_rate", "500");
    for options in ["", "-e instructions", "-e ipc"] {
        let recorded = model.record(&format!("{options} true"));
        assert_eq!(recorded.figure("frequency"), 450);
        assert_contains(&recorded.summary, "perf_event_max_sample_rate is 500");
    }
    assert_eq!(model.record("--wall --via signal true").figure("frequency"), 997);
    assert_contains(&refusal(&model, "-F 2000"), "-F 500 or less");
    assert_eq!(model.doctor("rings (--via mmap)"), None);
}

#[test]
fn too_much_precision_is_answered_with_the_most_there_is() {
    let (intel, amd) = (Model::ice_lake(), Model::zen(26, 2));
    assert_contains(&refusal(&intel, "-e cycles:ppp"), "with :pp at most");
    assert_contains(&refusal(&Model::plain(""), "-e cycles:p"), "no precise sampling");
    assert_contains(&refusal(&amd, "-e cycles:ppu"), "can't leave the kernel out");
    for (model, event, request) in
        [(&intel, "cycles:P", "0:0 period precise=2"), (&amd, "cycles:Pu", "0:0 period precise=0")]
    {
        let recorded = model.record(&format!("-e {event} {WORK}"));
        assert_eq!(model.requests(), [request]);
        assert_about(recorded.weight("main;on_big"), NANOSECONDS);
    }
    assert_eq!(intel.stat("-e cycles:pp true")[0]["status"], "counted");
}

#[test]
fn big_little_and_apple_get_their_own_way_of_asking() {
    for model in [Model::big_little(), Model::plain("apple,")] {
        for via in ["mmap", "signal"] {
            assert_on_both_cores(&model.record(&format!("--via {via} -e cycles {WORK}")));
        }
        assert_eq!(names(&model.record("true").json["events"]), ["cpu-clock", "cycles"]);
        for count in model.stat(&format!("-e '{{cpu_cycles,instructions}}' {WORK}")) {
            assert_about(value(&count), 2.0 * NANOSECONDS);
        }
    }
}

#[test]
fn a_sandbox_without_counters_is_called_that() {
    let model = Model::without_pmu("sandbox,");
    let recorded = model.record(WORK);
    assert_on_both_cores(&recorded);
    for text in [recorded.summary, model.doctor("software events").unwrap(), refusal(&model, "-e cycles")] {
        assert_contains(&text, "this sandbox has no counters");
    }
}

#[test]
fn the_attributes_that_linux_5_4_lacks_are_not_needed() {
    let model = Model::plain("linux-5.4,");
    for options in ["", "-e cycles", "-e instructions --via signal", "-e ipc"] {
        assert_on_both_cores(&model.record(&format!("{options} {WORK}")));
    }
    assert_eq!(model.record(&format!("--calls on_big {WORK}")).function("on_big")["calls"], 1);
}

#[test]
fn doctor_raises_its_soft_limits_as_run_does() {
    let scratch = Scratch::new().unprivileged();
    let rings = |limit: &str| {
        let checks = scratch.json(&format!("ulimit -S -l {limit}; pmcprof doctor --json"))["checks"].take();
        checks.as_array().unwrap().iter().find(|check| check["name"] == "64 KiB stacks in rings").unwrap()["works"]
            .clone()
    };
    assert_eq!(rings("0"), rings("$(ulimit -H -l)"));
}

#[test]
fn the_self_test_fails_wrong_counts_and_skips_missing_ones() {
    let results = |model: Model, code| {
        let finished = model.try_sh("pmcprof doctor --self-test --json");
        assert_eq!(finished.code, Some(code), "{}", finished.stdout);
        let report: Value = serde_json::from_str(&finished.stdout).unwrap();
        assert_eq!(report["machine"]["cpu"], "GenuineIntel-6-97-2");
        report["tests"]
            .as_array()
            .unwrap()
            .iter()
            .map(|test| test["result"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(results(Model::plain("dead,"), 1), "fail fail fail fail fail fail");
    assert_eq!(results(Model::without_pmu("sandbox,"), 0), "skip skip skip skip skip skip");
}
