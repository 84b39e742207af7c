//! Bad input gets one line with its remedy, and nothing is lost.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Scratch, assert_contains};

#[test]
fn a_run_that_cannot_start_leaves_everything_as_it_was() {
    let scratch =
        Scratch::after("echo text >plain; printf '#!/no/such/shell\n' >script; chmod +x script; mkdir -m 555 locked")
            .unprivileged();
    scratch.sh("pmcprof run true");
    let (before, listing) = (fs::read(scratch.path("pmcprof.out")).unwrap(), scratch.sh("ls -A").stdout);
    for (arguments, code, remedy) in [
        ("./missing", 127, "check the path"),
        ("plain", 127, "write ./plain"),
        ("'ls -l'", 127, "separate words"),
        ("./script", 127, "interpreter"),
        ("./plain", 126, "chmod +x"),
        ("./locked", 126, "directory"),
        ("-o locked/x touch ran", 125, "permission denied"),
        ("-o nowhere/x touch ran", 125, "create its directory"),
        ("-o locked touch ran", 125, "is a directory"),
        ("-o /dev/full touch ran", 125, "free some space"),
        ("-o - touch ran", 125, "name a file"),
        ("--flamegraph nowhere/x.svg touch ran", 125, "--flamegraph"),
        ("--flamegraph pmcprof.out touch ran", 125, "another file"),
        ("--symbol-dir nowhere touch ran", 125, "not a directory"),
        ("-e page-fualts touch ran", 125, "page-faults"),
        ("-e page-faults:z touch ran", 125, "modifier"),
        ("-F 10M touch ran", 125, "or less"),
        ("-e cpu-clock -c 100 touch ran", 125, "nanoseconds"),
        ("--delay 5 touch ran", 125, "5s or 5ms"),
        ("-c 0 touch ran", 125, "above 0"),
        ("-c 5 -F 5 touch ran", 125, "cannot be used with"),
    ] {
        let finished = scratch.try_sh(&format!("pmcprof run {arguments}"));
        assert_eq!(finished.code, Some(code), "{arguments}: {}", finished.stderr);
        assert_contains(&finished.stderr, remedy);
        assert_eq!((finished.stderr.lines().count(), finished.stdout.as_str()), (1, ""), "{}", finished.stderr);
        assert_eq!(fs::read(scratch.path("pmcprof.out")).unwrap(), before);
        assert_eq!(scratch.sh("ls -A").stdout, listing, "{arguments}");
    }
}

#[test]
fn an_event_that_the_user_named_is_never_swapped() {
    let scratch = Scratch::new();
    let finished = scratch.try_sh("pmcprof run -e cycles true");
    match finished.code {
        Some(0) => assert_eq!(scratch.recorded().json["event"], "cycles"),
        code => {
            assert_eq!((code, finished.stderr.contains("such as cpu-clock")), (Some(125), true), "{}", finished.stderr)
        }
    }
}

#[test]
fn the_previous_profile_is_kept_and_both_are_private() {
    let scratch = Scratch::after("pmcprof run echo one; pmcprof run echo two");
    for (file, word) in [("pmcprof.out", "echo two"), ("pmcprof.out.old", "echo one")] {
        assert_contains(&scratch.sh(&format!("pmcprof report {file}")).stdout, word);
        assert_eq!(fs::metadata(scratch.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_file_that_is_no_profile_is_called_what_it_is() {
    let scratch = Scratch::after(
        r"printf 'PERFILE2\150\0\0\0' >a; printf 'gmon\1\0\0\0' >b; : >c; printf 'PMCPROF\n\2\0\0\0' >d; printf 'PMCPROF\n\1\0\0\0xx' >e
          pmcprof run -o good true",
    );
    for (arguments, words) in [
        ("a", "perf.data"),
        ("b", "gmon.out"),
        ("c", "not a pmcprof profile"),
        ("d", "newer pmcprof"),
        ("e", "damaged"),
        ("/bin/sh", "a program"),
        (".", "directory"),
        ("", "pmcprof run"),
        ("good --event nothing", "choose one of"),
    ] {
        for command in ["report", "flamegraph", "view"] {
            let finished = scratch.try_sh(&format!("pmcprof {command} {arguments}"));
            assert_eq!(
                (finished.code, finished.stderr.lines().count()),
                (Some(2), 1),
                "{arguments}: {}",
                finished.stderr
            );
            assert_contains(&finished.stderr, words);
        }
    }
    assert_contains(&scratch.try_sh("pmcprof report good -o good").stderr, "would be overwritten");
}
