//! One traced thread at the level of ptrace: why it has stopped, its registers, and how it is resumed.

use super::arch::Context;
use super::logic::{Call, Resume, Return, Stop, SystemCall};
use super::ptrace::{self, CallEdge};
use super::syscalls;
use crate::address::RuntimeAddress;

const SYSTEM_CALL_STOP: i32 = libc::SIGTRAP | 0x80;
/// The codes of the SIGTRAP after a single step, and of that at the start of a handler which the step led into.
const STEP_IS_DONE: i32 = libc::TRAP_TRACE;
const STEP_ENTERED_HANDLER: i32 = libc::SIGTRAP;

/// The loader's code lies within this of its first instruction.
const LOADER_BYTES: u64 = 160 << 10;
/// In a static program, and with musl, the calls that come later are from there too.
const MOST_LOADER_STOPS: u32 = 3000;

const NO_CALL: SystemCall = SystemCall { number: -1, arguments: [0; 6] };

/// What `wait` has said of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    Gone,
    Exiting,
    Exec,
    /// It has made a new process.
    Forked,
    /// It has made a new thread.
    Cloned,
    JobControl,
    Requested,
    SystemCall,
    Signal(i32),
}

impl Report {
    pub fn of(status: i32) -> Self {
        match (libc::WSTOPSIG(status), status >> 16) {
            _ if !libc::WIFSTOPPED(status) => Self::Gone,
            (_, libc::PTRACE_EVENT_EXIT) => Self::Exiting,
            (_, libc::PTRACE_EVENT_EXEC) => Self::Exec,
            (_, libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK) => Self::Forked,
            (libc::SIGTRAP, libc::PTRACE_EVENT_STOP) => Self::Requested,
            (_, libc::PTRACE_EVENT_STOP) => Self::JobControl,
            (SYSTEM_CALL_STOP, 0) => Self::SystemCall,
            (signal, 0) => Self::Signal(signal),
            _ => Self::Cloned,
        }
    }
}

pub struct Tracee {
    tid: u32,
    /// As of its last stop. They still hold while it is in a followed call, or stopped for job control.
    registers: Option<Context>,
    /// The followed call that it is in.
    call: Option<Call>,
    /// The call that it was in or leaving at its last stop. Outside any, the number is negative.
    last_call: SystemCall,
    before_rewind: Option<Context>,
    /// Since an exec, all its calls have come from near this address. With how many more may.
    loader: Option<(u64, u32)>,
    step: SingleStep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SingleStep {
    None,
    /// It was last resumed for one instruction.
    Taken,
    /// That led into a signal handler instead.
    Owed,
}

impl Tracee {
    pub fn new(tid: u32) -> Self {
        Self {
            tid,
            registers: None,
            call: None,
            last_call: NO_CALL,
            before_rewind: None,
            loader: None,
            step: SingleStep::None,
        }
    }

    /// `None` if it has been killed meanwhile. `is_ours` says whether a descriptor is one of its counters.
    pub fn classify(&mut self, report: Report, is_ours: impl Fn(i32) -> bool) -> Option<Stop> {
        let registers = Context::read(self.tid).ok();
        self.registers = registers;
        self.track_loader(report);
        let was_stepping = std::mem::replace(&mut self.step, SingleStep::None) == SingleStep::Taken;
        let returning = || {
            let (raw, result) = registers?.returning_from(self.tid)?;
            let call = syscalls::classify(self.tid, raw, self.is_32_bit());
            Some(Return { call, outcome: syscalls::outcome(self.tid, &call, result, self.is_32_bit()), result })
        };
        let earlier_call = self.call;
        let stop = match report {
            Report::Requested => Stop::Requested(returning()),
            Report::Exec => Stop::Requested(None),
            Report::JobControl => Stop::JobControl,
            Report::SystemCall => self.classify_call()?,
            Report::Signal(signal) => {
                let info = ptrace::signal_info(self.tid).ok()?;
                let is_step = was_stepping && signal == libc::SIGTRAP;
                match (info.code(), info.descriptor().filter(|&fd| is_ours(fd))) {
                    (STEP_IS_DONE, _) if is_step => Stop::Passing,
                    (STEP_ENTERED_HANDLER, _) if is_step => {
                        self.step = SingleStep::Owed;
                        Stop::Passing
                    }
                    (_, Some(fd)) => Stop::Overflow { signal, fd, returning: returning() },
                    (_, None) => Stop::Signal { info, returning: returning(), was_forwarded: None },
                }
            }
            Report::Forked | Report::Cloned | Report::Gone | Report::Exiting => Stop::Passing,
        };
        let call = self.call.or(earlier_call).or(stop.returning().map(|returning| returning.call));
        self.last_call = call.map_or(NO_CALL, |call| call.raw);
        Some(stop)
    }

