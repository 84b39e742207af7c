//! A model of the kernel's signals, system calls and ptrace, for one process. It panics when the program
//! would notice its tracer.
//!
//! It follows `kernel/signal.c` and `kernel/ptrace.c` in what matters here: a request to stop sets the same
//! flag as a signal, and only a return to user code clears it; a traced thread is sent even the signals that
//! it ignores; and a thread that leaves a stop takes any signal that is pending for its process.

mod requests;

use std::collections::{BTreeSet, VecDeque};

use super::*;
use crate::host::{RunState, Usage};

pub const PID: u32 = 1;
pub const TIMEOUT_NS: u64 = 8_000_000;
const UNFOLLOWED_CALL: &str = "an unfollowed call";
const OVERFLOW_FD: i32 = 9;
const VETO_ARGUMENT: usize = 1;
/// Those of every call. For a transfer, they are a descriptor, an address and a length.
const ARGUMENTS: [u64; 6] = [3, 1000, LENGTH, 0, 0, 0];
const LENGTH: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Compute,
    Call(Kind),
    SetMask(u64),
    Catch(i32),
    Exec,
}

/// Where a thread goes on when it next runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    User,
    Entry,
    Executing,
    Exit,
    /// On its way back to user code, where it takes signals.
    Returning,
    JobStopped,
    Gone,
}

/// A call that the program has begun and whose result it hasn't seen.
#[derive(Clone, Copy, Debug)]
struct Pending {
    op: Op,
    begun: u64,
    last_entered: u64,
    outcome: Outcome,
    result: i64,
    /// How many bytes a transfer has moved.
    moved: u64,
    /// The thread is set to enter it again.
    is_rewound: bool,
    was_vetoed: bool,
    /// A signal for a handler was pending when it was broken.
    is_owed_failure: bool,
    has_timed_out: bool,
    was_followed: bool,
    /// Something has happened that breaks it without a tracer too.
    is_excused: bool,
}

#[derive(Clone, Copy, Debug)]
struct Signal {
    info: SignalInfo,
    is_ours: bool,
}

pub struct Thread {
    tid: u32,
    script: VecDeque<Op>,
    place: Place,
    call: Option<Pending>,
    arguments: [u64; 6],
    mask: u64,
    /// The mask as the program has set it.
    own_mask: u64,
    signals: Vec<Signal>,
    /// `TIF_SIGPENDING`.
    has_flag: bool,
    /// Another thread has taken the signal that set the flag, so no stop shows its cause.
    is_woken_in_vain: bool,
    is_traced: bool,
    stops_at_calls: bool,
    is_asked_to_stop: bool,
    stop: Option<Stop>,
    /// The signal that it has stopped for.
    taken: Option<Signal>,
    arming: Option<Arming>,
    has_run: bool,
    cpu_ns: u64,
}

pub struct Kernel {
    pub now: u64,
    pub threads: Vec<Thread>,
    policy: Policy,
    caught: u64,
    shared: Vec<Signal>,
    /// The tracer has run out of patience, and has said that it cuts transfers short.
    pub may_cut_transfers: bool,
    /// The interesting things that have happened, so that the tests can tell that they reach them.
    pub reached: BTreeSet<&'static str>,
}

pub fn info(signal: i32, code: i32) -> SignalInfo {
    let mut words = [0; 32];
    (words[0], words[2]) = (signal, code);
    SignalInfo(words)
}

fn set_of(signals: &[Signal]) -> u64 {
    signals.iter().fold(0, |set, signal| set | bit(signal.info.signal()))
}

impl Pending {
    fn call(&self) -> Call {
        let kind = match self.op {
            Op::Call(kind) => kind,
            Op::SetMask(_) | Op::Catch(_) => Kind::SetsSignals,
            Op::Compute | Op::Exec => Kind::Other,
        };
        let can_be_vetoed = matches!(self.op, Op::Call(Kind::Transfers { .. }) | Op::SetMask(_) | Op::Catch(_));
        // The small transfers stand for those that have no flat buffer.
        let progress = (kind == Kind::Transfers { is_large: true }).then_some(Progress { length: 2, positions: &[1] });
        Call {
            raw: SystemCall { number: 0, arguments: ARGUMENTS },
            kind,
            veto_argument: can_be_vetoed.then_some(VETO_ARGUMENT),
            progress,
        }
    }
}

impl Thread {
    pub fn is_gone(&self) -> bool {
        self.place == Place::Gone
    }

    pub fn is_traced(&self) -> bool {
        self.is_traced && !self.is_gone()
    }

    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    fn is_blocked(&self) -> bool {
        let waits = |call: Pending| matches!(call.op, Op::Call(kind) if kind != Kind::Other);
        self.place == Place::Executing && !self.has_flag && self.call.is_some_and(waits)
    }

