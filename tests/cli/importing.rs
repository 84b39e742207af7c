//! Other tools' files.

use std::fs;

use crate::exports::rows;
use crate::harness::{Scratch, assert_contains};
use crate::perf_file::PerfFile;
use crate::recorded::Recorded;

const STACKS: &str = "[truncated];deep 4\nmain;parse 2\nmain;parse;read_[k] 4\nmain;étape\u{a0}2;solve 10\n";

fn read(scratch: &Scratch, file: &str) -> Recorded {
    let report = |format| scratch.sh(&format!("pmcprof report --format {format} {file}")).stdout;
    Recorded::parse(&report("json"), &report("folded"))
}

#[track_caller]
fn assert_refused(scratch: &Scratch, command: &str, cause: &str) {
    let refused = scratch.try_sh(command);
    assert_eq!(refused.code, Some(2), "{command}");
    assert_contains(&refused.stderr, cause);
}

#[test]
fn folded_stacks_are_the_same_however_they_were_saved() {
    let scratch = Scratch::after("cp $F/import/stacks.txt plain; gzip -k plain");
    let text = scratch.read("plain");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 6] = [
        text.replace('\n', " \r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{}", text.trim_end()).into(),
        text.replace(" 10", "\t10.0").into(),
        utf16(&text, u16::to_le_bytes),
        utf16(&text.replace('\n', "\r\n"), u16::to_be_bytes),
    ];
    let folded = |script: &str| {
        let mut lines: Vec<_> = scratch.sh(script).stdout.split_inclusive('\n').map(String::from).collect();
        lines.sort();
        assert_eq!(lines.concat(), STACKS, "{script}");
    };
    for form in forms {
        fs::write(scratch.path("saved"), form).unwrap();
        folded("pmcprof report --format folded saved");
    }
    folded("cat plain.gz | pmcprof report --format folded -");
    folded("pmcprof import plain; pmcprof report --format folded");
    let recorded = scratch.recorded();
    assert_eq!((recorded.figure("samples"), recorded.function("read")["module"].as_str()), (20, Some("[kernel]")));
}

#[test]
fn every_command_reads_them_and_says_what_they_lack() {
    let scratch = Scratch::after("cp $F/import/* .; (cat stacks.txt; echo stray words) >stray");
    for (file, function) in [("stacks.txt", "solve"), ("faults.pb", "leaf")] {
        scratch.sh(&format!(
            "pmcprof flamegraph {file}; pmcprof diff {file} {file}; pmcprof report --format html -o page {file}"
        ));
        assert_contains(&scratch.sh(&format!("pmcprof callers {function} {file}")).stdout, "main");
        for flags in ["--time 1s..", "--format timeline", "--format firefox"] {
            assert_refused(&scratch, &format!("pmcprof report {flags} {file}"), "times");
        }
        assert_refused(&scratch, &format!("pmcprof report --by cpu {file}"), "no CPUs");
    }
    assert_contains(
        &scratch.sh("pmcprof report stray").stdout,
        "1 line was skipped for not ending in a count, first line 8",
    );
}

#[test]
fn our_own_pprof_comes_back_as_it_went() {
    let scratch = Scratch::with("tasks");
    let recorded = scratch.faults("./tasks");
    scratch.sh("pmcprof report --format pprof -o ours.pb.gz");
    let sorted = |mut stacks: Vec<_>| {
        stacks.sort();
        stacks
    };
    let back = read(&scratch, "ours.pb.gz");
    assert_eq!(back.function("large")["line"], recorded.function("large")["line"]);
    assert_eq!(sorted(back.stacks), sorted(recorded.stacks));
}

#[test]
fn a_damaged_or_unknown_file_is_refused_with_its_cause() {
    let scratch = Scratch::after("cp $F/import/* .");
    let cases = [
        ("head -c 3000 group.data", "perf.data file is truncated at 3000 bytes"),
        ("head -c 48 group.data; head -c 8 /dev/zero; tail -c +57 group.data", "didn't finish"),
        ("head -c 200 faults.pb", "pprof file is truncated or damaged"),
        ("gzip <faults.pb | head -c 200", "truncated or damaged"),
        ("head -c 8 /dev/zero; printf '\\3'; head -c 99 /dev/zero", "gperftools"),
        ("echo 'a;b 1,234'", "line 1 ends in '1,234'"),
        ("echo 'a;b 1 2'; echo 'a;c 3 4'", "two counts"),
        ("cat $F/tasks.c", "not a pmcprof profile, nor perf.data"),
        ("true", "not a pmcprof profile"),
    ];
    for (script, cause) in cases {
        assert_refused(&scratch, &format!("({script}) >file; pmcprof report file"), cause);
    }
    assert_refused(&scratch, "pmcprof report group.data -o group.data", "would be overwritten");
    assert_refused(&scratch, "pmcprof import stacks.txt -o ./stacks.txt", "a file of its own");

    let mut overflowing = PerfFile::new(false);
    [1000, 2000].into_iter().for_each(|time| overflowing.sample(time, 1 << 63, &[0x1000]));
    fs::write(scratch.path("overflowing"), overflowing.bytes).unwrap();
    assert_refused(&scratch, "pmcprof report overflowing", "is damaged");

    let mut bomb = PerfFile::new(false);
    let packed = zstd::encode_all(std::io::Read::take(std::io::repeat(0), 1 << 30), 1).unwrap();
    bomb.record(81, 0, &packed);
    fs::write(scratch.path("bomb"), bomb.bytes).unwrap();
    assert_refused(&scratch, "ulimit -v 500000; pmcprof report bomb", "it unpacks to over");
}

