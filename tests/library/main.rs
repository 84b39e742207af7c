//! The library, as a program that measures itself uses it.

mod guest;
#[cfg(not(target_arch = "powerpc64"))]
mod pmu;
mod signals;

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;

use nix::poll::{PollFd, PollFlags, poll};
use pmcprof::{Counters, Error, EventError, Mode, Overflow};

/// Takes exactly one page fault for each page.
#[inline(never)]
fn touch(pages: usize) {
    // SAFETY: the writes stay inside a fresh mapping.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let memory = libc::mmap(
            std::ptr::null_mut(),
            pages * size,
            libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        libc::madvise(memory, pages * size, libc::MADV_NOHUGEPAGE);
        for page in 0..pages {
            memory.cast::<u8>().add(page * size).write_volatile(1);
        }
        libc::munmap(memory, pages * size);
    }
}

/// A first run of any code faults its own pages in.
#[track_caller]
fn assert_faults(counted: Option<u64>, expected: u64) {
    assert!(
        counted.is_some_and(|counted| (expected..expected + 40).contains(&counted)),
        "{counted:?} is not {expected}"
    );
}

const TIME_LIMIT_SECONDS: u32 = 120;

/// Runs `test` in a new copy of this program, where no other test runs beside it. `name` is the caller's.
#[track_caller]
fn in_own_process(name: &str, test: fn()) {
    if std::env::var_os("IN_OWN_PROCESS").is_some() {
        // SAFETY: the argument is an integer.
        unsafe { libc::alarm(TIME_LIMIT_SECONDS) };
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", name]).env("IN_OWN_PROCESS", "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains(" 1 passed"), "{}\n{text}", output.status);
}

fn is_in_touch(address: u64) -> bool {
    let pointer = touch as *const ();
    // SAFETY: in ELFv1, a function pointer leads to a descriptor, which begins with the code's address.
    let code = if cfg!(target_abi = "elfv1") { unsafe { *pointer.cast::<u64>() } } else { pointer as u64 };
    address.wrapping_sub(code) < 2048
}

#[test]
fn measure_counts_its_closure_alone() {
    let mut counters = Counters::open(["page-faults", "task-clock"]).unwrap();
    for pages in [1000, 300] {
        touch(500);
        let (result, counts) = counters.measure(|| (touch(pages), 7).1).unwrap();
        assert_faults(counts.get("Page_Faults"), pages as u64);
        assert!(result == 7 && counts.get("task-clock") > Some(0) && counts.get("cycles").is_none());
    }
    assert_faults(counters.detach().unwrap().get("page-faults"), 1300);
}

#[test]
fn one_counter_or_its_group_is_started_stopped_and_reset() {
    let counters = Counters::open(["{page-faults:u,minor-faults:u}", "faults:u"]).unwrap();
    let expect = |expected: [u64; 3]| {
        touch(100);
        counters
            .counters()
            .iter()
            .zip(expected)
            .for_each(|(counter, expected)| assert_faults(counter.raw().ok(), expected));
    };
    let leader = counters.counter("page-faults").unwrap();
    expect([0, 0, 0]);
    counters.enable_group("minor-faults").unwrap();
    expect([100, 100, 0]);
    leader.disable().unwrap();
    expect([100, 200, 0]);
    counters.disable_group("page-faults").unwrap();
    leader.enable().unwrap();
    expect([200, 200, 0]);
    counters.enable().unwrap();
    leader.reset().unwrap();
    expect([100, 300, 100]);
    counters.reset_group("page-faults").unwrap();
    expect([100, 100, 200]);
    assert!(matches!(counters.enable_group("cycles"), Err(Error::Invalid(_))));
}

#[test]
fn sets_are_independent() {
    let (mut outer, mut inner) = (Counters::open(["page-faults"]).unwrap(), Counters::open(["page-faults"]).unwrap());
    let ((_, inside), outside) = outer.measure(|| (touch(200), inner.measure(|| touch(100)).unwrap()).1).unwrap();
    assert_faults(inside.get("page-faults"), 100);
    assert_faults(outside.get("page-faults"), 300);
}

