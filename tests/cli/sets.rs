//! The named sets of `-e`, on modelled CPUs whose events are exact.

use serde_json::{Value, json};

use crate::harness::{ON_ONE_CPU, assert_contains};
use crate::model::Model;
use crate::recorded::Recorded;

const SHARES: [&str; 4] = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"];

fn record(model: &Model, arguments: &str) -> Recorded {
    model.record_with(&format!("{ON_ONE_CPU} pmcprof run {arguments}"))
}

/// The true value is within the margin, which isn't vast.
#[track_caller]
fn assert_rate(recorded: &Recorded, function: &str, key: &str, expected: f64) {
    let row = recorded.function(function);
    let [rate, margin] = ["ratios", "ratio_margins"]
        .map(|table| row[table][key].as_f64().unwrap_or_else(|| panic!("no {key} in {row}")));
    assert!(
        (rate - expected).abs() < margin / 2.0 && margin < expected.max(0.5) * 0.6,
        "{key} is {rate} ±{margin}, not {expected}"
    );
}

fn events(counts: &[Value]) -> Vec<&str> {
    counts.iter().map(|count| count["event"].as_str().unwrap()).collect()
}

fn derived(count: &Value) -> String {
    format!("{:.2} {}", count["derived"]["value"].as_f64().unwrap(), count["derived"]["unit"].as_str().unwrap())
}

#[test]
fn each_function_and_line_gets_its_rates() {
    let model = Model::ice_lake();
    model.stand_ins("0:0,0:1,0:4,0:5");
    let recorded = record(&model, "-e IPC,branches -c 50 ./rates 5000,10000,10000,1000 10000,5000,5000,2500");
    for (function, ipc, missed) in [("first", 2.0, 0.1), ("second", 0.5, 0.5)] {
        assert_rate(&recorded, function, "instructions/cycles", ipc);
        assert_rate(&recorded, function, "branch-misses/branches", missed);
    }
    // 1.96 × 2 × √(1/100 + 1/200)
    assert_contains(&recorded.summary, "2.00 ±0.48");
    assert_contains(&recorded.summary, "Overall: 1.00 ±0.16 instructions per cycle, branch 23.33 ±6.");
    let annotation = model.sh("pmcprof annotate first").stdout;
    assert_contains(&annotation, "In its own code: 2.00 ±0.48 instructions per cycle, branch 10.00 ±4.");
    assert_contains(annotation.lines().find(|line| line.contains("void first")).unwrap(), "2.00 ±0.48");
}

#[test]
fn a_set_is_sampled_beside_a_clock_at_the_highest_precision() {
    let model = Model::ice_lake();
    let recorded = model.record("-e ipc:u,tlb:u ./rates cores");
    let names: Vec<_> = recorded.json["events"].as_array().unwrap().iter().map(|event| &event["name"]).collect();
    assert_eq!(names, ["cpu-clock", "cycles:u", "instructions:u", "dTLB-load-misses:u", "iTLB-load-misses:u"]);
    assert!(model.requests().iter().all(|request| request.ends_with("precise=2")));
    assert_eq!(recorded.json["events"][0]["kernel"], false);
    assert_contains(&recorded.summary, "seconds");
    assert_contains(&recorded.summary, "per 1k instr.");
}

