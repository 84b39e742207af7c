//! Turns what the counters saw into calls from callers to callees.
//!
//! A function that is entered by a tail call sees the return address of the function that jumped. The jump has a
//! counter too, which sees the same address. So that many calls are moved from the return address to the jump.

use rustc_hash::FxHashMap;

use super::code::Destination;
use super::module::{Callee, Loaded};
use super::plan::Counter;
use super::table::{Counts, Key, TARGET_FACTOR};

fn counter(modules: &[Loaded], id: u32) -> Option<(&Loaded, &Counter)> {
    let module = modules.iter().find(|module| module.ids().contains(&id))?;
    Some((module, &module.prepared.plan.counters[(id - module.ids().start) as usize]))
}

/// The module and the extent that an entry's counter is in.
fn entered(modules: &[Loaded], id: u32) -> Option<(&Loaded, usize)> {
    match counter(modules, id)? {
        (module, &Counter::Entry(extent)) => Some((module, extent)),
        _ => None,
    }
}

fn id_of(module: &Loaded, extent: usize) -> Option<u32> {
    Some(module.ids().start + module.prepared.counted.get(&extent)?.0)
}

/// With its address in the process.
pub fn callee(modules: &[Loaded], id: u32) -> Option<Callee> {
    let (module, extent) = entered(modules, id)?;
    let (_, callee) = module.prepared.counted.get(&extent)?;
    Some(Callee { address: callee.address.wrapping_add(module.bias), ..*callee })
}

/// The calls by callee and caller. While the thread runs, `later` must be read after `earlier`. Then every tail call
/// whose entry is in the one has its jump in the other, and no call is ever given to the wrong caller.
pub fn arcs(modules: &[Loaded], earlier: &Counts, later: &Counts) -> Counts {
    let (mut arcs, mut by_mixed_address) = (Counts::default(), FxHashMap::default());
    for (&key, &count) in earlier {
        let Some((module, extent)) = entered(modules, key.id) else { continue };
        let start = module.prepared.code.extents[extent].addresses.start.wrapping_add(module.bias);
        let mixed = Key::new(0, key.address.wrapping_add(start.wrapping_mul(TARGET_FACTOR.into())));
        by_mixed_address.insert(mixed.address, key);
        arcs.insert(key, count);
    }
    for (key, &count) in later {
        let Some((module, Counter::Tail { from, end, to })) = counter(modules, key.id) else { continue };
        let seen = |id| Some(Key { id, ..*key }).filter(|entry| earlier.contains_key(entry));
        let entry = match to {
            Destination::Function(extent) => id_of(module, *extent).and_then(seen),
            Destination::Import(name) => modules.iter().find_map(|other| {
                let code = &other.prepared.code;
                let mut named = code.binary.symbols().named(name);
                named.find_map(|symbol| seen(id_of(other, code.function_at(symbol.addresses.start.0)?)?))
            }),
            Destination::Computed => by_mixed_address.get(&key.address).copied(),
        };
        let Some(entry) = entry else { continue };
        arcs.entry(entry).and_modify(|own| *own = own.saturating_sub(count));
        let extents = &module.prepared.code.extents;
        let goes_on = |to: usize| to != *from && extents[to].family == extents[*from].family;
        // A jump to its own clone or part goes on with the same call.
        if !matches!(*to, Destination::Function(to) if goes_on(to)) {
            *arcs.entry(Key::new(entry.id, end.wrapping_add(module.bias))).or_default() += count;
        }
    }
    arcs.retain(|key, _| !enters_own_part(modules, *key).unwrap_or(false));
    arcs
}

/// Whether it is the call from `f` to `f.part.0`.
fn enters_own_part(modules: &[Loaded], key: Key) -> Option<bool> {
    let (module, callee) = entered(modules, key.id)?;
    let code = &module.prepared.code;
    let callee = Some(&code.extents[callee]).filter(|callee| callee.is_part)?;
    let caller = &code.extents[code.extent_at(Key::new(0, key.address.wrapping_sub(module.bias + 1)).address)?];
    Some(caller.family == callee.family && !caller.is_part)
}
