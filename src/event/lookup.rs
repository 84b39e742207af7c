//! Finds a listed event by its name or its code.

use super::catalogue::{self, TRACEPOINTS, config_of};
use super::names::simplified;
use super::parse::malformed;
use super::pfm::Libpfm;
use super::{Event, EventError, ListedEvent, Parser, generic, list_events, nearest};

/// The named events of this machine, or of one PMU.
///
/// ```
/// let catalogue = pmcprof::Catalogue::local();
/// let found = catalogue.find("Faults")?;
/// assert_eq!(catalogue.events()[found.event].name, "page-faults");
/// # Ok::<(), pmcprof::EventError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalogue {
    events: Vec<ListedEvent>,
}

/// A place in a [`Catalogue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// Its position in [`Catalogue::events`].
    pub event: usize,
    /// Its position in [`ListedEvent::unit_masks`], if the name or code was that of a unit mask.
    pub unit_mask: Option<usize>,
}

impl Catalogue {
    /// All that [`list_events`] gives.
    pub fn local() -> Self {
        Self { events: list_events() }
    }

    /// The events of one PMU, or the tracepoints for `tracepoint`. The PMU need not be present if libpfm4 knows it.
    pub fn of_pmu(pmu: &str) -> Result<Self, EventError> {
        let sysfs = Default::default();
        let events = match pmu.eq_ignore_ascii_case(TRACEPOINTS) {
            true => catalogue::tracepoints(&sysfs),
            false => catalogue::of_pmu(&sysfs, pmu).map_err(|problem| malformed(&format!("{pmu}::"), problem))?,
        };
        Ok(Self { events })
    }

    /// Its events, by PMU.
    pub fn events(&self) -> &[ListedEvent] {
        &self.events
    }

    /// The entry for a name such as `cycles` or `l1d.replacement`, without modifiers. Letter case doesn't matter, and
    /// the PMU may be left out.
    pub fn find(&self, name: &str) -> Result<Found, EventError> {
        let usual = generic::find(name).and_then(|generic| generic::name_of(&generic.encoding));
        let wanted = simplified(usual.as_deref().unwrap_or(name));
        let find = |is_wanted: &dyn Fn(&str, &str) -> bool| {
            self.entries().find(|(found, name)| is_wanted(name, &self.events[found.event].source))
        };
        let is_under_pmu = |name: &str, pmu: &str| {
            [String::new(), format!("{pmu}::")]
                .iter()
                .any(|prefix| simplified(&format!("{prefix}{}", without_pmu(name))) == wanted)
        };
        let entry = find(&|name, _| simplified(name) == wanted).or_else(|| find(&is_under_pmu));
        entry.map(|(found, _)| found).ok_or_else(|| EventError::Unknown {
            event: name.into(),
            nearest: nearest(name, self.entries().map(|(_, name)| without_pmu(&name).into())),
            advice: "give a name from the catalogue, without modifiers".into(),
        })
    }

    /// The first of a PMU's own events with this raw code, which is the number in `r00c0`.
    pub fn find_code(&self, code: u64) -> Option<Found> {
        let has_code =
            |(found, name): &(Found, String)| config_of(name, &self.events[found.event].source) == Some(code);
        self.entries().find(has_code).map(|(found, _)| found)
    }

    /// Each unit mask, and after them their event, with their spellings.
    fn entries(&self) -> impl Iterator<Item = (Found, String)> {
        self.events.iter().enumerate().flat_map(|(event, ListedEvent { name, unit_masks, .. })| {
            let masks =
                unit_masks.iter().enumerate().map(move |(index, mask)| (Some(index), format!("{name}.{}", mask.name)));
            masks.chain([(None, name.clone())]).map(move |(unit_mask, name)| (Found { event, unit_mask }, name))
        })
    }
}

/// `name` in `pmu::name` or `pmu/name/`.
pub(super) fn without_pmu(name: &str) -> &str {
    let name = name.rsplit("::").next().unwrap_or_default();
    name.split('/').nth(1).unwrap_or(name)
}

impl Event {
    /// Looks a spelling up for one PMU, which need not be present if libpfm4 knows it.
    pub fn on_pmu(spelling: &str, pmu: &str) -> Result<Self, EventError> {
        let mut parser = Parser::default();
        match Libpfm::get().and_then(|libpfm| libpfm.pmu(pmu)) {
            Some(known) => parser.pmu = Some(known.name),
            None => {
                catalogue::of_pmu(&parser.sysfs, pmu).map_err(|problem| malformed(spelling, problem))?;
                if !spelling.contains('/') {
                    return parser.event(&format!("{pmu}/{spelling}/"));
                }
            }
        }
        parser.event(spelling)
    }
}
