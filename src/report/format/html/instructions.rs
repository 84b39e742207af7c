//! The instructions in the page. Those of all sampled functions would be most of the file, so it has the hottest ones'.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::tables::{Name, Tables, number};
use crate::profile::{FileId, FunctionId, Module, ModuleId};
use crate::report::analysis::text::{printable, share};
use crate::report::analysis::view::View;
use crate::report::format::annotate::{Instruction, Listed};

const MOST_FUNCTIONS: usize = 150;
const MOST_INSTRUCTIONS: usize = 25_000;
/// Of a longer function, only the instructions near its samples are kept.
const LONGEST_WHOLE: usize = 400;
const NEAR: usize = 6;

#[derive(Serialize)]
pub struct Listing {
    function: usize,
    /// Why there are no instructions.
    problem: Option<String>,
    instructions: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    address: String,
    text: String,
    file: u32,
    line: u32,
    /// The sampled locations in it.
    locations: Vec<usize>,
    is_after_gap: bool,
}

impl Listing {
    pub fn has_instructions(&self) -> bool {
        !self.instructions.is_empty()
    }
}

/// A function with the bodies that are written in it, and the page's locations in them, by address.
struct Wanted {
    members: Vec<FunctionId>,
    locations: BTreeSet<(u64, usize)>,
}

/// The functions whose instructions are likeliest to be looked at, in any event. The likeliest comes first.
fn hottest(view: &View<'_>) -> Vec<FunctionId> {
    let mut scores: BTreeMap<FunctionId, f64> = BTreeMap::new();
    let mut add = |view: &View<'_>| {
        for (function, cost) in view.functions.iter().filter(|(_, cost)| cost.total.weight > 0) {
            let [own, total] = [cost.own, cost.total].map(|cost| share(cost.weight, view.tree.total().weight));
            *scores.entry(*function).or_default() += own + total * if view.is_own(*function) { 0.02 } else { 0.002 };
        }
    };
    add(view);
    for (event, _) in
        view.profile.sampled_events().filter(|(event, info)| *event != view.options.event && !info.is_estimated)
    {
        add(&view.of_event(event));
    }
    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().take(MOST_FUNCTIONS).map(|(function, _)| function).collect()
}

fn wanted(view: &View<'_>, tables: &Tables<'_>) -> Vec<Wanted> {
    let profile = view.profile;
    let mut wanted: Vec<_> =
        hottest(view).into_iter().map(|head| Wanted { members: vec![head], locations: BTreeSet::new() }).collect();
    let positions: FxHashMap<_, _> = wanted.iter().enumerate().map(|(at, wanted)| (wanted.members[0], at)).collect();
    let heads = tables.heads(view);
    for (body, &at) in heads.iter().filter_map(|(body, head)| Some((body, positions.get(head)?))) {
        wanted[at].members.push(*body);
    }
    for (index, location) in tables.locations.iter().enumerate() {
        for &frame in &location.frames {
            let name = tables.functions[tables.frames[frame as usize].0 as usize];
            let (Name::Function(function), Some((build, address))) = (name, location.code) else { continue };
            for &at in
                [Some(&function), heads.get(&function)].into_iter().flatten().filter_map(|head| positions.get(head))
            {
                // In a sum, the addresses of another build mean nothing in this one.
                if tables.builds[profile.functions[wanted[at].members[0]].module] == build {
                    wanted[at].locations.insert((address, index));
                }
            }
        }
    }
    wanted.retain(|wanted| !wanted.locations.is_empty());
    wanted
}

pub fn listings(
    view: &View<'_>,
    tables: &mut Tables<'_>,
    mut list: impl FnMut(&Module, &[Listed<'_>]) -> Result<Vec<Vec<Instruction>>, String>,
) -> Vec<Listing> {
    let (profile, wanted) = (view.profile, wanted(view, tables));
    let mut by_module: BTreeMap<ModuleId, Vec<usize>> = BTreeMap::new();
    for (at, function) in wanted.iter().enumerate() {
        by_module.entry(tables.builds[profile.functions[function.members[0]].module]).or_default().push(at);
    }
    let mut found = BTreeMap::new();
    for positions in by_module.into_values() {
        let listed = |&at: &usize| Listed {
            names: wanted[at].members.iter().map(|&member| profile.functions[member].name.as_str()).collect(),
            addresses: wanted[at].locations.iter().map(|&(address, _)| address).collect(),
        };
        match list(
            profile.module_of(wanted[positions[0]].members[0]),
            &positions.iter().map(listed).collect::<Vec<_>>(),
        ) {
            Ok(listings) => found.extend(positions.into_iter().zip(listings.into_iter().map(Ok))),
            Err(problem) => found.extend(positions.into_iter().map(|at| (at, Err(problem.clone())))),
        }
    }
    let files: FxHashMap<_, _> = profile.files.entries().map(|(file, path)| (path.as_str(), file)).collect();
    let mut room = MOST_INSTRUCTIONS;
    let listing = |(at, found): (usize, Result<Vec<Instruction>, String>)| {
        let function = tables.functions.get_index_of(&Name::Function(wanted[at].members[0]))?;
        let file = |path: &str| number(&mut tables.files, files.get(path).copied().unwrap_or(FileId::UNKNOWN));
        let instructions = rows(found.as_deref().unwrap_or_default(), &wanted[at].locations, file);
        room = room.checked_sub(instructions.len())?;
        Some(Listing { function, problem: found.err().map(|problem| printable(&problem).into()), instructions })
    };
    found.into_iter().filter_map(listing).collect()
}

fn rows(all: &[Instruction], sampled: &BTreeSet<(u64, usize)>, mut file: impl FnMut(&str) -> u32) -> Vec<Row> {
    let within =
        |instruction: &Instruction| sampled.range((instruction.addresses.start, 0)..(instruction.addresses.end, 0));
    let is_near_sample = |index: usize| {
        all[index.saturating_sub(NEAR)..all.len().min(index + NEAR + 1)]
            .iter()
            .any(|near| within(near).next().is_some())
    };
    let mut end = None;
    let row = |index: usize| {
        let instruction = &all[index];
        let (path, line) = instruction.line.as_ref().map_or(("", 0), |(path, line)| (path, *line));
        Row {
            address: format!("{:x}", instruction.addresses.start),
            text: printable(&instruction.text).into(),
            file: file(path),
            line,
            locations: within(instruction).map(|&(_, location)| location).collect(),
            is_after_gap: end.replace(instruction.addresses.end).is_some_and(|end| end != instruction.addresses.start),
        }
    };
    (0..all.len()).filter(|&index| all.len() <= LONGEST_WHOLE || is_near_sample(index)).map(row).collect()
}
