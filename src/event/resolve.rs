//! Finds one event's encoding, by trying each kind of spelling in turn.

use super::modifiers::parse_number;
use super::parse::{Parser, malformed};
use super::pfm::{self, Libpfm};
use super::sysfs::Pmu;
use super::tables::{self, Tables};
use super::{
    Encoding, Event, EventError, Levels, Modifiers, Origin, Role, TYPE_RAW, TYPE_SOFTWARE, TYPE_TRACEPOINT, catalogue,
    generic, nearest,
};

const AMBIGUOUS_E: &str = "on this kind of name :e is ambiguous; write :e=1 for edge detection, or :exclusive";
const BREAK_ON_READ: u32 = 1;
pub(super) const BREAK_ON_WRITE: u32 = 2;
pub(super) const BREAK_ON_EXECUTE: u32 = 4;

impl Event {
    pub(crate) fn new(name: String, encodings: Vec<Encoding>, description: String) -> Self {
        Self {
            name,
            encodings,
            modifiers: Modifiers::default(),
            origin: Origin::Kernel,
            description,
            role: Role::default(),
        }
    }

    /// `suffix` is empty or starts with a colon, except after a slash.
    fn modified(mut self, suffix: &str) -> Result<Self, String> {
        self.modifiers.apply_all(suffix.split(':'))?;
        self.name += suffix;
        Ok(self)
    }
}

impl Parser {
    pub(super) fn resolve(&self, text: &str) -> Result<Event, EventError> {
        let mut event = self.find(text)?;
        for encoding in event.encodings.iter_mut().filter(|encoding| encoding.has_metric_code()) {
            let has_slots = |pmu: &Pmu| pmu.kind == encoding.kind && pmu.alias("slots").is_some();
            encoding.needs_slots = self.sysfs.core_pmus().iter().any(has_slots);
        }
        Ok(event)
    }

    fn find(&self, text: &str) -> Result<Event, EventError> {
        let (head, suffix) = text.split_at(text.find(':').unwrap_or(text.len()));
        let found = if head.eq_ignore_ascii_case("mem") {
            breakpoint(suffix.get(1..).unwrap_or_default())
        } else if let Some((pmu, rest)) = text.split_once('/') {
            self.with_terms(pmu, rest)
        } else if let Some(event) = self.generic(head).or_else(|| self.raw(head)) {
            event.modified(suffix)
        } else if let Some(event) = self.sysfs_alias(head, suffix).or_else(|| self.tracepoint(head, suffix)) {
            event
        } else if let Some(event) = self.listed(text, None) {
            event
        } else {
            return self.through_libpfm(text);
        };
        found.map_err(|problem| malformed(text, problem))
    }

    fn generic(&self, name: &str) -> Option<Event> {
        let generic = generic::find(name)?;
        let encodings = match self.sysfs.hybrid_cores().filter(|_| generic.encoding.kind != TYPE_SOFTWARE) {
            Some(cores) => cores.iter().map(|core| generic.on(core)).collect(),
            None => vec![generic.encoding],
        };
        Some(Event::new(generic.name, encodings, generic.description))
    }

    fn raw(&self, name: &str) -> Option<Event> {
        let config = raw_code(name)?;
        let encodings = match self.sysfs.hybrid_cores() {
            Some(cores) => cores.iter().map(|core| core.raw(config)).collect(),
            None => vec![Encoding::new(TYPE_RAW, config)],
        };
        Some(Event::new(name.to_ascii_lowercase(), encodings, String::new()))
    }

    /// A name from the event tables, on every type of core that has it or on one.
    fn listed(&self, text: &str, pmu: Option<&str>) -> Option<Result<Event, String>> {
        let tables = Tables::get().ok().filter(|_| self.pmu.is_none())?;
        let (mut event, words) = tables.find(text, pmu)?;
        let mut modify = |word: &str| {
            if !event.encodings.iter_mut().try_fold(true, |_, encoding| tables::apply_attribute(encoding, word))? {
                event.modifiers.apply_all([word].into_iter())?;
            }
            event.name += &format!(":{word}");
            if event.modifiers.exclusive && !text.contains("exclusive") { Err(AMBIGUOUS_E.into()) } else { Ok(()) }
        };
        Some(words.into_iter().try_for_each(&mut modify).map(|()| event))
    }

    /// A generic event, or one from the tables, on one type of core: `cpu_core/LLC-loads/`.
    fn named_on(&self, core: &Pmu, name: &str) -> Option<Result<Event, String>> {
        let is_core = core.kind == TYPE_RAW || core.cores().is_some();
        if !is_core || core.alias(name).is_some() {
            return None;
        }
        let generic = self.generic(name).filter(Event::is_hardware).map(|mut event| {
            event.encodings.retain(|encoding| encoding.pmu.as_ref().is_none_or(|pmu| pmu.name == core.name));
            Ok(event)
        });
        let event = generic.or_else(|| self.listed(name, Some(&core.name)))?;
        Some(event.map(|event| Event { name: format!("{}/{}/", core.name, event.name), ..event }))
    }

