//! Whole recordings with hardware counters, which every supported CPU must get right.

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;

const WITHOUT_UNWIND_DATA: &str = "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-omit-frame-pointer";
/// QEMU's arm64 PMU delivers the overflows of `instructions` late.
const EVENTS: &[&str] = if cfg!(target_arch = "powerpc64") { &["cycles", "instructions"] } else { &["cycles"] };
const PACE: &str = "-c 200003";

/// Each way on a dynamic and a static build, and with each event.
fn each_recording(fixture: &str, arguments: &str, check: impl Fn(&Recorded)) {
    for (build, flags) in ["", "-static"].into_iter().enumerate() {
        let scratch = Scratch::built(fixture, flags).unprivileged();
        for (event, via) in EVENTS.iter().cycle().skip(build).zip(["mmap", "signal"]) {
            let recorded = scratch.record(&format!("-e {event} {PACE} --via {via} ./{fixture} {arguments}"));
            let (samples, whole) = (recorded.figure("samples"), 1.0 - recorded.share("[truncated]"));
            println!("{fixture} {arguments} {flags}, {event} by {via}: {whole:.3} of {samples} stacks whole");
            assert_eq!(recorded.json["events"][0]["via"], serde_json::json!([via]));
            check(&recorded);
        }
    }
}

#[test]
#[ignore = "needs a PMU"]
fn the_known_split() {
    each_recording("counted", "split 30000000", |recorded| {
        println!("  {:.3} and {:.3}", recorded.share("three_quarters"), recorded.share("one_quarter"));
        recorded.assert_share("main;three_quarters", 0.75);
        recorded.assert_share("main;one_quarter", 0.25);
        assert!(recorded.share("[truncated]") < 0.02, "{:#?}", recorded.stacks);
    });
}

#[test]
#[ignore = "needs a PMU"]
fn the_known_callers_of_a_leaf() {
    each_recording("split", "callers 0.15", |recorded| {
        recorded.assert_share("main;costly_caller;shared", 0.9);
        recorded.assert_share("main;cheap_caller;shared", 0.1);
    });
}

#[test]
#[ignore = "needs a PMU"]
fn a_stack_through_a_signal_handler() {
    each_recording("timed", "handler 0.05", |recorded| {
        let shares = [recorded.share("main;raiser"), recorded.share("handler;whole")];
        assert!(shares.iter().all(|&share| share > 0.9), "{:#?}", recorded.stacks);
        assert!(recorded.share("[truncated]") < 0.02, "{:#?}", recorded.stacks);
    });
}

#[test]
#[ignore = "needs a PMU"]
fn a_recursion_that_fits_in_a_ring() {
    let scratch = Scratch::with("timed");
    let recorded = scratch.record(&format!("-e cycles {PACE} --via mmap ./timed recursion 0.05"));
    assert!(recorded.share(&format!("main;{}whole", "descend;".repeat(40))) > 0.9, "{:#?}", recorded.stacks);
}

#[test]
#[ignore = "needs a PMU"]
fn a_megabyte_of_recursion_and_an_alternate_stack() {
    let recursion = format!("main;{}whole", "descend;".repeat(1024));
    for (flags, mode, frames) in [("", "megabyte", recursion.as_str()), ("-static", "alternate-stack", "main;raiser")] {
        let scratch = Scratch::built("timed", flags).unprivileged();
        for (via, seconds) in [("signal", 0.2), ("auto", 0.6)] {
            let recorded = scratch.record(&format!("-e cycles -c 5000011 --via {via} ./timed {mode} {seconds}"));
            println!("{mode} {flags} by {via}: {:.3} whole", recorded.share(frames));
            assert!(recorded.share(frames) > 0.75, "{:.300?}\n{}", recorded.heaviest(), recorded.summary);
        }
    }
}

