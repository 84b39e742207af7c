//! Works out a frame by following the code to its return. It needs neither a symbol nor the function's start.

use super::super::Abi;
use super::super::recipe::{Recipe, Trust};
use super::blocks::{Blocks, Text};
use super::instruction::{Flow, ReturnAddress};
use super::machine::Machine;
use super::paths::{Paths, Reached};
use super::term::{Origin, Term};

/// Different exits mostly agree. Those that don't restore the stack pointer in different ways.
const MOST_RECIPES: usize = 3;

/// Where the paths begin.
#[derive(Clone, Copy)]
pub enum Start {
    At(u64),
    /// After a call to the first address, if that is known.
    AfterCall(Option<u64>, u64),
}

/// From the exits that the fewest calls lie before.
pub fn recipes(blocks: &mut Blocks, text: &dyn Text, start: Start) -> Vec<Recipe> {
    let (abi, mut paths, mut machine) = (blocks.abi, Paths::default(), Machine::new());
    match start {
        Start::At(address) => paths.enter(blocks, text, address, &machine),
        Start::AfterCall(callee, after) => {
            if let ReturnAddress::InRegister(link) = abi.return_address {
                machine.registers[usize::from(link)] = None;
            }
            paths.enter_after_call(blocks, text, (callee, after), machine);
        }
    }
    loop {
        paths.follow(blocks, text);
        let mut recipes: Vec<Recipe> = Vec::new();
        for recipe in paths.reached().filter_map(|reached| at_exit(abi, reached)) {
            if recipes.len() < MOST_RECIPES && recipes.iter().all(|other| other.return_address != recipe.return_address)
            {
                recipes.push(recipe);
            }
        }
        if !recipes.is_empty() || !paths.pass_calls() {
            return recipes;
        }
    }
}

fn at_exit(abi: &Abi, reached: &Reached) -> Option<Recipe> {
    let (place, is_jump) = match reached.block.exit {
        Flow::Return(place) | Flow::MaybeReturn(place) => (place, false),
        Flow::StubJump | Flow::ComputedJump => (abi.return_address, true),
        _ => return None,
    };
    let machine = reached.machine_at_exit(abi);
    let top = machine.get(abi.stack_pointer)?;
    // Only an epilogue shows that a computed jump leaves the function.
    if reached.block.exit == Flow::ComputedJump && !has_epilogue(abi, reached, &machine) {
        return None;
    }
    let return_address = machine.return_address(abi, place).filter(is_known)?;
    let stack_pointer = if is_jump { top.plus(abi.bytes_pushed_by_call()) } else { Some(top) };
    // If the function had no frame at that call, the path has probably run into the next function.
    let frameless = machine.at_doubtful_call.and_then(|at_call| at_call.plus(abi.bytes_pushed_by_call()));
    if frameless.is_some() && frameless == stack_pointer {
        return None;
    }
    let value = |number| machine.get(number).filter(is_known);
    Some(Recipe::new(abi, Trust::Likely, return_address, stack_pointer.filter(is_known), value))
}

/// Whether the block has popped the frame, and with it a register that the caller needs.
fn has_epilogue(abi: &Abi, reached: &Reached, at_exit: &Machine) -> bool {
    let at_entry = reached.machine_at(abi, 0);
    let is_restored =
        |number| at_exit.get(number).is_some_and(Term::reads_memory) && at_exit.get(number) != at_entry.get(number);
    at_exit.stack_above(abi, &at_entry).is_none_or(|rise| rise > 0) && abi.preserved_registers().any(is_restored)
}

fn is_known(term: &Term) -> bool {
    matches!(term.origin, Origin::Register(_))
}
