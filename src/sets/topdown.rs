//! The events from which each CPU's top-down shares follow.
//!
//! A core can start a few operations in each cycle, and each such chance is a slot. A slot is used by an operation that
//! retires or by one that is thrown away, or it stays empty because of the front end or the back end.

use crate::event::sysfs::{Pmu, Sysfs};
use crate::event::{Encoding, Event, Origin, parse_number};
use crate::host::CpuModel;

/// See [`crate::event::Role::topdown`].
type Slots = [f64; 5];

const RETIRING: Slots = [1.0, 0.0, 0.0, 0.0, 0.0];
const SPECULATION: Slots = [0.0, 1.0, 0.0, 0.0, 0.0];
const FRONTEND: Slots = [0.0, 0.0, 1.0, 0.0, 0.0];
const BACKEND: Slots = [0.0, 0.0, 0.0, 1.0, 0.0];
/// Where started operations are counted as speculation, the retired ones come off that.
const RETIRING_OF_STARTED: Slots = [1.0, -1.0, 0.0, 0.0, 0.0];

/// By their names in sysfs: Intel's metrics from Ice Lake on, and plain events on its small cores.
const INTEL_SHARES: [(&str, Slots); 4] = [
    ("topdown-retiring", RETIRING),
    ("topdown-bad-spec", SPECULATION),
    ("topdown-fe-bound", FRONTEND),
    ("topdown-be-bound", BACKEND),
];

/// From Ice Lake on, for sampling and for virtual machines, which have no metrics. Speculation is what remains.
const INTEL_CODES: [(&str, u64, Slots); 4] = [
    ("topdown.slots_p", 0x01a4, SPECULATION),
    ("uops_retired.slots", 0x02c2, RETIRING_OF_STARTED),
    ("idq_uops_not_delivered.core", 0x019c, [0.0, -1.0, 1.0, 0.0, 0.0]),
    ("topdown.backend_bound_slots", 0x02a4, [0.0, -1.0, 0.0, 1.0, 0.0]),
];
const PMUS_WITH_INTEL_CODES: [&str; 3] = ["icelake", "sapphire_rapids", "granite_rapids"];

/// Before Ice Lake. The back end is what remains, and some small cores lack the last event.
const OLDER_INTEL: [(&str, Slots); 5] = [
    ("topdown-total-slots", BACKEND),
    ("topdown-slots-issued", [0.0, 1.0, 0.0, -1.0, 0.0]),
    ("topdown-slots-retired", RETIRING_OF_STARTED),
    ("topdown-fetch-bubbles", [0.0, 0.0, 1.0, -1.0, 0.0]),
    ("topdown-recovery-bubbles", [0.0, 1.0, 0.0, -1.0, 0.0]),
];
const ANY_THREAD: u64 = 1 << 21;

/// Zen 4 and 5. Slots that the core's other thread took are in none of these.
const AMD_CODES: [(&str, u64, Slots); 4] = [
    ("ex_ret_ops", 0xc1, RETIRING_OF_STARTED),
    ("de_src_op_disp.all", 0x07aa, SPECULATION),
    ("de_no_dispatch_per_slot.no_ops_from_frontend", 0x1_0000_01a0, FRONTEND),
    ("de_no_dispatch_per_slot.backend_stalls", 0x1_0000_1ea0, BACKEND),
];

/// Armv8.4. Its operations aren't slots, so they only divide what the stalls leave of the total.
const ARM: [(&str, Slots); 4] = [
    ("op_retired", RETIRING_OF_STARTED),
    ("op_spec", SPECULATION),
    ("stall_slot_frontend", FRONTEND),
    ("stall_slot_backend", BACKEND),
];
/// Neoverse N2 before r0p3 counts one front-end stall too many in each cycle.
const EARLY_NEOVERSE_N2: std::ops::Range<u64> = 0x410f_d490..0x410f_d493;