#[test]
#[ignore = "needs a PMU"]
fn callers_are_right_without_unwind_data() {
    let recorded = Scratch::built("split", WITHOUT_UNWIND_DATA).record(&format!("{PACE} ./split callers 0.15"));
    recorded.assert_share("main;costly_caller;shared", 0.9);
    // Nearly all of these samples are in prologues, epilogues and stubs.
    let scratch = Scratch::built("stacks", &format!("-fno-builtin {WITHOUT_UNWIND_DATA}"));
    let recorded = scratch.record("-c 1000003 ./stacks stubs");
    for (stack, _) in recorded.stacks.iter().filter(|(stack, _)| !stack.contains("[truncated]")) {
        let is_inside = ["tiny", "toascii", "abs"].iter().any(|name| stack.contains(&format!(";{name}")));
        assert!(!is_inside || stack.contains(";main;stub_caller;tiny"), "{stack}");
        assert!(stack.matches(";tiny").count() <= 1 && stack.matches(";stub_caller").count() <= 1, "{stack}");
    }
    assert!(recorded.share("main;stub_caller") > 0.9, "{:#?}", recorded.stacks);
}

#[test]
#[ignore = "needs a PMU and root"]
fn kernel_frames_follow_the_user_stack_and_none_is_doubled() {
    let recorded = Scratch::with("counted").record("-e cpu-clock -F 10000 ./counted kernel 20000");
    assert!(recorded.share("vfs_read_[k]") > 0.3 && recorded.share("main") > 0.9, "{:#?}", recorded.stacks);
    assert_eq!(recorded.weight("vfs_read_[k];vfs_read_[k]") + recorded.weight("read_zero_[k];read_zero_[k]"), 0);
}

#[test]
#[ignore = "needs a PMU"]
fn top_shows_the_hottest_function() {
    let tables = Scratch::with("timed").sh("pmcprof top -I 200ms -n 1 ./timed shallow 0.7").stdout;
    assert_contains(&tables, "samples of cpu-clock");
    assert_contains(&tables, " whole ");
}

#[test]
#[cfg(target_arch = "powerpc64")]
#[ignore = "needs a PMU and libpfm4"]
fn power_has_its_own_events_and_no_execute_breakpoints() {
    let scratch = Scratch::with("counted");
    for name in ["PM_INST_CMPL", "pm_inst_cmpl", "cpu/instructions/", "cpu/event=0x2/"] {
        let counts = scratch.stat(&format!("-e {name},instructions ./counted split 1000000"));
        let [named, generic] = [0, 1].map(|index| crate::counting::value(&counts[index]));
        assert!(named.abs_diff(generic) < generic / 20 && generic > 1_000_000, "{counts:?}");
    }
    assert_contains(&scratch.sh("pmcprof list PM_INST").stdout, "pm_inst_cmpl ");
    let finished = scratch.try_sh("pmcprof run --calls one_quarter ./counted split 1000");
    assert_eq!(finished.code, Some(125));
    assert_contains(&finished.stderr, "POWER");
    let finished = scratch.try_sh("pmcprof run --all-calls ./counted split 1000");
    assert_eq!(finished.code, Some(125));
    assert_contains(&finished.stderr, "only on x86_64 and arm64");
}

/// The codes are those in the tables of Linux's `ppc970-pmu.c` and `power6-pmu.c`.
#[test]
#[cfg(target_arch = "powerpc64")]
#[ignore = "needs libpfm4"]
fn the_events_of_ppc970_and_power6_have_the_kernels_codes() {
    let ppc970 = "CYC=7 INST_CMPL=1 LD_REF_L1=8810 LD_MISS_L1=3810 ST_REF_L1=7810 ST_MISS_L1=813 BR_ISSUED=431 \
                  GRP_BR_MPRED=327 DTLB_MISS=704 ITLB_MISS=700 L1_PREF=731 L2_PREF=733";
    let power6 = "CYC=1e INST_CMPL=2 LD_MISS_L1=80080 ST_MISS_L1=80088 BR_PRED=410a0 BR_MPRED=400052 L1_PREF=810a4 \
                  L1_ICACHE_MISS=100056 LSU_DERAT_MISS=20000e IERAT_MISS=420ce IC_PREF_REQ=4008c LD_REQ_L2=150730";
    let scratch = Scratch::new();
    for (pmu, events) in [("ppc970", ppc970), ("power6", power6)] {
        for (name, code) in events.split(' ').map(|event| event.split_once('=').unwrap()) {
            let explained = scratch.json(&format!("pmcprof explain --json --pmu {pmu} PM_{name}"));
            assert_eq!(
                (&explained["config"], &explained["perf"][0]["type"]),
                (&format!("0x{code}").into(), &4.into()),
                "{name}"
            );
        }
    }
}
