//! Other people's viewers read our files and give our figures.

use std::collections::BTreeMap;

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;
use crate::server::Pprof;

/// The figures of each row of a table, by the name at its end.
pub fn rows(table: &str) -> BTreeMap<String, Vec<f64>> {
    let row = |line: &str| {
        let words: Vec<_> = line.trim_end_matches(" (inline)").split_whitespace().collect();
        let figures: Vec<f64> =
            words.iter().map_while(|word| word.trim_end_matches(['%', 'n', 's']).parse().ok()).collect();
        (figures.len() >= 3).then(|| (words[figures.len()..].join(" "), figures))
    };
    table.lines().filter_map(row).collect()
}

fn weight(recorded: &Recorded, name: &str, key: &str) -> f64 {
    recorded.function(name)[key].as_f64().unwrap()
}

#[test]
fn gprof_gives_our_seconds_and_our_callers() {
    for flags in ["", "-no-pie"] {
        let scratch = Scratch::after(&format!("gcc -O2 -g {flags} $F/split.c -o split"));
        let recorded = scratch.record("-e cpu-clock:u ./split callers 0.5");
        assert_contains(&scratch.sh("pmcprof report --format gmon -o gmon.out").stderr, "samples and not calls");
        for symbols in ["", "-S gmon.out.syms"] {
            let flat = rows(&scratch.sh(&format!("gprof -b -p {symbols} split gmon.out")).stdout);
            assert!((flat["shared"][2] - weight(&recorded, "shared", "self_weight") / 1e9).abs() < 0.0051, "{flat:?}");
            let graph = scratch.sh(&format!("gprof -b -q {symbols} split gmon.out")).stdout;
            let (part, all) = (&recorded.function("cheap_caller")["total"], &recorded.function("shared")["total"]);
            let part = part.as_u64().unwrap() - recorded.function("cheap_caller")["self"].as_u64().unwrap();
            assert!(
                graph.lines().any(|line| line.contains(&format!(" {part}/{all} ")) && line.contains("cheap_caller")),
                "{graph}"
            );
        }
    }
}

#[test]
fn gprof_gets_large_counts_clones_libraries_and_exact_calls() {
    let scratch = Scratch::after(
        "gcc -O2 -g -shared -fPIC -DPAGES=70000 -DENTRY=entry $F/twin.c -o libtwin.so
         echo 'void entry(void); int main(void) { entry(); return 0; }' >main.c
         gcc main.c ./libtwin.so -o main; gcc -O2 -g -pthread $F/calls.c -o calls",
    );
    // By signal, no fault is lost.
    let recorded = scratch.record("-e minor-faults:u -c 1 --via signal ./main");
    scratch.sh("pmcprof report --format gmon --module libtwin -o lib.out");
    let flat = rows(&scratch.sh("gprof -b -p -S lib.out.syms libtwin.so lib.out").stdout);
    assert!(flat["helper"][2] == weight(&recorded, "helper", "self") && flat["helper"][2] >= 70_000.0, "{flat:?}");
    assert_contains(&scratch.try_sh("pmcprof report --format gmon --module absent -o x").stderr, "libtwin.so");

    scratch.record("--calls leaf --calls cloned ./calls");
    assert_contains(
        &scratch.sh("pmcprof report --format gmon -o gmon.out").stderr,
        "only the arcs into cloned, leaf are calls",
    );
    let flat = rows(&scratch.sh("gprof -b -p -S gmon.out.syms calls gmon.out").stdout);
    assert_eq!((flat["leaf"][3], flat["cloned"][3]), (310.0, 10.0));
}

#[test]
#[ignore = "needs Go's pprof"]
fn pprof_gives_our_figures_lines_and_threads() {
    let scratch = Scratch::after("gcc -O2 -g $F/chain.c -o chain; gcc -O2 -g -pthread $F/tasks.c -o tasks");
    let recorded = scratch.record("-e page-faults:u:period=100,cpu-clock:u sh -c './chain; ./tasks threads'");
    scratch.sh("pmcprof report --format pprof -o ours.pb.gz; rm chain tasks");
    let pprof = |flags: &str| scratch.sh(&format!("HOME=$PWD go tool pprof -nodefraction=0 {flags} ours.pb.gz")).stdout;
    let top = rows(&pprof("-top"));
    for name in ["leaf", "inlined", "middle", "small", "large"] {
        assert_eq!(
            [top[name][0], top[name][3]],
            ["self_weight", "total_weight"].map(|key| weight(&recorded, name, key)),
            "{name}"
        );
    }
    assert!(rows(&pprof("-top -lines")).keys().any(|name| name.starts_with("inlined ") && name.ends_with("chain.c:6")));
    let clock = recorded.json["events"][1]["weight"].as_u64().unwrap();
    assert_contains(&pprof("-top -sample_index=cpu -unit=ns"), &format!(" of {clock}"));
    let threads = rows(&pprof("-top -tagfocus=thread=chain"));
    assert!(threads.contains_key("leaf") && !threads.contains_key("large"), "{threads:?}");
}

