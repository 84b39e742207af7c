//! libpfm4, which knows each CPU's own event names. It is loaded only if a name needs it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{from_mut, null_mut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use libloading::Library;

use super::environment::with_setting;
use super::{Encoding, Levels};

pub const HOW_TO_INSTALL: &str = "apt install libpfm4, or dnf install libpfm";

const OS_NONE: c_int = 0;
const OS_PERF_EVENT: c_int = 1;
const ERROR_NOT_FOUND: c_int = -4;
const ATTRIBUTE_UNIT_MASK: c_int = 1;
const PMU_TYPE_CORE: c_int = 1;
/// Above the highest PMU number of any libpfm4 release. Asking about an unused number fails harmlessly.
const PMU_NUMBERS: c_int = 4096;
/// Lets names such as `skl::l1d:replacement` be encoded for a CPU that isn't present.
const ABSENT_PMUS_SETTING: &CStr = c"LIBPFM_ENCODE_INACTIVE=1";

#[repr(C)]
#[derive(Default)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    pmu: c_int,
    kind: c_int,
    event_count: c_int,
    first_event: c_int,
    counters: [c_int; 3],
    flags: u32,
}

/// The start of both `pfm_event_info_t` and `pfm_event_attr_info_t`, which are equally long.
#[repr(C)]
#[derive(Default)]
struct Info {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    /// An event's PMU, or an attribute's kind.
    class: c_int,
    unused: [c_int; 2],
    attribute_count: c_int,
    rest: [c_int; 2],
}

#[repr(C)]
#[derive(Default)]
struct PerfEncodeArgument {
    attr: *mut u64,
    full_name: *mut *mut c_char,
    size: usize,
    index: c_int,
    unused: [c_int; 3],
}

#[repr(C)]
#[derive(Default)]
struct RawEncodeArgument {
    codes: *mut u64,
    full_name: *mut *mut c_char,
    size: usize,
    count: c_int,
    index: c_int,
}

pub struct Libpfm {
    error_text: unsafe extern "C" fn(c_int) -> *const c_char,
    pmu_info: unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int,
    next_event: unsafe extern "C" fn(c_int) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut Info) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut Info) -> c_int,
    encoding: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut c_void) -> c_int,
    /// libpfm4 doesn't promise to be thread-safe.
    lock: Mutex<()>,
    _library: Library,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    pub name: String,
    pub description: String,
    pub is_present: bool,
    pub is_core: bool,
    first_event: c_int,
}

impl Pmu {
    /// Whether it describes the cores of this machine.
    pub fn is_own_core(&self) -> bool {
        self.is_present && self.is_core && self.name != "ix86arch"
    }
}

/// An event, or one of its unit masks or attributes.
pub struct Entry {
    pub name: String,
    pub description: String,
    pub code: u64,
}

pub struct PmuEvent {
    pub entry: Entry,
    pub unit_masks: Vec<Entry>,
    pub attributes: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    pub encoding: Encoding,
    pub levels: Levels,
    /// With every unit mask and attribute spelled out.
    pub full_name: String,
    pub description: String,
    pub pmu: Pmu,
    /// What the PMU's own registers would be set to.
    pub registers: Vec<u64>,
}

pub enum Failure {
    NoSuchEvent,
    Refused(String),
}

/// # Safety
/// `pointer` is null or points to a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().trim().to_owned()
}

/// One of the first eight bit fields of a C struct, which begin at the highest bit on a big-endian CPU.
fn has_bit(fields: &[u8], index: u32) -> bool {
    fields[0] >> if cfg!(target_endian = "big") { 7 - index } else { index } & 1 != 0
}

