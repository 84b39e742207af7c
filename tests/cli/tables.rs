//! The CPU's own event names, from tables in the makers' layouts. These are made up.

use serde_json::json;

use crate::harness::assert_contains;
use crate::model::Model;

fn with_tables(folder: &str) -> Model {
    let model = Model::alder_lake();
    let event = |name, code| json!({"EventName": name, "EventCode": code, "UMask": "0x02", "BriefDescription": "Counts \u{1b}[2Jfrobs"});
    let files = [
        (
            "mapfile.csv",
            "GenuineIntel-6-97,V1,/big.json,hybridcore,,,Core\nGenuineIntel-6-97,V1,/small.json,hybridcore,,,Atom\n"
                .into(),
        ),
        ("big.json", json!({"Events": [event("FROB.BOTH", "0x51"), event("FROB.BIG", "0x52")]}).to_string()),
        ("small.json", json!({"Events": [event("FROB.BOTH", "0x71")]}).to_string()),
    ];
    std::fs::create_dir_all(model.path(folder)).unwrap();
    files.iter().for_each(|(name, content)| std::fs::write(model.path(folder).join(name), content).unwrap());
    model
}

#[test]
fn a_name_is_counted_on_each_type_of_core_that_has_it() {
    let model = with_tables("perfmon");
    for (spelling, requests) in [
        ("frob.both", &["3e8:271", "4:251"][..]),
        ("Frob:Both:u", &["3e8:271", "4:251"]),
        ("cpu_atom/frob.both/u", &["3e8:271"]),
        ("FROB.BIG", &["4:252"]),
        #[cfg(target_arch = "x86_64")]
        ("frob.big:c=2:i=1:u", &["4:2800252"]),
    ] {
        assert_eq!(model.stat(&format!("--event-dir perfmon -e {spelling} true"))[0]["status"], "counted");
        assert_eq!(
            model.requests().iter().map(|request| request.split(' ').next().unwrap()).collect::<Vec<_>>(),
            requests
        );
    }
    assert!(model.record("--event-dir perfmon -e frob.big ./rates cores").share("on_big") > 0.9);
}

#[test]
fn names_in_the_usual_place_are_listed_and_explained() {
    let model = with_tables("data/pmcprof/events");
    assert_eq!(model.doctor("the CPU's own names"), None);
    let listed = model.sh("pmcprof list frobs").stdout;
    assert!(
        listed.contains("cpu_atom/frob.both/ ") && listed.contains("available") && !listed.contains('\u{1b}'),
        "{listed}"
    );
    assert_eq!(model.json("pmcprof list --json r252")["events"][0]["name"], "cpu_core/frob.big/");
    assert_eq!(model.json("pmcprof explain --json frob.big")["config"], "0x252");
    assert_contains(&model.try_sh("pmcprof explain frob.bgi").stderr, "did you mean frob.big");
    assert_contains(&model.try_sh("pmcprof explain frob.big:e").stderr, ":e=1");
}

#[test]
fn without_tables_it_says_how_to_get_them() {
    // libpfm4 is made not to know the real CPU, as it doesn't know a new one.
    const UNKNOWN: &str = "export LIBPFM_FORCE_PMU=perf;";
    let (intel, amd) = (with_tables("elsewhere"), Model::zen(26, 2));
    for (model, step) in [(&intel, "git clone"), (&amd, "tools/perf/pmu-events")] {
        assert_contains(&model.try_sh(&format!("{UNKNOWN} pmcprof stat -e frob.big true")).stderr, step);
        let doctor = model.sh(&format!("{UNKNOWN} pmcprof doctor")).stdout;
        assert_contains(doctor.lines().find(|line| line.contains("NO   the CPU's own names")).unwrap(), step);
    }
    assert_contains(&intel.try_sh("pmcprof list --event-dir bin").stderr, "bin holds no event tables");
    let elsewhere = intel.path("elsewhere");
    assert_contains(
        &amd.try_sh(&format!("pmcprof list --event-dir {}", elsewhere.display())).stderr,
        "lack this CPU, AuthenticAMD-26-2-2",
    );
}
