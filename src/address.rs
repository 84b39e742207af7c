//! Three ways to say where a piece of code is. Mixing them up gives plausible wrong names.

/// An address in a running process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddress(pub u64);

#[cfg(target_arch = "aarch64")]
impl RuntimeAddress {
    /// The bits that address user memory. Pointer authentication signs those above them.
    pub fn user_bits() -> u64 {
        // A stack is in the top half of the address space.
        u64::MAX >> (std::ptr::from_ref(&std::hint::black_box(0_u8)) as u64).leading_zeros()
    }
}

/// A position in a file on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the linker gave it, which is what symbols and DWARF use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);
