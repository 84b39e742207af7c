//! A traced target notices nothing.

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::harness::{Scratch, assert_contains, eventually, is_guest};
use crate::ways::{SIGNAL, TIMER, TRACED_WALL, WALL, with};

fn assert_undisturbed(mode: &str) {
    let scratch = with("unnoticed");
    for run in [SIGNAL, TIMER, TRACED_WALL] {
        assert!(scratch.record_with(&format!("{run} -F 4000 ./unnoticed {mode}")).figure("samples") > 0);
    }
    // The rest is the same on every CPU, and takes an emulated one minutes.
    if is_guest() {
        return;
    }
    // Under a deep stack, and as root, the thread is also stopped on its way out of the kernel.
    assert_contains(&Scratch::with("unnoticed").record(&format!("-F 4000 ./unnoticed {mode} deep")).summary, "traced");
}

/// An emulated CPU takes longer than the period to stop several threads.
fn crowded_rate() -> u32 {
    if is_guest() { 100 } else { 4000 }
}

/// The table of calls is in `early.c`.
fn assert_no_call_ends_early(run: &str, stack: &str) {
    let scratch = with("early");
    for mode in ["plain", "masked", "signalled", "filtered"].into_iter().skip(if is_guest() { 3 } else { 0 }) {
        assert!(scratch.record_with(&format!("{run} ./early {mode} {stack}")).figure("samples") > 0);
    }
}

#[test]
fn no_call_ends_early_by_ring() {
    assert_no_call_ends_early("pmcprof run --via mmap", "");
}

#[test]
fn no_call_ends_early_below_a_deep_stack() {
    assert_no_call_ends_early("pmcprof run", "deep");
}

#[test]
fn no_call_ends_early_by_signal() {
    assert_no_call_ends_early(SIGNAL, "");
}

#[test]
fn no_call_ends_early_by_timer() {
    assert_no_call_ends_early(TIMER, "");
}

#[test]
fn no_call_ends_early_in_elapsed_time() {
    assert_no_call_ends_early(TRACED_WALL, "");
}

