//! Which modules and functions of several profiles are the same, even across builds.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ids::{FunctionId, Id, ModuleId, Table};
use super::last_parts;
use super::model::Profile;

/// For each module of a profile, the name that it shares with its other builds.
pub type CommonNames = Table<ModuleId, String>;

pub fn common_module_names(profiles: &[Profile]) -> Vec<CommonNames> {
    let mut names: Vec<_> =
        profiles.iter().map(|profile| profile.modules.map(|module| unversioned(module.name()))).collect();
    // People often rename the old build to keep it, so two programs that match nothing else are taken to be one.
    for later in 1..profiles.len() {
        let unmatched = |own: usize, other: usize| {
            let known: FxHashSet<_> = names[other].iter().collect();
            programs_by_weight(&profiles[own]).into_iter().find(|&module| !known.contains(&names[own][module]))
        };
        if let Some((first, renamed)) = unmatched(0, later).zip(unmatched(later, 0)) {
            let (from, to) = (names[later][renamed].clone(), names[0][first].clone());
            names[later].iter_mut().filter(|name| **name == from).for_each(|name| name.clone_from(&to));
        }
    }
    names
}

/// The executables, those with the most weight in their own code first.
pub fn programs_by_weight(profile: &Profile) -> Vec<ModuleId> {
    let mut weights = profile.modules.map(|_| 0_u64);
    for (key, tally) in profile.tallies.iter().filter(|(key, _)| profile.event(key.event).is_sampled()) {
        if let Some(leaf) = profile.leaf(key.stack) {
            let weight = &mut weights[profile.locations[leaf].module];
            *weight = weight.saturating_add(tally.weight);
        }
    }
    let mut programs: Vec<_> = weights.ids().filter(|&module| profile.modules[module].is_program).collect();
    programs.sort_by_key(|&module| Reverse(weights[module]));
    programs
}

/// `libz.so` for `libz.so.1.3`, and `app` for Cargo's `app-0123456789abcdef`.
fn unversioned(name: &str) -> String {
    let (stem, extension) = name.split_once(".so").map_or((name, ""), |(stem, _)| (stem, ".so"));
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    format!("{}{extension}", stem.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(stem, |(stem, _)| stem))
}

/// A function of one of the profiles.
#[derive(Clone, Copy)]
struct Member<'a> {
    profile: usize,
    function: FunctionId,
    build: (&'a [u8], &'a str, &'a str),
    path: &'a str,
    line: u32,
}

/// For each profile, the id that each of its functions has in the sum. Matching functions share an id.
pub fn common_function_ids(profiles: &[Profile], module_names: &[CommonNames]) -> Vec<Table<FunctionId, FunctionId>> {
    let mut positions = FxHashMap::default();
    let mut namesakes: Vec<Vec<Member<'_>>> = Vec::new();
    for (index, profile) in profiles.iter().enumerate() {
        for (id, function) in profile.functions.entries() {
            let build = profile.modules[function.module].build();
            // An address means something else in another build.
            let key = (&module_names[index][function.module], &function.name, function.is_unnamed.then_some(build));
            let position = *positions.entry(key).or_insert(namesakes.len());
            namesakes.resize_with(namesakes.len().max(position + 1), Vec::new);
            let path = profile.file(function.file).unwrap_or_default();
            namesakes[position].push(Member { profile: index, function: id, build, path, line: function.line });
        }
    }
    let mut ids: Vec<_> = profiles.iter().map(|profile| profile.functions.map(|_| FunctionId::default())).collect();
    let mut next = 0;
    for members in &namesakes {
        let parts = distinguishing_path_parts(members);
        // The line of a function without a declaration is that of its first sample, so it is used only if it must be.
        let mut places = FxHashSet::default();
        let needs_lines = members.iter().all(|member| member.build == members[0].build)
            && !members.iter().all(|member| places.insert((member.profile, member.path)));
        let mut known = FxHashMap::default();
        for member in members {
            let key = (last_parts(member.path, parts), if needs_lines { member.line } else { 0 });
            let fresh = FunctionId::new(next + known.len());
            ids[member.profile][member.function] = *known.entry(key).or_insert(fresh);
        }
        next += known.len();
    }
    ids
}

/// How many trailing parts of their source paths tell functions of one name apart within each build.
/// The rest is ignored, since files move and builds are made in different directories.
fn distinguishing_path_parts(members: &[Member<'_>]) -> usize {
    const MOST_PARTS: usize = 8;
    let distinct = |parts| {
        members.iter().map(|member| (member.build, last_parts(member.path, parts))).collect::<FxHashSet<_>>().len()
    };
    let all = distinct(MOST_PARTS);
    (0..MOST_PARTS).find(|&parts| distinct(parts) == all).unwrap_or(MOST_PARTS)
}
