//! Chooses the instructions that move to stubs. Each becomes one jump, so nothing can arrive in the middle of a patch.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::encoding::{Class, SIGNAL_RETURN_NUMBER, SYSTEM_CALL, adds_into, classify, word_at};
use crate::calls::patch::code::{Code, Destination};
use crate::calls::patch::plan::{Counter, Goal};

#[derive(Default)]
pub struct Site {
    /// The indices of its counters.
    pub entry: Option<u32>,
    pub tail_call: Option<u32>,
    /// The return address has been signed by the time that it runs.
    pub is_signed: bool,
    /// It is a loop's jump, which must go past the counter of this site.
    pub loops_to: Option<u64>,
}

pub struct Plan {
    pub counters: Vec<Counter>,
    pub(super) sites: BTreeMap<u64, Site>,
}

impl Plan {
    pub fn new(code: &Code, goal: &Goal) -> Result<Self, &'static str> {
        let class_at = |address| classify(word_at(code, address), address);
        // With -fnon-call-exceptions, an instruction that may fault must stay where its handler is.
        let has_call =
            |guarded: &std::ops::Range<u64>| guarded.clone().step_by(4).any(|at| class_at(at) == Class::Call);
        let throws_from_faults = code.guarded.iter().any(|guarded| !guarded.is_empty() && !has_call(guarded));
        let mut plan = Self { counters: Vec::new(), sites: BTreeMap::new() };
        let mut first_movable = FxHashMap::default();
        for &function in &goal.functions {
            let addresses = &code.extents[function].addresses;
            let landings = addresses.clone().step_by(4).map_while(|at| match class_at(at) {
                Class::Landing { signs } => Some(signs),
                _ => None,
            });
            let landings: Vec<_> = landings.collect();
            let start = addresses.start + 4 * landings.len() as u64;
            let has_system_call = || addresses.clone().step_by(4).take(16).any(|at| word_at(code, at) == SYSTEM_CALL);
            let can_move = match class_at(start) {
                Class::Call | Class::Fixed => false,
                // A thread is cancelled by the place of its pc, from the load of its flag to its system call.
                Class::Access => !throws_from_faults && !has_system_call(),
                // Unwinders know the return from a signal by its bytes.
                _ => word_at(code, start) != SIGNAL_RETURN_NUMBER,
            };
            if can_move && start % 4 == 0 && start + 4 <= addresses.end {
                let entry = Some(plan.add_counter(Counter::Entry(function)));
                plan.sites.insert(start, Site { entry, is_signed: landings.contains(&true), ..Site::default() });
                first_movable.insert(function, start);
            }
        }
        let starts: FxHashSet<_> = first_movable.values().copied().collect();
        for (from, extent) in code.extents.iter().enumerate().filter(|(_, extent)| extent.may_change()) {
            for address in (extent.addresses.start.next_multiple_of(4)..extent.addresses.end & !3).step_by(4) {
                let to = match class_at(address) {
                    Class::Jump(target) | Class::Branch { target, .. } => {
                        let is_first = [0, 4, 8].iter().any(|skipped| starts.contains(&target.wrapping_add(*skipped)));
                        let looped =
                            is_first.then(|| code.extent_at(target)).flatten().filter(|&to| code.is_loop(from, to));
                        if let Some(&start) =
                            looped.and_then(|to| first_movable.get(&to)).filter(|&&start| target <= start)
                        {
                            plan.sites.entry(address).or_default().loops_to = Some(start);
                        }
                        if extent.addresses.contains(&target) { None } else { code.destination(from, target) }
                    }
                    Class::ComputedJump(register) if !adds_into(word_at(code, address.wrapping_sub(4)), register) => {
                        (!code.unwind_info.has_frame_at(address)).then_some(Destination::Computed)
                    }
                    _ => None,
                };
                if let Some(to) = to.filter(|to| goal.tail_calls.include(to)) {
                    let index = plan.add_counter(Counter::Tail { from, end: address + 4, to });
                    plan.sites.entry(address).or_default().tail_call = Some(index);
                }
            }
        }
        Ok(plan)
    }

    fn add_counter(&mut self, counter: Counter) -> u32 {
        self.counters.push(counter);
        self.counters.len() as u32 - 1
    }
}
