//! Which modules and functions of several profiles are the same, even across builds.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Profile, last_parts};

/// For each profile, the name that each of its modules shares with its other builds.
pub fn module_families(profiles: &[Profile]) -> Vec<Vec<String>> {
    let mut families: Vec<Vec<_>> = profiles
        .iter()
        .map(|profile| profile.modules.iter().map(|module| unversioned(module.name())).collect())
        .collect();
    // A program is often renamed to keep it beside its next build.
    for later in 1..profiles.len() {
        let stranger = |own: usize, other: usize| {
            let known: FxHashSet<_> = families[other].iter().collect();
            programs_by_weight(&profiles[own]).into_iter().find(|&module| !known.contains(&families[own][module]))
        };
        if let Some((first, renamed)) = stranger(0, later).zip(stranger(later, 0)) {
            let (from, to) = (families[later][renamed].clone(), families[0][first].clone());
            families[later].iter_mut().filter(|family| **family == from).for_each(|family| family.clone_from(&to));
        }
    }
    families
}

/// The executables that were sampled, by the weight of the samples in their own code.
pub fn programs_by_weight(profile: &Profile) -> Vec<usize> {
    let mut weights = vec![0_u64; profile.modules.len()];
    for (source, tally) in
        profile.tallies.iter().filter(|(source, _)| !profile.header.events[source.event as usize].is_calls)
    {
        if let Some(leaf) = profile.leaf(source.stack) {
            let weight = &mut weights[profile.locations[leaf as usize].module as usize];
            *weight = weight.saturating_add(tally.weight);
        }
    }
    let mut programs: Vec<_> = (0..weights.len()).filter(|&module| profile.modules[module].is_program).collect();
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
    function: usize,
    build: (&'a [u8], &'a str, &'a str),
    path: &'a str,
    line: u32,
}

/// For each profile, a number for each of its functions. They count up from 0, and matching functions share one.
pub fn function_numbers(profiles: &[Profile], families: &[Vec<String>]) -> Vec<Vec<u32>> {
    let mut positions = FxHashMap::default();
    let mut namesakes: Vec<Vec<Member<'_>>> = Vec::new();
    for (index, profile) in profiles.iter().enumerate() {
        for (number, function) in profile.functions.iter().enumerate() {
            let build = profile.modules[function.module as usize].build();
            // An address means something else in another build.
            let key =
                (&families[index][function.module as usize], &function.name, function.is_unnamed.then_some(build));
            let position = *positions.entry(key).or_insert(namesakes.len());
            namesakes.resize_with(namesakes.len().max(position + 1), Vec::new);
            let path = profile.file(function.file).unwrap_or_default();
            namesakes[position].push(Member { profile: index, function: number, build, path, line: function.line });
        }
    }
    let mut numbers: Vec<_> = profiles.iter().map(|profile| vec![0; profile.functions.len()]).collect();
    let mut next = 0;
    for members in &namesakes {
        let parts = telling_path_parts(members);
        let is_one_build = members.iter().all(|member| member.build == members[0].build);
        let mut known = FxHashMap::default();
        for member in members {
            let key = (last_parts(member.path, parts), if is_one_build { member.line } else { 0 });
            let fresh = next + known.len() as u32;
            numbers[member.profile][member.function] = *known.entry(key).or_insert(fresh);
        }
        next += known.len() as u32;
    }
    numbers
}

/// How much of their source paths it takes to tell apart the namesakes within each build. The
/// rest is ignored, since files move and builds are made in different directories.
fn telling_path_parts(members: &[Member<'_>]) -> usize {
    const MOST_PARTS: usize = 8;
    let distinct = |parts| {
        members.iter().map(|member| (member.build, last_parts(member.path, parts))).collect::<FxHashSet<_>>().len()
    };
    let all = distinct(MOST_PARTS);
    (0..MOST_PARTS).find(|&parts| distinct(parts) == all).unwrap_or(MOST_PARTS)
}
