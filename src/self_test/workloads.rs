//! Work whose counts are known.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// The instructions in one step of [`count_down`].
pub const INSTRUCTIONS_PER_STEP: u64 = 3;

/// A chain of multiplications, each waiting for the last, so that its speed is steady. `steps` is above 0.
#[inline(never)]
pub fn count_down(steps: u64) {
    // SAFETY: the loop touches only the registers that it names.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("2: imul {0}, {0}", "dec {1}", "jnz 2b", inout(reg) 3_u64 => _, inout(reg) steps => _, options(nostack));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("2: mul {0}, {0}, {0}", "subs {1}, {1}, 1", "b.ne 2b", inout(reg) 3_u64 => _, inout(reg) steps => _, options(nostack));
    }
    #[cfg(target_arch = "powerpc64")]
    {
        // Stable Rust has no assembler for POWER: `mulld 4,4,4; addic. 3,3,-1; bne -8; blr`.
        #[unsafe(link_section = ".text.count_down")]
        static CODE: [u32; 4] = [0x7c84_21d2, 0x3463_ffff, 0x4082_fff8, 0x4e80_0020];
        // In big-endian ELFv1, a function pointer leads to a descriptor.
        let descriptor = [(&raw const CODE).cast::<()>(), std::ptr::null(), std::ptr::null()];
        let pointer = if cfg!(target_abi = "elfv1") { black_box(&descriptor).as_ptr().cast() } else { descriptor[0] };
        // SAFETY: it is a whole function in executable memory, which changes only registers that a callee may.
        unsafe { std::mem::transmute::<*const (), extern "C" fn(u64)>(pointer)(steps) }
    }
}

/// The steps of [`count_down`] that take about this long.
pub fn steps_in(time: Duration) -> u64 {
    const TRIAL: u64 = 1_000_000;
    let timed = |_| {
        let started = Instant::now();
        count_down(TRIAL);
        started.elapsed()
    };
    let fastest = (0..5).map(timed).min().unwrap_or(time);
    (TRIAL as f64 * time.div_duration_f64(fastest.max(Duration::from_micros(100)))) as u64 + 1
}

/// Two calls, of which the first does three quarters of the work.
#[inline(never)]
pub fn split(steps: u64) {
    count_down(black_box(steps / 4 * 3 + 1));
    count_down(black_box(steps / 4 + 1));
    // Keeps the second call from becoming a jump.
    black_box(steps);
}

/// The same on every run.
pub fn random_numbers() -> impl Iterator<Item = u64> {
    let xorshift = |&state: &u64| {
        let state = state ^ state << 13;
        let state = state ^ state >> 7;
        Some(state ^ state << 17)
    };
    std::iter::successors(Some(0x9e37_79b9_7f4a_7c15), xorshift)
}

/// One branch for each flag.
#[inline(never)]
pub fn branch_on(flags: &[bool]) {
    for &flag in flags {
        // A call can't be made conditional without a branch.
        if flag {
            count_down(1);
        }
    }
}

/// Cache lines that each name the next, in one random cycle that no prefetcher can follow.
pub struct Maze(Vec<Line>);

/// As long as the longest line in use.
#[derive(Clone, Copy)]
#[repr(align(128))]
struct Line(usize);

impl Maze {
    pub fn new(bytes: usize) -> Self {
        let mut lines: Vec<_> = (0..bytes / size_of::<Line>()).map(Line).collect();
        // Sattolo's shuffle leaves a single cycle.
        for (last, random) in (1..lines.len()).rev().zip(random_numbers()) {
            lines.swap(last, random as usize % last);
        }
        Self(lines)
    }

    /// One load for each step.
    pub fn walk(&self, steps: u64) {
        black_box((0..steps).fold(0, |line, _| self.0[line].0));
    }
}
