//! What an instruction does to the general registers and to the flow of control. Nothing else matters to a frame.

/// Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = from + offset`
    Copy { to: u16, from: u16, offset: i64 },
    /// `to` gets the word at `base + offset`.
    Load { to: u16, base: u16, offset: i64 },
    /// `from` is `None` if the value isn't a register's.
    Store { from: Option<u16>, base: u16, offset: i64 },
    /// Any other write to a register.
    Clobber(u16),
}

/// Where execution goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Like `Next`, for an instruction that compilers put between functions.
    Padding,
    /// The target is `None` if it is computed.
    Call(Option<u64>),
    Jump(u64),
    /// A jump that is taken only sometimes.
    Branch(u64),
    /// A `switch`, or a tail call through a pointer.
    ComputedJump,
    /// A jump to a function that the loader has chosen.
    StubJump,
    /// The effects have taken the return address off the stack, if it was there.
    Return(ReturnAddress),
    /// POWER can return on a condition.
    #[cfg_attr(not(target_arch = "powerpc64"), allow(dead_code))]
    MaybeReturn(ReturnAddress),
    /// A trap, or bytes that are no instruction.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnAddress {
    #[cfg_attr(target_arch = "x86_64", allow(dead_code))]
    InRegister(u16),
    /// At this offset from the stack pointer.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    OnStack(i64),
}

pub struct Instruction {
    pub length: usize,
    pub flow: Flow,
    /// An address that it loads into a register, which may be a function's.
    pub mentions: Option<u64>,
}
