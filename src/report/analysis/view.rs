//! The call tree and the costs of one event of a profile. Every format starts from this.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_tree::{CallTree, Granularity, Item, NodeCache};
use super::calls::{self, Calls};
use super::costs::{self, Cost, OtherEvent};
use super::groups::{self, By, Group};
use super::names::FunctionNames;
use super::ownership;
use super::ranks::Ranks;
use super::text::{printable, share};
use crate::profile::{EventId, EventInfo, Frame, FunctionId, Profile, Table, Tally, TallyKey, last_parts, name_parts};

/// What a list of functions is ordered by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Own,
    Total,
    Calls,
}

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
    /// `None` is the format's own order.
    pub sort: Option<Sort>,
}

pub struct View<'a> {
    pub profile: &'a Profile,
    pub options: Options,
    pub tree: CallTree,
    pub names: Rc<FunctionNames>,
    cache: Rc<RefCell<NodeCache>>,
    own_functions: Rc<OnceCell<Table<FunctionId, bool>>>,
    ranks: OnceCell<Option<Ranks>>,
    pub groups: Vec<Group>,
    /// If this view is one of [`Self::parts`], the total of all of them.
    pub whole: Option<Tally>,
    /// In the order of [`Options::sort`], and by default the greatest self cost first.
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
        unseen.sort_unstable_by_key(|function| (Reverse(calls[function].total), *function));
        unseen.extend(other_events.iter().flat_map(|other| other.ranking.iter().copied()));
        functions.extend(
            unseen.into_iter().filter(|&function| listed.insert(function)).map(|function| (function, Cost::default())),
        );
        let own_functions = Rc::default();
        let mut view = Self {
            profile,
            options,
            functions: Vec::new(),
            other_events,
            calls,
            tree,
            names,
            cache,
            own_functions,
            ranks: OnceCell::new(),
            groups,
            whole,
        };
        view.sort(&mut functions, |&function| function);
        view.functions = functions;
        view
    }

    /// The same samples, with inlined functions as parts of their callers.
    pub fn without_inlining(&self) -> Self {
        let options = Options { no_inline: true, with_other_events: false, ..self.options };
        let cache = Rc::new(RefCell::new(NodeCache::new(self.profile)));
        Self::of(self.profile, options, self.names.clone(), cache, self.groups.clone(), self.whole)
    }

    /// The same choice of samples, of another event.
    pub fn of_event(&self, event: EventId) -> Self {
        let options = Options { event, with_other_events: false, ..self.options };
        let of_event = |group: &Group| {
            let tallies = group
                .tallies
                .iter()
                .filter(|(key, _)| key.event == event || !self.profile.event(key.event).is_sampled());
            Group { key: group.key.clone(), tallies: tallies.copied().collect() }
        };
        let groups = self.groups.iter().map(of_event).collect();
        let view = Self::of(self.profile, options, self.names.clone(), self.cache.clone(), groups, self.whole);
        Self { own_functions: self.own_functions.clone(), ..view }
    }

    /// Whether it has the calls of every function, and not just of some that the user named.
    pub fn has_all_calls(&self) -> bool {
        !self.calls.is_empty() && self.profile.header.events.iter().any(|event| event.is_of_all_functions)
    }

    /// Whether the user asked for this function's calls by name, so that no report may leave it out.
    pub fn is_named_for_calls(&self, function: FunctionId) -> bool {
        self.calls.contains_key(&function) && !self.has_all_calls()
    }

    /// Puts rows in the order that the user asked for, if any. Equal rows keep their order.
    pub fn sort<K>(&self, rows: &mut [(K, Cost)], function: impl Fn(&K) -> FunctionId) {
        let Some(sort) = self.options.sort else { return };
        rows.sort_by_key(|(key, cost)| {
            Reverse(match sort {
                Sort::Own => Some(cost.own.weight),
                Sort::Total => Some(cost.total.weight),
                Sort::Calls => self.calls.get(&function(key)).map(|calls| calls.total),
            })
        });
    }

    /// Whether the function is the user's, and no library's.
    pub fn is_own(&self, function: FunctionId) -> bool {
        let known = self.profile.own_functions.as_ref();
        let table = known.unwrap_or_else(|| self.own_functions.get_or_init(|| ownership::own_functions(self.profile)));
        table.get(function.0 as usize) == Some(&true)
    }

    pub fn ranks(&self) -> Option<&Ranks> {
        self.ranks.get_or_init(|| Ranks::of(self)).as_ref()
    }

    /// A tree of any tallies, such as those of one run or of one stretch of time.
    pub fn tree_of_tallies(&self, tallies: Vec<(TallyKey, Tally)>) -> CallTree {
        let (groups, with_inlined) = ([Group { key: String::new(), tallies }], !self.options.no_inline);
        CallTree::new(self.profile, &groups, Granularity::Functions, with_inlined, &mut self.cache.borrow_mut(), |_| {
            true
        })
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
                let part = Self::of(self.profile, self.options, names, cache, vec![group.clone()], Some(whole));
                (group.key.as_str(), Self { own_functions: self.own_functions.clone(), ..part })
            })
            .filter(|(_, part)| !part.functions.is_empty() || !part.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.tree.total().samples == 0
    }

    /// What the filters left out.
    pub fn hidden(&self) -> Tally {
        let (all, shown) = (self.profile.summaries[self.options.event].sampled, self.tree.total());
        let shown: Tally = self.profile.idle_pools.iter().map(|pool| pool.waited).chain([shown]).sum();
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
                (Some(by @ (By::Cpu | By::Rank | By::Label(_))), key) => by.title(key),
                (_, key) => printable(key).into(),
            },
            Item::Waiting => "[waiting]".into(),
            Item::Ready => "[ready]".into(),
            Item::Truncated => "[truncated]".into(),
            Item::Deeper => "[deeper frames]".into(),
            Item::Function(function) | Item::Line(Frame { function, .. }) => {
                printable(&self.names.qualified(function)).into()
            }
            Item::Location(location) => self.name(Item::Function(self.profile.function_at(location, false))),
        }
    }

    /// The function's name in at most `width` characters, unless full names were asked for. It is safe to print.
    pub fn name_within(&self, function: FunctionId, width: usize) -> String {
        let name = self.name(Item::Function(function));
        if self.options.full_names || name.chars().count() <= width {
            return name;
        }
        let (name, qualifier) =
            (printable(&self.profile.functions[function].name), printable(self.names.qualifier(function)));
        let qualifier = if 2 * qualifier.len() > width { "" } else { &qualifier };
        name_parts::fitted(&name, width - qualifier.len()) + qualifier
    }

    /// Like [`Self::name_within`], and without arguments even if there is room for them.
    pub fn plain_name_within(&self, function: FunctionId, width: usize) -> String {
        let plain = name_parts::plain(&self.profile.functions[function].name);
        self.name_within(function, width.min(printable(&plain).chars().count() + self.names.qualifier(function).len()))
    }

    /// `parser.c:40`, safe to print. `None` without a line.
    pub fn place(&self, frame: Frame) -> Option<String> {
        let path = self.profile.file(frame.file).filter(|_| frame.line != 0)?;
        Some(format!("{}:{}", printable(last_parts(path, 1)), frame.line))
    }

    pub fn module_name(&self, function: FunctionId) -> String {
        printable(self.profile.module_of(function).name()).into()
    }
}
