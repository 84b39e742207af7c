//! Recordings that run at the same time: the ranks of a parallel job, and any others.

use serde_json::{Value, json};

use crate::harness::{Scratch, assert_contains};

const RUN: &str = "pmcprof run -e page-faults:u -c 10";

/// Runs ranks 0 to `size - 1` together, with the variables that Hydra sets. Gives what they said.
fn launch(scratch: &Scratch, size: u32, flags: &str) -> String {
    let ranks = (0..size).map(|rank| format!("PMI_RANK={rank} PMI_SIZE={size} {RUN} {flags} ./ranks {rank} &"));
    scratch.sh(&(ranks.collect::<String>() + " wait")).stderr
}

fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()
}

/// To the nearest 100, since a move to another CPU leaves a few faults unsampled.
fn hundreds(value: &Value) -> u64 {
    (value.as_u64().unwrap() + 50) / 100
}

#[test]
fn no_recording_replaces_one_that_is_still_running() {
    let scratch = Scratch::with("ranks");
    scratch.sh(&format!("{RUN} ./ranks 9"));
    let mut running: Vec<_> = (0..6).map(|rank| scratch.start(&format!("{RUN} ./ranks {rank} wait"))).collect();
    running.iter_mut().for_each(|recording| assert_eq!(recording.line(), "done"));
    assert_contains(
        &scratch.sh(&format!("{RUN} ./ranks 6")).stderr,
        "another recording is writing pmcprof.out, so this one goes to pmcprof.out.",
    );
    running.iter_mut().for_each(|recording| assert_eq!(recording.finish(), Some(0)));
    let faults = |file: &str| {
        hundreds(&function(&scratch.json(&format!("pmcprof report --format json {file}")), "touch")["self_weight"])
    };
    let mut all: Vec<_> = scratch.sh("ls pmcprof.out*").stdout.lines().map(faults).collect();
    all.sort_unstable();
    assert_eq!((all, faults("pmcprof.out.old")), (vec![1, 2, 3, 4, 5, 6, 7, 10], 10));
}

#[test]
fn ranks_write_their_own_files_and_a_report_shows_their_imbalance() {
    let scratch = Scratch::with("ranks");
    // Files of a larger job, and of a plain recording, stay behind.
    launch(&scratch, 4, "");
    scratch.sh(&format!("{RUN} ./ranks 7"));
    let said = launch(&scratch, 3, "");
    assert!(
        said.matches("Flat profile").count() == 1 && said.lines().count() <= 16 && !said.contains("missing"),
        "{said}"
    );
    assert_contains(&said, "This is rank 0 of 3");

    let report = scratch.json("pmcprof report --format json --by rank");
    let spread = &function(&report, "touch")["self_by_rank"];
    assert_eq!(["least", "mean", "most"].map(|key| hundreds(&spread[key])), [1, 2, 3]);
    assert_eq!(
        [&spread["most_rank"], &report["job"]["slowest"], &report["job"]["missing"]],
        [&json!(2), &json!(2), &json!([])]
    );
    let group = |group: &Value| (group["key"].clone(), hundreds(&function(group, "touch")["self_weight"]));
    assert_eq!(
        Vec::from_iter(report["groups"].as_array().unwrap().iter().map(group)),
        [(json!("0"), 1), (json!("1"), 2), (json!("2"), 3)]
    );
    assert_contains(&scratch.sh("pmcprof report").stdout, "the slowest is rank 2 on ");
    let host = scratch.sh("uname -n").stdout;
    assert_eq!(scratch.json("pmcprof report --format json --by host")["groups"][0]["key"], host.trim());
    assert_contains(&scratch.sh("pmcprof report pmcprof.[02].out").stdout, "rank 1 of 3 is missing");
    assert_contains(&scratch.sh("pmcprof report pmcprof.*.out").stdout, "of 2 parallel jobs");
    assert_eq!(
        hundreds(&function(&scratch.json("pmcprof report --format json ./pmcprof.out"), "touch")["self_weight"]),
        8
    );
}

