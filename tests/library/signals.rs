//! Overflows by signal. Signal actions and descriptor numbers belong to the whole process, so each test runs in its own.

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
        libc::pthread_sigmask(if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, &set, std::ptr::null_mut());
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
