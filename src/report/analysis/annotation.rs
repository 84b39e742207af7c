//! One function's cost by source line and by instruction.

use std::collections::{BTreeMap, BTreeSet};

use super::call_tree::{Granularity, Item};
use super::costs::{self, Cost};
use super::ratios::{self, Rate, Ratio};
use super::view::View;
use crate::profile::search::{self, Query};
use crate::profile::{EventId, FileId, FunctionId, LocationId};

const MOST_CHOICES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("no sample is in a function called '{0}'")]
    Unknown(String),
    #[error("'{0}' may mean {1}; give one of those")]
    Ambiguous(String, String),
}

pub struct Annotation<'a> {
    pub view: &'a View<'a>,
    pub function: FunctionId,
    pub cost: Cost,
    /// By file and line.
    pub lines: BTreeMap<(FileId, u32), Cost>,
    /// By link-time address.
    pub addresses: BTreeMap<u64, Cost>,
    pub ratios: Vec<Ratio>,
    /// As `lines`, for each event that a ratio may need.
    lines_by_event: BTreeMap<EventId, BTreeMap<(FileId, u32), Cost>>,
}

impl<'a> Annotation<'a> {
    pub fn new(view: &'a View<'a>, query: &Query) -> Result<Self, ChoiceError> {
        let profile = view.profile;
        let (function, cost) = choose(view, query)?;
        let line = |item| match item {
            Item::Line(frame) if frame.function == function => Some((frame.file, frame.line)),
            _ => None,
        };
        let is_in_function = |location: LocationId| {
            profile.frames_shown(location, !view.options.no_inline).iter().any(|frame| frame.function == function)
        };
        let address = |item| match item {
            Item::Location(location) if is_in_function(location) => Some(profile.locations[location].address),
            _ => None,
        };
        let lines_of =
            |event| costs::ranked(&view.tree_of_event(event, Granularity::Lines, |_| true), line).into_iter().collect();
        let (lines, ratios) = (lines_of(view.options.event), ratios::all(view));
        let lines_by_event =
            view.measured_events().filter(|_| !ratios.is_empty()).map(|event| (event, lines_of(event))).collect();
        let addresses = costs::ranked(&view.tree_of(Granularity::Locations, |_| true), address).into_iter().collect();
        Ok(Self { view, function, cost, lines, addresses, ratios, lines_by_event })
    }

    pub fn rate_of_line(&self, ratio: &Ratio, line: (FileId, u32)) -> Option<Rate> {
        let own = |event| Some(self.lines_by_event.get(&event)?.get(&line)?.own);
        ratio.given(self.view, |event| own(event).unwrap_or_default())
    }

    /// The files that its sampled lines are in.
    pub fn files(&self) -> BTreeSet<FileId> {
        self.lines.keys().map(|&(file, _)| file).filter(|&file| file != FileId::UNKNOWN).collect()
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.addresses.keys().copied()
    }
}

/// The one sampled function that `query` means.
fn choose(view: &View<'_>, query: &Query) -> Result<(FunctionId, Cost), ChoiceError> {
    let profile = view.profile;
    let fit = |&(index, cost): &(FunctionId, Cost)| {
        let function = &profile.functions[index];
        let places = [profile.module_of(index).path.as_str(), &profile.files[function.file]];
        let fits = [function.name.clone(), view.names.qualified(index)].map(|name| query.fit(&name, &places));
        Some((fits.into_iter().flatten().min()?, (index, cost)))
    };
    let choice = |&(index, _): &(FunctionId, Cost)| {
        let name = view.name(Item::Function(index));
        let has_namesake =
            view.functions.iter().any(|&(other, _)| other != index && view.name(Item::Function(other)) == name);
        if has_namesake { format!("'{}:{name}'", view.module_name(index)) } else { format!("'{name}'") }
    };
    match &*search::best(view.functions.iter().filter(|(_, cost)| cost.total.samples > 0).filter_map(fit)) {
        [] => Err(ChoiceError::Unknown(query.text.clone())),
        [only] => Ok(*only),
        several => Err(ChoiceError::Ambiguous(
            query.text.clone(),
            several.iter().take(MOST_CHOICES).map(choice).collect::<Vec<_>>().join(" or "),
        )),
    }
}