    fn with_terms(&self, pmu_name: &str, rest: &str) -> Result<Event, String> {
        let (terms, suffix) =
            rest.split_once('/').ok_or(format!("the closing slash is missing: {pmu_name}/{rest}/"))?;
        if self.sysfs.pmu(pmu_name).is_none()
            && let Ok(event) = self.find(pmu_name)
        {
            return with_perfs_terms(event, terms, suffix);
        }
        let pmu = self.sysfs.pmu(pmu_name).ok_or_else(|| {
            let names: Vec<_> = self.sysfs.pmus().into_iter().map(|pmu| pmu.name).take(12).collect();
            format!("this machine has no PMU '{pmu_name}'; it has {}", names.join(", "))
        })?;
        self.named_on(&pmu, terms).unwrap_or_else(|| sysfs_event(&[pmu], terms, None))?.modified(suffix)
    }

    fn sysfs_alias(&self, name: &str, suffix: &str) -> Option<Result<Event, String>> {
        let pmus: Vec<_> = self.sysfs.pmus().into_iter().filter(|pmu| pmu.alias(name).is_some()).collect();
        // A name that is followed by a unit mask is left to libpfm4.
        let has_only_modifiers = Modifiers::default().apply_all(suffix.split(':')).is_ok();
        (!pmus.is_empty() && self.pmu.is_none() && has_only_modifiers)
            .then(|| sysfs_event(&pmus, name, Some(name))?.modified(suffix))
    }

    fn tracepoint(&self, system: &str, suffix: &str) -> Option<Result<Event, String>> {
        let rest = suffix.strip_prefix(':')?;
        let (name, suffix) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
        let (name, id) = self.sysfs.tracepoint(system, name)?;
        Some(Event::new(name, vec![Encoding::new(TYPE_TRACEPOINT, id)], "A kernel tracepoint".into()).modified(suffix))
    }

    fn through_libpfm(&self, text: &str) -> Result<Event, EventError> {
        let Some(libpfm) = Libpfm::get() else { return Err(self.unknown(text, text, None)) };
        // libpfm4 takes the first `::` for a PMU's prefix, wherever it stands.
        let prefixed = text.split_once("::").filter(|(pmu, _)| libpfm.pmu(pmu).is_some());
        let (pmu, rest) = prefixed.map_or((self.pmu.as_deref(), text), |(pmu, rest)| (Some(pmu), rest));
        let mut modifiers = Modifiers::default();
        let mut words = Vec::new();
        for word in rest.split(':').filter(|word| !word.is_empty()) {
            let mut own = modifiers.clone();
            if words.is_empty() || !own.apply(word).map_err(|problem| malformed(text, problem))? {
                words.push(word);
            } else if own.exclusive != modifiers.exclusive && word != "exclusive" {
                return Err(malformed(text, AMBIGUOUS_E));
            } else {
                modifiers = own;
            }
        }
        let spelling = pmu.map(|pmu| format!("{pmu}::")).unwrap_or_default() + &words.join(":").replace('.', ":");
        let encoded =
            libpfm.encode(&spelling, modifiers.levels.unwrap_or(Levels::ALL)).map_err(|failure| match failure {
                pfm::Failure::NoSuchEvent => self.unknown(text, rest, pmu),
                pfm::Failure::Refused(reason) => malformed(text, catalogue::explain_refusal(&reason, &spelling)),
            })?;
        let sets_level = |word: &&str| {
            ["u", "k", "h"]
                .iter()
                .any(|level| word.split('=').next().is_some_and(|key| key.eq_ignore_ascii_case(level)))
        };
        if words.iter().skip(1).any(sets_level) {
            modifiers.levels = Some(encoded.levels);
        }
        let mut encoding = encoded.encoding.clone();
        let unit = self.sysfs.pmus().into_iter().find(|unit| unit.kind == encoding.kind);
        encoding.pmu = unit.and_then(|unit| unit.scope());
        let description = encoded.description.clone();
        Ok(Event { modifiers, origin: Origin::Libpfm(encoded), ..Event::new(text.into(), vec![encoding], description) })
    }

    fn unknown(&self, text: &str, name: &str, pmu: Option<&str>) -> EventError {
        let words = name
            .split(':')
            .enumerate()
            .filter(|(index, word)| *index == 0 || !word.contains('=') && Modifiers::default().apply(word) != Ok(true));
        let name = words.map(|(_, word)| word).collect::<Vec<_>>().join(":");
        let nearest = nearest(&name, catalogue::all_names(&self.sysfs, pmu, name.contains(':')));
        if let Some((prefix, _)) =
            text.split_once("::").filter(|(prefix, _)| pmu.is_none() && !prefix.contains([':', '.']))
            && let Err(problem) = catalogue::of_pmu(&self.sysfs, prefix)
        {
            return malformed(text, problem);
        }
        let event = text.to_owned();
        let lack = catalogue::check_own_names().err().filter(|_| pmu.is_none());
        match Libpfm::get() {
            _ if name.contains(':') && !text.contains("::") && nearest.is_empty() && !self.sysfs.has_tracefs() => {
                let libpfm = lack.map(|lack| format!("; and if it is a CPU's own event, {lack}")).unwrap_or_default();
                malformed(
                    text,
                    format!(
                        "no such event; a tracepoint needs tracefs, mounted and readable at /sys/kernel/tracing{libpfm}"
                    ),
                )
            }
            None if Tables::get().is_err_and(tables::Absence::is_plain) => EventError::NeedsLibpfm { event, nearest },
            _ => {
                // Tables would not help with a slip of the finger.
                let lack = lack.filter(|_| nearest.is_empty() || name.contains(['.', '_']));
                EventError::Unknown { event, nearest, advice: lack.unwrap_or("`pmcprof list` shows all".into()) }
            }
        }
    }
}

