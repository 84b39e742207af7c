//! The settings of `pmcprof_open`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pmcprof::{Builder, Mode};

use crate::error::{Outcome, invalid};
use crate::histogram::Histogram;

/// The calling thread.
pub const PMCPROF_TARGET_SELF: u32 = 0;
/// The thread with the kernel id `id`, of any process.
pub const PMCPROF_TARGET_THREAD: u32 = 1;
/// All threads of process `id`, and the threads and children that it starts later.
pub const PMCPROF_TARGET_PROCESS: u32 = 2;
/// Everything that runs on CPU `id`. That takes CAP_PERFMON, or kernel.perf_event_paranoid 0.
pub const PMCPROF_TARGET_CPU: u32 = 3;

/// User and kernel mode where that is permitted, and otherwise user mode.
pub const PMCPROF_MODE_PERMITTED: u32 = 0;
/// User mode only.
pub const PMCPROF_MODE_USER: u32 = 1;
/// Kernel mode only.
pub const PMCPROF_MODE_KERNEL: u32 = 2;
/// Both, or fail.
pub const PMCPROF_MODE_BOTH: u32 = 3;

/// Also counts the threads and children that the thread starts later.
pub const PMCPROF_INHERIT: u32 = 1;

/// No release will have larger options, so a larger size was never set.
const MOST_BYTES: usize = 4096;

/// Gets the counter's index in its set, the instruction that was running, and the options' `context`. It runs in a
/// signal handler on the counted thread, so it must be async-signal-safe, and must return.
pub type OverflowHandler = Option<unsafe extern "C" fn(counter: usize, address: u64, context: *mut c_void)>;

/// Start from all zeros, which are the defaults, and set `size`:
///
///     pmcprof_options options = {.size = sizeof options, .mode = PMCPROF_MODE_USER};
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Options {
    /// `sizeof(pmcprof_options)`. Later releases add fields at the end, and this tells which of them the program knows.
    pub size: usize,
    /// A PMCPROF_TARGET_ constant.
    pub target: u32,
    /// The number of the thread, process or CPU.
    pub id: u32,
    /// A PMCPROF_MODE_ constant, for events that have no `:u` or `:k` of their own.
    pub mode: u32,
    /// PMCPROF_INHERIT or 0.
    pub flags: u32,
    /// Is called on every Nth occurrence of each event that has a `:period=N`.
    pub on_overflow: OverflowHandler,
    /// Is passed to `on_overflow`.
    pub context: *mut c_void,
    /// Gets those overflows in place of `on_overflow`.
    pub histogram: *const Histogram,
    /// The real-time signal that delivers them. 0 means SIGRTMAX - 2.
    pub signal: c_int,
    /// Must be 0.
    pub reserved: u32,
}

impl Options {
    /// # Safety
    /// `given` is null or has as many bytes as it says.
    pub unsafe fn read(given: *const Self) -> Outcome<Option<Self>> {
        if given.is_null() {
            return Ok(None);
        }
        // SAFETY: every version begins with its size.
        let size = unsafe { given.cast::<usize>().read() };
        if !(size_of::<Self>()..=MOST_BYTES).contains(&size) {
            return Err(invalid(format_args!("options.size is {size}; set it to sizeof(pmcprof_options)")));
        }
        // SAFETY: the caller's promise.
        let (options, later) =
            unsafe { (given.read(), std::slice::from_raw_parts(given.add(1).cast::<u8>(), size - size_of::<Self>())) };
        if later.iter().any(|&byte| byte != 0) || options.reserved != 0 || options.flags & !PMCPROF_INHERIT != 0 {
            let version = env!("CARGO_PKG_VERSION");
            return Err(invalid(format_args!(
                "the options have settings that pmcprof {version} doesn't know; start them from zeros, or upgrade it"
            )));
        }
        Ok(Some(options))
    }

    /// # Safety
    /// `histogram` is null or valid, and `on_overflow` keeps the rules of its type.
    pub unsafe fn apply(self, builder: Builder) -> Outcome<Builder> {
        let builder = match (self.target, self.id) {
            (PMCPROF_TARGET_SELF, 0) => builder,
            (PMCPROF_TARGET_SELF, id) => {
                return Err(invalid(format_args!("options.id is {id}; set options.target too")));
            }
            (PMCPROF_TARGET_THREAD, id) => builder.thread(id),
            (PMCPROF_TARGET_PROCESS, id) => builder.process(id),
            (PMCPROF_TARGET_CPU, id) => builder.cpu(id),
            (other, _) => {
                return Err(invalid(format_args!("options.target is {other}; use a PMCPROF_TARGET_ constant")));
            }
        };
        let mode = match self.mode {
            PMCPROF_MODE_PERMITTED => Mode::Permitted,
            PMCPROF_MODE_USER => Mode::User,
            PMCPROF_MODE_KERNEL => Mode::Kernel,
            PMCPROF_MODE_BOTH => Mode::Both,
            other => return Err(invalid(format_args!("options.mode is {other}; use a PMCPROF_MODE_ constant"))),
        };
        let builder = builder.mode(mode).inherit(self.flags & PMCPROF_INHERIT != 0);
        // Valgrind and QEMU take the highest signals, and programs the lowest.
        let signal = if self.signal == 0 { libc::SIGRTMAX() - 2 } else { self.signal };
        // SAFETY: the caller's promise.
        match (self.on_overflow, unsafe { self.histogram.as_ref() }) {
            (None, None) => Ok(builder),
            (None, Some(histogram)) => Ok(builder.histogram(signal, &histogram.0)),
            (Some(handler), None) => {
                let context = AtomicPtr::new(self.context);
                // SAFETY: the caller's promise.
                Ok(unsafe {
                    builder.on_overflow_with(signal, move |at| handler(at.counter, at.address, context.load(Relaxed)))
                })
            }
            (Some(_), Some(_)) => Err(invalid(format_args!("set options.on_overflow or options.histogram, not both"))),
        }
    }
}
