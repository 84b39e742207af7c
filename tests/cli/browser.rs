//! The HTML page in Chromium. The scripts in `tests/browser` fail on any console error or request.

use crate::harness::{FAULTS, ON_ONE_CPU, Scratch, assert_contains};

const BUILD: &str = "g++ -O2 -g -pthread $F/owners.cpp -o owners; gcc -O2 -g -pthread $F/tasks.c -o tasks";

fn run(scratch: &Scratch, script: &str, arguments: &[&str]) -> String {
    let arguments: Vec<_> = arguments.iter().map(|argument| format!("'{argument}'")).collect();
    scratch.sh(&format!("node $F/../browser/{script}.js {}", arguments.join(" "))).stdout
}

/// Each fragment also stands for the flags of the same names.
fn assert_same_figures(scratch: &Scratch, fragments: &[&str]) {
    scratch.sh("pmcprof report --format html -o page.html");
    run(scratch, "figures", &[&["pmcprof.out"], fragments].concat());
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn each_view_works_with_the_mouse_the_keyboard_and_a_finger() {
    let scratch = Scratch::after(BUILD);
    let events = "-e page-faults:u:period=100,cpu-clock:u";
    scratch.sh(&format!("{ON_ONE_CPU} pmcprof run {events} sh -c './owners spike; sleep 2; ./tasks threads'"));
    scratch.sh("pmcprof report --format html -o page.html");
    run(&scratch, "views", &[]);
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn it_has_the_command_lines_figures_under_every_filter() {
    let scratch = Scratch::after(BUILD);
    let script = "./owners recursion; ./owners spike; ./owners bodies; ./tasks threads; ./owners phases";
    scratch.sh(&format!("pmcprof run -e cpu-clock,page-faults:u:period=20 sh -c '{script}'"));
    let id = |by: &str| {
        let groups = scratch.json(&format!("pmcprof report --format json --by {by}"));
        groups["groups"][0]["key"].as_str().unwrap().split(['(', ')']).nth(1).unwrap().to_owned()
    };
    let (process, thread) = (format!("pid={}", id("process")), format!("tid={}&own=1", id("thread")));
    let faults = |rest: &str| format!("event=page-faults:u:period%3D20&{rest}");
    let of_faults = [
        "",
        "own=1",
        "no-inline=1&hide=fill",
        "collapse-recursion=1",
        "collapse-recursion=1&own=1&ignore=odd",
        "root=app::load()&hide=^app::(clear|number)",
        "root=app::odd(int)&collapse-recursion=1",
        "comm=tasks&focus=large&focus=small",
        "hide=.",
        "function=app::load()",
        "function=app::number(long)&no-inline=1",
        "function=app::clear(long)&own=1",
        "function=app::down(int)",
    ];
    let of_faults = of_faults.map(faults);
    let of_time = ["", "time=0.01s..0.7s", "time=300ms..&own=1&collapse-recursion=1", &process, &thread];
    assert_same_figures(&scratch, &of_faults.iter().map(String::as_str).chain(of_time).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn a_rust_function_is_shown_with_its_closures() {
    let scratch = Scratch::after(&format!("rustc --edition 2021 -O -g $F/bodies.rs; pmcprof run {FAULTS} ./bodies"));
    assert_same_figures(&scratch, &["", "own=1", "no-inline=1", "root=bodies::mark&own=1", "function=bodies::mark"]);
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn it_has_the_command_lines_waits_and_holders() {
    let scratch = Scratch::with("locks");
    scratch.build("waits", "");
    scratch.sh("pmcprof run --wall sh -c './locks mutex; ./waits kinds'");
    assert_same_figures(
        &scratch,
        &["", "own=1", "time=0.2s..0.9s&no-inline=1", "comm=locks&root=waiter", "focus=waiting"],
    );
    assert_contains(&run(&scratch, "text", &["page.html", "comm=locks&view=waits"]), "% held by ");

    scratch.sh("pmcprof run --wall ./waits pool");
    assert_same_figures(&scratch, &["idle=1"]);
    let text = run(&scratch, "text", &["page.html", "view=waits"]);
    assert!(text.contains("Idle, and left out: 200 threads") && !text.contains("s in 200 threads"), "{text}");
    let printed = scratch.sh("pmcprof report").stdout;
    let samples = printed.split(" samples of wall-clock").next().unwrap().rsplit(' ').next().unwrap();
    assert_contains(&text, &format!(" s in {samples} samples\n"));
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn it_has_the_command_lines_calls() {
    let scratch = Scratch::with("calls");
    scratch.sh("pmcprof run --calls leaf ./calls");
    assert_same_figures(&scratch, &["", "time=0s..60s"]);
    scratch.sh("pmcprof run --all-calls ./calls");
    assert_same_figures(&scratch, &["", "hide=often", "no-inline=1&own=1"]);
    let text = run(&scratch, "text", &["page.html", "function=leaf&pane=callers", "view=functions&time=0s..60s"]);
    assert!(text.contains("300\toften") && text.contains("Calls are left out"), "{text}");
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn a_comparison_has_the_verdicts_of_diff_and_no_source_of_the_wrong_side() {
    let scratch = Scratch::after("cp $F/changed.c $F/work.h .; gcc -O2 -g changed.c -o before");
    let record = |name: &str, runs: u32, command: &str| {
        scratch
            .sh(&format!("pmcprof run -e page-faults:u:period=10,cpu-clock:u -F 9973 -r {runs} -o {name} {command}"));
    };
    record("old", 4, "./before faults 100");
    record("single", 1, "./before faults 100");
    scratch.sh("sed -i '1i /* Every line has moved. */' changed.c; gcc -O1 -g changed.c -o after");
    record("new", 3, "--all-calls ./after faults 200");
    record("other", 1, "--all-calls ./after time 30");
    for (old, new) in [("single", "other"), ("other", "new"), ("old", "new")] {
        scratch.sh(&format!("pmcprof report --format html --base {old} {new} -o page.html"));
        let fragments = ["", "cost=total", "own=1&ignore=half", "event=cpu-clock:u", "event=cpu-clock:u&time=..10s"];
        run(&scratch, "figures", &[&[&*format!("{old} {new}")], &fragments[..]].concat());
    }
    let text = |fragment| run(&scratch, "text", &["page.html", fragment]);
    assert_contains(&text("own=1&cost=total"), "pmcprof diff --own --sort total old new");
    assert_contains(&text(""), "1 function got worse and 0 better");
    assert_contains(&text("function=quarter"), "WORK(percent)");
    let old = text("function=quarter&side=old");
    assert!(old.contains("differs between the profiles") && !old.contains("WORK"), "{old}");
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn names_paths_arguments_and_source_stay_text() {
    const MARKUP: &str = "</script><img src=x onerror=alert(1)><!--";
    let scratch = Scratch::new();
    let source = format!(
        "#include \"work.h\"\nFRAME void work(void) {{ TOUCH(2000); /* {MARKUP} */ }}\nint main() {{ work(); }}\n"
    );
    std::fs::write(scratch.path("<svg onload=alert(1)>.c"), source).unwrap();
    scratch.sh(&format!(
        "gcc -O2 -g -I$F *.c -o '<iframe>'; objcopy --strip-debug --redefine-sym 'work={MARKUP}' '<iframe>' renamed
         pmcprof run {FAULTS} sh -c '\"$1\"; ./renamed' '{MARKUP}' './<iframe>'
         pmcprof report --format html -o page.html"
    ));
    let link = MARKUP.replace('=', "%3D");
    let text = |fragment: &str| run(&scratch, "text", &["page.html", fragment]);
    let source = text("function=work&view=functions");
    [
        &format!("/* {MARKUP} */"),
        "<svg onload=alert(1)>.c",
        &format!("{MARKUP}\trenamed"),
        &format!("'{MARKUP}' './<iframe>'"),
    ]
    .into_iter()
    .for_each(|part| assert_contains(&source, part));
    assert_contains(
        &text(&format!("function={link}&focus={link}&search={link}&comm=renamed")),
        &format!("--focus '{MARKUP}'"),
    );
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn an_empty_or_cut_off_profile_says_so() {
    let scratch = Scratch::with("split");
    scratch.sh("pmcprof run -e page-faults:u -c 1000000 true; pmcprof report --format html -o empty.html");
    let text = run(&scratch, "text", &["empty.html", "", "view=functions&own=1&collapse-recursion=1"]);
    assert!(text.contains("This profile has no samples") && text.contains("too little to sample"), "{text}");

    scratch.sh(
        "pmcprof run ./split callers 2.5; head -c -10 pmcprof.out >cut; pmcprof report --format html cut -o cut.html",
    );
    let text = run(&scratch, "text", &["cut.html", ""]);
    assert!(text.contains("This profile is cut off") && text.contains("Your hottest functions"), "{text}");
}

#[test]
#[ignore = "needs Chromium, and the npm package playwright-core in $NODE_PATH"]
fn the_first_releases_profiles_have_the_same_figures_in_the_page() {
    for name in ["calls", "events", "kernel", "repeat", "wall"] {
        assert_same_figures(&Scratch::after(&format!("cp $F/v1/{name}.out pmcprof.out")), &["", "own=1"]);
    }
}
