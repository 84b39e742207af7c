//! Locations in generated code, where one address can be several functions in turn.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::catalog::Catalog;
use super::files::JitId;
use crate::address::RuntimeAddress;
use crate::profile::ModuleKind;
use crate::symbolize::{Frame, JitSymbols, JitUpdate};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Named(Arc<str>),
    NotListedYet,
    Unclear,
}

#[derive(Default)]
struct Jit {
    symbols: JitSymbols,
    locations: FxHashMap<(RuntimeAddress, Owner), u32>,
    /// Locations that the map may yet list, each with the time of its first sample.
    waiting: Vec<(u32, RuntimeAddress, u64)>,
    has_grown: bool,
}

#[derive(Default)]
pub struct Jits(FxHashMap<Option<JitId>, Jit>);

fn module(catalog: &mut Catalog) -> u32 {
    catalog.special_module("[jit]", ModuleKind::Jit)
}

fn name(catalog: &mut Catalog, location: u32, name: &str) {
    let module = module(catalog);
    catalog.name(location, module, &[Frame::named(name.into())]);
}

impl Jits {
    pub fn location(&mut self, id: Option<JitId>, address: RuntimeAddress, time: u64, catalog: &mut Catalog) -> u32 {
        let jit = self.0.entry(id).or_default();
        let unnamed = || if jit.symbols.lists(address) { Owner::Unclear } else { Owner::NotListedYet };
        let owner = jit.symbols.name(address, time).cloned().map_or_else(unnamed, Owner::Named);
        *jit.locations.entry((address, owner)).or_insert_with_key(|(_, owner)| {
            let module = module(catalog);
            let location = catalog.add_location(module, address.0);
            match owner {
                Owner::Named(function) => name(catalog, location, function),
                Owner::NotListedYet => jit.waiting.push((location, address, time)),
                Owner::Unclear => {}
            }
            location
        })
    }

    pub fn grow(&mut self, id: JitId, mut update: JitUpdate, catalog: &mut Catalog) {
        update.warning.take().into_iter().for_each(|warning| catalog.warn(warning));
        let jit = self.0.entry(Some(id)).or_default();
        jit.symbols.apply(update);
        jit.has_grown = true;
    }

    pub fn end(&mut self, id: JitId, catalog: &mut Catalog) {
        self.name_waiting(catalog);
        self.0.remove(&Some(id));
    }

    pub fn forget_locations(&mut self) {
        self.0.values_mut().for_each(|jit| (jit.locations, jit.waiting) = Default::default());
    }

    /// Names the locations that were sampled before their map listed them.
    pub fn name_waiting(&mut self, catalog: &mut Catalog) {
        for jit in self.0.values_mut().filter(|jit| jit.has_grown) {
            jit.has_grown = false;
            for (location, address, time) in jit.waiting.extract_if(.., |(_, address, _)| jit.symbols.lists(*address)) {
                if let Some(function) = jit.symbols.name(address, time) {
                    name(catalog, location, function);
                }
            }
        }
    }
}