#[test]
fn stored_perf_data_gives_perfs_own_totals() {
    let scratch = Scratch::after("cp $F/import/* .");
    let totals = |file| {
        let events = read(&scratch, file).json["events"].as_array().unwrap().clone();
        events
            .iter()
            .map(|event| format!("{} {}", event["name"].as_str().unwrap(), event["weight"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [totals("group.data"), totals("packed-pipe.data")].concat(),
        Vec::from_iter(scratch.read("totals").lines())
    );
}

#[test]
fn a_cpus_record_of_calls_is_named_only_by_the_same_build() {
    const START: u64 = 0x5000_0000;
    let id = [0xab; 20];
    let build = |id: &str| format!("gcc -O2 -g -fPIE -pie -Wl,--build-id=0x{} $F/split.c -o split", id.repeat(20));
    let scratch = Scratch::after(&build("ab"));
    let address = |name| {
        START + 1 + u64::from_str_radix(&scratch.sh(&format!("nm split | grep ' {name}$'")).stdout[..16], 16).unwrap()
    };
    let [shared, cheap, costly, main] = ["shared", "cheap_caller", "costly_caller", "main"].map(address);
    for is_big_endian in [false, true] {
        let mut file = PerfFile::new(is_big_endian);
        file.map(START, scratch.path("split").to_str().unwrap(), &id);
        file.sample(1000, 10, &[shared, cheap, main]);
        file.sample(2000, 90, &[shared, costly, main]);
        file.sample(3000, 5, &[shared, costly]);
        fs::write(scratch.path("perf.data"), file.bytes).unwrap();
        let recorded = read(&scratch, "--no-inline perf.data");
        let stacks = ["main;cheap_caller;shared", "main;costly_caller;shared", "[truncated];costly_caller;shared"];
        assert_eq!(stacks.map(|frames| recorded.weight(frames)), [10, 90, 5], "{:?}", recorded.stacks);
    }
    scratch.sh(&format!("mkdir old; mv split old; {}", build("cd")));
    let rebuilt = read(&scratch, "perf.data");
    assert!(rebuilt.named("shared").is_empty() && rebuilt.figure("weight") == 105);
    assert_contains(
        &rebuilt.json["notes"].to_string(),
        "functions of split, since no file here has the recorded build id",
    );
    scratch.sh("pmcprof import perf.data --symbol-dir old; rm -r old");
    assert_eq!(scratch.recorded().weight("shared"), 105);
}

#[test]
fn gmon_out_gives_gprofs_seconds_and_calls() {
    for flags in ["-pie -fPIE", "-no-pie"] {
        let scratch = Scratch::after(&format!(
            "gcc -O2 -g -pg {flags} $F/split.c -o split; gcc -O2 $F/chain.c -o other; ./split callers 0.2"
        ));
        assert_refused(&scratch, "pmcprof report gmon.out", "--exe PROG");
        assert_refused(&scratch, "pmcprof import gmon.out --exe other", "don't fit the code of other");
        scratch.sh("pmcprof import gmon.out --exe split");
        let (ours, gprofs) =
            (scratch.json("pmcprof report --format json --no-inline"), rows(&scratch.sh("gprof -b -p split").stdout));
        let shared = &ours["functions"][0];
        assert!(
            (shared["self_weight"].as_f64().unwrap() / 1e9 - gprofs["shared"][2]).abs() < 0.011,
            "{shared} {gprofs:?}"
        );
        assert_eq!(
            (shared["calls"].as_f64(), shared["callers"].as_array().unwrap().len()),
            (Some(gprofs["shared"][3]), 2)
        );
    }
}

#[test]
#[ignore = "needs perf"]
fn what_perf_records_is_unwound_and_named() {
    let scratch = Scratch::after("gcc -O2 -g $F/chain.c -o chain; gcc -O0 -g $F/chain.c -o framed");
    let ours = scratch.faults("./chain");
    let perf = "HOME=$PWD perf record -q -e page-faults:u -c 100";
    for way in [
        "-o perf.data ./chain",
        "-z -o perf.data ./chain",
        "-o - ./chain >perf.data",
        "--buildid-mmap -z -o - ./chain >perf.data",
    ] {
        scratch.sh(&format!("{perf} --call-graph dwarf {way}"));
        let imported = read(&scratch, "perf.data");
        let (right, found) = (ours.weight(ours.heaviest()), imported.weight(ours.heaviest()));
        assert!(right.abs_diff(found) <= 200, "{way}: {:?}", imported.stacks);
    }
    // Without build ids, a file that has changed is no longer trusted.
    scratch.sh(&format!("{perf} -z -o perf.data ./chain; sleep 0.1; cp framed chain; cp perf.data copy.data"));
    assert!(read(&scratch, "copy.data").named("leaf").is_empty());

    scratch.sh(&format!("{perf} -g -o perf.data ./framed"));
    assert_contains(read(&scratch, "perf.data").heaviest(), ";main;outer;middle;");
    scratch.sh("gcc -O2 -fno-omit-frame-pointer -momit-leaf-frame-pointer $F/split.c -o split");
    scratch.sh("HOME=$PWD perf record -q -e cpu-clock:u -g -o perf.data ./split callers 0.2");
    assert_contains(read(&scratch, "perf.data").heaviest(), ";main;[skipped];shared");
}
