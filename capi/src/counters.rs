//! Opens, starts, stops and closes a set of counters.

use std::collections::VecDeque;
use std::ffi::{CString, c_char, c_int};
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use pmcprof::{Counter, Error};

use crate::arguments::{c_string, item, required, text};
use crate::error::{Outcome, guarded, invalid, release};
use crate::options::Options;
use crate::reading::{pmcprof_read, pmcprof_read_raw};

/// How many forks lie between the first open and this process. Unlike its id, this takes no system call to read.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// A set of counters on one target. Each has an index, in the order in which the events were given.
pub struct Counters {
    set: pmcprof::Counters,
    names: Vec<CString>,
    /// For each counter, the overflows that the last call had no room for.
    pub(crate) waiting: Vec<Mutex<VecDeque<u64>>>,
    forks: u64,
}

fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    // Threads that race here install it twice, which does no harm. A lock could stay held across a fork.
    if !IS_COUNTING.load(Relaxed) {
        // SAFETY: the handler is a safe function.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_COUNTING.store(true, Relaxed);
    }
}

impl Counters {
    /// A child has its parent's descriptors, but not their mappings.
    fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }
}

#[inline]
pub fn set_of(counters: Option<&Counters>) -> Outcome<&pmcprof::Counters> {
    match required(counters, "counters")? {
        counters if counters.is_inherited() => {
            Err(invalid(format_args!("these counters are the parent's; a child of fork opens its own")))
        }
        counters => Ok(&counters.set),
    }
}

#[inline]
pub fn counter_of(counters: Option<&Counters>, index: usize) -> Outcome<&Counter> {
    item(set_of(counters)?.counters(), index, "counter")
}

/// Runs the calls that end a measurement, so that the page faults of their first use aren't counted.
fn warm_up(counters: &Counters) {
    type Call<T> = extern "C" fn(Option<&Counters>, usize, Option<&mut MaybeUninit<T>>) -> c_int;
    black_box::<extern "C" fn(_) -> _>(pmcprof_disable)(Some(counters));
    black_box::<extern "C" fn(_, _) -> _>(pmcprof_disable_one)(Some(counters), 0);
    for read in black_box::<[Call<u64>; 2]>([pmcprof_read, pmcprof_read_raw]) {
        read(Some(counters), 0, Some(&mut MaybeUninit::uninit()));
    }
}

/// Opens stopped counters, or fails if any of the events can't be counted. `events` is a list as for the pmcprof
/// command:
///
///     "page-faults,cycles:u"      by name, the second in user mode only
///     "r00c0"                     by raw code
///     "{instructions,branches}"   a group, whose members always count together
///     "cycles:pinned"             always on the hardware; "cycles:exclusive" is alone there
///     "page-faults:period=100"    overflows on every 100th
///
/// `options` may be null, which counts the calling thread. After a failure, `*out` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_open(
    events: *const c_char,
    options: *const Options,
    out: Option<&mut MaybeUninit<Option<Box<Counters>>>>,
) -> c_int {
    guarded(|| {
        let out = required(out, "out")?.write(None);
        // SAFETY: the header's rule for pointers, and that for handlers.
        let builder = unsafe {
            let builder = pmcprof::Counters::builder([required(text(events), "events")?]);
            match Options::read(options)? {
                Some(options) => options.apply(builder)?,
                None => builder,
            }
        };
        count_forks();
        let set = builder.open()?;
        let (names, waiting) =
            set.counters().iter().map(|counter| (c_string(counter.name()), Mutex::default())).unzip();
        warm_up(out.insert(Box::new(Counters { set, names, waiting, forks: FORKS.load(Relaxed) })));
        Ok(())
    })
}

/// Closes the counters. Once it returns, their `on_overflow` runs on no thread. It does nothing with null, or in a
/// child of fork with the parent's counters.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_close(counters: Option<Box<Counters>>) {
    match counters {
        Some(counters) if counters.is_inherited() => std::mem::forget(counters),
        counters => release(counters),
    }
}

/// How many counters the set has.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_size(counters: Option<&Counters>, size: Option<&mut MaybeUninit<usize>>) -> c_int {
    guarded(|| {
        required(size, "size")?.write(set_of(counters)?.counters().len());
        Ok(())
    })
}

/// A counter's event, in its usual spelling. The text lasts until the counters are closed.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_name(
    counters: Option<&Counters>,
    index: usize,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> c_int {
    guarded(|| {
        required(name, "name")?.write(item(&required(counters, "counters")?.names, index, "counter")?.as_ptr());
        Ok(())
    })
}

/// The index of an event's counter. Letter case doesn't matter, and modifiers may be left out where that is
/// unambiguous.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_index(
    counters: Option<&Counters>,
    event: *const c_char,
    index: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let (set, event) = (set_of(counters)?, required(unsafe { text(event) }, "event")?);
        let found =
            set.counter(&event).and_then(|wanted| set.counters().iter().position(|at| std::ptr::eq(at, wanted)));
        required(index, "index")?
            .write(found.ok_or_else(|| invalid(format_args!("this set has no counter of {event}")))?);
        Ok(())
    })
}

/// Starts all counters.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_enable(counters: Option<&Counters>) -> c_int {
    guarded(|| Ok(set_of(counters)?.enable()?))
}

/// Stops all counters. They keep their counts.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_disable(counters: Option<&Counters>) -> c_int {
    guarded(|| Ok(set_of(counters)?.disable()?))
}

/// Sets all counters to 0, running or not.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_reset(counters: Option<&Counters>) -> c_int {
    guarded(|| Ok(set_of(counters)?.reset()?))
}

/// Starts one counter alone.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_enable_one(counters: Option<&Counters>, index: usize) -> c_int {
    guarded(|| Ok(counter_of(counters, index)?.enable()?))
}

/// Stops one counter alone.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_disable_one(counters: Option<&Counters>, index: usize) -> c_int {
    guarded(|| Ok(counter_of(counters, index)?.disable()?))
}

/// Sets one counter to 0.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_reset_one(counters: Option<&Counters>, index: usize) -> c_int {
    guarded(|| Ok(counter_of(counters, index)?.reset()?))
}

/// # Safety
/// `event` is null or a C string.
unsafe fn on_group(
    counters: Option<&Counters>,
    event: *const c_char,
    action: fn(&pmcprof::Counters, &str) -> Result<(), Error>,
) -> c_int {
    // SAFETY: the caller's promise.
    guarded(|| Ok(action(set_of(counters)?, &required(unsafe { text(event) }, "event")?)?))
}

/// Starts the group that has `event`, at one instant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_enable_group(counters: Option<&Counters>, event: *const c_char) -> c_int {
    // SAFETY: the header's rule for pointers.
    unsafe { on_group(counters, event, pmcprof::Counters::enable_group) }
}

/// Stops the group that has `event`, at one instant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_disable_group(counters: Option<&Counters>, event: *const c_char) -> c_int {
    // SAFETY: the header's rule for pointers.
    unsafe { on_group(counters, event, pmcprof::Counters::disable_group) }
}

/// Sets the group that has `event` to 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_reset_group(counters: Option<&Counters>, event: *const c_char) -> c_int {
    // SAFETY: the header's rule for pointers.
    unsafe { on_group(counters, event, pmcprof::Counters::reset_group) }
}
