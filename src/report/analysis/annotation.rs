//! One function's cost by source line and by instruction, with that of the bodies that are written in it.

use std::collections::{BTreeMap, BTreeSet};

use super::call_tree::{CallTree, Granularity, Item};
use super::costs::{self, Cost};
use super::lookup::Family;
use super::ratios::{self, Rate, Ratio};
use super::view::View;
use crate::profile::{EventId, FileId, LocationId, Tally, name_parts};

pub struct Annotation<'a> {
    pub view: &'a View<'a>,
    pub family: Family,
    /// Of the whole family.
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
    pub fn new(view: &'a View<'a>, family: Family) -> Self {
        let profile = view.profile;
        let is_member = |item: Item| item.function().filter(|function| family.members.contains(function)).map(drop);
        let cost_in =
            |tree: &CallTree| costs::ranked(tree, is_member).pop().map_or_else(Cost::default, |(_, cost)| cost);
        let is_in_function = |location: LocationId| {
            profile
                .frames_shown(location, !view.options.no_inline)
                .iter()
                .any(|frame| family.members.contains(&frame.function))
        };
        let address = |item| match item {
            Item::Location(location) if is_in_function(location) => Some(profile.locations[location].address),
            _ => None,
        };
        let lines_of = |event| by_line(view, &view.tree_of_event(event, Granularity::Lines, |_| true), &family);
        let (lines, ratios) = (lines_of(view.options.event), ratios::all(view));
        let lines_by_event =
            view.measured_events().filter(|_| !ratios.is_empty()).map(|event| (event, lines_of(event))).collect();
        let addresses = costs::ranked(&view.tree_of(Granularity::Locations, |_| true), address).into_iter().collect();
        let cost = cost_in(&view.tree);
        Self { view, family, cost, lines, addresses, ratios, lines_by_event }
    }

    /// In the family's own code.
    pub fn rate(&self, ratio: &Ratio) -> Option<Rate> {
        let own = |event| Some(self.lines_by_event.get(&event)?.values().map(|cost| cost.own).sum());
        ratio.given(self.view, |event| own(event).unwrap_or_default())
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

fn by_line(view: &View<'_>, tree: &CallTree, family: &Family) -> BTreeMap<(FileId, u32), Cost> {
    let line = |item| match item {
        Item::Line(frame) if family.members.contains(&frame.function) => Some((frame.file, frame.line)),
        _ => None,
    };
    let mut lines: BTreeMap<_, Cost> = costs::ranked(tree, line).into_iter().collect();
    let is_body = |&function| name_parts::written_in(&view.profile.functions[function].name).is_some();
    if family.members.iter().any(is_body) {
        // A closure's cost belongs to its own lines, and not also to the line that drives it, such as `.sum()`.
        lines.values_mut().for_each(|cost| cost.total = Tally::default());
        let mut innermost = vec![None];
        for node in &tree.nodes[1..] {
            let place = line(node.item).or(innermost[node.parent]);
            innermost.push(place);
            if let Some(cost) = place.and_then(|place| lines.get_mut(&place)) {
                cost.total += node.own;
            }
        }
    }
    lines
}
