//! The function that a user means by a name, together with the closures and other bodies that are written in it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::FunctionNames;
use crate::profile::search::{self, Fit, Query};
use crate::profile::{FileId, FunctionId, Profile, last_parts, name_parts};

const MOST_CHOICES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("no sample is in a function called '{0}'; {1}")]
    Unknown(String, String),
    #[error("'{0}' may mean {1}; give one of those")]
    Ambiguous(String, String),
}

/// One function of the source: all instances of it, and the bodies in it.
#[derive(Clone, Debug)]
pub struct Family {
    /// The function itself or, if only its bodies were sampled, one of those.
    pub head: FunctionId,
    pub members: FxHashSet<FunctionId>,
}

/// Whether overloads that share a file are one answer, or make a name ambiguous.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overloads {
    Together,
    Apart,
}

/// The functions that a name can mean: those that are in a sample.
pub struct Lookup<'a> {
    profile: &'a Profile,
    names: &'a FunctionNames,
    sampled: Vec<FunctionId>,
}

impl<'a> Lookup<'a> {
    pub fn new(profile: &'a Profile, names: &'a FunctionNames, with_inlined: bool) -> Self {
        let is_sampled = profile.sampled_functions(with_inlined);
        Self { profile, names, sampled: is_sampled.ids().filter(|&function| is_sampled[function]).collect() }
    }

    pub fn find(&self, text: &str, overloads: Overloads) -> Result<Family, LookupError> {
        let mut families = self.families(&Query::new(text), overloads);
        match families.len() {
            0 => Err(LookupError::Unknown(text.into(), self.advice(text))),
            1 => Ok(families.remove(0)),
            _ => {
                let choices =
                    families.iter().take(MOST_CHOICES).map(|family| format!("'{}'", self.spelling(family.head)));
                Err(LookupError::Ambiguous(text.into(), choices.collect::<Vec<_>>().join(" or ")))
            }
        }
    }

    /// The shortest text that finds `function`, or the function that it is written in.
    pub fn spelling(&self, function: FunctionId) -> String {
        const MOST_SCOPES: usize = 3;
        let entry = &self.profile.functions[function];
        let words = name_parts::words(self.source_name(function));
        let tails = (1..=words.len().min(MOST_SCOPES)).map(|count| words[words.len() - count..].join("::"));
        let full = self.names.qualified(function);
        let places = [last_parts(&self.profile.files[entry.file], 1), self.profile.module_of(function).name()];
        let placed = |name: &str| places.map(|place| format!("{place}:{name}"));
        let mut texts = tails.chain(placed(words[words.len() - 1])).chain([full.clone()]).chain(placed(&full));
        let finds_it = |text: &String| matches!(&*self.families(&Query::new(text), Overloads::Apart), [only] if only.members.contains(&function));
        texts.find(finds_it).unwrap_or(full)
    }

    /// For each closure or other body, the function that it is written in, if that was sampled too.
    pub fn heads(&self) -> FxHashMap<FunctionId, FunctionId> {
        self.heads_of_bodies(&self.sampled)
    }

    fn advice(&self, text: &str) -> String {
        let names = self.sampled.iter().map(|&function| self.profile.functions[function].name.as_str());
        match &*search::similar(Query::new(text).name(), names) {
            [] => "`pmcprof report` lists those that have some".into(),
            similar => format!("did you mean {}?", similar.join(" or ")),
        }
    }