#[test]
fn diff_compares_whole_jobs() {
    let scratch = Scratch::with("ranks");
    launch(&scratch, 3, "");
    launch(&scratch, 2, "");
    let shrunk = scratch.sh("pmcprof diff").stdout;
    assert!(shrunk.contains("the old job had 3 ranks and the new one 2") && !shrunk.contains("missing"), "{shrunk}");
    // The ranks differ by more than each of them now grows.
    scratch.sh(&format!("for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 {RUN} -q ./ranks $((2 * rank + 1)); done"));
    assert_eq!(scratch.try_sh("pmcprof diff --fail-above 5").code, Some(1));
    assert_contains(
        &scratch.try_sh("pmcprof diff pmcprof.out.old pmcprof.1.out").stdout,
        "in the new profile, rank 0 of 2 is missing",
    );
}

#[test]
fn a_profile_that_is_deleted_while_it_is_recorded_is_a_failure() {
    let lost =
        Scratch::new().try_sh("mkdir out; pmcprof run -o out/a sh -c 'until rm out/a; do sleep 0.1; done 2>/dev/null'");
    assert_eq!(lost.code, Some(125));
    assert_contains(&lost.stderr, "out/a was not written: it was deleted");
}

#[test]
fn the_output_takes_patterns() {
    let scratch = Scratch::with("ranks");
    assert_contains(&launch(&scratch, 2, "-o 'a-%h-%r-5%' --flamegraph b.svg"), "pmcprof report a-*-*-5%");
    scratch.sh("ls a-$(uname -n)-0-5% a-$(uname -n)-1-5% b.0.svg b.1.svg");
    scratch.sh("pid=$(pmcprof run -o %p-%r-%t sh -c 'echo $$'); ls $pid-0-2???????T??????.???Z");
}

#[test]
fn a_thousand_files_need_few_descriptors() {
    let scratch = Scratch::with("ranks");
    launch(&scratch, 2, "");
    let one = scratch.json("pmcprof report --format json pmcprof.1.out")["events"][0]["weight"].as_u64().unwrap();
    let report = scratch.json("ulimit -n 20; pmcprof report --format json $(yes pmcprof.1.out | head -1000)");
    assert_eq!(report["events"][0]["weight"], 1000 * one);
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_real_launcher_shows_work_of_one_to_two_to_three_behind_a_barrier() {
    let launchers = [
        ("openmpi", "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader"),
        ("mpich", "mpirun.mpich"),
    ];
    for (kind, launcher) in launchers {
        let scratch = Scratch::after(&format!("mpicc.{kind} -O2 -g -DWITH_MPI $F/ranks.c -o ranks"));
        assert_eq!(
            scratch.sh(&format!("{launcher} -n 3 pmcprof run ./ranks")).stderr.matches("Flat profile").count(),
            1
        );
        let report = scratch.json("pmcprof report --format json");
        let spread = &function(&report, "work")["total_by_rank"];
        let seconds = ["least", "mean", "most"].map(|key| spread[key].as_f64().unwrap() / 1e9);
        assert!(
            seconds.iter().zip([0.3, 0.6, 0.9]).all(|(found, right)| (found / right - 1.0).abs() < 0.25),
            "{kind}: {seconds:?}"
        );
        assert_eq!(report["job"]["slowest"], 2, "{}", report["job"]);
        assert_eq!(scratch.json("pmcprof report --format json --own")["job"], report["job"]);
        assert!(report["job"]["ranks"][0]["in_mpi"].as_u64() > Some(0), "{}", report["job"]);
        // The file of the first job's rank 1 is no part of this one.
        scratch.sh(&format!("{launcher} -n 1 pmcprof run true : -n 1 true : -n 1 pmcprof run true"));
        assert_contains(&scratch.sh("pmcprof report").stdout, "rank 1 of 3 is missing");
    }
}
