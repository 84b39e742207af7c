//! `pmcprof top`.

use crate::attached::crowd;
use crate::harness::{Scratch, assert_contains, eventually};

#[test]
fn without_a_terminal_it_prints_tables_in_which_the_past_fades() {
    let scratch = Scratch::with("timed");
    let tables = scratch.sh("pmcprof top -I 1s -n 2 ./timed main-exits 4").stdout;
    let last = tables.trim_end().rsplit("\n\n").next().unwrap();
    let share: f64 =
        last.lines().find(|line| line.contains(" large ")).unwrap().split('%').next().unwrap().trim().parse().unwrap();
    assert!(tables.matches("samples of").count() >= 4, "{tables}");
    // Three quarters of all samples, and the latest ones.
    assert!(share > 80.0, "{tables}");
}

#[test]
#[ignore = "needs tmux"]
fn keys_a_resize_and_the_terminal_afterwards() {
    let scratch = Scratch::with("crowd");
    let (crowd, _) = crowd(&scratch, 0);
    let tmux = |command: &str| scratch.sh(&format!("tmux -S socket {command}")).stdout;
    let press = |keys: &str, expected: &str| {
        tmux(&format!("send-keys {keys}"));
        eventually(expected, || tmux("capture-pane -p").contains(expected));
        tmux("capture-pane -p")
    };
    tmux(&format!(
        "new-session -d -x 100 -y 20 'stty -g >before; pmcprof top -e cpu-clock,faults -p {}; stty -g >after'",
        crowd.pid()
    ));
    press("Up", "hot");
    assert_contains(&press("Enter", "callers and callees of hot"), "caller  busy");
    press("Left s", "sorted by total");
    assert!(!press("/ B u s Enter", "filter: Bus").contains("hot"));
    tmux("resize-window -x 8 -y 2");
    tmux("resize-window -x 120 -y 30");
    press("p", "paused");
    press("e", "of faults");
    press("w", "saved pmcprof.out");
    assert!(scratch.recorded().share("busy;hot") > 0.9);
    tmux("send-keys q");
    eventually("the end", || !scratch.read("after").is_empty());
    assert_eq!(scratch.read("after"), scratch.read("before"));
}
