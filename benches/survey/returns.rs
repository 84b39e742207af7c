//! Checks callers against what the program really does, with neither unwind data nor a disassembler.
//!
//! A running thread is stopped, and pmcprof gives its stack. Then the thread is single-stepped. Each time that it returns
//! from a frame that was there at the stop, the address that it returns to must be the next one in that stack.

use std::collections::HashMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use prost::Message;

use crate::support::Scratch;

const STOPS: usize = 40;
/// A program that seldom returns, as a matrix product does, is stopped more often, until this many are checked.
const FEWEST_CALLERS: usize = 20;
const MOST_STOPS: usize = 400;
const MOST_STEPS: usize = 20_000;
const SYSTEM_CALL: i64 = 0x050f;
const BREAKPOINT: i64 = 0xcc;
/// A file's addresses agree with a process's in the bits below this.
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Checked {
    pub callers: usize,
    /// A line for each stack that had a wrong one.
    pub invented: Vec<String>,
}

pub fn check(scratch: &Scratch, command: &str) -> Checked {
    let (mut checked, mut stops, mut random) = (Checked::default(), 0, fastrand::Rng::with_seed(1));
    let is_enough =
        |stops, checked: &Checked| stops >= if checked.callers < FEWEST_CALLERS { MOST_STOPS } else { STOPS };
    while !is_enough(stops, &checked) {
        let mut command = scratch.command(&format!("exec {command}"));
        let mut child = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh runs");
        let group = Pid::from_raw(child.id().cast_signed());
        // If it ends while it is traced, the tracer's own wait has reaped it.
        while matches!(child.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(random.u64(10..80)));
            if is_enough(stops, &checked) {
                let _ = killpg(group, Signal::SIGKILL);
            } else if let Some(tid) = random.choice(running_threads(group)) {
                let _ = killpg(group, Signal::SIGSTOP);
                stops += 1;
                check_stop(scratch, tid, &mut checked);
                let _ = killpg(group, Signal::SIGCONT);
            }
        }
    }
    checked
}

fn running_threads(process: Pid) -> Vec<Pid> {
    let mut running = Vec::new();
    for task in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
        let read = |name| fs::read_to_string(task.path().join(name)).unwrap_or_default();
        let id = |text: &str| text.parse().ok().map(Pid::from_raw);
        running.extend(id(&task.file_name().to_string_lossy()).filter(|_| read("stat").contains(") R ")));
        running.extend(read("children").split_whitespace().filter_map(id).flat_map(running_threads));
    }
    running
}

fn check_stop(scratch: &Scratch, tid: Pid, checked: &mut Checked) -> Option<()> {
    std::thread::sleep(Duration::from_millis(20));
    let record = format!(
        "$PMCPROF run --wall --via signal -t {tid} --duration 100ms -o stop.out && $PMCPROF report stop.out --format pprof -o - | gunzip"
    );
    let claimed = heaviest_stack(&scratch.command(&record).output().ok()?.stdout)?;
    ptrace::seize(tid, ptrace::Options::empty()).ok()?;
    let real = real_returns(tid, claimed.len());
    // A thread that is still running can't be let go.
    if ptrace::detach(tid, None).is_err() && ptrace::interrupt(tid).is_ok() {
        let _ = waitpid(tid, Some(WaitPidFlag::__WALL)).and_then(|_| ptrace::detach(tid, None));
    }
    // A location is the last byte of a call, except in a signal's trampoline.
    let fits = |(claimed, real): (&u64, &u64)| real.wrapping_sub(*claimed) % PAGE <= 1;
    checked.callers += claimed.len().min(real.len());
    if !claimed.iter().zip(&real).all(fits) {
        let stack = scratch.sh("$PMCPROF report stop.out --format folded --no-inline");
        checked.invented.push(format!("{stack}: claimed {claimed:x?}, and it returned to {real:x?}"));
    }
    Some(())
}

