//! Lists, finds and encodes events.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;

use pmcprof::{Event, Found};

use crate::arguments::{array, c_string, check_room, item, required, text};
use crate::error::{Outcome, PMCPROF_ERROR_BAD_EVENT, fail, guarded, release};

/// What a search gives for the unit mask's index when it has found the event itself.
pub const PMCPROF_NO_MASK: usize = 0xffff_ffff;

/// An entry of a catalogue. Later releases may add fields at the end.
#[repr(C)]
pub struct EventInfo {
    /// A spelling that `pmcprof_open` understands.
    pub name: *const c_char,
    /// "hardware", "software", "cache", "tracepoint", or the name of a PMU.
    pub source: *const c_char,
    /// What it counts.
    pub description: *const c_char,
    /// How many unit masks it has. Some events need one.
    pub masks: usize,
}

/// A unit mask: a variant of an event, which is written "event.mask". Later releases may add fields at the end.
#[repr(C)]
pub struct MaskInfo {
    /// What follows the event's name and a dot.
    pub name: *const c_char,
    /// What it counts.
    pub description: *const c_char,
    /// The value that selects it.
    pub code: u64,
}

/// A list of named events. What it gives out lasts until it is closed.
pub struct Catalogue {
    catalogue: pmcprof::Catalogue,
    events: Vec<(EventInfo, Vec<MaskInfo>)>,
    /// What the entries point to.
    _texts: Vec<CString>,
}

impl Catalogue {
    fn new(catalogue: pmcprof::Catalogue) -> Self {
        let (mut events, mut texts) = (Vec::new(), Vec::new());
        let mut keep = |text: &str| {
            texts.push(c_string(text));
            texts[texts.len() - 1].as_ptr()
        };
        for event in catalogue.events() {
            let [name, source, description] = [&event.name, &event.source, &event.description].map(|text| keep(text));
            let masks = event.unit_masks.iter();
            let masks = masks.map(|mask| MaskInfo {
                name: keep(&mask.name),
                description: keep(&mask.description),
                code: mask.code,
            });
            events.push((EventInfo { name, source, description, masks: event.unit_masks.len() }, masks.collect()));
        }
        Self { catalogue, events, _texts: texts }
    }
}

/// Lists this machine's events, of which not all will open. If `pmu` isn't null, it lists those of that PMU, which need
/// not be present if libpfm4 knows it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_catalogue_open(
    pmu: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<Catalogue>>>>,
) -> c_int {
    guarded(|| {
        let out = required(out, "out")?.write(None);
        // SAFETY: the header's rule for pointers.
        let catalogue = match unsafe { text(pmu) } {
            Some(pmu) => pmcprof::Catalogue::of_pmu(&pmu)?,
            None => pmcprof::Catalogue::local(),
        };
        *out = Some(Box::new(Catalogue::new(catalogue)));
        Ok(())
    })
}

/// Frees it. It does nothing with null.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_catalogue_close(catalogue: Option<Box<Catalogue>>) {
    release(catalogue);
}

/// How many events it has.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_catalogue_size(
    catalogue: Option<&Catalogue>,
    size: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        required(size, "size")?.write(required(catalogue, "catalogue")?.events.len());
        Ok(())
    })
}

/// The event with the index `event`.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_catalogue_event(
    catalogue: Option<&Catalogue>,
    event: usize,
    info: Option<&mut MaybeUninit<*const EventInfo>>,
) -> c_int {
    guarded(|| {
        required(info, "info")?.write(&item(&required(catalogue, "catalogue")?.events, event, "event")?.0);
        Ok(())
    })
}

/// One of that event's unit masks.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_catalogue_mask(
    catalogue: Option<&Catalogue>,
    event: usize,
    mask: usize,
    info: Option<&mut MaybeUninit<*const MaskInfo>>,
) -> c_int {
    guarded(|| {
        let (_, masks) = item(&required(catalogue, "catalogue")?.events, event, "event")?;
        required(info, "info")?.write(item(masks, mask, "unit mask")?);
        Ok(())
    })
}

fn give(found: Found, event: Option<&mut MaybeUninit<usize>>, mask: Option<&mut MaybeUninit<usize>>) -> Outcome {
    required(event, "event")?.write(found.event);
    if let Some(mask) = mask {
        mask.write(found.unit_mask.unwrap_or(PMCPROF_NO_MASK));
    }
    Ok(())
}

/// The indexes for a name such as "cycles" or "l1d.replacement", in any letter case and without modifiers. `mask` may
/// be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_catalogue_find(
    catalogue: Option<&Catalogue>,
    name: *const c_char,
    event: Option<&mut MaybeUninit<usize>>,
    mask: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let name = required(unsafe { text(name) }, "name")?;
        give(required(catalogue, "catalogue")?.catalogue.find(&name)?, event, mask)
    })
}

/// The indexes for a raw code, which is the number in "r00c0". `mask` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn pmcprof_catalogue_find_code(
    catalogue: Option<&Catalogue>,
    code: u64,
    event: Option<&mut MaybeUninit<usize>>,
    mask: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| match required(catalogue, "catalogue")?.catalogue.find_code(code) {
        Some(found) => give(found, event, mask),
        None => Err(fail(
            PMCPROF_ERROR_BAD_EVENT,
            format_args!("no event of the catalogue has the code {code:#x}; leave out the bits of modes and modifiers"),
        )),
    })
}

/// # Safety
/// Each pointer is null or a C string.
unsafe fn look_up(event: *const c_char, pmu: *const c_char) -> Outcome<Event> {
    // SAFETY: the caller's promise.
    let (event, pmu) = unsafe { (required(text(event), "event")?, text(pmu)) };
    Ok(pmu.map_or_else(|| event.parse(), |pmu| Event::on_pmu(&event, &pmu))?)
}

/// Encodes one event, for this machine if `pmu` is null, and sets `*size` to the number of values. For a name from
/// libpfm4 they are what the PMU's registers would hold. For any other they are perf_event_open's config, config1 and
/// config2, as far as those are used. With a `capacity` of 0, `values` may be null, and it sets only `*size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_encode(
    event: *const c_char,
    pmu: *const c_char,
    values: *mut u64,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let (event, slots) = unsafe { (look_up(event, pmu)?, array(values, capacity, "values")?) };
        required(size, "size")?.write(event.values().len());
        if capacity > 0 {
            check_room(capacity, event.values().len())?;
        }
        for (slot, &value) in slots.iter_mut().zip(event.values()) {
            slot.write(value);
        }
        Ok(())
    })
}

/// The `type` and `config` that perf_event_open gets for one event, on this machine if `pmu` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmcprof_encode_perf(
    event: *const c_char,
    pmu: *const c_char,
    perf_type: Option<&mut MaybeUninit<u32>>,
    perf_config: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's rule for pointers.
        let event = unsafe { look_up(event, pmu) }?;
        required(perf_type, "perf_type")?.write(event.perf_type());
        required(perf_config, "perf_config")?.write(event.perf_config());
        Ok(())
    })
}
