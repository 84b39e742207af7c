//! The events that have the same name and number on every CPU.

use super::sysfs::Pmu;
use super::{Encoding, TYPE_CACHE, TYPE_HARDWARE, TYPE_SOFTWARE, folded};

pub struct Generic {
    pub name: String,
    pub encoding: Encoding,
    pub description: String,
}

/// In the kernel's order: the usual name, an alias, and a description.
const HARDWARE: [(&str, &str, &str); 10] = [
    ("cycles", "cpu-cycles", "Core clock cycles, at the current frequency"),
    ("instructions", "", "Instructions retired"),
    ("cache-references", "", "Accesses to a cache, usually the last level"),
    ("cache-misses", "", "Misses of a cache, usually the last level"),
    ("branches", "branch-instructions", "Branch instructions retired"),
    ("branch-misses", "", "Mispredicted branches"),
    ("bus-cycles", "", "Bus clock cycles"),
    ("stalled-cycles-frontend", "idle-cycles-frontend", "Cycles in which no instruction was issued"),
    ("stalled-cycles-backend", "idle-cycles-backend", "Cycles in which no instruction could retire"),
    ("ref-cycles", "", "Cycles at a fixed reference frequency"),
];

const SOFTWARE: [(&str, &str, &str); 9] = [
    ("cpu-clock", "", "Nanoseconds on a CPU, by a timer"),
    ("task-clock", "", "Nanoseconds that the task ran"),
    ("page-faults", "faults", "Page faults of every kind"),
    ("context-switches", "cs", "Times that the task left a CPU"),
    ("cpu-migrations", "migrations", "Moves of the task to another CPU"),
    ("minor-faults", "", "Page faults that needed no disk"),
    ("major-faults", "", "Page faults that waited for a disk"),
    ("alignment-faults", "", "Unaligned accesses that the kernel fixed up"),
    ("emulation-faults", "", "Instructions that the kernel emulated"),
];

pub const CACHES: [(&str, &str); 7] = [
    ("L1-dcache", "the level 1 data cache"),
    ("L1-icache", "the level 1 instruction cache"),
    ("LLC", "the last-level cache"),
    ("dTLB", "the data TLB"),
    ("iTLB", "the instruction TLB"),
    ("branch", "the branch predictor"),
    ("node", "this NUMA node's memory"),
];

pub const OPERATIONS: [(&str, &str); 3] = [("load", "loads"), ("store", "stores"), ("prefetch", "prefetches")];

/// What Arm's and Apple's drivers call the generic events in sysfs. The first name that a PMU has is the one.
const PMU_NAMES: [(&str, &[&str]); 21] = [
    ("cycles", &["cpu_cycles", "cycles"]),
    ("instructions", &["inst_retired", "instructions"]),
    ("cache-references", &["l1d_cache"]),
    ("cache-misses", &["l1d_cache_refill"]),
    ("branches", &["br_retired", "pc_write_retired"]),
    ("branch-misses", &["br_mis_pred"]),
    ("bus-cycles", &["bus_cycles"]),
    ("stalled-cycles-frontend", &["stall_frontend"]),
    ("stalled-cycles-backend", &["stall_backend"]),
    ("L1-dcache-loads", &["l1d_cache"]),
    ("L1-dcache-load-misses", &["l1d_cache_refill"]),
    ("L1-icache-loads", &["l1i_cache"]),
    ("L1-icache-load-misses", &["l1i_cache_refill"]),
    ("LLC-loads", &["ll_cache_rd"]),
    ("LLC-load-misses", &["ll_cache_miss_rd"]),
    ("dTLB-loads", &["l1d_tlb"]),
    ("dTLB-load-misses", &["l1d_tlb_refill"]),
    ("iTLB-loads", &["l1i_tlb"]),
    ("iTLB-load-misses", &["l1i_tlb_refill"]),
    ("branch-loads", &["br_pred"]),
    ("branch-load-misses", &["br_mis_pred"]),
];

impl Generic {
    /// The event on one of a hybrid CPU's types of core.
    pub fn on(&self, core: &Pmu) -> Encoding {
        let usual_name = name_of(&self.encoding).unwrap_or_default();
        let mut own_names = PMU_NAMES.iter().filter(|(name, _)| *name == usual_name).flat_map(|(_, names)| *names);
        let alias = own_names.find_map(|name| core.encode(&[&core.alias(name)?.name]).ok());
        Encoding {
            pmu: core.scope(),
            alias: alias.map(|alias| (alias.kind, alias.config[0])),
            ..Encoding::new(self.encoding.kind, self.encoding.config[0] | u64::from(core.kind) << 32)
        }
    }
}

/// All events under their usual names. With `as_alias`, the events that have an alias, under the alias.
fn events(as_alias: bool) -> impl Iterator<Item = Generic> {
    let of_kind = move |kind, table: &'static [(&str, &str, &str)]| {
        (0..).zip(table).map(move |(config, &(name, alias, description))| Generic {
            name: if as_alias { alias } else { name }.into(),
            encoding: Encoding::new(kind, config),
            description: description.into(),
        })
    };
    let of_cache = move |(cache, (name, place)): (u64, (&'static str, &'static str))| {
        (0..).zip(OPERATIONS).flat_map(move |(operation, (one, many)): (u64, _)| {
            let names =
                if as_alias { [one.into(), format!("{many}-misses")] } else { [many.into(), format!("{one}-misses")] };
            (0..).zip(names).map(move |(is_miss, suffix): (u64, String)| Generic {
                name: format!("{name}-{suffix}"),
                encoding: Encoding::new(TYPE_CACHE, cache | operation << 8 | is_miss << 16),
                description: format!(
                    "{}{} that {} {place}",
                    many[..1].to_uppercase(),
                    &many[1..],
                    ["reach", "miss"][is_miss as usize]
                ),
            })
        })
    };
    let all = of_kind(TYPE_HARDWARE, &HARDWARE)
        .chain(of_kind(TYPE_SOFTWARE, &SOFTWARE))
        .chain((0..).zip(CACHES).flat_map(of_cache));
    all.filter(|event| !event.name.is_empty())
}

pub fn all() -> impl Iterator<Item = Generic> {
    events(false)
}

pub fn find(name: &str) -> Option<Generic> {
    let name = folded(name);
    events(false).chain(events(true)).find(|event| folded(&event.name) == name)
}

pub fn name_of(encoding: &Encoding) -> Option<String> {
    // On a hybrid CPU, the upper 32 bits select the type of core.
    let config = encoding.config[0] & u64::from(u32::MAX);
    all()
        .find(|event| event.encoding.kind == encoding.kind && event.encoding.config[0] == config)
        .map(|event| event.name)
}
