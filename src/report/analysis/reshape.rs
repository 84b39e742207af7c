//! Gives the samples simpler stacks: from a chosen root, without some frames, or without recursion.

use rustc_hash::FxHashMap;

use super::filter::{self, Pattern};
use super::lookup::{Family, Lookup, LookupError, Overloads};
use super::names::FunctionNames;
use super::text::quoted;
use super::{ownership, recursion};
use crate::profile::{FunctionId, LocationId, Note, NoteKind, Profile, StackId, Table};

/// Takes the cost of a stack in which nothing stays.
pub const HIDDEN: &str = "[hidden]";

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub root: Option<String>,
    pub hide: Vec<Pattern>,
    pub own: bool,
    pub collapse_recursion: bool,
    pub no_inline: bool,
    /// The function that a report is about. It is never hidden.
    pub subject: Option<String>,
}

impl Shape {
    pub fn apply(&self, profile: &mut Profile) -> Result<(), LookupError> {
        let hides = self.own || !self.hide.is_empty();
        if self.root.is_none() && !hides && !self.collapse_recursion {
            return Ok(());
        }
        let names = FunctionNames::new(profile, false);
        let lookup = Lookup::new(profile, &names, !self.no_inline);
        let find = |text: &Option<String>| text.as_ref().map(|text| lookup.find(text, Overloads::Together)).transpose();
        let (root, subject) = (find(&self.root)?, find(&self.subject)?);
        let is_own = ownership::own_functions(profile);
        let mut is_hidden = self.hidden_functions(profile, &is_own);
        root.iter().chain(&subject).flat_map(|family| &family.members).for_each(|&kept| is_hidden[kept] = false);
        profile.own_functions = Some(is_own);

        if let Some((root, text)) = root.zip(self.root.as_ref()) {
            self.start_at(&root, profile);
            let flag = format!("--root {}", quoted(text));
            profile.filtered_by = Some(profile.filtered_by.iter().cloned().chain([flag]).collect::<Vec<_>>().join(" "));
        }
        if hides {
            self.leave_out(&is_hidden, profile);
        }
        if self.collapse_recursion {
            recursion::collapse(profile, !self.no_inline);
        }
        Ok(())
    }

    fn hidden_functions(&self, profile: &mut Profile, is_own: &Table<FunctionId, bool>) -> Table<FunctionId, bool> {
        let mut is_hidden = filter::matching_functions(profile, &self.hide);
        if let Some(first) = self.hide.first().filter(|_| !is_hidden.contains(&true)) {
            let text = format!(
                "{} matches no function; {}",
                filter::flags("--hide", &self.hide),
                filter::advice(profile, first)
            );
            profile.notes.push(Note::new(NoteKind::Filter, text));
        }
        for function in profile.functions.ids() {
            let is_marker = profile.module_of(function).kind().is_state();
            is_hidden[function] = !is_marker && (is_hidden[function] || self.own && !is_own[function]);
        }
        is_hidden
    }

    fn start_at(&self, root: &Family, profile: &mut Profile) {
        super::calls::leave_out(profile, |event| !event.is_sampled(), "--root needs whole stacks");
        profile.restack(
            |_| None,
            |stacks, so_far, location| {
                if let Some(parent) = so_far {
                    return Some(stacks.push(parent, location));
                }
                let frames = stacks.profile().frames_shown(location, !self.no_inline);
                let frames =
                    frames[..=frames.iter().rposition(|frame| root.members.contains(&frame.function))?].to_vec();
                let location = stacks.narrowed(location, &frames)?;
                Some(stacks.push(StackId::WHOLE, location))
            },
        );
    }

    fn leave_out(&self, is_hidden: &Table<FunctionId, bool>, profile: &mut Profile) {
        let is_hidden_leaf = |profile: &Profile, stack, with_inlined| {
            profile.leaf(stack).is_some_and(|leaf| is_hidden[profile.function_at(leaf, with_inlined)])
        };
        let mut tallies = std::mem::take(&mut profile.tallies);
        // The calls of a hidden function are not its caller's.
        tallies.retain(|key| profile.event(key.event).is_sampled() || !is_hidden_leaf(profile, key.stack, false));
        profile.tallies = tallies;
        let flags = self.own.then(|| "--own".into()).into_iter().chain([filter::flags("--hide", &self.hide)]);
        profile.hidden_by = Some(flags.collect::<Vec<_>>().join(" ").trim_end().into());
        for (key, tally) in profile.tallies.iter() {
            if is_hidden_leaf(profile, key.stack, !self.no_inline) {
                profile.summaries[key.event].moved += *tally;
            }
        }

        let marker = profile.add_marker(HIDDEN.into(), HIDDEN);
        let mut kept: FxHashMap<LocationId, Option<LocationId>> = FxHashMap::default();
        profile.restack(Some, |stacks, so_far, location| {
            let kept = *kept.entry(location).or_insert_with(|| {
                let frames = stacks.profile().frames_shown(location, !self.no_inline).iter().copied();
                let frames: Vec<_> = frames.filter(|frame| !is_hidden[frame.function]).collect();
                stacks.narrowed(location, &frames)
            });
            let (parent, profile) = (so_far?, stacks.profile());
            let (top, is_code) = (profile.stacks[parent], !profile.module_at(location).kind().is_state());
            Some(match kept {
                None if parent.is_root() => stacks.push(parent, marker),
                None => parent,
                Some(kept) if is_code && !parent.is_root() && top.location == marker => stacks.push(top.parent, kept),
                Some(kept) => stacks.push(parent, kept),
            })
        });
    }
}
