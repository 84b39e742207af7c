use crate::event::{Encoding, TYPE_RAW};
use crate::host;

/// The PMU driver's `rdpmc` flag.
const WANTS_USER_ACCESS: u64 = 1 << 1;

pub fn request_user_access(encoding: &mut Encoding) {
    let is_core_event = encoding.kind <= TYPE_RAW || encoding.pmu.is_some();
    if is_core_event && host::sysctl("perf_user_access") == Some(1) {
        encoding.config[1] |= WANTS_USER_ACCESS;
    }
}

/// Whether a thread can read this counter without a fault after it has moved to another type of core.
pub fn is_on_every_core(_number: u32) -> bool {
    false
}

/// # Safety
/// The kernel has allowed this thread to read hardware counter `number`.
#[inline]
pub unsafe fn read_counter(number: u32) -> Option<u64> {
    let value: u64;
    macro_rules! read {
        ($($event_counter:literal)*) => {
            match number {
                $($event_counter => std::arch::asm!(concat!("mrs {}, pmevcntr", $event_counter, "_el0"), out(reg) value, options(nostack)),)*
                31 => std::arch::asm!("mrs {}, pmccntr_el0", out(reg) value, options(nostack)),
                _ => return None,
            }
        };
    }
    // SAFETY: the caller's promise. The instruction touches only its output register.
    unsafe { read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30) };
    Some(value)
}

pub fn interrupted_address(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.pc
}
