//! Works out frames from instructions, for code that has no unwind data or whose unwind data is wrong.
//!
//! It runs the code on symbolic values, once forward to the function's return and once from its entry. The results are
//! only candidates: the unwinder takes one if the address that it yields follows a call that can lead here.

mod blocks;
mod forward;
mod from_entry;
pub(super) mod instruction;
mod machine;
mod paths;
pub(super) mod term;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::blocks::Blocks;
pub use self::blocks::Text;
use self::forward::Start;
use self::instruction::{Effect, Flow};
use self::paths::Paths;
use self::term::Origin;
use super::recipe::{Recipe, Trust};
use super::{Abi, CallSite, arch};

/// The cache of explored functions starts over at this many blocks, about ten megabytes.
const MOST_EXPLORED_BLOCKS: usize = 10_000;
/// How far a `switch` is believed to jump where the function's end is unknown.
const LONGEST_FUNCTION: u64 = 64 << 10;

/// What the instructions say about one frame.
#[derive(Clone, Debug, Default)]
pub struct Inference {
    /// The best first.
    pub recipes: Vec<Recipe>,
    /// The code calls a function, never returns, and keeps no frame: it is how a thread or a fiber starts.
    pub is_entry_stub: bool,
}

/// Remembers what it has read of one [`Text`].
pub struct Analysis {
    blocks: Blocks,
    explored: FxHashMap<u64, Arc<Paths>>,
    explored_blocks: usize,
    frameless: FxHashMap<u64, bool>,
}

impl Analysis {
    pub fn new(abi: &'static Abi) -> Self {
        Self {
            blocks: Blocks::new(abi),
            explored: Default::default(),
            explored_blocks: 0,
            frameless: Default::default(),
        }
    }

    /// What stands before a return address.
    pub fn call_site(text: &dyn Text, address: u64) -> CallSite {
        let before = text.read(address.wrapping_sub(arch::LONGEST_CALL as u64), arch::LONGEST_CALL);
        before.try_into().map_or(CallSite::Unchecked, |before| arch::call_site(&before))
    }

    /// `address` is the next instruction, or the return address if `is_in_call`.
    pub fn infer(&mut self, text: &dyn Text, address: u64, is_in_call: bool) -> Inference {
        let (abi, inside) = (self.blocks.abi, address.wrapping_sub(is_in_call.into()));
        let start = match is_in_call {
            true => Start::AfterCall(Self::call_site(text, address).target(address), address),
            false => Start::At(address),
        };
        let forward = forward::recipes(&mut self.blocks, text, start);
        let (entry, trust) = match text.function(inside) {
            Some(function) => (Some(function.start), Trust::Certain),
            None if forward.is_empty() => (self.blocks.last_start(text, inside), Trust::Likely),
            None => (None, Trust::Likely),
        };
        let machine = entry.and_then(|entry| from_entry::machine_at(abi, &self.explore(text, entry), inside));
        let from_entry = machine.as_ref().map(|machine| from_entry::recipes(abi, machine, trust)).unwrap_or_default();
        let is_entry_stub = is_in_call
            && forward.is_empty()
            && machine.is_some_and(|machine| from_entry::is_without_way_back(abi, &machine));

        // A return through any other register may be a switch to another fiber, which isn't the caller yet.
        let stays_on_stack = |recipe: &Recipe| {
            let usual = [abi.stack_pointer, abi.frame_pointer].map(Origin::Register);
            recipe.stack_pointer.is_none_or(|top| usual.contains(&top.origin))
        };
        let (first, last): (Vec<_>, Vec<_>) = forward.into_iter().partition(stays_on_stack);
        Inference { recipes: [first, from_entry, last].concat(), is_entry_stub }
    }

    /// The nearest address at or before `address` that a function is known or seen to start at.
    pub fn last_start(&mut self, text: &dyn Text, address: u64) -> Option<u64> {
        self.blocks.last_start(text, address)
    }

    /// Whether the code from `address` on still has to restore one of these registers.
    pub fn restores_any(&mut self, text: &dyn Text, address: u64, registers: &[u16]) -> bool {
        // Most epilogues show it at once, and following a tail call would mean reading all of its callee.
        let block = self.blocks.at(text, address);
        let loads = |(_, effect): &(_, Effect)| matches!(effect, Effect::Load { to, .. } | Effect::Copy { to, .. } if registers.contains(to));
        if !block.effects.iter().any(loads) && matches!(block.exit, Flow::Jump(target) if text.is_entry(target)) {
            return false;
        }
        let recipes = forward::recipes(&mut self.blocks, text, Start::At(address));
        recipes.first().is_some_and(|recipe| registers.iter().any(|&number| recipe.loads(number)))
    }

    /// Whether no instruction of the function moves the stack pointer, other than to call and to return.
    pub fn is_frameless(&mut self, text: &dyn Text, function: Range<u64>) -> bool {
        let top = self.blocks.abi.stack_pointer;
        let moves_top = |effect: &Effect| match *effect {
            Effect::Copy { to, from, offset } => to == top && (from != top || offset < 0),
            Effect::Load { to, .. } | Effect::Clobber(to) => to == top,
            Effect::Store { .. } => false,
        };
        *self.frameless.entry(function.start).or_insert_with(|| {
            let mut blocks = self.blocks.in_order(text, function.clone());
            !blocks.any(|block| block.effects.iter().any(|(at, effect)| function.contains(at) && moves_top(effect)))
        })
    }

    /// Whether a call to `entry` can get to `address` without another call. `address` is `None` if it is in other code.
    pub fn can_reach(&mut self, text: &dyn Text, entry: u64, address: Option<u64>) -> bool {
        // A stub is common, and looking up its function could mean reading all symbols.
        if self.blocks.at(text, entry).exit == Flow::StubJump {
            return true;
        }
        let function = text.function(entry);
        if address.zip(function.as_ref()).is_some_and(|(address, function)| function.contains(&address)) {
            return true;
        }
        let (abi, paths) = (self.blocks.abi, self.explore(text, entry));
        let mut has_unseen_parts = paths.is_exhausted();
        for reached in paths.reached() {
            match reached.block.exit {
                Flow::ComputedJump if from_entry::has_frame(abi, &reached.machine_at_exit(abi)) => {
                    has_unseen_parts = true
                }
                Flow::ComputedJump | Flow::StubJump => return true,
                // A jump has left the code that can be read here.
                Flow::Stop if reached.block.addresses.is_empty() => return true,
                _ => {}
            }
        }
        address.is_some_and(|address| {
            let is_near = |reached: &paths::Reached| address.abs_diff(reached.block.addresses.start) < LONGEST_FUNCTION;
            paths.covering(address).next().is_some()
                || has_unseen_parts
                    && match text.function(address) {
                        Some(function) => paths.covering(function.start).next().is_some(),
                        None => paths.reached().any(is_near),
                    }
        })
    }

    fn explore(&mut self, text: &dyn Text, entry: u64) -> Arc<Paths> {
        if let Some(known) = self.explored.get(&entry) {
            return known.clone();
        }
        let function = text.function(entry).filter(|function| function.start == entry);
        let paths = Arc::new(from_entry::explore(&mut self.blocks, text, entry, function));
        if self.explored_blocks > MOST_EXPLORED_BLOCKS {
            (self.explored, self.explored_blocks) = Default::default();
        }
        self.explored_blocks += paths.reached().count();
        self.explored.insert(entry, paths.clone());
        paths
    }
}