#[test]
fn no_call_ends_early_when_a_wait_is_stopped_for_its_registers() {
    let scratch = Scratch::built("early", "-fno-omit-frame-pointer").unprivileged();
    for mode in ["plain", "masked", "signalled", "filtered"] {
        assert!(scratch.record_with(&format!("{WALL} ./early {mode}")).figure("samples") > 0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn calls_are_followed_in_a_sandbox_with_an_older_ptrace() {
    with("unnoticed").sh("./forbid sandbox pmcprof run ./unnoticed transfers");
}

#[test]
fn no_wait_fails_in_a_thread_with_too_many_calls_to_follow() {
    assert_undisturbed("many-calls");
}

#[test]
fn a_transfer_that_takes_the_tracer_by_surprise_is_finished() {
    with("unnoticed").sh(&format!("{TIMER} ./unnoticed many-calls-then-transfers"));
}

#[test]
fn a_datagram_that_is_short_by_nature_is_not_joined_to_the_next() {
    with("unnoticed").sh(&format!("{TIMER} -F 10000 ./unnoticed datagrams"));
}

#[test]
fn a_sigcont_cuts_no_transfer_short() {
    assert_undisturbed("continued");
}

#[test]
fn no_exit_code_makes_a_sigchld_look_like_an_overflow() {
    assert_undisturbed("exit-codes");
}

#[test]
fn a_signal_that_it_handles_never_merges_with_ours() {
    let scratch = with("unnoticed");
    for run in [SIGNAL, TIMER] {
        scratch.sh(&format!("{run} -F 4000 ./unnoticed handshakes"));
    }
}

#[test]
fn a_signal_before_its_exec_does_not_hang_the_start() {
    let scratch = with("unnoticed");
    // Folders that don't exist lengthen the time before the exec.
    let setup = "./unnoticed resizing & trap \"kill $!\" EXIT; PATH=$(seq -s: 2000):$PATH";
    for run in [SIGNAL, TIMER, TRACED_WALL] {
        scratch.sh(&format!("{setup}; for round in 1 2 3; do {run} true; done"));
    }
}

#[test]
fn a_call_that_outlives_the_recording_is_whole_and_on_time() {
    let scratch = with("unnoticed");
    for (run, call) in [(TRACED_WALL, "wait"), (SIGNAL, "wait"), (TIMER, "write")] {
        scratch.sh(&format!("{run} --duration 1300ms ./unnoticed outliving-{call}"));
    }
}

#[test]
fn a_deep_thread_is_let_go_when_its_own_signals_make_tracing_costly() {
    let recorded = Scratch::with("unnoticed").record("./unnoticed many-signals deep");
    assert_contains(&recorded.summary, "would slow it too much");
    // Samples in the return from a handler have callers too.
    assert!(!recorded.summary.contains("no unwind data"), "{}", recorded.summary);
}

#[test]
fn the_log_shows_stops_and_decisions() {
    let log = with("unnoticed").sh(&format!("PMCPROF_LOG=debug {TRACED_WALL} sleep 0.01")).stderr;
    assert!(log.lines().any(|line| line.contains("Stopped(CallEntry(") && line.contains("=> [Resume")), "{log}");
}

#[test]
fn no_wait_fails_or_ends_early() {
    assert_undisturbed("waits");
}

#[test]
fn a_wait_is_not_shortened_by_the_one_before_it() {
    for run in [TIMER, TRACED_WALL] {
        with("unnoticed").sh(&format!("{run} -F 10000 ./unnoticed event-loop"));
    }
}

#[test]
fn nor_is_one_that_an_ignored_signal_breaks_as_it_is_entered() {
    let scratch = with("unnoticed");
    for (run, mode) in [(TIMER, "racing"), (TIMER, "racing-quietly"), (SIGNAL, "racing")] {
        scratch.sh(&format!("{run} ./unnoticed {mode}"));
    }
}

#[test]
fn signals_that_it_ignores_break_no_wait() {
    assert_undisturbed("ignored-signals");
}

#[test]
fn ignored_signals_that_another_thread_takes_neither_break_a_wait_nor_put_off_its_end() {
    let scratch = with("unnoticed");
    for run in [SIGNAL, TIMER, TRACED_WALL] {
        scratch.sh(&format!("{run} ./unnoticed late-signals"));
        scratch.sh(&format!("{run} -F {} ./unnoticed busy-siblings", crowded_rate()));
    }
}

#[test]
fn tracing_a_deep_thread_breaks_no_wait_of_another() {
    let summary = Scratch::with("unnoticed").record("./unnoticed sibling deep").summary;
    assert_contains(&summary, "that could break another thread's wait");
}

#[test]
fn a_signal_to_the_process_goes_to_the_first_thread_and_names_its_sender() {
    let scratch = with("unnoticed");
    for run in [SIGNAL, TIMER, TRACED_WALL] {
        scratch.sh(&format!("{run} -F {} ./unnoticed woken", crowded_rate()));
    }
}

#[test]
fn no_call_is_restarted_twice_when_one_stop_follows_another() {
    assert_undisturbed("flood");
}

#[test]
fn a_thread_that_must_queue_for_its_cpu_gets_on() {
    let scratch = with("unnoticed");
    for run in [TIMER, TRACED_WALL] {
        scratch.sh(&format!("{run} -F 4000 ./unnoticed queueing"));
    }
}

#[test]
fn no_large_read_or_write_is_cut_short() {
    assert_undisturbed("transfers");
}

#[test]
fn a_slow_fork_finishes() {
    assert_undisturbed("forks");
}

#[test]
fn its_own_signals_arrive_as_sent() {
    assert_undisturbed("signals");
}

fn state(pid: &str) -> char {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().rsplit(") ").next().unwrap().chars().next().unwrap()
}

#[test]
fn ctrl_z_and_fg() {
    let scratch = with("unnoticed");
    for run in [SIGNAL, TIMER, TRACED_WALL, "pmcprof run"] {
        let mut running = scratch.start(&format!("{run} ./unnoticed busy"));
        let target = running.line();
        for _ in 0..3 {
            killpg(running.pid(), Signal::SIGTSTP).unwrap();
            let stopped = Ok(WaitStatus::Stopped(running.pid(), Signal::SIGTSTP));
            eventually("its own stop", || {
                waitpid(running.pid(), Some(WaitPidFlag::WUNTRACED | WaitPidFlag::WNOHANG)) == stopped
            });
            eventually("the target's stop", || "Tt".contains(state(&target)));
            killpg(running.pid(), Signal::SIGCONT).unwrap();
            running.phase("awake");
        }
        assert_eq!(running.finish(), Some(0));
    }
}

#[test]
fn it_runs_on_when_pmcprof_is_killed_or_stops_recording() {
    let scratch = with("unnoticed");
    for run in [SIGNAL, TIMER] {
        for round in 0..20 {
            let mut running = scratch.start(&format!("{run} -F 10000 ./unnoticed busy"));
            running.line();
            if round == 0 {
                eventually("names on disk", || scratch.recorded().weight("main") > 0);
            }
            std::thread::sleep(std::time::Duration::from_micros(777 * round));
            running.signal(Signal::SIGKILL);
            assert_eq!(running.wait(), None);
            running.phase("alive");
        }
        let mut running = scratch.start(&format!("{run} --duration 200ms ./unnoticed busy"));
        let target = running.line();
        scratch.await_stderr("the recording is over");
        assert!(std::fs::read_to_string(format!("/proc/{target}/status")).unwrap().contains("TracerPid:\t0\n"));
        running.phase("alive");
        assert_eq!(running.finish(), Some(0));
    }
}