#[test]
fn another_thread_and_inherited_ones() {
    let ((id_sender, id), (go, wait)) = (mpsc::channel(), mpsc::channel());
    let worker = std::thread::spawn(move || {
        id_sender.send(nix::unistd::gettid().as_raw() as u32).unwrap();
        wait.recv().unwrap();
        touch(500);
        std::thread::spawn(|| touch(1000)).join().unwrap();
    });
    let builder = Counters::builder(["page-faults"]).thread(id.recv().unwrap()).mode(Mode::User);
    let (alone, family) = (builder.open().unwrap(), builder.inherit(true).open().unwrap());
    alone.enable().and(family.enable()).unwrap();
    go.send(()).unwrap();
    worker.join().unwrap();
    assert_faults(alone.read().unwrap().get("page-faults"), 500);
    assert_faults(family.read().unwrap().get("page-faults"), 1500);
    family.reset().unwrap();
    assert_eq!(family.read().unwrap().get("page-faults"), Some(0));
}

#[test]
fn a_process_has_its_old_and_new_threads() {
    in_own_process("a_process_has_its_old_and_new_threads", || {
        let (go, wait) = mpsc::channel();
        let old = std::thread::spawn(move || wait.recv().map(|()| touch(20_000)));
        let counters = Counters::builder(["page-faults"]).process(std::process::id()).open().unwrap();
        counters.enable().unwrap();
        go.send(()).unwrap();
        old.join().unwrap().unwrap();
        std::thread::spawn(|| touch(20_000)).join().unwrap();
        // Starting and ending threads adds a few.
        assert!((40_000..40_200).contains(&counters.read().unwrap().get("page-faults").unwrap()));
    });
}

#[test]
fn poll_wakes_on_overflow() {
    let mut counters = Counters::open(["task-clock", "page-faults:u:period=200"]).unwrap();
    let is_ready = |counters: &Counters| {
        poll(&mut [PollFd::new(counters.counters()[1].as_fd(), PollFlags::POLLIN)], 200_u8).unwrap() == 1
    };
    counters.measure(|| touch(100)).unwrap();
    assert!(!is_ready(&counters));
    counters.measure(|| touch(600)).unwrap();
    assert!(is_ready(&counters));
    let overflows = counters.counters()[1].overflows();
    assert_eq!(overflows.len(), 3);
    assert!(overflows.iter().all(|overflow| overflow.counter == 1 && is_in_touch(overflow.address)), "{overflows:x?}");
}

#[test]
fn two_counters_each_deliver_exactly_their_own_signals() {
    static SIGNALS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    static IN_TOUCH: AtomicU64 = AtomicU64::new(0);
    fn note(overflow: Overflow) {
        SIGNALS[overflow.counter].fetch_add(1, Relaxed);
        IN_TOUCH.fetch_add(is_in_touch(overflow.address).into(), Relaxed);
    }
    let builder = Counters::builder(["page-faults:u:period=100", "page-faults:u:period=250"]);
    // SAFETY: `note` uses nothing but atomics.
    let mut counters = unsafe { builder.on_overflow(libc::SIGRTMIN(), note) }.open().unwrap();
    counters.measure(|| touch(5020)).unwrap();
    assert_eq!([&SIGNALS[0], &SIGNALS[1], &IN_TOUCH].map(|count| count.load(Relaxed)), [50, 20, 70]);
}

#[test]
fn errors_have_types() {
    let error = |builder: pmcprof::Builder| builder.open().unwrap_err();
    let typo = error(Counters::builder(["page-fualts"]));
    assert!(
        matches!(&typo, Error::Event(EventError::Unknown { nearest, .. } | EventError::NeedsLibpfm { nearest, .. }) if nearest[0] == "page-faults")
    );
    assert!(matches!(error(Counters::builder(["software/config=999/"])), Error::NotSupported { .. }));
    assert!(matches!(error(Counters::builder(["faults"]).process(0x7fff_fff0)), Error::NoSuchTarget(_)));
    assert!(matches!(error(Counters::builder(["faults"]).thread(0x7fff_fff0)), Error::NoSuchTarget(_)));
    assert!(matches!(error(Counters::builder(["faults"]).cpu(60_000)), Error::NoSuchTarget(_)));
    assert!(matches!(error(Counters::builder(["faults:period=9"]).inherit(true)), Error::Invalid(_)));
    // SAFETY: the handler does nothing.
    let taken_by_the_runtime = unsafe { Counters::builder(["faults:period=9"]).on_overflow(libc::SIGSEGV, |_| {}) };
    assert!(matches!(error(taken_by_the_runtime), Error::Invalid(_)));
}