    fn source_name(&self, function: FunctionId) -> &'a str {
        let name = &self.profile.functions[function].name;
        name_parts::written_in(name).unwrap_or(name)
    }

    fn is_body(&self, function: FunctionId) -> bool {
        name_parts::written_in(&self.profile.functions[function].name).is_some()
    }

    /// With whether it is the function around it that fits.
    fn fit(&self, query: &Query, function: FunctionId) -> Option<(Fit, bool)> {
        let entry = &self.profile.functions[function];
        let places = [self.profile.module_of(function).path.as_str(), &self.profile.files[entry.file]];
        let of_outer = name_parts::written_in(&entry.name).and_then(|outer| query.fit(outer, &places));
        let own = || {
            [&entry.name, &self.names.qualified(function)].into_iter().filter_map(|name| query.fit(name, &places)).min()
        };
        let as_variant = || is_variant(&entry.name, query.name()).then_some(Fit::Helper);
        of_outer.map(|fit| (fit, true)).or_else(|| Some((own().or_else(as_variant)?, false)))
    }

    fn families(&self, query: &Query, overloads: Overloads) -> Vec<Family> {
        let keyword = query.keyword();
        let may_fit = |&&function: &&FunctionId| {
            let name = &self.profile.functions[function].name;
            name.contains(&keyword) || is_variant(name, query.name()) || query.text.contains(" #")
        };
        let near: Vec<_> = self.sampled.iter().filter(may_fit).copied().collect();
        let heads = self.heads_of_bodies(&near);
        let fitting = near.iter().filter_map(|&function| {
            let (fit, by_outer) = self.fit(query, function)?;
            Some((fit, heads.get(&function).copied().filter(|_| by_outer).unwrap_or(function)))
        });
        let mut families: BTreeMap<_, Family> = BTreeMap::new();
        for head in search::best(fitting) {
            let entry = &self.profile.functions[head];
            // Instances of a template share their line. Without lines, only the whole name tells overloads apart.
            let overload = match (overloads, entry.line) {
                _ if self.is_body(head) && self.fit(query, head).is_some_and(|(_, by_outer)| by_outer) => (0, ""),
                (Overloads::Together, _) => (0, ""),
                (Overloads::Apart, 0) => (0, entry.name.as_str()),
                (Overloads::Apart, line) => (line, ""),
            };
            let place = (self.profile.module_of(head).name(), &self.profile.files[entry.file]);
            let key = (name_parts::plain(self.source_name(head)), place, overload);
            families.entry(key).or_insert(Family { head, members: FxHashSet::default() }).members.insert(head);
        }
        let mut families: Vec<_> = families.into_values().collect();
        let positions: FxHashMap<_, _> = families
            .iter()
            .enumerate()
            .flat_map(|(at, family)| family.members.iter().map(move |&head| (head, at)))
            .collect();
        for (&body, &at) in heads.iter().filter_map(|(body, head)| Some((body, positions.get(head)?))) {
            families[at].members.insert(body);
        }
        families
    }

    /// For each body among `functions`, the one of them that it is written in: the last of that name that starts above it.
    fn heads_of_bodies(&self, functions: &[FunctionId]) -> FxHashMap<FunctionId, FunctionId> {
        let words = |function| name_parts::words(self.source_name(function));
        let key = |function| (self.profile.module_of(function).name(), words(function).pop());
        let mut namesakes: FxHashMap<_, Vec<FunctionId>> = FxHashMap::default();
        let (bodies, others): (Vec<FunctionId>, Vec<_>) =
            functions.iter().partition(|&&function| self.is_body(function));
        others.into_iter().for_each(|function| namesakes.entry(key(function)).or_default().push(function));
        let head = |body: FunctionId| {
            let (inner, inner_words) = (&self.profile.functions[body], words(body));
            let encloses = |&&outer: &&FunctionId| {
                let (entry, outer_words) = (&self.profile.functions[outer], words(outer));
                let is_placed = entry.file != FileId::UNKNOWN && entry.line != 0 && inner.line != 0;
                // A scope that was read from the source lacks the crate and its modules.
                (outer_words.ends_with(&inner_words) || inner_words.ends_with(&outer_words))
                    && (!is_placed || entry.file == inner.file)
            };
            let rank = |&&outer: &&FunctionId| {
                let entry = &self.profile.functions[outer];
                (entry.name == self.source_name(body), entry.line <= inner.line, entry.line)
            };
            Some((body, *namesakes.get(&key(body))?.iter().take(MOST_NAMESAKES).filter(encloses).max_by_key(rank)?))
        };
        bodies.into_iter().filter_map(head).collect()
    }
}

/// Keeps a profile with very many functions of one name from taking quadratic time.
const MOST_NAMESAKES: usize = 200;

/// Whether `name` is glibc's `typed` for one kind of CPU, as `__memcmp_evex_movbe` is. Its `memcpy` is its `memmove`.
fn is_variant(name: &str, typed: &str) -> bool {
    let stem = name.strip_prefix("__").and_then(|rest| rest.split_once('_')).map(|(stem, _)| stem);
    stem.is_some_and(|stem| stem == typed || (stem, typed) == ("memmove", "memcpy"))
}
