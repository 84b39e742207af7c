//! Works out a frame by following the code from the function's entry. It also serves code that never returns.

use std::ops::Range;

use super::super::Abi;
use super::super::recipe::{Recipe, Trust};
use super::blocks::{Blocks, Text};
use super::instruction::{Flow, ReturnAddress};
use super::machine::Machine;
use super::paths::Paths;
use super::term::Term;

/// All that runs after a call to `entry`, until it returns. `function` is the range that it is known to begin.
pub fn explore(blocks: &mut Blocks, text: &dyn Text, entry: u64, function: Option<Range<u64>>) -> Paths {
    let (abi, mut paths) = (blocks.abi, Paths::from_entry(blocks, text, entry));
    paths.follow_through_calls(blocks, text);
    let Some(function) = function else { return paths };

    // Jump tables aren't read. Code that nothing else leads to is taken for the cases of a `switch`.
    let jumps = paths.reached().filter(|reached| reached.block.exit == Flow::ComputedJump);
    let jumps = jumps.filter(|reached| function.contains(&reached.block.addresses.start));
    let depth = |machine: &Machine| machine.stack_above(abi, &Machine::new());
    let Some(at_switch) = jumps.map(|reached| reached.machine_at_exit(abi)).min_by_key(depth) else { return paths };
    let starts: Vec<_> = blocks.in_order(text, function.clone()).map(|block| block.first_real).collect();
    for start in starts.into_iter().filter(|start| function.contains(start)) {
        if paths.covering(start).next().is_none() {
            paths.enter(blocks, text, start, &at_switch);
            paths.follow_through_calls(blocks, text);
        }
    }
    paths
}

/// What holds on every path to `address`.
pub fn machine_at(abi: &Abi, paths: &Paths, address: u64) -> Option<Machine> {
    let machines = paths.covering(address).map(|reached| reached.machine_at(abi, address));
    machines.reduce(|mut joined, other| {
        joined.join(abi, address, &other);
        joined
    })
}

/// One recipe for each way in which the stack pointer of the entry can be had back.
pub fn recipes(abi: &Abi, machine: &Machine, trust: Trust) -> Vec<Recipe> {
    let recipe = |entry_top: Term| {
        let return_address = match abi.return_address {
            ReturnAddress::InRegister(link) => entry_value(abi, machine, entry_top, link)?,
            ReturnAddress::OnStack(offset) => entry_top.plus(offset)?.load()?,
        };
        let value = |number| entry_value(abi, machine, entry_top, number);
        Some(Recipe::new(abi, trust, return_address, entry_top.plus(abi.bytes_pushed_by_call()), value))
    };
    // A function that has popped its return address was either never called, or keeps it elsewhere.
    if machine.stack_above(abi, &Machine::new()).is_some_and(|rise| rise > 0) {
        return Vec::new();
    }
    entry_tops(abi, machine).into_iter().filter_map(recipe).collect()
}

/// Whether a jump from here surely stays in the function. Interpreters move the return address to pass arguments under it.
pub fn has_frame(abi: &Abi, machine: &Machine) -> bool {
    let (entry, place) = (Machine::new(), abi.return_address);
    machine.stack_above(abi, &entry).is_some_and(|rise| rise != 0)
        && (abi.link_register().is_some() || machine.return_address(abi, place) != entry.return_address(abi, place))
}

/// Whether code that makes a call in this state keeps no way back to a caller of its own.
pub fn is_without_way_back(abi: &Abi, machine: &Machine) -> bool {
    match abi.return_address {
        ReturnAddress::OnStack(_) => {
            machine.stack_above(abi, &Machine::new()).map_or(entry_tops(abi, machine).is_empty(), |rise| rise >= 0)
        }
        ReturnAddress::InRegister(link) => {
            let stored = machine.stores.iter().map(|(_, value)| value);
            !stored.chain(&machine.registers).any(|value| *value == Some(Term::register(link)))
        }
    }
}

/// The stack pointer of the entry, in terms of the present registers.
fn entry_tops(abi: &Abi, machine: &Machine) -> Vec<Term> {
    let from = |place: Term, value: Option<Term>| place.plus(-value?.minus(Term::register(abi.stack_pointer))?);
    let in_register = |number| from(Term::register(number), machine.get(number));
    let usual: Vec<_> = [abi.stack_pointer, abi.frame_pointer].into_iter().filter_map(in_register).collect();
    if !usual.is_empty() {
        return usual;
    }
    let in_slots =
        machine.stores.iter().filter_map(|&(slot, value)| from(near_top(abi, machine, slot)?.load()?, value));
    in_slots.chain((0..machine.registers.len() as u16).filter_map(in_register)).take(1).collect()
}

/// A slot's address from the present stack pointer.
fn near_top(abi: &Abi, machine: &Machine, slot: Term) -> Option<Term> {
    Term::register(abi.stack_pointer).plus(slot.minus(machine.get(abi.stack_pointer)?)?)
}

/// Where the value is that a register had at the entry.
fn entry_value(abi: &Abi, machine: &Machine, entry_top: Term, number: u16) -> Option<Term> {
    let wanted = Some(Term::register(number));
    let in_slot = |&(slot, _): &(Term, _)| {
        let from_entry = slot.minus(Term::register(abi.stack_pointer)).and_then(|offset| entry_top.plus(offset));
        from_entry.or_else(|| near_top(abi, machine, slot))?.load()
    };
    let in_other_register = || Some(Term::register(machine.registers.iter().position(|&held| held == wanted)? as u16));
    if machine.get(number) == wanted {
        return wanted;
    }
    machine.stores.iter().filter(|(_, value)| *value == wanted).find_map(in_slot).or_else(in_other_register)
}
