use crate::event::Encoding;

const NEXT_INSTRUCTION: usize = 32;

pub fn request_user_access(_: &mut Encoding) {}

pub fn is_on_every_core(_number: u32) -> bool {
    true
}

/// The kernel offers no such access on POWER.
///
/// # Safety
/// None is needed here. The signature is that of the other CPUs.
pub unsafe fn read_counter(_: u32) -> Option<u64> {
    None
}

pub fn interrupted_address(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.gp_regs[NEXT_INSTRUCTION]
}