/// A group for each type of core that has such events.
pub fn groups(sysfs: &Sysfs, is_sampled: bool) -> Vec<Vec<Event>> {
    let cores = sysfs.core_pmus();
    let of_core = |pmu: &Pmu| {
        let model = CpuModel::of(pmu.cores().map_or(0, |cpus| cpus[0]));
        let mut events =
            intel(pmu, is_sampled).or_else(|| amd(pmu, model.as_ref()?)).or_else(|| arm(pmu, model.as_ref()))?;
        for event in events.iter_mut().filter(|_| cores.len() > 1) {
            event.name = format!("{}/{}/", pmu.name, event.name);
        }
        Some(events)
    };
    cores.iter().filter_map(of_core).collect()
}

fn event(pmu: &Pmu, name: &str, encoding: Encoding, slots: Slots) -> Event {
    let mut event = Event::new(name.into(), vec![encoding], String::new());
    event.origin = Origin::Sysfs { pmu: pmu.name.clone(), is_shared: false, scale: None };
    event.role.topdown = Some(slots);
    event
}

fn by_code(pmu: &Pmu, table: &[(&str, u64, Slots)]) -> Vec<Event> {
    table.iter().map(|&(name, config, slots)| event(pmu, name, pmu.raw(config), slots)).collect()
}

fn by_alias(pmu: &Pmu, &(name, slots): &(&str, Slots)) -> Option<Event> {
    let mut scale = pmu.alias(name)?.scale.map_or(1.0, |(scale, _)| scale);
    let mut encoding = pmu.encode(&[name]).ok()?;
    // With SMT, sysfs counts both threads of the core and gives each half. That takes privilege, so count one.
    if name.starts_with("topdown") && encoding.config[0] & ANY_THREAD != 0 {
        encoding.config[0] &= !ANY_THREAD;
        scale *= 2.0;
    }
    Some(event(pmu, name, encoding, slots.map(|slots| slots * scale)))
}

fn by_aliases(pmu: &Pmu, table: &[(&str, Slots)]) -> Option<Vec<Event>> {
    table.iter().map(|entry| by_alias(pmu, entry)).collect()
}

fn intel(pmu: &Pmu, is_sampled: bool) -> Option<Vec<Event>> {
    let has_metrics = pmu.alias("slots").is_some();
    let has_codes = || pmu.capability("pmu_name").is_some_and(|name| PMUS_WITH_INTEL_CODES.contains(&&*name));
    let mut events = match by_aliases(pmu, &INTEL_SHARES) {
        Some(mut shares) if !(has_metrics && is_sampled) => {
            shares.iter_mut().for_each(|event| event.encodings[0].needs_slots = has_metrics);
            shares
        }
        _ if has_metrics || has_codes() => by_code(pmu, &INTEL_CODES),
        _ => [by_aliases(pmu, &OLDER_INTEL[..4])?, by_aliases(pmu, &OLDER_INTEL[4..]).unwrap_or_default()].concat(),
    };
    // Only here: AMD would hand a precise count of retired operations to IBS, which counts started ones.
    events.iter_mut().for_each(|event| event.modifiers.is_most_precise = true);
    Some(events)
}

fn amd(pmu: &Pmu, model: &CpuModel) -> Option<Vec<Event>> {
    let &CpuModel::X86 { model: number, .. } = model else { return None };
    // The other models of family 25 are Zen 3.
    let has_events = matches!((model.x86_family("AuthenticAMD")?, number), (25, 0x10..=0x1f | 0x60..=0xaf) | (26, _));
    has_events.then(|| by_code(pmu, &AMD_CODES))
}

fn arm(pmu: &Pmu, model: Option<&CpuModel>) -> Option<Vec<Event>> {
    let width = parse_number(&pmu.capability("slots")?).filter(|&width| width > 0)?;
    let surplus = matches!(model, Some(CpuModel::Arm(midr)) if EARLY_NEOVERSE_N2.contains(midr));
    let cycles = by_alias(pmu, &("cpu_cycles", [0.0, 0.0, -f64::from(surplus), 0.0, width as f64]))?;
    Some([vec![cycles], by_aliases(pmu, &ARM)?].concat())
}
