//! `pmcprof list` and `pmcprof explain`.

use crate::harness::{Scratch, assert_contains};

#[test]
fn the_list_is_searched_by_name_and_description_and_says_what_opens() {
    let scratch = Scratch::new();
    for pattern in ["MINOR_faults", "'needed no disk'", "'min*faults'"] {
        let event = &scratch.json(&format!("pmcprof list --json {pattern}"))["events"][0];
        assert_eq!((&event["name"], &event["status"]), (&"minor-faults".into(), &"available".into()));
    }
    assert_contains(&scratch.sh("pmcprof list nothing-like-it").stderr, "no event matches");
    assert_eq!(scratch.try_sh("pmcprof list --pmu nothing").code, Some(2));
}

#[test]
fn explain_shows_what_goes_to_the_kernel() {
    let scratch = Scratch::new();
    let report = scratch.json("pmcprof explain --json llc-store-misses:kppD:period=2k@1-2");
    let attr = ["type", "config", "exclude_user", "exclude_kernel", "precise_ip", "pinned", "sample_period"]
        .map(|key| report["perf"][0][key].as_u64().unwrap() & 0xffff_ffff);
    assert_eq!(attr, [3, 0x10102, 1, 0, 2, 1, 2000]);
    assert_eq!(report["cpus"], serde_json::json!([1, 2]));
    assert_eq!(scratch.try_sh("pmcprof explain cylces").code, Some(2));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs libpfm4"]
fn names_of_a_cpu_that_is_not_present() {
    let scratch = Scratch::new();
    let text = scratch.sh("pmcprof explain --pmu core 'inst_retired:any_p::i=1:c=1:u=1:k=1'").stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["Register value 0x1d300c0", "event select 0xc0", "invert 1", "counter mask 1", "config 0x18000c0"] {
        assert_contains(&text, part);
    }
    for spelling in
        ["skl::l1d:replacement", "--pmu SKL L1D.Replacement", "--pmu skl l1d.replacement:upp:exclusive:period=1k"]
    {
        assert_eq!(scratch.json(&format!("pmcprof explain --json {spelling}"))["config"], "0x151");
    }
    assert_eq!(scratch.json("pmcprof explain --json skl::l1d:replacement:e=1:c=1")["config"], "0x1040151");
    for (spelling, words) in [
        ("l1d.replacement:e", ":e=1"),
        ("l1d.replacment", "l1d.replacement"),
        ("inst_retierd.any_p", "inst_retired.any_p"),
    ] {
        assert_contains(&scratch.try_sh(&format!("pmcprof explain --pmu skl {spelling}")).stderr, words);
    }
    let found = &scratch.json("pmcprof list --json --pmu skl r0151")["events"];
    assert_eq!(found[0]["unit_masks"][0]["name"], "replacement");
    // Knights Corner runs no ordinary x86_64 code, so it is never the CPU here.
    assert_eq!(scratch.stat("-e knc::instructions_executed true")[0]["status"], "not-supported");
    assert!(!scratch.sh("pmcprof stat -e skl::l1d:replacement env").stdout.contains("LIBPFM"));
}

#[test]
#[ignore = "needs root and libpfm4"]
fn without_libpfm_a_cpus_own_name_says_what_to_install() {
    let hide = "mount --bind /dev/null $(readlink -f /usr/lib/*/libpfm.so.4)";
    let finished = Scratch::new().try_sh(&format!(
        "unshare --mount sh -ec '{hide}; pmcprof stat -e faults true; pmcprof stat -e l1d.replacement true'"
    ));
    assert_eq!(finished.code, Some(125));
    assert_contains(&finished.stderr, "elapsed");
    assert_contains(&finished.stderr, "apt install libpfm4");
}
