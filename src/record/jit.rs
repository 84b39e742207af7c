//! Locations in generated code, where one address can be several functions in turn.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::files::JitId;
use crate::address::RuntimeAddress;
use crate::profile::{Builder, LocationId, ModuleId, ModuleKind, Note, NoteKind};
use crate::symbolize::{JitSymbols, JitUpdate};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Named(Arc<str>),
    NotListedYet,
    Unclear,
}

#[derive(Default)]
struct Jit {
    symbols: JitSymbols,
    locations: FxHashMap<(RuntimeAddress, Owner), LocationId>,
    /// Locations that the map may yet list, each with the time of its first sample.
    waiting: Vec<(LocationId, RuntimeAddress, u64)>,
    has_grown: bool,
}

#[derive(Default)]
pub struct Jits(FxHashMap<Option<JitId>, Jit>);

fn module(builder: &mut Builder) -> ModuleId {
    builder.pseudo_module("[jit]", ModuleKind::Jit)
}

fn name(builder: &mut Builder, location: LocationId, name: &str) {
    let module = module(builder);
    builder.set_name(location, module, name);
}

impl Jits {
    pub fn location(
        &mut self,
        id: Option<JitId>,
        address: RuntimeAddress,
        time: u64,
        builder: &mut Builder,
    ) -> LocationId {
        let jit = self.0.entry(id).or_default();
        let unnamed = || if jit.symbols.lists(address) { Owner::Unclear } else { Owner::NotListedYet };
        let owner = jit.symbols.name(address, time).cloned().map_or_else(unnamed, Owner::Named);
        *jit.locations.entry((address, owner)).or_insert_with_key(|(_, owner)| {
            let module = module(builder);
            let location = builder.add_location(module, address.0);
            match owner {
                Owner::Named(function) => name(builder, location, function),
                Owner::NotListedYet => jit.waiting.push((location, address, time)),
                Owner::Unclear => {}
            }
            location
        })
    }

    pub fn grow(&mut self, id: JitId, mut update: JitUpdate, builder: &mut Builder) {
        if let Some(warning) = update.warning.take() {
            builder.note(Note::new(NoteKind::Symbols, warning));
        }
        let jit = self.0.entry(Some(id)).or_default();
        jit.symbols.apply(update);
        jit.has_grown = true;
    }

    pub fn end(&mut self, id: JitId, builder: &mut Builder) {
        self.name_waiting(builder);
        self.0.remove(&Some(id));
    }

    pub fn forget_locations(&mut self) {
        self.0.values_mut().for_each(|jit| (jit.locations, jit.waiting) = Default::default());
    }

    /// Names the locations that were sampled before their map listed them.
    pub fn name_waiting(&mut self, builder: &mut Builder) {
        for jit in self.0.values_mut().filter(|jit| jit.has_grown) {
            jit.has_grown = false;
            for (location, address, time) in jit.waiting.extract_if(.., |(_, address, _)| jit.symbols.lists(*address)) {
                if let Some(function) = jit.symbols.name(address, time) {
                    name(builder, location, function);
                }
            }
        }
    }
}