    pub fn look(&self, caught: u64) -> Look {
        let state = match self.stop {
            _ if self.place == Place::JobStopped => RunState::Held,
            Some(_) => RunState::Held,
            None if self.is_blocked() => RunState::Blocked,
            None => RunState::Runnable,
        };
        Look { state, has_run: self.has_run, has_moved: true, blocked_or_caught: self.mask | caught }
    }

    fn returning(&self) -> Option<Return> {
        self.call.filter(|call| !call.is_rewound).map(|call| Return {
            call: call.call(),
            outcome: call.outcome,
            result: call.result,
        })
    }

    /// Any stop uses up a request to stop, but leaves the flag set.
    fn halt(&mut self, stop: Stop) {
        (self.stop, self.is_asked_to_stop, self.has_run) = (Some(stop), false, false);
    }
}

impl Kernel {
    pub fn new(policy: Policy, scripts: Vec<Vec<Op>>, caught: u64, mask: u64) -> Self {
        let thread = |(script, tid): (Vec<Op>, u32)| Thread {
            tid,
            script: script.into(),
            place: Place::Returning,
            call: None,
            arguments: ARGUMENTS,
            mask,
            own_mask: mask,
            signals: Vec::new(),
            has_flag: false,
            is_woken_in_vain: false,
            is_traced: true,
            stops_at_calls: false,
            is_asked_to_stop: false,
            // A thread that is traced from its birth stops before it runs.
            stop: (!policy.is_unasked()).then_some(Stop::Requested(None)),
            taken: None,
            arming: None,
            has_run: true,
            cpu_ns: 0,
        };
        let threads = scripts.into_iter().zip(PID..).map(thread).collect();
        Self {
            now: 1 << 40,
            threads,
            policy,
            caught,
            shared: Vec::new(),
            may_cut_transfers: false,
            reached: BTreeSet::new(),
        }
    }

    pub fn caught(&self) -> u64 {
        self.caught
    }

    fn state(&self, thread: &Thread) -> SignalState {
        let (pending, shared) = (set_of(&thread.signals), set_of(&self.shared));
        SignalState { pending, shared, blocked: thread.mask, caught: self.caught, set_to_ignore: 0 }
    }

    /// To thread `index`, or to the process if `info` says so. Two of a kind become one.
    pub fn send(&mut self, index: usize, info: SignalInfo) {
        let (signal, is_shared, thread) = (bit(info.signal()), info.code() == libc::SI_USER, &self.threads[index]);
        let state = self.state(thread);
        if thread.is_gone() || state.ignored() & !state.blocked & signal != 0 && !thread.is_traced {
            return;
        }
        let wants = |thread: &Thread| thread.mask & signal == 0 && thread.stop.is_none() && !thread.is_gone();
        let woken = if is_shared { self.threads.iter().position(wants) } else { wants(thread).then_some(index) };
        let queue = if is_shared { &mut self.shared } else { &mut self.threads[index].signals };
        if set_of(queue) & signal == 0 {
            queue.push(Signal { info, is_ours: info.descriptor().is_some() });
        }
        if let Some(thread) = woken.map(|index| &mut self.threads[index]) {
            thread.has_flag = true;
        }
    }

    /// A counter overflows. One that counts in the kernel can do so at the entry to a call.
    pub fn overflow(&mut self, index: usize) {
        let thread = &self.threads[index];
        let Some(Arming { signal: Some(signal), is_followed, is_in_call }) = thread.arming else { return };
        let counts_here = thread.place == Place::User || is_followed && !is_in_call;
        if counts_here && thread.stop.is_none() && thread.is_traced() {
            let mut info = info(signal, 1);
            info.0[6] = OVERFLOW_FD;
            self.send(index, info);
            // It comes from an interrupt, so a thread in user code takes it before its next instruction.
            let thread = &mut self.threads[index];
            thread.place = if thread.place == Place::User { Place::Returning } else { thread.place };
        }
    }

    /// SIGCONT, for a thread that has stopped for job control.
    pub fn continue_job(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        if thread.place == Place::JobStopped && thread.stop.is_none() {
            (thread.place, thread.is_asked_to_stop) = (Place::Returning, thread.is_traced);
        }
    }

