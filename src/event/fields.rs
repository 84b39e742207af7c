//! Splits an encoding into its named bit fields, for `pmcprof explain`.

use super::sysfs::{Format, Sysfs};
use super::{Event, Origin, TYPE_BREAKPOINT, TYPE_CACHE, TYPE_RAW, generic};

/// What the kernel demands as the length of a breakpoint on an instruction.
pub const EXECUTE_BREAKPOINT_LENGTH: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 4 };

/// The event select register of Intel's and AMD's cores. The kernel sets the starred bits itself.
const X86_EVENT_SELECT: [(&str, &str); 11] = [
    ("event select", "0-7,32-35"),
    ("unit mask", "8-15"),
    ("*user", "16"),
    ("*kernel", "17"),
    ("edge", "18"),
    ("pin control", "19"),
    ("*interrupt", "20"),
    ("any thread", "21"),
    ("*enable", "22"),
    ("invert", "23"),
    ("counter mask", "24-31"),
];

pub struct Field {
    pub name: String,
    pub bits: String,
    pub value: u64,
    pub meaning: Option<&'static str>,
}

fn field(format: &Format, words: &[u64]) -> Field {
    let range = |bits: &std::ops::RangeInclusive<u32>| {
        if bits.start() == bits.end() { bits.start().to_string() } else { format!("{}-{}", bits.start(), bits.end()) }
    };
    let word = if format.word == 0 { String::new() } else { format!("config{}:", format.word) };
    let bits = word + &format.bits.iter().map(range).collect::<Vec<_>>().join(",");
    Field { name: format.name.clone(), bits, value: format.extract(words[format.word]), meaning: None }
}

fn fields_of<'a>(layout: impl Iterator<Item = (&'a str, &'a str)>, word: u64) -> Vec<Field> {
    layout
        .filter_map(|(name, bits)| {
            Some(field(&Format::parse(name.trim_start_matches('*'), &format!("config:{bits}"))?, &[word]))
        })
        .collect()
}

/// The fields of the PMU's register where libpfm4 gives it, and otherwise those of `config`.
pub fn of(event: &Event, sysfs: &Sysfs) -> Vec<Field> {
    let (encoding, is_x86) = (&event.encodings[0], cfg!(target_arch = "x86_64"));
    let pmus = sysfs.pmus();
    let described =
        pmus.iter().find(|pmu| pmu.kind == encoding.kind || encoding.kind == TYPE_RAW && pmu.cores().is_some());
    let formats = described.map(|pmu| pmu.formats()).unwrap_or_default();
    match &event.origin {
        Origin::Libpfm(encoded)
            if is_x86
                && encoded.pmu.is_core
                && !encoded.pmu.name.starts_with("netburst")
                && !encoded.registers.is_empty() =>
        {
            fields_of(X86_EVENT_SELECT.into_iter(), encoded.registers[0])
        }
        Origin::Libpfm(encoded) if !encoded.pmu.is_present => Vec::new(),
        _ if encoding.kind == TYPE_CACHE => {
            let mut fields = fields_of(
                [("cache", "0-7"), ("operation", "8-15"), ("result", "16-23")].into_iter(),
                encoding.config[0],
            );
            let meanings: [&[&str]; 3] = [
                &generic::CACHES.map(|cache| cache.0),
                &generic::OPERATIONS.map(|operation| operation.0),
                &["access", "miss"],
            ];
            fields
                .iter_mut()
                .zip(meanings)
                .for_each(|(field, names)| field.meaning = names.get(field.value as usize).copied());
            fields
        }
        _ if encoding.kind == TYPE_BREAKPOINT => {
            let access = ["", "read", "write", "read or write", "execute"].get(encoding.breakpoint as usize).copied();
            let parts = [
                ("address", encoding.config[1], None),
                ("length", encoding.config[2], None),
                ("access", encoding.breakpoint.into(), access),
            ];
            parts.map(|(name, value, meaning)| Field { name: name.into(), bits: String::new(), value, meaning }).into()
        }
        Origin::Kernel | Origin::Tables if is_x86 && encoding.kind == TYPE_RAW => {
            fields_of(X86_EVENT_SELECT.into_iter().filter(|(name, _)| !name.starts_with('*')), encoding.config[0])
        }
        _ => formats.iter().map(|format| field(format, &encoding.config)).collect(),
    }
}
