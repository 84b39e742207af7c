//! Runs instructions on terms instead of numbers.
//!
//! Two things are taken for granted, since the code would not work otherwise: a store through an unknown pointer
//! leaves the saved registers alone, and a callee keeps any register that its caller still needs.

use super::super::Abi;
use super::super::arch::REGISTER_COUNT;
use super::instruction::{Effect, ReturnAddress};
use super::term::{Origin, Term};

/// Registers are saved first, so the stores that don't fit are those of variables.
const MOST_STORES: usize = 64;

/// `None` is a value that can't be told.
#[derive(Clone, PartialEq)]
pub struct Machine {
    pub registers: [Option<Term>; REGISTER_COUNT],
    /// Addresses, and what was written there. All other memory is as it was at the start.
    pub stores: Vec<(Term, Option<Term>)>,
    /// The stack pointer at the first call that may not return, and so may be the end of its function.
    pub at_doubtful_call: Option<Term>,
}

impl Machine {
    pub fn new() -> Self {
        let registers = std::array::from_fn(|number| Some(Term::register(number as u16)));
        Self { registers, stores: Vec::new(), at_doubtful_call: None }
    }

    pub fn get(&self, number: u16) -> Option<Term> {
        self.registers[usize::from(number)]
    }

    fn load(&self, address: Term) -> Option<Term> {
        self.stores.iter().find(|(stored, _)| *stored == address).map_or_else(|| address.load(), |(_, value)| *value)
    }

    fn store(&mut self, address: Term, value: Option<Term>) {
        if let Some((_, old)) = self.stores.iter_mut().find(|(stored, _)| *stored == address) {
            *old = value;
        } else if self.stores.len() < MOST_STORES {
            self.stores.push((address, value));
        }
    }

    /// Applies one effect of the instruction at `address`.
    pub fn apply(&mut self, abi: &Abi, address: u64, effect: Effect) {
        let at = |base, offset| self.get(base)?.plus(offset);
        let (to, value) = match effect {
            Effect::Copy { to, from, offset } => (to, at(from, offset)),
            Effect::Load { to, base, offset } => (to, at(base, offset).and_then(|slot| self.load(slot))),
            Effect::Clobber(to) => (to, None),
            Effect::Store { from, base, offset } => {
                let is_on_stack = |slot: &Term| {
                    [abi.stack_pointer, abi.frame_pointer].contains(&base)
                        || self.get(abi.stack_pointer).is_some_and(|top| top.origin == slot.origin)
                };
                if let Some(slot) = at(base, offset).filter(is_on_stack) {
                    self.store(slot, from.and_then(|from| self.get(from)));
                }
                return;
            }
        };
        self.registers[usize::from(to)] = value.or((to == abi.stack_pointer).then(|| moved_stack(address)));
    }

    pub fn return_address(&self, abi: &Abi, place: ReturnAddress) -> Option<Term> {
        match place {
            ReturnAddress::InRegister(number) => self.get(number),
            ReturnAddress::OnStack(offset) => self.load(self.get(abi.stack_pointer)?.plus(offset)?),
        }
    }

    /// How far the stack pointer is above that of `other`, if that is a constant.
    pub fn stack_above(&self, abi: &Abi, other: &Self) -> Option<i64> {
        self.get(abi.stack_pointer)?.minus(other.get(abi.stack_pointer)?)
    }

    /// Keeps what holds on both paths to `address`. Returns whether anything has changed.
    pub fn join(&mut self, abi: &Abi, address: u64, other: &Self) -> bool {
        if self == other {
            return false;
        }
        let before = self.clone();
        for (own, others) in self.registers.iter_mut().zip(other.registers) {
            *own = own.filter(|&own| Some(own) == others);
        }
        let tops = before.get(abi.stack_pointer).zip(other.get(abi.stack_pointer));
        self.registers[usize::from(abi.stack_pointer)] = tops.map(|(own, others)| {
            // One path may have restored it from the frame pointer, and the other by adding to it.
            let are_two_forms = own.minus(others).is_none()
                && [own, others].iter().all(|top| matches!(top.origin, Origin::Register(_)));
            if own == others || are_two_forms { own } else { moved_stack(!address) }
        });
        for &(slot, _) in before.stores.iter().chain(&other.stores) {
            if before.load(slot) != other.load(slot) {
                self.store(slot, None);
            }
        }
        self.at_doubtful_call = self.at_doubtful_call.or(other.at_doubtful_call);
        *self != before
    }
}

fn moved_stack(address: u64) -> Term {
    Term::of(Origin::MovedStack(address as u32))
}
