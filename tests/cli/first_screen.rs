//! The summary after `run`.

use crate::harness::{FAULTS, FIXTURES, ON_ONE_CPU, Scratch, assert_contains};

pub fn owners(flags: &str) -> Scratch {
    Scratch::after(&format!("g++ -O2 -g -pthread -fopenmp {flags} $F/owners.cpp -o owners"))
}

/// `owners.cpp:12`, for the line of a fixture that has this comment.
pub fn place(file: &str, comment: &str) -> String {
    let source = std::fs::read_to_string(format!("{FIXTURES}/{file}")).unwrap();
    format!("{file}:{}", 1 + source.lines().position(|line| line.ends_with(comment)).unwrap())
}

#[track_caller]
pub fn line_with<'a>(text: &'a str, part: &str) -> &'a str {
    text.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("no {part:?} in:\n{text}"))
}

/// The first figure of a row is this percentage, give or take the program's start.
#[track_caller]
pub fn assert_percent(row: &str, expected: f64) {
    let figure: f64 = row.split_whitespace().next().unwrap().trim_end_matches('%').parse().unwrap();
    assert!((figure - expected).abs() < 5.0, "{row} should have {expected}%");
}

#[track_caller]
fn assert_fits(screen: &str) {
    assert!(screen.lines().count() <= 24 && screen.lines().all(|line| line.chars().count() <= 100), "{screen}");
}

#[test]
fn library_costs_lead_to_the_users_lines_and_the_next_command_works() {
    for flags in ["", "-static", "-g1"] {
        let scratch = owners(flags);
        let finished = scratch.try_sh(&format!("{ON_ONE_CPU} pmcprof run {FAULTS} ./owners"));
        assert_fits(&finished.screen);
        assert_contains(line_with(&finished.stderr, " s elapsed, "), " s system), 1 thread, exit status 3");
        let own = finished.stderr.split("Your own functions").nth(1).unwrap_or_else(|| panic!("{}", finished.stderr));
        let (in_libc, in_header) = (place("owners.cpp", "IN LIBC"), place("owners.cpp", "IN A HEADER"));
        assert_percent(line_with(own, &in_libc), 72.0);
        assert_percent(line_with(own, &in_header), 27.0);
        assert_contains(line_with(own, &in_header), "fill_n");
        let path = format!("app::load ({}) > app::clear ({in_libc}) > __memset", place("owners.cpp", "FIRST CALL"));
        assert_contains(line_with(own, "Hottest path: main (owners.cpp:"), &path);
        let next = own.split("Next: ").nth(1).unwrap();
        assert!(next.starts_with("pmcprof annotate clear  or  pmcprof report --own"), "{next}");
        next.split("  or  ").for_each(|command| _ = scratch.sh(command));
    }
}

#[test]
fn long_names_and_many_notes_still_fit() {
    let scratch = Scratch::new();
    let command = "g++ -O1 -c $F/names.cpp -o /dev/null -DA_LONG_ARGUMENT_THAT_FILLS_THE_FIRST_LINE_OF_THE_SUMMARY";
    assert_fits(&scratch.sh(&format!("pmcprof run --via mmap -e cpu-clock:u --flamegraph f.svg {command}")).screen);
}

#[test]
fn the_header_counts_threads_and_names_a_signal() {
    let scratch = Scratch::with("tasks");
    for way in ["", "--via signal", "--wall"] {
        let recorded = scratch.record(&format!("{way} ./tasks brief"));
        assert_contains(&recorded.summary, ", 61 threads, exit status 0");
        let time = |key: &str| recorded.json[key].as_u64().unwrap();
        assert!(time("cpu_ns") > 0 && time("cpu_ns") < 2 * time("elapsed_ns"), "{}", recorded.summary);
    }
    assert_contains(&scratch.record("./tasks fork").summary, "2 threads in 2 processes");
    assert_contains(&scratch.try_sh("pmcprof run sh -c 'kill -TERM $$'").stderr, "1 thread, ended by SIGTERM");
    assert_eq!(scratch.recorded().json["exit_code"], 143);
}

#[test]
fn a_program_that_waits_is_told_about_wall() {
    let scratch = owners("");
    assert_contains(line_with(&scratch.record("sleep 0.4").summary, "Hint: it mostly waited"), "`pmcprof run --wall`");
    for arguments in ["--wall sleep 0.4", "./owners phases"] {
        assert_eq!(scratch.record(arguments).json["hints"], serde_json::json!([]), "{arguments}");
    }
}

#[test]
fn only_an_unoptimized_build_is_called_that() {
    let scratch = Scratch::new();
    let is_x86 = cfg!(target_arch = "x86_64");
    for (build, remedy) in [
        ("g++ -g -fopenmp $F/owners.cpp", Some("-O2 -g")),
        ("g++ -O2 -g -O0 -fopenmp $F/owners.cpp", Some("-O2 -g")),
        ("g++ -fopenmp $F/owners.cpp", is_x86.then_some("-O2 -g")),
        ("g++ -O2 -fno-omit-frame-pointer -fopenmp $F/owners.cpp", None),
        ("g++ -Og -g -fopenmp $F/owners.cpp", None),
        ("rustc --edition 2021 $F/bodies.rs", Some("--release")),
        ("rustc --edition 2021 -O $F/bodies.rs", None),
    ] {
        scratch.sh(&format!("{build} -o program"));
        let summary = scratch.faults("./program spike").summary;
        match remedy {
            Some(remedy) => assert_contains(line_with(&summary, "Hint: this build is unoptimized"), remedy),
            None => assert!(!summary.contains("unoptimized"), "{build}\n{summary}"),
        }
    }
}
