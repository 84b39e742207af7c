//! Follows every path from one instruction, and keeps what is true on all of them.
//!
//! A call may never return, and then what follows it is other code. So paths stop at calls until they are told to go on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::super::Abi;
use super::blocks::{Block, Blocks, Text};
use super::instruction::Flow;
use super::machine::Machine;

/// Enough for an interpreter's loop. It bounds the time that one address can take to some milliseconds.
const MOST_STEPS: usize = 8000;

/// A block, and the machine as it enters it.
pub struct Reached {
    pub block: Arc<Block>,
    machine: Machine,
}

impl Reached {
    /// After the instructions that start before `address`.
    pub fn machine_at(&self, abi: &Abi, address: u64) -> Machine {
        let mut machine = self.machine.clone();
        for &(at, effect) in self.block.effects.iter().take_while(|(at, _)| *at < address) {
            machine.apply(abi, at, effect);
        }
        machine
    }

    pub fn machine_at_exit(&self, abi: &Abi) -> Machine {
        self.machine_at(abi, u64::MAX)
    }
}

#[derive(Default)]
pub struct Paths {
    reached: BTreeMap<u64, Reached>,
    /// Blocks whose machine has changed since they were last run.
    stale: BTreeSet<u64>,
    /// Blocks that end in a call that hasn't been passed, and those that may now pass theirs.
    at_calls: BTreeSet<u64>,
    passing: FxHashSet<u64>,
    steps: usize,
    /// A function's entry. A jump to it is a new call, which says nothing about the first.
    entry: Option<u64>,
}

impl Paths {
    pub fn from_entry(blocks: &mut Blocks, text: &dyn Text, entry: u64) -> Self {
        let mut paths = Self { entry: Some(entry), ..Self::default() };
        paths.enter(blocks, text, entry, &Machine::new());
        paths
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps >= MOST_STEPS
    }

    pub fn reached(&self) -> impl Iterator<Item = &Reached> {
        self.reached.values()
    }

    pub fn covering(&self, address: u64) -> impl Iterator<Item = &Reached> {
        let longest = address.saturating_sub(1 << 10);
        let near = self.reached.range(longest..=address).map(|(_, reached)| reached);
        near.filter(move |reached| reached.block.addresses.contains(&address))
    }

    /// Adds a path that arrives at `address`.
    pub fn enter(&mut self, blocks: &mut Blocks, text: &dyn Text, address: u64, machine: &Machine) {
        let has_changed = match self.reached.get_mut(&address) {
            Some(_) if self.entry == Some(address) => false,
            Some(reached) => reached.machine.join(blocks.abi, address, machine),
            None => {
                self.reached.insert(address, Reached { block: blocks.at(text, address), machine: machine.clone() });
                true
            }
        };
        if has_changed {
            self.stale.insert(address);
        }
    }

    /// Adds a path that comes back from a call to `callee`, unless the function ends with that call.
    pub fn enter_after_call(
        &mut self,
        blocks: &mut Blocks,
        text: &dyn Text,
        (callee, after): (Option<u64>, u64),
        mut machine: Machine,
    ) {
        let (abi, next) = (blocks.abi, blocks.at(text, after).first_real);
        match text.part(after.wrapping_sub(1)) {
            Some(function) if !function.contains(&next) => return,
            Some(_) => {}
            None if callee.is_some_and(|callee| blocks.returns(text, callee)) => {}
            None if blocks.last_start(text, next).is_some_and(|start| start >= after) => return,
            None => machine.at_doubtful_call = machine.at_doubtful_call.or(machine.get(abi.stack_pointer)),
        }
        // A jump gets there with another frame, so the call can't.
        let other = self.reached.get(&next).and_then(|reached| reached.machine.stack_above(abi, &machine));
        if other.is_none_or(|difference| difference == 0) {
            self.enter(blocks, text, next, &machine);
        }
    }

    /// Goes as far as it can without passing another call.
    pub fn follow(&mut self, blocks: &mut Blocks, text: &dyn Text) {
        while !self.is_exhausted()
            && let Some(start) = self.stale.pop_first()
        {
            self.steps += 1;
            let reached = &self.reached[&start];
            let (machine, next) = (reached.machine_at_exit(blocks.abi), reached.block.addresses.end);
            match reached.block.exit {
                Flow::Next | Flow::Padding | Flow::MaybeReturn(_) => self.enter(blocks, text, next, &machine),
                Flow::Jump(target) => self.enter(blocks, text, target, &machine),
                Flow::Branch(target) => {
                    [target, next].into_iter().for_each(|to| self.enter(blocks, text, to, &machine))
                }
                Flow::Call(callee) if self.passing.contains(&start) => {
                    self.enter_after_call(blocks, text, (callee, next), machine);
                }
                Flow::Call(_) => drop(self.at_calls.insert(start)),
                Flow::ComputedJump | Flow::StubJump | Flow::Return(_) | Flow::Stop => {}
            }
        }
    }

    /// Lets the paths that wait at calls go on. Returns false if there are none.
    pub fn pass_calls(&mut self) -> bool {
        self.passing.extend(&self.at_calls);
        self.stale.append(&mut self.at_calls);
        !self.stale.is_empty() && !self.is_exhausted()
    }

    pub fn follow_through_calls(&mut self, blocks: &mut Blocks, text: &dyn Text) {
        self.follow(blocks, text);
        while self.pass_calls() {
            self.follow(blocks, text);
        }
    }
}
