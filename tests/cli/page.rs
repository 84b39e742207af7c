//! `view` and `report --format html`: what goes into the file, and how it is opened.

use std::io::Read;

use base64::Engine;

use crate::harness::{FAULTS, Scratch, assert_contains};

/// The JSON inside a page.
fn data(scratch: &Scratch, file: &str) -> String {
    let page = scratch.read(file);
    let encoded = page.split_once(r#"type="application/gzip">"#).unwrap().1.split_once('<').unwrap().0;
    let (packed, mut json) = (base64::engine::general_purpose::STANDARD.decode(encoded).unwrap(), String::new());
    flate2::read::GzDecoder::new(&*packed).read_to_string(&mut json).unwrap();
    json
}

fn recorded() -> Scratch {
    Scratch::after(&format!(
        "cp $F/tasks.c $F/work.h .; gcc -O2 -g -pthread tasks.c -o tasks; pmcprof run {FAULTS} ./tasks threads"
    ))
}

#[test]
fn only_sampled_functions_have_their_source_in_the_file_and_the_command_says_so() {
    let scratch = recorded();
    let said = scratch.sh("pmcprof report --format html -o page.html").stderr;
    assert_contains(&said, "wrote page.html, with the source text of sampled functions from");
    let json = data(&scratch, "page.html");
    assert!(json.contains("TOUCH(3000)") && json.contains("\"instructions\":[{"));
    assert!(!json.contains("TOUCH(50)") && !json.contains("usleep(100000)") && !json.contains("Known numbers"));

    assert_contains(&scratch.sh("pmcprof report --format HTML --no-source >page.html").stderr, "no source text");
    let json = data(&scratch, "page.html");
    assert!(json.contains("\"large\"") && !json.contains("TOUCH") && !json.contains("\"instructions\""));
}

#[test]
fn what_a_filter_leaves_out_is_not_in_the_file() {
    let scratch = recorded();
    scratch.sh("pmcprof report --format html --ignore large -o page.html");
    let json = data(&scratch, "page.html");
    assert!(json.contains("TOUCH(2000)") && !json.contains("TOUCH(3000)") && !json.contains("\"large\""));
}

#[test]
fn source_and_binaries_are_used_only_if_they_are_those_of_the_recording() {
    let scratch = recorded();
    scratch.sh("mkdir kept; cp tasks.c tasks kept; sed -i s/3000/3001/ tasks.c; gcc -O2 -pthread tasks.c -o tasks");
    scratch.sh("pmcprof report --format html -o page.html");
    let json = data(&scratch, "page.html");
    assert!(json.contains("tasks.c has changed") && json.contains("tasks has changed") && !json.contains("TOUCH("));
    scratch.sh("pmcprof report --format html -o page.html --source-dir kept --symbol-dir kept");
    let json = data(&scratch, "page.html");
    assert!(json.contains("TOUCH(3000)") && !json.contains("has changed"));
}

#[test]
fn the_lines_of_an_older_text_bring_no_code_of_the_new_one_into_the_file() {
    let scratch = recorded();
    // The unsampled `brief` moves to the line that `large` was on.
    scratch
        .sh(&format!("sed -i 1d tasks.c; gcc -O2 -g -pthread tasks.c -o tasks; pmcprof run {FAULTS} ./tasks threads"));
    for files in ["--base pmcprof.out.old", "pmcprof.out.old pmcprof.out"] {
        scratch.sh(&format!("pmcprof report --format html -o page.html {files}"));
        let json = data(&scratch, "page.html");
        assert!(json.contains("TOUCH(3000)") && !json.contains("TOUCH(50)"), "{files}");
    }
}

#[test]
fn view_starts_the_first_browser_that_works_or_prints_the_path() {
    let scratch = recorded();
    scratch.sh("printf '#!/bin/sh\\necho \"$@\" >>opened\\n' >bin/xdg-open; chmod +x bin/xdg-open");
    let view = |variables: &str| {
        let finished = scratch.sh(&format!(": >opened; {variables} pmcprof view"));
        assert!(finished.stdout.starts_with('/') && finished.stdout.ends_with("/pmcprof.html\n"));
        (finished.stderr.contains("found no browser"), scratch.read("opened").replace(finished.stdout.trim(), "PAGE"))
    };
    assert_eq!(view(""), (true, String::new()));
    assert_eq!(view("DISPLAY=:0"), (false, "PAGE\n".into()));
    assert_eq!(view("BROWSER='absent:false:xdg-open %s --new'"), (false, "PAGE --new\n".into()));
    assert_contains(&data(&scratch, "pmcprof.html"), "./tasks threads");
}

#[test]
fn a_flag_that_does_not_fit_is_refused_with_the_right_command() {
    let scratch = Scratch::after("pmcprof run true");
    for (arguments, words) in [
        ("report --base pmcprof.out", "pmcprof diff"),
        ("report --format html --by thread", "leave out --by"),
        ("view -o -", "--format html"),
        ("view -o pmcprof.out", "would be overwritten"),
        ("view --base absent", "cannot read absent"),
        ("view --source-dir . -o absent/page.html", "create its directory"),
    ] {
        let finished = scratch.try_sh(&format!("pmcprof {arguments}"));
        assert_eq!(finished.code, Some(2), "{arguments}");
        assert_contains(&finished.stderr, words);
    }
}