/// Where the thread returns to from its present frames, innermost first, for as long as that can be followed.
fn real_returns(tid: Pid, wanted: usize) -> Vec<u64> {
    let word = |address: u64| ptrace::read(tid, address as ptrace::AddressType).ok();
    let mut returns = Vec::new();
    // For each word, how much more often it has been pushed than popped.
    let mut pushes: HashMap<u64, i32> = HashMap::new();
    let mut follow = || {
        wait_for_stop(tid)?;
        // A thread that was stopped in a system call may wait for a stopped one.
        let mut old = ptrace::getregs(tid).ok().filter(|registers| registers.orig_rax.cast_signed() < 0)?;
        for _ in 0..MOST_STEPS {
            let (top, instruction) = (word(old.rsp)?.cast_unsigned(), word(old.rip)?);
            if returns.len() == wanted || instruction & 0xffff == SYSTEM_CALL {
                break;
            }
            ptrace::step(tid, None).ok()?;
            wait_for_stop(tid).filter(|&is_trap| is_trap)?;
            let mut new = ptrace::getregs(tid).ok()?;
            let pushed = word(new.rsp)?.cast_unsigned();
            if new.rsp == old.rsp - 8 && (1..16).contains(&pushed.wrapping_sub(old.rip)) && new.rip != pushed {
                new = run_to(tid, pushed, old.rsp)?;
            } else if new.rsp > old.rsp && new.rip == top {
                // The JVM's interpreter calls by a push and a jump, so this frame may be newer than the stop.
                if pushes.get(&top).is_some_and(|&count| count > 0) {
                    break;
                }
                returns.push(top);
            } else if new.rsp > old.rsp && new.rip.wrapping_sub(old.rip) > 15 {
                break;
            } else if new.rsp == old.rsp - 8 {
                *pushes.entry(pushed).or_default() += 1;
            } else if new.rsp == old.rsp + 8 {
                *pushes.entry(top).or_default() -= 1;
            }
            old = new;
        }
        Some(())
    };
    follow();
    returns
}

/// Runs a call to its end. The other threads are stopped, so they don't meet the breakpoint.
fn run_to(tid: Pid, address: u64, stack_pointer: u64) -> Option<libc::user_regs_struct> {
    let place = address as ptrace::AddressType;
    let original = ptrace::read(tid, place).ok()?;
    ptrace::write(tid, place, original & !0xff | BREAKPOINT).and_then(|()| ptrace::cont(tid, None)).ok()?;
    let is_trap = wait_for_stop(tid).or_else(|| ptrace::interrupt(tid).ok().and_then(|()| wait_for_stop(tid)))?;
    ptrace::write(tid, place, original).ok()?;
    let mut registers = ptrace::getregs(tid).ok().filter(|registers| is_trap && registers.rip == address + 1)?;
    registers.rip = address;
    ptrace::setregs(tid, registers).ok()?;
    // In a recursion, an inner call gets there first.
    (registers.rsp >= stack_pointer).then_some(registers)
}

/// Whether it was a step or a breakpoint that stopped it. `None` if it has ended, or takes long.
fn wait_for_stop(tid: Pid) -> Option<bool> {
    let (started, flags) = (Instant::now(), WaitPidFlag::__WALL | WaitPidFlag::WNOHANG);
    while started.elapsed() < Duration::from_millis(100) {
        match waitpid(tid, Some(flags)).ok()? {
            WaitStatus::StillAlive => std::thread::yield_now(),
            WaitStatus::Stopped(_, Signal::SIGTRAP) => return Some(true),
            // The program must still get its own signal.
            WaitStatus::Stopped(_, signal) => return kill(tid, signal).ok().map(|()| false),
            WaitStatus::PtraceEvent(..) => return Some(false),
            _ => return None,
        }
    }
    None
}

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
}

/// The callers, innermost first. Markers such as `[waiting]` have no address.
fn heaviest_stack(pprof: &[u8]) -> Option<Vec<u64>> {
    let Pprof { samples, locations } = Pprof::decode(pprof).ok()?;
    let addresses: HashMap<_, _> = locations.iter().map(|location| (location.id, location.address)).collect();
    let heaviest = samples.into_iter().max_by_key(|sample| sample.values.first().copied())?;
    Some(heaviest.locations.iter().map(|id| addresses[id]).filter(|&address| address != 0).skip(1).collect())
}
