//! The records of counted calls, and of the code that was added to count them.

use std::ops::Range;
use std::sync::Arc;

use super::Task;
use crate::address::RuntimeAddress;

/// Calls of one function from one place.
#[derive(Clone, Copy, Debug)]
pub struct CountedCalls {
    pub event: usize,
    pub task: Task,
    pub cpu: u32,
    pub callee: RuntimeAddress,
    pub caller: Caller,
    pub count: u64,
    /// For patched code, the [`PatchedModule::program`] that made them. They may be read after it has ended.
    pub program: Option<u32>,
}

/// Where a call returns to, or the end of the jump that made a tail call.
#[derive(Clone, Copy, Debug)]
pub enum Caller {
    Unknown,
    At(RuntimeAddress),
    /// Only the lowest [`Caller::KEPT_BITS`] of the address.
    EndingIn(u64),
}

impl Caller {
    pub const KEPT_BITS: u32 = 44;
    const ADDRESS_BITS: u32 = 48;

    /// The one address that fits and is code.
    pub fn address(self, is_code: impl Fn(RuntimeAddress) -> bool) -> Option<RuntimeAddress> {
        let low = match self {
            Self::Unknown => return None,
            Self::At(address) => return Some(address),
            Self::EndingIn(low) => low,
        };
        let all =
            (0..1 << (Self::ADDRESS_BITS - Self::KEPT_BITS)).map(|high| RuntimeAddress(high << Self::KEPT_BITS | low));
        let mut fitting = all.filter(|&address| is_code(address));
        fitting.next().filter(|_| fitting.next().is_none())
    }
}

/// Added instructions, and the original one that they stand for. Addresses are as linked, and may wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub start: u64,
    pub original: u64,
    pub bytes: u16,
    /// How far the stack pointer is below that at the original.
    pub pushed: u16,
    /// They count a call, where others were only moved.
    pub is_counting: bool,
}

/// A module whose functions jump to stubs. It replaces any that overlaps it, and has no origins once it is unloaded.
#[derive(Clone, Debug)]
pub struct PatchedModule {
    /// Numbers each exec of the recording. Forks keep their parent's.
    pub program: u32,
    pub code: Range<RuntimeAddress>,
    pub stubs: Range<RuntimeAddress>,
    /// What is added to a link address.
    pub bias: u64,
    /// Sorted by their start as a signed number.
    pub origins: Arc<[Origin]>,
}

impl PatchedModule {
    /// With the original's address in the process. `None` unless the instruction is an added one.
    pub fn origin(&self, address: RuntimeAddress) -> Option<(RuntimeAddress, Origin)> {
        if !self.stubs.contains(&address) && !self.code.contains(&address) {
            return None;
        }
        let linked = address.0.wrapping_sub(self.bias);
        let before = self.origins.partition_point(|origin| origin.start.cast_signed() <= linked.cast_signed());
        let origin =
            self.origins[..before].last().filter(|origin| linked.wrapping_sub(origin.start) < origin.bytes.into())?;
        Some((RuntimeAddress(origin.original.wrapping_add(self.bias)), *origin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_is_known_only_if_one_address_fits() {
        let found = |code: &[u64]| Caller::EndingIn(0x123).address(|address| code.contains(&address.0));
        assert_eq!(found(&[0x7000_0000_0123, 0x124]), Some(RuntimeAddress(0x7000_0000_0123)));
        assert_eq!([found(&[0x7000_0000_0123, 0x123]), found(&[])], [None, None]);
    }
}
