use crate::event::Encoding;

/// Mapping the counter's page is request enough.
pub fn request_user_access(_: &mut Encoding) {}

/// Whether a thread can read this counter without a fault after it has moved to another type of core. The smallest
/// have six general counters and three fixed ones.
pub fn is_on_every_core(number: u32) -> bool {
    matches!(number, 0..6 | 0x4000_0000..0x4000_0003)
}

/// # Safety
/// The kernel has allowed this thread to read hardware counter `number`.
#[inline]
pub unsafe fn read_counter(number: u32) -> Option<u64> {
    let (low, high): (u32, u32);
    // SAFETY: the caller's promise. The instruction touches only these registers.
    unsafe {
        std::arch::asm!("rdpmc", in("ecx") number, out("eax") low, out("edx") high, options(nostack, preserves_flags))
    };
    Some(u64::from(high) << 32 | u64::from(low))
}

pub fn interrupted_address(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.gregs[libc::REG_RIP as usize].cast_unsigned()
}