    fn track_loader(&mut self, report: Report) {
        let Some(RuntimeAddress(pc)) = self.pc() else { return };
        self.loader = match (report, self.loader) {
            (Report::Exec, _) => Some((pc, MOST_LOADER_STOPS)),
            (Report::SystemCall, Some((entry, left @ 1..))) if pc.abs_diff(entry) < LOADER_BYTES => {
                Some((entry, left - 1))
            }
            (Report::SystemCall, _) => None,
            (_, loader) => loader,
        };
    }

    pub fn is_loading(&self) -> bool {
        self.loader.is_some()
    }

    fn classify_call(&mut self) -> Option<Stop> {
        // Sandboxes such as gVisor lack the request. On x86, a call has this result until it has run.
        let from_registers = || match self.registers?.returning_from(self.tid) {
            Some((raw, result)) if self.call.is_none() && result == -i64::from(libc::ENOSYS) => {
                Some(CallEdge::Entry(raw))
            }
            returning => Some(CallEdge::Exit { result: returning.map_or(0, |(_, result)| result) }),
        };
        Some(match ptrace::call_edge(self.tid).ok().or_else(from_registers)? {
            CallEdge::Entry(raw) => {
                Stop::CallEntry(*self.call.insert(syscalls::classify(self.tid, raw, self.is_32_bit())))
            }
            CallEdge::Exit { result } => match self.call.take() {
                Some(call) => {
                    Stop::CallExit { outcome: syscalls::outcome(self.tid, &call, result, self.is_32_bit()), result }
                }
                None => Stop::Passing,
            },
        })
    }

    pub fn registers(&self) -> Option<&Context> {
        self.registers.as_ref()
    }

    pub fn call(&self) -> Option<&Call> {
        self.call.as_ref()
    }

    pub fn last_call(&self) -> SystemCall {
        self.last_call
    }

    pub fn is_32_bit(&self) -> bool {
        self.registers.is_some_and(|registers| registers.is_32_bit())
    }

    pub fn pc(&self) -> Option<RuntimeAddress> {
        Some(self.registers?.unwinding_registers().0)
    }

    fn change_registers(&mut self, change: impl FnOnce(Context) -> Context) {
        self.registers = self.registers.map(change);
        if let Some(registers) = &self.registers {
            // This fails only for a thread that has been killed meanwhile.
            let _ = registers.write(self.tid);
        }
    }

    pub fn set_argument(&mut self, index: usize, value: u64) {
        self.change_registers(|registers| registers.with_argument(index, value));
    }

    pub fn set_result(&mut self, result: i64) {
        self.change_registers(|registers| registers.with_result(result));
    }

    pub fn rewind(&mut self, call: &SystemCall) {
        self.before_rewind = self.registers;
        self.change_registers(|registers| registers.rewound(call));
    }

    pub fn cancel_rewind(&mut self, result: i64) {
        if let Some(before) = self.before_rewind.take() {
            self.change_registers(|registers| registers.restored(&before).with_result(result));
        }
    }

    /// After a hit of a breakpoint, arm64's kernel turns the thread's breakpoints off until it has stepped over
    /// the instruction. An ordinary resume cancels that step, and `--calls` would count no later call.
    pub fn resume(&mut self, how: Resume, signal: i32, is_on_breakpoint: bool) {
        let must_step = self.step == SingleStep::Owed || cfg!(target_arch = "aarch64") && is_on_breakpoint;
        let request = match how {
            Resume::Listen => ptrace::Restart::Listen,
            _ if must_step && self.call.is_none() => ptrace::Restart::SingleStep,
            Resume::Freely => ptrace::Restart::Continue,
            Resume::UntilSystemCall => ptrace::Restart::SystemCall,
        };
        self.step = if request == ptrace::Restart::SingleStep { SingleStep::Taken } else { SingleStep::None };
        self.registers = self.registers.filter(|_| self.call.is_some() || how == Resume::Listen);
        ptrace::restart(self.tid, request, signal);
    }
}