impl Libpfm {
    pub fn get() -> Option<&'static Self> {
        static LOADED: OnceLock<Option<Libpfm>> = OnceLock::new();
        LOADED.get_or_init(Self::load).as_ref()
    }

    fn load() -> Option<Self> {
        // SAFETY: the signatures are those of ABI version 4, which the file name selects, and the
        // library outlives the pointers.
        unsafe {
            let library = Library::new("libpfm.so.4").ok()?;
            let initialize: unsafe extern "C" fn() -> c_int = *library.get("pfm_initialize").ok()?;
            (with_setting(ABSENT_PMUS_SETTING, || initialize()) == 0).then_some(Self {
                error_text: *library.get("pfm_strerror").ok()?,
                pmu_info: *library.get("pfm_get_pmu_info").ok()?,
                next_event: *library.get("pfm_get_event_next").ok()?,
                event_info: *library.get("pfm_get_event_info").ok()?,
                attribute_info: *library.get("pfm_get_event_attr_info").ok()?,
                encoding: *library.get("pfm_get_os_event_encoding").ok()?,
                lock: Mutex::new(()),
                _library: library,
            })
        }
    }

    fn locked(&self) -> MutexGuard<'_, ()> {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pmus(&self) -> impl Iterator<Item = Pmu> {
        (1..PMU_NUMBERS).filter_map(|number| self.pmu_numbered(number))
    }

    pub fn pmu(&self, name: &str) -> Option<Pmu> {
        self.pmus().find(|pmu| pmu.name.eq_ignore_ascii_case(name))
    }

    fn pmu_numbered(&self, number: c_int) -> Option<Pmu> {
        let _guard = self.locked();
        let mut info = PmuInfo { size: size_of::<PmuInfo>(), ..PmuInfo::default() };
        // SAFETY: `info` states its size, and is filled with static strings.
        unsafe {
            ((self.pmu_info)(number, &mut info) == 0).then(|| Pmu {
                name: text(info.name),
                description: text(info.description),
                is_present: has_bit(&info.flags.to_ne_bytes(), 0),
                is_core: info.kind == PMU_TYPE_CORE,
                first_event: info.first_event,
            })
        }
    }

    /// An event, or one of its attributes, with its class and how many attributes it has.
    fn entry(&self, event: c_int, attribute: Option<c_int>) -> Option<(Entry, c_int, c_int)> {
        let _guard = self.locked();
        let mut info = Info { size: size_of::<Info>(), ..Info::default() };
        // SAFETY: `info` states its size, and is filled with static strings.
        unsafe {
            let status = match attribute {
                Some(attribute) => (self.attribute_info)(event, attribute, OS_PERF_EVENT, &mut info),
                None => (self.event_info)(event, OS_PERF_EVENT, &mut info),
            };
            let entry = || Entry { name: text(info.name), description: text(info.description), code: info.code };
            (status == 0).then(|| (entry(), info.class, info.attribute_count))
        }
    }

    fn event(&self, index: c_int) -> Option<(PmuEvent, c_int)> {
        let (entry, pmu, count) = self.entry(index, None)?;
        let mut event = PmuEvent { entry, unit_masks: Vec::new(), attributes: Vec::new() };
        for (attribute, class, _) in (0..count).filter_map(|attribute| self.entry(index, Some(attribute))) {
            if class == ATTRIBUTE_UNIT_MASK { &mut event.unit_masks } else { &mut event.attributes }.push(attribute);
        }
        Some((event, pmu))
    }

    pub fn events(&self, pmu: &Pmu) -> Vec<PmuEvent> {
        let next = |&index: &c_int| {
            let _guard = self.locked();
            // SAFETY: it takes and returns plain numbers.
            Some(unsafe { (self.next_event)(index) })
        };
        std::iter::successors(Some(pmu.first_event), next)
            .take_while(|&index| index != -1)
            .filter_map(|index| Some(self.event(index)?.0))
            .collect()
    }

    /// `levels` apply unless the spelling sets its own.
    pub fn encode(&self, spelling: &str, levels: Levels) -> Result<Encoded, Failure> {
        let spelling = CString::new(spelling).map_err(|_| Failure::NoSuchEvent)?;
        let mask = c_int::from(levels.kernel) | c_int::from(levels.user) << 3 | c_int::from(levels.hypervisor) << 4;
        // A perf_event_attr of any version, as words.
        let (mut attr, mut codes, mut full_name) = ([0_u64; 32], [0_u64; 16], null_mut());
        let mut perf = PerfEncodeArgument {
            attr: attr.as_mut_ptr(),
            full_name: &mut full_name,
            size: size_of::<PerfEncodeArgument>(),
            ..Default::default()
        };
        let mut raw = RawEncodeArgument {
            codes: codes.as_mut_ptr(),
            count: 16,
            size: size_of::<RawEncodeArgument>(),
            ..Default::default()
        };
        // SAFETY: each argument states its size and points at live buffers. We must free the returned name.
        let (name, has_codes) = unsafe {
            let _guard = self.locked();
            match (self.encoding)(spelling.as_ptr(), mask, OS_PERF_EVENT, from_mut(&mut perf).cast()) {
                0 => {}
                ERROR_NOT_FOUND => return Err(Failure::NoSuchEvent),
                code => return Err(Failure::Refused(text((self.error_text)(code)))),
            }
            let name = text(full_name);
            libc::free(full_name.cast());
            (name, (self.encoding)(spelling.as_ptr(), mask, OS_NONE, from_mut(&mut raw).cast()) == 0)
        };
        let (event, pmu) = self.event(perf.index).ok_or(Failure::NoSuchEvent)?;
        let chosen = event.unit_masks.iter().filter(|mask| name.split(':').any(|word| word == mask.name));
        let description = chosen.fold(event.entry.description, |text, mask| {
            format!("{}: {}", text.trim_end_matches('.'), mask.description)
        });
        let is_excluded = |bit| has_bit(&attr[5].to_ne_bytes(), bit);
        let [a, b, c, d, ..] = attr[0].to_ne_bytes();
        Ok(Encoded {
            encoding: Encoding {
                config: [attr[1], attr[7], attr[8]],
                ..Encoding::new(u32::from_ne_bytes([a, b, c, d]), 0)
            },
            levels: Levels { user: !is_excluded(4), kernel: !is_excluded(5), hypervisor: !is_excluded(6) },
            full_name: name,
            description,
            pmu: self.pmu_numbered(pmu).ok_or(Failure::NoSuchEvent)?,
            registers: codes.into_iter().take(if has_codes { raw.count as usize } else { 0 }).collect(),
        })
    }
}
