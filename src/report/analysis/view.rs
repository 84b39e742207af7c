//! The call tree and the costs of one event of a profile. Every format starts from this.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_tree::{CallTree, Granularity, Item, NodeCache};
use super::calls::{self, Calls};
use super::costs::{self, Cost, OtherEvent};
use super::groups::{self, By, Group};
use super::names::FunctionNames;
use super::text::{printable, share};
use crate::profile::{EventId, EventInfo, Frame, FunctionId, Profile, Tally, TallyKey};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub event: EventId,
    /// Also add up the other events, for formats that can show them side by side.
    pub with_other_events: bool,
    pub by: Option<By>,
    pub no_inline: bool,
    pub full_names: bool,
    /// How many rows a text format prints. `None` is all.
    pub rows: Option<usize>,
}

pub struct View<'a> {
    pub profile: &'a Profile,
    pub options: Options,
    pub tree: CallTree,
    pub names: Rc<FunctionNames>,
    cache: Rc<RefCell<NodeCache>>,
    pub groups: Vec<Group>,
    /// If this view is one of [`Self::parts`], the total of all of them.
    pub whole: Option<Tally>,
    /// The greatest self cost first.
    pub functions: Vec<(FunctionId, Cost)>,
    pub other_events: Vec<OtherEvent>,
    pub calls: FxHashMap<FunctionId, Calls>,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: Options) -> Self {
        let names = Rc::new(FunctionNames::new(profile, options.full_names));
        let cache = Rc::new(RefCell::new(NodeCache::new(profile)));
        Self::of(profile, options, names, cache, groups::split(profile, options.event, options.by), None)
    }

    fn of(
        profile: &'a Profile,
        options: Options,
        names: Rc<FunctionNames>,
        cache: Rc<RefCell<NodeCache>>,
        groups: Vec<Group>,
        whole: Option<Tally>,
    ) -> Self {
        let tree_of = |event: EventId| {
            CallTree::new(
                profile,
                &groups,
                Granularity::Functions,
                !options.no_inline,
                &mut cache.borrow_mut(),
                |key| key.event == event,
            )
        };
        let others = profile
            .sampled_events()
            .map(|(event, _)| event)
            .filter(|&event| options.with_other_events && event != options.event);
        let other_events: Vec<_> = others.map(|event| OtherEvent::new(event, &tree_of(event))).collect();
        let is_everything = whole.is_none() && profile.filtered_by.is_none();
        let calls = calls::by_function(profile, &groups, !options.no_inline, is_everything);
        let tree = tree_of(options.event);
        let mut functions = costs::by_function(&tree);
        // A function that this event never saw keeps its row for the other columns.
        let mut listed: FxHashSet<_> = functions.iter().map(|&(function, _)| function).collect();
        let mut unseen: Vec<_> = calls.keys().copied().collect();
        unseen.sort_unstable();
        unseen.extend(other_events.iter().flat_map(|other| other.ranking.iter().copied()));
        functions.extend(
            unseen.into_iter().filter(|&function| listed.insert(function)).map(|function| (function, Cost::default())),
        );
        Self { profile, options, functions, other_events, calls, tree, names, cache, groups, whole }
    }

    /// Another tree of this view's event, from the tallies that `is_wanted` accepts.
    pub fn tree_of(&self, granularity: Granularity, is_wanted: impl Fn(&TallyKey) -> bool) -> CallTree {
        self.tree_of_event(self.options.event, granularity, is_wanted)
    }

    pub fn tree_of_event(
        &self,
        event: EventId,
        granularity: Granularity,
        is_wanted: impl Fn(&TallyKey) -> bool,
    ) -> CallTree {
        let is_wanted = |key: &TallyKey| key.event == event && is_wanted(key);
        CallTree::new(
            self.profile,
            &self.groups,
            granularity,
            !self.options.no_inline,
            &mut self.cache.borrow_mut(),
            is_wanted,
        )
    }

    /// The tallies of this view's event, in a fixed order.
    pub fn tallies(&self) -> impl Iterator<Item = &(TallyKey, Tally)> {
        self.groups.iter().flat_map(|group| &group.tallies).filter(|(key, _)| key.event == self.options.event)
    }

    /// Under `--by`, a view of each group, with its key. Shares in it are of the group.
    pub fn parts(&self) -> impl Iterator<Item = (&str, Self)> {
        self.groups
            .iter()
            .filter(|_| self.options.by.is_some())
            .map(|group| {
                let (names, cache, whole) = (self.names.clone(), self.cache.clone(), self.tree.total());
                (
                    group.key.as_str(),
                    Self::of(self.profile, self.options, names, cache, vec![group.clone()], Some(whole)),
                )
            })
            .filter(|(_, part)| !part.functions.is_empty() || !part.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.tree.total().samples == 0
    }

    /// What the filters left out.
    pub fn hidden(&self) -> Tally {
        let (all, shown) = (self.profile.summaries[self.options.event].sampled, self.tree.total());
        Tally {
            samples: all.samples.saturating_sub(shown.samples),
            weight: all.weight.saturating_sub(shown.weight),
            weight_squared: 0.0,
        }
    }

    pub fn event(&self) -> &EventInfo {
        &self.profile.header.events[self.options.event]
    }

    /// The view's own event, and then the others that it has added up, except those that only repeat the clock's samples.
    pub fn measured_events(&self) -> impl Iterator<Item = EventId> {
        [self.options.event].into_iter().chain(self.other_measured().map(|other| other.id))
    }

    pub fn other_measured(&self) -> impl Iterator<Item = &OtherEvent> {
        self.other_events.iter().filter(|other| !self.profile.event(other.id).is_estimated)
    }

    /// `None` for the view's own event.
    pub fn other_event(&self, event: EventId) -> Option<&OtherEvent> {
        self.other_events
            .binary_search_by_key(&event, |other| other.id)
            .ok()
            .map(|position| &self.other_events[position])
    }

    pub fn share(&self, weight: u64) -> f64 {
        share(weight, self.tree.total().weight)
    }

    pub fn row_limit(&self) -> usize {
        self.options.rows.unwrap_or(usize::MAX)
    }

    /// What reports call the item. It is safe to print.
    pub fn name(&self, item: Item) -> String {
        match item {
            Item::Root => "<spontaneous>".into(),
            Item::Group(group) => match (self.options.by, &self.groups[group as usize].key) {
                // These keys may be bare numbers.
                (Some(by @ (By::Cpu | By::Label(_))), key) => by.title(key),
                (_, key) => printable(key).into(),
            },
            Item::Waiting => "[waiting]".into(),
            Item::Truncated => "[truncated]".into(),
            Item::Function(function) | Item::Line(Frame { function, .. }) => {
                printable(&self.names.qualified(function)).into()
            }
            Item::Location(location) => self.name(Item::Function(self.profile.function_at(location, false))),
        }
    }

    pub fn module_name(&self, function: FunctionId) -> String {
        printable(self.profile.module_of(function).name()).into()
    }
}
