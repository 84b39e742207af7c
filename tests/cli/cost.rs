//! What pmcprof holds and does, on programs that could make that grow without bound.

use std::fs;
use std::time::Duration;

use crate::harness::{FAULTS, Scratch, eventually};

#[test]
fn the_files_of_ended_processes_are_closed_and_one_that_comes_back_keeps_its_rows() {
    let scratch = Scratch::with("chain");
    let script = "for n in 1 2 3; do cp chain copy$n; ./copy$n; rm copy$n; done; ./chain; echo ran; read line; ./chain";
    let mut recording = scratch.start(&format!("pmcprof run {FAULTS} sh -c '{script}'"));
    assert_eq!(recording.line(), "ran");
    let held = || {
        let links = fs::read_dir(format!("/proc/{}/fd", recording.pid()))
            .unwrap()
            .flatten()
            .filter_map(|fd| fd.path().read_link().ok());
        links.filter(|link| ["/copy", "/chain"].iter().any(|name| link.to_string_lossy().contains(name))).count()
    };
    eventually("the files' opening", || held() > 0);
    eventually("their closing", || held() == 0);
    recording.send("");
    assert_eq!(recording.finish(), Some(0));
    let recorded = scratch.recorded();
    let in_chain: Vec<_> = recorded.named("leaf").into_iter().filter(|leaf| leaf["module"] == "chain").collect();
    assert!(in_chain.len() == 1 && in_chain[0]["self_weight"].as_u64() > Some(1500), "{:?}", recorded.stacks);
}

#[test]
fn sleeping_processes_with_generated_code_are_not_polled() {
    let scratch = Scratch::with("costly");
    let mut recording = scratch.start("pmcprof run ./costly sleepers 20");
    assert_eq!(recording.line(), "asleep");
    let status = scratch
        .sh(&format!("dirname $(grep -lx files /proc/{}/task/*/comm)", recording.pid()))
        .stdout
        .trim()
        .to_owned()
        + "/status";
    let wake_ups = || {
        let text = fs::read_to_string(&status).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))
            .unwrap()
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    eventually("a second with few wake-ups", || {
        let before = wake_ups();
        std::thread::sleep(Duration::from_secs(1));
        wake_ups() - before <= 5
    });
    assert_eq!(recording.finish(), Some(0));
}

#[test]
fn the_flat_report_of_varied_recursion_is_exact_without_its_tree() {
    let scratch = Scratch::with("costly");
    scratch.sh("pmcprof run -e cpu-clock:u ./costly recursion 1500 1.5");
    // With --root, every frame is kept.
    let costs = |flags| {
        let report = scratch.json(&format!("pmcprof report --format json {flags}"));
        let of =
            |name| report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap();
        ["bottom", "descend"].map(|name| ["self", "total"].map(|key| of(name)[key].as_u64().unwrap()))
    };
    assert_eq!(costs("--focus ^main$"), costs("--root main"));
}

#[test]
#[ignore = "needs root"]
fn kernel_names_from_the_cache_are_those_without_it() {
    let scratch = Scratch::with("chain");
    let run = "XDG_CACHE_HOME=$PWD/cache pmcprof run -e page-faults:k -c 1 dd if=/dev/zero of=/dev/null bs=1M count=1";
    let hottest = |before: &str| {
        scratch.record_with(&format!("{before}; {run}")).heaviest().rsplit(';').take(3).collect::<String>()
    };
    let (cold, warm) = (hottest("true"), hottest("test $(stat -c %a cache/pmcprof) = 700; ls cache/pmcprof/kernel-*"));
    let damaged =
        hottest("for file in cache/pmcprof/*; do printf xxxxxxxx | dd of=$file bs=1 seek=9999 conv=notrunc; done");
    assert!(cold.contains("_[k]") && cold == warm && cold == damaged, "{cold} {warm} {damaged}");
}

#[test]
fn symbols_from_the_cache_are_those_of_the_file_as_it_is_now() {
    let scratch = Scratch::new();
    // The copy keeps the inode, the size, the time and the build id.
    scratch.sh(r#"for n in $(seq 4000); do echo "void filler$n(void) {}"; done >many.c
        echo 'static char pages[1000][65536]; void first_name(void) { for (int n = 0; n < 1000; n++) pages[n][0] = 1; }
            int main(void) { first_name(); return pages[0][1]; }' >>many.c
        gcc -Wl,--build-id many.c -o many; cp many renamed; sed -i s/first_name/other_name/ renamed
        touch -d 2020-01-01 many renamed"#);
    let hottest = |before: &str| {
        let run = format!("{before}; XDG_CACHE_HOME=$PWD/cache pmcprof run {FAULTS} ./many");
        scratch.record_with(&run).heaviest().rsplit(';').next().unwrap().to_owned()
    };
    assert_eq!(hottest("true"), "first_name");
    let entries = "stat -c '%n %i' $(grep -l filler4000 cache/pmcprof/symbols-*)";
    let written = scratch.sh(entries).stdout;
    assert_eq!(hottest("true"), "first_name");
    assert_eq!(scratch.sh(entries).stdout, written, "it was read, and not written again");
    assert_eq!(hottest("sed -i s/first_name/wrong_name/ cache/pmcprof/symbols-*"), "first_name");
    assert_eq!(hottest("cp -p renamed many"), "other_name");
}
