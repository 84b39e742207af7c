//! The library, as a program that measures itself uses it.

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

/// Signal actions and descriptor numbers belong to the whole process, so each test runs in its own.
mod signals {
    use std::os::fd::AsRawFd;

    use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
    use nix::sys::wait::{WaitStatus, waitpid};
    use nix::unistd::{ForkResult, Pid, fork, gettid};

    use super::*;

    static DELIVERED: AtomicU64 = AtomicU64::new(0);
    static SEEN_BY_PROGRAM: AtomicU64 = AtomicU64::new(0);

    fn count(_: Overflow) {
        DELIVERED.fetch_add(1, Relaxed);
    }

    extern "C" fn programs_handler(_: i32) {
        SEEN_BY_PROGRAM.fetch_add(1, Relaxed);
    }

    fn builder(signal: i32, handler: fn(Overflow)) -> pmcprof::Builder {
        // SAFETY: the handlers in this module use nothing but atomics.
        unsafe { Counters::builder(["minor-faults:u:period=100"]).on_overflow(signal, handler) }
    }

    fn started(builder: &pmcprof::Builder) -> Counters {
        let counters = builder.open().unwrap();
        counters.enable().unwrap();
        counters
    }

    fn set_blocked(signal: i32, is_blocked: bool) {
        // SAFETY: the set is a local.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, signal);
            libc::pthread_sigmask(
                if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK },
                &set,
                std::ptr::null_mut(),
            );
        }
    }

    fn action(signal: i32) -> libc::sigaction {
        // SAFETY: the call only fills a local in.
        unsafe {
            let mut action = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action
        }
    }

    fn set_action(signal: Signal, handler: SigHandler) {
        // SAFETY: the handlers in this module use nothing but atomics.
        unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::empty(), SigSet::empty())) }.unwrap();
    }

    /// Another thread, which runs one job at a time.
    struct Worker {
        tid: u32,
        jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
        done: mpsc::Receiver<u32>,
    }

    impl Worker {
        fn start() -> Self {
            let ((jobs, incoming), (report, done)) = (mpsc::channel::<Box<dyn FnOnce() + Send>>(), mpsc::channel());
            std::thread::spawn(move || {
                while report.send(gettid().as_raw() as u32).is_ok()
                    && let Ok(job) = incoming.recv()
                {
                    job();
                }
            });
            Self { tid: done.recv().unwrap(), jobs, done }
        }

        fn run(&self, job: impl FnOnce() + Send + 'static) {
            self.jobs.send(Box::new(job)).unwrap();
            self.done.recv().unwrap();
        }
    }

    fn in_child(work: impl FnOnce()) -> Pid {
        // SAFETY: glibc's allocator works in a child, and the child exits without returning to the test runner.
        unsafe {
            match fork().unwrap() {
                ForkResult::Parent { child } => child,
                ForkResult::Child => {
                    libc::alarm(TIME_LIMIT_SECONDS);
                    libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into())
                }
            }
        }
    }

    #[track_caller]
    fn assert_succeeds(child: Pid) {
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    }

    #[test]
    fn queued_overflows_of_a_dropped_counter_reach_no_other_and_cost_none() {
        in_own_process("signals::queued_overflows_of_a_dropped_counter_reach_no_other_and_cost_none", || {
            static OF_SURVIVOR: AtomicU64 = AtomicU64::new(0);
            let (signal, worker) = (libc::SIGRTMIN(), Worker::start());
            for tid in [gettid().as_raw() as u32, worker.tid] {
                let on_thread = |job: fn()| if tid == worker.tid { worker.run(job) } else { job() };
                let number = |counters: &Counters| counters.counters()[0].as_fd().as_raw_fd();
                on_thread(|| set_blocked(libc::SIGRTMIN(), true));
                let survivor = started(&builder(signal, |_| _ = OF_SURVIVOR.fetch_add(1, Relaxed)).thread(tid));
                let old = started(&builder(signal, count).thread(tid));
                let old_number = number(&old);
                on_thread(|| touch(500));
                survivor.disable().unwrap();
                drop(old);
                let new = started(&builder(signal, count).thread(tid));
                assert_eq!(number(&new), old_number);
                on_thread(|| touch(200));
                on_thread(|| set_blocked(libc::SIGRTMIN(), false));
                assert_eq!([&DELIVERED, &OF_SURVIVOR].map(|count| count.swap(0, Relaxed)), [2, 5]);
            }
        });
    }

    #[test]
    fn many_cycles_under_a_blocked_signal_misdeliver_and_leak_nothing() {
        in_own_process("signals::many_cycles_under_a_blocked_signal_misdeliver_and_leak_nothing", || {
            let (signal, worker) = (libc::SIGRTMIN(), Worker::start());
            let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
            let _keeps_the_signal = builder(signal, count).open().unwrap();
            let (before, builder) = (descriptors(), builder(signal, count).thread(worker.tid));
            for (limit, cycles) in [(1024, 600), (32, 100)] {
                // SAFETY: the call only reads its argument.
                let status =
                    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
                assert_eq!(status, 0);
                worker.run(move || set_blocked(signal, true));
                for _ in 0..cycles {
                    let _counters = started(&builder);
                    worker.run(|| touch(100));
                }
                assert_eq!(descriptors(), before);
                let _last = started(&builder);
                worker.run(move || (touch(300), set_blocked(signal, false)).1);
                assert_eq!(DELIVERED.swap(0, Relaxed), 3);
            }
        });
    }

    #[test]
    fn the_last_counter_gives_the_signal_back_with_nothing_queued() {
        in_own_process("signals::the_last_counter_gives_the_signal_back_with_nothing_queued", || {
            let worker = Worker::start();
            set_action(Signal::SIGUSR2, SigHandler::SigIgn);
            for signal in [libc::SIGRTMIN(), libc::SIGTERM, libc::SIGUSR2] {
                let (before, builder) = (action(signal).sa_sigaction, builder(signal, count).thread(worker.tid));
                worker.run(move || set_blocked(signal, true));
                let (first, second) = (started(&builder), started(&builder));
                worker.run(|| touch(300));
                drop(first);
                assert!(action(signal).sa_sigaction != before && action(signal).sa_flags & libc::SA_ONSTACK != 0);
                drop(second);
                assert_eq!(action(signal).sa_sigaction, before);
                // A queued signal with its default action would end the process here.
                worker.run(move || set_blocked(signal, false));
            }
        });
    }

    #[test]
    fn the_programs_own_handler_stays_and_gets_no_old_overflow() {
        in_own_process("signals::the_programs_own_handler_stays_and_gets_no_old_overflow", || {
            let (signal, own) = (Signal::SIGUSR1, SigHandler::Handler(programs_handler));
            let builder = builder(signal as i32, count);
            set_blocked(signal as i32, true);
            builder.open().unwrap().measure(|| touch(300)).unwrap();
            set_action(signal, own);
            set_blocked(signal as i32, false);
            assert_eq!(SEEN_BY_PROGRAM.load(Relaxed), 0);
            assert!(matches!(builder.open(), Err(Error::Invalid(_))));

            set_action(signal, SigHandler::SigDfl);
            let counters = builder.open().unwrap();
            set_action(signal, own);
            drop(counters);
            nix::sys::signal::raise(signal).unwrap();
            assert_eq!(SEEN_BY_PROGRAM.load(Relaxed), 1);
        });
    }

    #[test]
    fn unusable_signals_are_refused_with_a_remedy() {
        use libc::{SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
        for signal in [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS, SIGCHLD, SIGKILL, SIGSTOP, 0, -1, 32, 1000] {
            let before = action(signal).sa_sigaction;
            let error = builder(signal, count).open().unwrap_err();
            assert!(matches!(&error, Error::Invalid(text) if text.contains("SIGRTMIN")), "{signal}: {error}");
            assert_eq!(action(signal).sa_sigaction, before);
        }
    }

    #[test]
    fn a_fork_neither_stops_nor_prolongs_the_parents_signals() {
        in_own_process("signals::a_fork_neither_stops_nor_prolongs_the_parents_signals", || {
            let builder = builder(libc::SIGRTMIN(), count);
            let mut counters = Some(builder.open().unwrap());
            assert_succeeds(in_child(|| {
                counters = None;
                builder.open().unwrap().measure(|| touch(200)).unwrap();
                assert_eq!(DELIVERED.load(Relaxed), 2);
            }));
            let mut counters = counters.unwrap();
            counters.measure(|| touch(300)).unwrap();
            assert_eq!(DELIVERED.load(Relaxed), 3);

            // This child keeps the kernel's counter running after the signal has its default action back.
            let child = in_child(nix::unistd::pause);
            counters.enable().unwrap();
            drop(counters);
            touch(300);
            nix::sys::signal::kill(child, Signal::SIGKILL).unwrap();
            waitpid(child, None).unwrap();
        });
    }

    #[test]
    fn a_child_can_open_counters_whatever_other_threads_were_doing() {
        in_own_process("signals::a_child_can_open_counters_whatever_other_threads_were_doing", || {
            let cycle = || drop(started(&builder(libc::SIGRTMIN(), count)));
            cycle();
            std::thread::spawn(move || std::iter::repeat_with(cycle).count());
            (0..50).for_each(|_| assert_succeeds(in_child(cycle)));
        });
    }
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

#[cfg(not(target_arch = "powerpc64"))]
mod pmu {
    use super::*;

    /// Two instructions for each step.
    fn spin(steps: u64) {
        // SAFETY: each loop only counts its own register down.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) steps => _);
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) steps => _);
        }
    }

    /// An interrupt can add an instruction to a real CPU's count.
    const NOISE: u64 = 20;

    #[test]
    #[ignore = "needs a PMU"]
    fn a_loop_is_exact_to_within_a_fixed_offset() {
        let mut counters = Counters::open(["instructions:u"]).unwrap();
        let mut offset = |steps| counters.measure(|| spin(steps)).unwrap().1.get("instructions").unwrap() - 2 * steps;
        let offsets = [1, 1, 1000, 100_000, 3_000_000].map(&mut offset);
        println!("offsets: {offsets:?}");
        assert!(
            offsets[1] < 2000 && offsets[1..].iter().all(|offset| offset.abs_diff(offsets[1]) <= NOISE),
            "{offsets:?}"
        );
    }

    #[test]
    #[ignore = "needs a PMU"]
    fn the_members_of_a_group_see_the_same_instructions() {
        let mut counters = Counters::open(["{instructions:u,instructions:u,instructions:u}"]).unwrap();
        let values: Vec<_> =
            counters.measure(|| spin(100_000)).unwrap().1.iter().map(|count| count.value().unwrap()).collect();
        assert!(values[0] > 200_000 && values.iter().all(|value| *value == values[0]), "{values:?}");
        let crowd = format!("{{{}}}", ["instructions:u"; 24].join(","));
        assert!(matches!(Counters::open([crowd]), Err(Error::GroupTooLarge { fitted: 2.., .. })));
    }

    #[test]
    #[ignore = "needs a PMU"]
    fn a_thread_reads_its_counter_past_32_bits_without_a_system_call() {
        let reads = || {
            std::fs::read_to_string("/proc/thread-self/io")
                .unwrap()
                .lines()
                .find_map(|line| line.strip_prefix("syscr: ")?.parse::<u64>().ok())
                .unwrap()
        };
        let counters = Counters::open(["instructions:u"]).unwrap();
        let counter = &counters.counters()[0];
        counter.enable().unwrap();
        let (reads_before, before) = (reads(), counter.raw().unwrap());
        for _ in 0..100 {
            spin(22_000_000);
            assert!(counter.raw().unwrap() < counter.value().unwrap().unwrap());
        }
        let (after, reads_after) = (counter.raw().unwrap(), reads());
        assert!((4_400_000_000..4_400_200_000).contains(&(after - before)), "{before} to {after}");
        // On arm64 that takes a switch, which came with Linux 5.17.
        let switch = std::fs::read_to_string("/proc/sys/kernel/perf_user_access");
        let is_allowed = !cfg!(target_arch = "aarch64") || switch.is_ok_and(|switch| switch.trim() == "1");
        assert_eq!(reads_after - reads_before < 20, is_allowed, "{} system calls", reads_after - reads_before);
        assert!((after..after + 100_000).contains(&counter.read().unwrap().raw()));
    }
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs a guest, since it counts a whole CPU"]
    fn a_cpu_counts_whatever_runs_on_it() {
        assert!(std::env::var_os("PREBUILT_FIXTURES").is_some(), "run this through tests/guest/run");
        nix::sched::sched_setaffinity(nix::unistd::Pid::from_raw(0), &{
            let mut first = nix::sched::CpuSet::new();
            first.set(0).unwrap();
            first
        })
        .unwrap();
        let mut counters = Counters::builder(["page-faults"]).cpu(0).mode(Mode::Both).open().unwrap();
        let (_, counts) = counters.measure(|| std::thread::spawn(|| touch(2000)).join().unwrap()).unwrap();
        assert_faults(counts.get("page-faults"), 2000);
    }
}