#[test]
fn stat_gives_each_sets_rates() {
    let model = Model::ice_lake();
    model.stand_ins("3:0,3:10000,3:2,3:10002");
    let counts = model.stat("-d -r 2 ./rates 1000,100,50,10 1000,100,50,15");
    assert_eq!(events(&counts[8..]), ["L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses"]);
    assert_eq!([derived(&counts[9]), derived(&counts[11])], ["10.00 % of L1-dcache-loads", "25.00 % of LLC-loads"]);
    assert_eq!(counts[9]["derived"]["stddev"], 0.0);
    model.stand_ins("0:1,3:10003,3:10004");
    let counts = model.stat("-e tlb ./rates 2000,30,2 0");
    assert_eq!([derived(&counts[1]), derived(&counts[2])], ["15.00 per 1k instructions", "1.00 per 1k instructions"]);
    // `branches` was an event before it was a set.
    assert_eq!(events(&model.stat("-e branches,faults true")), ["branches", "faults", "branch-misses"]);
    assert_eq!(events(&model.stat("-e branch-misses,branches true")), ["branch-misses", "branches"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_cache_set_takes_what_each_cpu_has() {
    let on_amd = ["L1-dcache-loads", "L1-dcache-load-misses", "cache-references", "cache-misses"];
    assert_eq!(events(&Model::zen(26, 2).stat("-e cache true")), on_amd);
    let hybrid = Model::alder_lake();
    let counts = hybrid.stat("-e cache ./rates cores");
    assert_eq!(
        events(&counts),
        ["cpu_core/L1-dcache-loads/", "cpu_core/L1-dcache-load-misses/", "LLC-loads", "LLC-load-misses"]
    );
    assert!((counts[1]["derived"]["value"].as_f64().unwrap() - 100.0).abs() < 5.0, "{counts:?}");
    let recorded = hybrid.record("-e cache ./rates cores");
    let key = "cpu_core/L1-dcache-load-misses//cpu_core/L1-dcache-loads/";
    assert!(
        recorded.function("on_big")["ratios"][key].is_number()
            && recorded.function("on_small")["ratios"][key].is_null()
    );
}

#[test]
fn a_set_that_does_not_fit_takes_turns() {
    let counts = Model::plain("counters=2,").stat("-e tlb ./rates 0 0");
    assert!(counts.len() == 3 && counts.iter().all(|count| count["status"] == "counted"), "{counts:?}");
}

#[test]
fn a_set_without_its_events_says_so() {
    let model = Model::without_pmu("");
    assert!(model.stat("-e ipc,cache true").iter().all(|count| count["status"] == "not-supported"));
    assert_eq!(events(&model.stat("-e branches true")), ["branches"]);
    for (model, command, words) in [
        (&model, "run -e cache", "the set cache is not supported: "),
        (&model, "stat -e topdown", "PMU"),
        (&model, "stat -e ipc:x", "unknown modifier"),
        (&Model::zen(25, 0x21), "run -e topdown", "knows no top-down events of this CPU"),
    ] {
        let finished = model.try_sh(&format!("pmcprof {command} true"));
        assert_eq!(finished.code, Some(125));
        assert_contains(&finished.stderr, words);
    }
}

/// Each CPU's events in a program with 40% retiring, 10% bad speculation, 20% front end and 30% back end.
#[test]
fn top_down_has_the_same_shares_on_every_cpu() {
    const INTEL_CODES: (&str, &str) = ("4:1a4,4:2c2,4:19c,4:2a4", "20000,8000,4000,6000");
    const ARM: &str = "3e9:3a,3e9:3b,3e9:3e,3e9:3d,3e9:11";
    let virtual_machine = Model::plain("");
    virtual_machine.file("sys/bus/event_source/devices/cpu/caps/pmu_name", "sapphire_rapids");
    for (model, counted, sampled) in [
        (Model::ice_lake(), ("4:8000,4:8100,4:8200,4:8300", "8000,2000,4000,6000"), Some(INTEL_CODES)),
        (virtual_machine, INTEL_CODES, None),
        (Model::skylake(), ("4:10e,4:2c2,4:19c,4:10d,4:3c", "9000,8000,4000,250,5000"), None),
        (Model::zen(25, 0x61), ("4:c1,4:7aa,4:1000001a0,4:100001ea0", "8000,10000,4000,6000"), None),
        (Model::neoverse("0x410fd4f0"), (ARM, "6000,7500,4000,6000,4000"), None),
        (Model::neoverse("0x410fd490"), (ARM, "6000,7500,8000,6000,4000"), None),
    ] {
        model.stand_ins(counted.0);
        let report = model.json(&format!("pmcprof stat --json -o - -e topdown ./rates {} 0", counted.1));
        let (stand_ins, work) = sampled.unwrap_or(counted);
        model.stand_ins(stand_ins);
        let recorded = record(&model, &format!("-e topdown -c 50 ./rates {work} 0"));
        for (key, share) in SHARES.into_iter().zip([0.4, 0.1, 0.2, 0.3]) {
            // The loader's page faults count too.
            assert!((report["topdown"][0]["shares"][key].as_f64().unwrap() - share).abs() < 0.03, "{report:#}");
            assert_rate(&recorded, "first", key, share);
        }
        assert_contains(&recorded.summary, "% of slots");
    }
}

#[test]
fn top_down_adds_up_a_hybrid_cpus_types_of_core() {
    let model = Model::alder_lake();
    let report = model.json("pmcprof stat --json -o - -e topdown ./rates cores");
    let types: Vec<_> =
        report["counts"].as_array().unwrap().iter().map(|count| count["core_types"][0].clone()).collect();
    assert_eq!(types, [[(); 4].map(|()| json!("cpu_core")), [(); 4].map(|()| json!("cpu_atom"))].concat());
    assert!(
        SHARES.iter().all(|key| (report["topdown"][0]["shares"][key].as_f64().unwrap() - 0.25).abs() < 0.02),
        "{report:#}"
    );
    assert_contains(&model.sh("pmcprof stat -e topdown ./rates cores").stderr, "% bad speculation, ");
    let recorded = model.record("-e topdown ./rates cores");
    assert_rate(&recorded, "on_small", "retiring", 0.25);
}
