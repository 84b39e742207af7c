//! Collapses recursion, so that all levels of it merge.
//!
//! A run of one function becomes one frame. Functions that call each other are a cycle, as in gprof. A run of those
//! becomes the cycle's frame, with the innermost of them on top, so self costs and callees stay where they were.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::profile::{FunctionId, LocationId, Profile, name_parts};

const MOST_NAMED_MEMBERS: usize = 3;
const LONGEST_MEMBER_NAME: usize = 30;

pub fn collapse(profile: &mut Profile, with_inlined: bool) {
    let mut markers: FxHashMap<FunctionId, LocationId> = FxHashMap::default();
    for cycle in cycles(profile, with_inlined) {
        let marker = profile.add_marker(cycle_name(profile, &cycle), "[cycle]");
        markers.extend(cycle.into_iter().map(|function| (function, marker)));
    }
    // Each frame gets a location of its own, so that one can be taken off the stack.
    profile.restack(Some, |stacks, so_far, location| {
        let frames = stacks.profile().frames_shown(location, with_inlined).to_vec();
        frames.into_iter().rev().try_fold(so_far?, |mut stack, frame| {
            let (top, marker) = (stacks.profile().stacks[stack], markers.get(&frame.function));
            let caller = (!stack.is_root()).then(|| stacks.profile().function_at(top.location, true));
            if caller
                .is_some_and(|caller| caller == frame.function || marker.is_some() && markers.get(&caller) == marker)
            {
                stack = top.parent;
            } else if let Some(&marker) = marker {
                stack = stacks.push(stack, marker);
            }
            let single = stacks.narrowed(location, &[frame])?;
            Some(stacks.push(stack, single))
        })
    });
}

/// The sets of functions in which each can reach every other by sampled calls.
fn cycles(profile: &Profile, with_inlined: bool) -> Vec<Vec<FunctionId>> {
    let mut calls = DiGraphMap::<FunctionId, (), FxBuildHasher>::new();
    for (top, _) in profile.stacks.iter().zip(profile.sampled_stacks().iter()).filter(|(_, is_sampled)| **is_sampled) {
        let below = (!top.parent.is_root()).then(|| profile.stacks[top.parent].location);
        let mut caller = below.map(|location| profile.function_at(location, with_inlined));
        for frame in profile.frames_shown(top.location, with_inlined).iter().rev() {
            if let Some(caller) = caller.replace(frame.function) {
                calls.add_edge(caller, frame.function, ());
            }
        }
    }
    kosaraju_scc(&calls).into_iter().filter(|members| members.len() > 1).collect()
}

/// `<cycle: even, odd>`, with the user's own functions first.
fn cycle_name(profile: &Profile, members: &[FunctionId]) -> String {
    let is_own = |function: FunctionId| {
        profile.own_functions.as_ref().is_some_and(|is_own| is_own.get(function.0 as usize) == Some(&true))
    };
    let mut names: Vec<_> =
        members.iter().map(|&function| (!is_own(function), &profile.functions[function].name)).collect();
    names.sort_unstable();
    let short = |(_, name): &(bool, &String)| name_parts::fitted(&name_parts::plain(name), LONGEST_MEMBER_NAME);
    let listed: Vec<_> = names.iter().take(MOST_NAMED_MEMBERS).map(short).collect();
    let more = Some(members.len() - listed.len()).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    format!("<cycle: {}{}>", listed.join(", "), more.unwrap_or_default())
}
