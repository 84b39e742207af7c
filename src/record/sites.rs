//! Every instruction that has been in a stack, and how to unwind from it. Workers read this without a lock.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::address::FileOffset;
use crate::profile::LocationId;
use crate::unwind::{CallSite, Inference, Rule};

/// An image's index, and a position in its file.
pub type FilePlace = (usize, FileOffset);

/// An instruction in a stack.
#[derive(Clone, Copy)]
pub struct Site {
    pub location: LocationId,
    /// `NotACall` if it was only ever interrupted.
    pub call: CallSite,
    rule: u32,
}

#[derive(Clone, Default)]
pub struct SiteTable {
    sites: FxHashMap<FilePlace, Site>,
    /// The other way round, by the location's number.
    places: Vec<Option<FilePlace>>,
    /// Most instructions have one of a few hundred rules, which then stay in the cache.
    rules: Vec<Rule>,
    rule_numbers: FxHashMap<Rule, u32>,
    inferences: FxHashMap<LocationId, Arc<Inference>>,
    /// Whether the call at the first location can lead to the second.
    reaches: FxHashMap<(LocationId, LocationId), bool>,
}

impl SiteTable {
    pub fn site(&self, place: FilePlace) -> Option<Site> {
        self.sites.get(&place).copied()
    }

    pub fn place_of(&self, site: Site) -> Option<FilePlace> {
        *self.places.get(site.location.0 as usize)?
    }

    pub fn rule(&self, site: Site) -> &Rule {
        &self.rules[site.rule as usize]
    }

    pub fn inference(&self, site: Site) -> Option<Arc<Inference>> {
        self.inferences.get(&site.location).cloned()
    }

    pub fn can_reach(&self, caller: Site, callee: Site) -> Option<bool> {
        self.reaches.get(&(caller.location, callee.location)).copied()
    }

    /// Generated code has no `place`, and its sites aren't kept.
    pub fn add(&mut self, place: Option<FilePlace>, location: LocationId, call: CallSite, rule: Rule) -> Site {
        let rule = *self.rule_numbers.entry(rule).or_insert_with_key(|rule| {
            self.rules.push(rule.clone());
            self.rules.len() as u32 - 1
        });
        let site = Site { location, call, rule };
        self.sites.extend(place.map(|place| (place, site)));
        self.places.resize(self.places.len().max(location.0 as usize + 1), None);
        self.places[location.0 as usize] = place;
        site
    }

    pub fn add_inference(&mut self, site: Site, inference: Arc<Inference>) {
        self.inferences.insert(site.location, inference);
    }

    pub fn add_reach(&mut self, caller: Site, callee: Site, can_reach: bool) {
        self.reaches.insert((caller.location, callee.location), can_reach);
    }
}