/// perf's `cycles/period=1000/u`, which is `cycles:u:period=1000`.
fn with_perfs_terms(event: Event, terms: &str, suffix: &str) -> Result<Event, String> {
    let mut words = Vec::from_iter(Some(suffix.trim_start_matches(':')).filter(|suffix| !suffix.is_empty()));
    for term in terms.split(',').map(str::trim).filter(|term| !term.is_empty()) {
        match term.split('=').next() {
            Some("period") => words.push(term),
            Some("call-graph" | "stack-size") => {}
            Some("freq") => return Err("all events share one frequency; give it with -F".into()),
            _ => return Err(format!("of perf's terms, only period=N may follow an event's name, and not {term}")),
        }
    }
    event.modified(&words.iter().flat_map(|word| [":", word]).collect::<String>())
}

/// The number in `r00c0`.
pub fn raw_code(name: &str) -> Option<u64> {
    let digits = name.strip_prefix(['r', 'R'])?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok().filter(|_| !digits.starts_with('+'))
}

/// One event that sums over `pmus`: a hybrid CPU's types of core, or a shared unit's instances. `pmus` isn't empty.
fn sysfs_event(pmus: &[Pmu], terms: &str, bare_name: Option<&str>) -> Result<Event, String> {
    let pmu = &pmus[0];
    let mut modifiers = Modifiers::default();
    let (own, terms_of_pmu): (Vec<_>, Vec<_>) =
        terms.split(',').map(str::trim).partition(|term| term.starts_with("period="));
    modifiers.apply_all(own.into_iter())?;
    let encodings = pmus.iter().map(|pmu| pmu.encode(&terms_of_pmu)).collect::<Result<_, _>>()?;
    let alias = terms_of_pmu.iter().find_map(|term| pmu.alias(term));
    let name = match (bare_name, &alias) {
        (Some(_), Some(alias)) => alias.name.clone(),
        (None, Some(alias)) if alias.name.eq_ignore_ascii_case(terms) => format!("{}/{}/", pmu.name, alias.name),
        _ => format!("{}/{terms}/", pmu.name),
    };
    let description = alias.as_ref().map(|alias| alias.terms.clone()).unwrap_or_default();
    let origin = Origin::Sysfs {
        pmu: pmu.name.clone(),
        is_shared: pmu.readers().is_some(),
        scale: alias.and_then(|alias| alias.scale),
    };
    Ok(Event { modifiers, origin, ..Event::new(name, encodings, description) })
}

/// `ADDRESS[/LENGTH][:ACCESS]`, and modifiers.
fn breakpoint(text: &str) -> Result<Event, String> {
    const FORM: &str = "a breakpoint is written mem:0xADDRESS[/LENGTH][:r, :w, :rw or :x]";
    let (place, suffix) = text.split_at(text.find(':').unwrap_or(text.len()));
    let (address, length) = place.split_once('/').map_or((place, None), |(address, length)| (address, Some(length)));
    let address = parse_number(address).ok_or(FORM)?;
    let word = suffix.split(':').nth(1).unwrap_or_default();
    let (access, description, is_given) = match word.to_ascii_lowercase().as_str() {
        "r" => (BREAK_ON_READ, "Reads of an address", true),
        "w" => (BREAK_ON_WRITE, "Writes to an address", true),
        "x" => (BREAK_ON_EXECUTE, "Executions of an instruction", true),
        other => (BREAK_ON_READ | BREAK_ON_WRITE, "Reads and writes of an address", other == "rw" || other == "wr"),
    };
    let length = match length {
        Some(length) => parse_number(length)
            .filter(|length| [1, 2, 4, 8].contains(length))
            .ok_or("a breakpoint's length is 1, 2, 4 or 8")?,
        None if access == BREAK_ON_EXECUTE => super::fields::EXECUTE_BREAKPOINT_LENGTH,
        None => 1 << address.trailing_zeros().min(2),
    };
    if access != BREAK_ON_EXECUTE && address % length != 0 {
        return Err(format!("the address must be a multiple of the length, {length}"));
    }
    let (named, suffix) = suffix.split_at(if is_given { 1 + word.len() } else { 0 });
    let encoding = Encoding::breakpoint(access, address, length);
    Event::new(format!("mem:{place}{named}").to_ascii_lowercase(), vec![encoding], description.into()).modified(suffix)
}