    /// Lets a thread take one small step. `dice` settles the races.
    pub fn run(&mut self, index: usize, step_ns: u64, dice: &mut fastrand::Rng) {
        let (now, thread) = (self.now, &mut self.threads[index]);
        if thread.stop.is_some() {
            return;
        }
        thread.has_run = true;
        thread.cpu_ns += if thread.is_blocked() { 0 } else { step_ns };
        match thread.place {
            // The interrupt that makes it look at the flag takes a moment to arrive.
            Place::User if thread.has_flag && dice.bool() => thread.place = Place::Returning,
            Place::User => self.run_program(index),
            Place::Entry => {
                let call = thread.call.as_mut().unwrap();
                (call.is_rewound, call.last_entered, thread.place) = (false, now, Place::Executing);
                call.was_followed &= thread.stops_at_calls;
                self.reached.extend((thread.is_traced && !thread.stops_at_calls).then_some(UNFOLLOWED_CALL));
                if thread.stops_at_calls {
                    let call = call.call();
                    thread.halt(Stop::CallEntry(call));
                }
            }
            Place::Executing => self.execute(index, dice),
            Place::Exit => {
                thread.place = Place::Returning;
                if let Some(call) = thread.call.filter(|_| thread.stops_at_calls) {
                    thread.halt(Stop::CallExit { outcome: call.outcome, result: call.result });
                }
            }
            Place::Returning => self.take_signal(index),
            Place::JobStopped | Place::Gone => {}
        }
    }

    fn run_program(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        if thread.call.is_some() {
            thread.place = Place::Entry;
            return;
        }
        assert_eq!((thread.mask, thread.arguments), (thread.own_mask, ARGUMENTS), "the program sees a change");
        if let Some(signal) = thread.arming.and_then(|arming| arming.signal).filter(|_| thread.stops_at_calls) {
            // Only the first thread installs handlers, and the others' are reviewed at looks.
            let taken = thread.mask | if thread.tid == PID { self.caught } else { 0 };
            let was_followed_throughout = !self.reached.contains(UNFOLLOWED_CALL);
            assert!(taken & bit(signal) == 0 || !was_followed_throughout, "a signal of the program's is ours too");
        }
        match thread.script.pop_front() {
            None => thread.place = Place::Gone,
            Some(Op::Compute) => {}
            Some(op) => {
                thread.place = Place::Entry;
                thread.call = Some(Pending {
                    op,
                    begun: self.now,
                    last_entered: self.now,
                    outcome: Outcome::Completed,
                    result: 0,
                    moved: 0,
                    is_rewound: false,
                    was_vetoed: false,
                    is_owed_failure: false,
                    has_timed_out: false,
                    was_followed: true,
                    is_excused: false,
                });
            }
        }
    }

    fn execute(&mut self, index: usize, dice: &mut fastrand::Rng) {
        let thread = &mut self.threads[index];
        let call = thread.call.as_mut().unwrap();
        call.was_vetoed = thread.arguments[VETO_ARGUMENT] == u64::MAX;
        call.result = 0;
        call.is_owed_failure = set_of(&thread.signals) & self.caught & !thread.mask != 0;
        let has_timeout = matches!(call.op, Op::Call(Kind::Waits(Timeout::After { .. } | Timeout::Unknown)));
        call.outcome = match call.op {
            _ if call.was_vetoed => Outcome::Completed,
            Op::Call(Kind::Restarts) if thread.has_flag => Outcome::Restarting,
            Op::Call(Kind::Waits(_)) if thread.has_flag => Outcome::Interrupted,
            Op::Call(Kind::Transfers { .. }) if thread.has_flag => Outcome::Short,
            Op::Call(_) if has_timeout && self.now < call.last_entered + TIMEOUT_NS => return,
            Op::Call(_) if has_timeout => {
                call.has_timed_out = true;
                Outcome::Completed
            }
            Op::Call(kind) if kind != Kind::Other && dice.u8(..40) != 0 => return,
            Op::SetMask(mask) => {
                (thread.mask, thread.own_mask) = (mask, mask);
                thread.has_flag |= (set_of(&thread.signals) | set_of(&self.shared)) & !mask != 0;
                Outcome::Completed
            }
            Op::Catch(signal) => {
                self.caught |= if thread.tid == PID { bit(signal) } else { 0 };
                Outcome::Completed
            }
            Op::Call(_) | Op::Compute | Op::Exec => Outcome::Completed,
        };
        if let (Op::Call(Kind::Transfers { .. }), [_, address, length, ..], false) =
            (call.op, thread.arguments, call.was_vetoed)
        {
            assert_eq!(
                [address, length],
                [ARGUMENTS[1] + call.moved, LENGTH - call.moved],
                "bytes are skipped or repeated"
            );
            let moved = if call.outcome == Outcome::Short { length.min(2) } else { length };
            (call.moved, call.result) = (call.moved + moved, moved.cast_signed());
        }
        thread.place = Place::Exit;
    }

