//! Gives a profile's samples other stacks. The new stacks and locations are appended, so all ids stay valid.

use rustc_hash::FxHashMap;

use super::chunk::{Frame, Function};
use super::ids::{FileId, LocationId, StackId, Table};
use super::model::{Location, Profile, Stack};
use super::tally::TallyKey;
use super::wire::{CutReason, Module, ModuleKind};

/// Makes the new entries, each once.
pub struct Restacker<'a> {
    profile: &'a mut Profile,
    locations: FxHashMap<(LocationId, usize, Frame), LocationId>,
    stacks: FxHashMap<(StackId, LocationId), StackId>,
}

impl Restacker<'_> {
    pub fn profile(&self) -> &Profile {
        self.profile
    }

    pub fn push(&mut self, parent: StackId, location: LocationId) -> StackId {
        let stacks = &mut self.profile.stacks;
        let stack = Stack { parent, location, is_cut: stacks[parent].is_cut };
        *self.stacks.entry((parent, location)).or_insert_with(|| stacks.add(stack))
    }

    /// The same address with only some of its frames, innermost first. `None` if there are none.
    pub fn narrowed(&mut self, original: LocationId, frames: &[Frame]) -> Option<LocationId> {
        if frames.len() == self.profile.frames(original).len() {
            return Some(original);
        }
        // Within one pass, the first frame and the length tell the parts of a location apart.
        Some(*self.locations.entry((original, frames.len(), *frames.first()?)).or_insert_with(|| {
            let location = self.profile.locations.add(self.profile.locations[original].clone());
            self.profile.set_frames(location, frames);
            location
        }))
    }
}

impl Profile {
    /// A location that stands for no code, such as `[hidden]`.
    pub fn add_marker(&mut self, name: String, module: &str) -> LocationId {
        let module = Module { path: module.into(), kind: ModuleKind::Unknown.into(), ..Module::default() };
        let module = self.modules.add(module);
        let function = self.functions.add(Function { name, module, ..Function::default() });
        let location =
            self.locations.add(Location { module, address: 0, cut_reason: CutReason::Unknown, frames: 0..0 });
        self.set_frames(location, &[Frame { function, file: FileId::UNKNOWN, line: 0 }]);
        location
    }

    /// Builds each sample's stack anew, from its outermost location on. `step` gets the new stack so far and the next
    /// location, and `start` gets the old root. A sample that ends with `None` is dropped. Counted calls stay as they are.
    pub fn restack(
        &mut self,
        start: fn(StackId) -> Option<StackId>,
        mut step: impl FnMut(&mut Restacker<'_>, Option<StackId>, LocationId) -> Option<StackId>,
    ) {
        let is_sampled = self.sampled_stacks();
        let mut new: Table<StackId, _> = [StackId::WHOLE, StackId::CUT].into_iter().map(start).collect();
        let mut restacker = Restacker { profile: self, locations: FxHashMap::default(), stacks: FxHashMap::default() };
        for (stack, &is_sampled) in is_sampled.entries().skip(StackId::ROOTS) {
            let Stack { parent, location, .. } = restacker.profile.stacks[stack];
            let so_far = new[parent];
            new.push(if is_sampled { step(&mut restacker, so_far, location) } else { None });
        }
        let events = &self.header.events;
        let moved = |key: TallyKey| {
            let stack = if events[key.event].is_sampled() { new[key.stack]? } else { key.stack };
            // A holder needn't pass through the root that the waiter does.
            Some(TallyKey { stack, holder: new[key.holder].unwrap_or(key.holder), ..key })
        };
        let tallies = self.tallies.iter().filter_map(|&(key, tally)| Some((moved(key)?, tally))).collect();
        self.timeline.retain_mut(|sample| {
            moved(sample.key()).map(|key| (sample.stack, sample.holder) = (key.stack, key.holder)).is_some()
        });
        let before = std::mem::replace(&mut self.tallies, tallies);
        self.unshaped_tallies.get_or_insert(before);
    }
}
