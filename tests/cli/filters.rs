//! Filters, several events in one table, and sums.

use crate::harness::{FAULTS, Scratch, assert_contains};
use crate::recorded::Recorded;

fn report(scratch: &Scratch, arguments: &str) -> Recorded {
    let print = |format| scratch.sh(&format!("pmcprof report --format {format} {arguments}")).stdout;
    Recorded::parse(&print("json"), &print("folded"))
}

#[track_caller]
fn assert_parts(recorded: &Recorded, faults: [u64; 3]) {
    for (name, faults) in ["small", "medium", "large"].into_iter().zip(faults) {
        recorded.assert_faults(name, faults);
        assert_eq!(recorded.named(name).len(), usize::from(faults > 0), "{name}");
    }
}

#[test]
fn each_filter_keeps_what_it_names() {
    let scratch = Scratch::with("tasks");
    scratch.faults("./tasks fork");
    let keys = |by| {
        let groups = scratch.json(&format!("pmcprof report --format json --by {by}"))["groups"].clone();
        let has_large = |group: &&serde_json::Value| group["functions"].to_string().contains("\"large\"");
        let key = groups.as_array().unwrap().iter().find(has_large).unwrap()["key"].as_str().unwrap().to_owned();
        key.chars().filter(char::is_ascii_digit).collect::<String>()
    };
    assert_parts(&report(&scratch, &format!("--pid {}", keys("process"))), [0, 0, 3000]);
    assert_parts(&report(&scratch, &format!("--tid 1,{}", keys("thread"))), [0, 0, 3000]);
    assert_parts(&report(&scratch, &format!("--cpu {} --comm tasks --time 0..1h", keys("cpu"))), [1000, 2000, 3000]);
    assert_parts(&report(&scratch, "--focus '^(sma|med)'"), [1000, 2000, 0]);
    assert_parts(&report(&scratch, "--focus main --ignore small --ignore large"), [0, 2000, 0]);

    let half = report(&scratch, "--focus large");
    assert_eq!(half.function("large")["total_share"], 1.0);
    assert_eq!(half.json["hidden"]["weight"].as_u64().unwrap() + half.weight("large"), half.figure("weight"));
    for command in
        ["report", "report --format graph", "report --format tree", "report --format lines", "flamegraph -o -"]
    {
        let text = scratch.sh(&format!("pmcprof {command} --focus large")).stdout;
        assert!(text.contains("--focus large hid ") && !text.contains("medium"), "{text}");
    }
}

#[test]
fn time_cuts_a_recording_in_two() {
    let scratch = Scratch::with("tasks");
    scratch.faults("./tasks");
    let timeline = scratch.json("pmcprof report --format firefox --focus large");
    let start = (timeline["threads"][0]["samples"]["timeDeltas"][0].as_f64().unwrap() * 1000.0).round();
    assert_parts(&report(&scratch, &format!("--time {start}us..")), [0, 0, 3000]);
    assert_parts(&report(&scratch, &format!("--time ..{}us", start - 1.0)), [1000, 2000, 0]);
}

#[test]
fn a_filter_that_matches_nothing_says_so() {
    let scratch = Scratch::with("tasks");
    scratch.faults("./tasks");
    for filter in
        ["--pid 1", "--tid 1", "--cpu 4000", "--comm other", "--focus absent", "--ignore absent", "--time 1h.."]
    {
        assert_contains(
            &scratch.sh(&format!("pmcprof report {filter}")).stdout,
            &format!("{filter} matches no sample"),
        );
    }
    assert_contains(
        &scratch.sh("pmcprof report --format folded --focus LARGE").stderr,
        "letter case matters, and there is large",
    );
    for (arguments, message) in [
        ("flamegraph --focus absent", "matches no sample"),
        ("report --focus 'f('", "not a regular expression"),
        ("report --time 1..2", "needs its unit"),
        ("report --time 2s..1s", "must end after it starts"),
    ] {
        let finished = scratch.try_sh(&format!("pmcprof {arguments}"));
        assert_eq!(finished.code, Some(2));
        assert_contains(&finished.stderr, message);
    }
}

#[test]
fn several_events_share_a_table() {
    let scratch = Scratch::after("gcc -O2 -g $F/changed.c -o changed; gcc -O2 -g $F/split.c -o split");
    let recorded =
        scratch.record("-e cpu-clock:u,page-faults:u:period=100 sh -c './split run 0.3; ./changed faults 100'");
    let faults =
        |name| recorded.function(name)["other_events"]["page-faults:u:period=100"]["self_weight"].as_u64().unwrap();
    assert!(faults("half").abs_diff(2000) <= 400 && faults("sixty") == 0, "{}", recorded.summary);
    let row = |text: &str, name| text.lines().find(|line| line.contains(name)).unwrap().split_whitespace().count();
    let (both, one) = (scratch.sh("pmcprof report").stdout, scratch.sh("pmcprof report --event cpu-clock").stdout);
    assert_eq!((row(&both, " half "), row(&one, " sixty ")), (8, 7));
    assert_contains(&recorded.summary, " half ");
}

#[test]
fn profiles_of_different_builds_add_up_by_function() {
    let scratch =
        Scratch::after("gcc -O2 -g -pthread $F/tasks.c -o first; gcc -O1 -no-pie -pthread $F/tasks.c -o second");
    scratch.faults("./first");
    scratch.sh("mv pmcprof.out first.out");
    scratch.record("-e faults:u -c 50 ./second");
    let sum = report(&scratch, "first.out pmcprof.out");
    assert_parts(&sum, [2000, 4000, 6000]);
    assert_eq!((&sum.json["runs"], &sum.json["events"][0]["period"]), (&2.into(), &serde_json::Value::Null));

    scratch.record("-e cpu-clock ./first");
    for command in ["report", "flamegraph", "diff"] {
        let finished = scratch.try_sh(&format!("pmcprof {command} first.out pmcprof.out"));
        assert_eq!(finished.code, Some(2));
        assert_contains(&finished.stderr, "no event in common");
    }
    scratch.record(&format!("-e cpu-clock:period=1M {FAULTS} ./first"));
    assert_parts(&report(&scratch, "pmcprof.out first.out"), [2000, 4000, 6000]);
}

#[test]
fn namesakes_stay_apart_in_a_sum() {
    let scratch = Scratch::after(
        "echo 'void a(void), b(void); int main(void) { a(); b(); return 0; }' >main.c
         for level in 1 2; do mkdir $level; (cd $level; cp $F/twin.c a.c; cp a.c b.c
             gcc -O$level -g -I$F -c -DPAGES=1000 -DENTRY=a a.c; gcc -O$level -g -I$F -c -DPAGES=3000 -DENTRY=b b.c
             gcc ../main.c a.o b.o -o twins); done",
    );
    scratch.faults("1/twins");
    scratch.sh("mv pmcprof.out first.out");
    scratch.faults("2/twins");
    let sum = report(&scratch, "first.out pmcprof.out");
    let thousands =
        |row: &&serde_json::Value| (row["file"].to_string(), (row["self_weight"].as_u64().unwrap() + 500) / 1000);
    assert_eq!(
        sum.named("helper").iter().map(thousands).collect::<Vec<_>>(),
        [("\"b.c\"".into(), 6), ("\"a.c\"".into(), 2)]
    );
}