    /// Whether the thread has just begun another program, so that its tracer has to start anew with it.
    pub fn take_exec(&mut self, index: usize) -> bool {
        let thread = &mut self.threads[index];
        let is_exec = |call: &mut Pending| matches!(call.op, Op::Exec);
        let has_execed = thread.place == Place::Exit && thread.is_traced && thread.call.take_if(is_exec).is_some();
        if has_execed {
            thread.arming = None;
            thread.signals.iter_mut().for_each(|signal| signal.is_ours = false);
            thread.halt(Stop::Requested(None));
        }
        has_execed
    }

    fn take_signal(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        if thread.is_asked_to_stop {
            return thread.halt(Stop::Requested(thread.returning()));
        }
        let mask = thread.mask;
        let take = |queue: &mut Vec<Signal>| {
            let position = queue.iter().position(|signal| mask & bit(signal.info.signal()) == 0)?;
            Some(queue.remove(position))
        };
        let own = take(&mut thread.signals);
        let shared = own.is_none().then(|| take(&mut self.shared)).flatten();
        for other in self.threads.iter_mut().filter(|other| shared.is_some() && other.tid != PID + index as u32) {
            other.is_woken_in_vain |= other.has_flag;
        }
        let thread = &mut self.threads[index];
        match own.or(shared) {
            Some(Signal { info, is_ours }) if thread.is_traced => {
                let returning = thread.returning();
                thread.taken = Some(Signal { info, is_ours });
                thread.halt(match is_ours {
                    true => Stop::Overflow { signal: info.signal(), fd: OVERFLOW_FD, returning },
                    false => Stop::Signal { info, returning, was_forwarded: None },
                });
            }
            Some(signal) => {
                // An ignored one was kept for the first thread, which is traced. `handover` guards against that.
                thread.is_woken_in_vain |= shared.is_some();
                self.deliver(index, signal);
            }
            None => {
                // This is the documented exception: it can cut any transfer short, and break an unfollowed wait.
                if let Some(call) = thread.call.as_mut().filter(|_| thread.is_woken_in_vain) {
                    call.is_excused |= call.outcome == Outcome::Short || !call.was_followed;
                }
                (thread.has_flag, thread.is_woken_in_vain, thread.place) = (false, false, Place::User);
                self.finish_call(index);
            }
        }
    }

    fn deliver(&mut self, index: usize, signal: Signal) {
        let (number, thread) = (signal.info.signal(), &mut self.threads[index]);
        if thread.mask & bit(number) != 0 {
            return thread.signals.push(signal);
        }
        assert!(!signal.is_ours || number != libc::SIGSTOP, "a signal of ours stops the program");
        let is_caught = self.caught & bit(number) != 0;
        if let Some(call) = thread.call.as_mut().filter(|_| is_caught || number == libc::SIGSTOP) {
            call.is_excused = true;
            // Without a tracer, a stop for job control breaks the call only once the thread has stopped.
            let is_put_off = call.is_rewound && !call.was_vetoed && call.outcome == Outcome::Interrupted;
            assert!(!is_put_off || !thread.is_traced && !call.is_owed_failure, "a signal no longer ends a wait");
            if is_caught && call.outcome == Outcome::Restarting && !call.is_rewound {
                call.outcome = Outcome::Interrupted;
            }
        }
        if number == libc::SIGSTOP {
            thread.place = Place::JobStopped;
            if thread.is_traced {
                thread.halt(Stop::JobControl);
            }
        }
    }

    /// The thread is back in user code, and the program sees what its call has returned.
    fn finish_call(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        let Some(call) = thread.call.as_mut().filter(|call| !call.is_rewound) else { return };
        if call.outcome == Outcome::Restarting {
            call.is_rewound = true;
            return;
        }
        let (call, took) = (*call, self.now - call.begun);
        thread.call = None;
        assert!(!call.was_vetoed, "the program sees a vetoed call fail");
        assert_eq!(call.result, call.moved.cast_signed(), "the count of a transfer is wrong: {call:?}");
        match call.outcome {
            Outcome::Interrupted => assert!(call.is_excused, "a wait has failed: {call:?}"),
            Outcome::Short if call.is_excused || self.may_cut_transfers => {}
            Outcome::Short => {
                let could_be_saved = call.was_followed || call.call().progress.is_some() && thread.is_traced;
                assert!(!could_be_saved, "a transfer is short: {call:?}");
            }
            _ if call.has_timed_out => assert!(took >= TIMEOUT_NS, "a wait has ended early: {call:?}"),
            _ => {}
        }
        let is_timed = matches!(call.op, Op::Call(Kind::Waits(Timeout::After { .. })));
        if is_timed && call.was_followed && !call.is_excused {
            assert!(took < TIMEOUT_NS * 3 / 2, "a wait has taken {took} ns: {call:?}");
        }
    }
}
