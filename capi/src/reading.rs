//! Reads counts and overflows.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::PoisonError;

use pmcprof::Counter;

use crate::arguments::{array, check_room, required};
use crate::counters::{Counters, counter_of, set_of};
use crate::error::{Failure, PMCPROF_ERROR_NOT_SCHEDULED, fail, guarded};

/// Events in the kernel are included.
pub const PMCPROF_INCLUDES_KERNEL: u32 = 1;
/// The counter got no turn on the hardware, so `value` is 0 and means nothing.
pub const PMCPROF_NEVER_SCHEDULED: u32 = 2;
/// Only some types of core of a hybrid CPU have the event. Such a count is never scaled.
pub const PMCPROF_SOME_CORES_ONLY: u32 = 4;

/// A count, with the times that say how far to trust it.
#[repr(C)]
pub struct Reading {
    /// As from `pmcprof_read`.
    pub value: u64,
    /// Before scaling.
    pub raw: u64,
    /// How long the counter was enabled while its target ran.
    pub enabled_ns: u64,
    /// How much of that time it was on the hardware.
    pub running_ns: u64,
    /// Any of PMCPROF_INCLUDES_KERNEL, PMCPROF_NEVER_SCHEDULED and PMCPROF_SOME_CORES_ONLY.
    pub flags: u32,
}

fn not_scheduled(counter: &Counter) -> Failure {
    let message = format_args!("{} got no turn on the hardware; count fewer events, or for longer", counter.name());
    fail(PMCPROF_ERROR_NOT_SCHEDULED, message)
}

/// The count since the counter was opened or reset, scaled up if it had to share the hardware with others. As long as
/// it hasn't, a thread reads its own hardware counter without a system call, where the CPU allows that.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_read(
    counters: Option<&Counters>,
    index: usize,
    value: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    guarded(|| {
        let counter = counter_of(counters, index)?;
        required(value, "value")?.write(counter.value()?.ok_or_else(|| not_scheduled(counter))?);
        Ok(())
    })
}

/// `pmcprof_read` of each counter, into an array with room for `capacity` values. A group of up to 20 takes one system call at most,
/// unless it is inherited or has had to share the hardware. A counter that got no turn gets 0, and the call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_read_all(counters: Option<&Counters>, values: *mut u64, capacity: usize) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let (set, slots) = (set_of(counters)?, unsafe { array(values, capacity, "values") }?);
        check_room(capacity, set.counters().len())?;
        let (mut index, mut outcome) = (0, Ok(()));
        set.read_values(|counter, value| {
            slots[index].write(value.unwrap_or(0));
            index += 1;
            if value.is_none() {
                outcome = Err(not_scheduled(counter));
            }
        })?;
        outcome
    })
}

/// The unscaled count. It can do without a system call even if the counter has shared the hardware.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_read_raw(
    counters: Option<&Counters>,
    index: usize,
    value: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    guarded(|| {
        required(value, "value")?.write(counter_of(counters, index)?.raw()?);
        Ok(())
    })
}

/// The count with its scaling. It always makes a system call.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_read_details(
    counters: Option<&Counters>,
    index: usize,
    reading: Option<&mut MaybeUninit<Reading>>,
) -> c_int {
    guarded(|| {
        let count = counter_of(counters, index)?.read()?;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        required(reading, "reading")?.write(Reading {
            value: count.value().unwrap_or(0),
            raw: count.raw(),
            enabled_ns: count.time_enabled().as_nanos() as u64,
            running_ns: count.time_running().as_nanos() as u64,
            flags: flag(count.includes_kernel(), PMCPROF_INCLUDES_KERNEL)
                | flag(count.value().is_none(), PMCPROF_NEVER_SCHEDULED)
                | flag(!count.core_types().is_empty(), PMCPROF_SOME_CORES_ONLY),
        });
        Ok(())
    })
}

/// A descriptor that `poll` reports readable once after each overflow, for an event with a `:period=N` whose overflows
/// go to no handler or histogram. It belongs to the counters, so don't close it.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_descriptor(
    counters: Option<&Counters>,
    index: usize,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> c_int {
    guarded(|| {
        required(fd, "fd")?.write(counter_of(counters, index)?.as_fd().as_raw_fd());
        Ok(())
    })
}

/// Takes the addresses of up to `capacity` such overflows, oldest first, and sets `*taken`. The rest stay for the next
/// call. About 4,000 can wait, and later ones are dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_take_overflows(
    counters: Option<&Counters>,
    index: usize,
    addresses: *mut u64,
    capacity: usize,
    taken: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let (counter, addresses) = (counter_of(counters, index)?, unsafe { array(addresses, capacity, "addresses") }?);
        let taken = required(taken, "taken")?;
        let mut waiting = required(counters, "counters")?.waiting[index].lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.len() < capacity {
            waiting.extend(counter.overflows().iter().map(|overflow| overflow.address));
        }
        let count = *taken.write(waiting.len().min(capacity));
        for (slot, address) in addresses.iter_mut().zip(waiting.drain(..count)) {
            slot.write(address);
        }
        Ok(())
    })
}