#[test]
fn servers_take_our_pprof() {
    let scratch = Scratch::after(
        "gcc -O2 -shared -fPIC -DPAGES=500 '-DENTRY=__attribute__((constructor)) entry' $F/twin.c -o libtwin.so
         gcc -O2 $F/chain.c -Wl,--no-as-needed ./libtwin.so -o chain",
    );
    for (flags, types) in [("-e cpu-clock:u,page-faults:u", "cpu page_faults_u"), ("--wall", "wall")] {
        scratch.sh(&format!("pmcprof run {flags} ./chain; pmcprof report --format pprof -o ours.pb.gz"));
        let pprof = Pprof::checked(&std::fs::read(scratch.path("ours.pb.gz")).unwrap());
        assert!(pprof.types.join(" ") == types && pprof.mappings[0].ends_with("/chain"), "{pprof:?}");
    }
}

#[test]
fn firefox_gets_places_and_shows_the_threads_that_matter() {
    let scratch = Scratch::with("chain");
    scratch.faults("./chain");
    let profile = scratch.json("pmcprof report --format firefox");
    let thread = &profile["threads"][0];
    let column = |table: &str, name: &str| thread[table][name].as_array().unwrap();
    let number = |value: &serde_json::Value| value.as_u64().unwrap() as usize;
    let text = |index| thread["stringArray"][number(index)].as_str().unwrap();
    let function = column("funcTable", "name").iter().position(|name| text(name) == "inlined").unwrap();
    let library = &column("resourceTable", "lib")[number(&column("funcTable", "resource")[function])];
    assert_eq!(profile["libs"][number(library)]["name"], "chain");
    assert!(text(&column("funcTable", "fileName")[function]).ends_with("/chain.c"));
    let mut frames = column("frameTable", "func").iter().zip(column("frameTable", "line"));
    assert!(frames.any(|(own, line)| number(own) == function && line == 6), "{thread}");
    assert!(thread["samples"]["threadCPUDelta"].is_null());

    scratch.sh("pmcprof run --wall sh -c 'sleep 0.3; true'");
    assert_eq!(
        scratch.json("pmcprof report --format firefox")["meta"]["initialVisibleThreads"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn the_firefox_timeline_has_each_thread_and_our_weights() {
    let scratch = Scratch::with("tasks");
    let recorded = scratch.faults("./tasks threads");
    let profile = scratch.json("pmcprof report --format firefox");
    let mut weights = BTreeMap::new();
    for thread in profile["threads"].as_array().unwrap() {
        let at = |table: &str, column: &str, index: &serde_json::Value| {
            thread[table][column][index.as_u64().unwrap() as usize].clone()
        };
        for (stack, weight) in
            thread["samples"]["stack"].as_array().unwrap().iter().zip(thread["samples"]["weight"].as_array().unwrap())
        {
            let name = at("funcTable", "name", &at("frameTable", "func", &at("stackTable", "frame", stack)));
            let name = thread["stringArray"][name.as_u64().unwrap() as usize].as_str().unwrap();
            *weights.entry((name, thread["tid"].to_string())).or_insert(0.0) += weight.as_f64().unwrap();
        }
    }
    assert_eq!(profile["threads"].as_array().unwrap().len(), 3);
    for name in ["small", "medium", "large"] {
        let found: Vec<_> = weights.iter().filter(|((own, _), _)| *own == name).map(|(_, &weight)| weight).collect();
        assert_eq!(found, [weight(&recorded, name, "self_weight")]);
    }
}

#[test]
#[ignore = "needs the npm package @firefox-devtools/profiler-cli in $NODE_PATH"]
fn the_firefox_profiler_gives_our_figures_and_libraries() {
    let scratch = Scratch::with("chain");
    let recorded = scratch.faults("./chain");
    let listed = scratch.json(
        "pmcprof report --format firefox -o ours.json; export HOME=$PWD PATH=$NODE_PATH/.bin:$PATH
         trap 'profiler-cli stop >&2' EXIT; profiler-cli load --symbol-server http://127.0.0.1:1 ours.json >&2
         profiler-cli thread functions --json",
    );
    for name in ["leaf", "inlined", "main"] {
        let function =
            listed["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap();
        assert_eq!(function["nameWithLibrary"], format!("chain!{name}"));
        assert_eq!(function["totalSamples"].as_f64(), Some(weight(&recorded, name, "total_weight")));
    }
}

#[test]
#[ignore = "needs Chromium, and the npm packages speedscope and playwright-core in $NODE_PATH"]
fn speedscope_opens_our_folded_stacks() {
    let scratch = Scratch::with("tasks");
    let recorded = scratch.faults("./tasks");
    let page = scratch.sh("pmcprof report --format folded -o ours.txt; node $F/speedscope.js ours.txt").stdout;
    let frames: serde_json::Value = serde_json::from_str(&page).unwrap();
    for name in ["small", "medium", "large"] {
        assert_eq!(frames[name], recorded.function(name)["total_weight"], "{page}");
    }
}
