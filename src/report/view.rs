//! One event of a profile, ready to print.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_tree::{CallTree, Grain, Item, Placements};
use super::calls::{self, Calls};
use super::costs::{self, Cost};
use super::events::OtherEvent;
use super::groups::{self, By, Group};
use super::labels::Labels;
use super::text::{amount, command_line, counted, grouped, printable, share, unit};
use crate::profile::{EventId, EventInfo, EventKind, Frame, FunctionId, Profile, Tally, TallyKey};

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
    pub(super) tree: CallTree,
    pub(super) labels: Rc<Labels>,
    placements: Rc<RefCell<Placements>>,
    pub(super) groups: Vec<Group>,
    /// For a part, the total of all parts.
    whole: Option<Tally>,
    pub(super) functions: Vec<(FunctionId, Cost)>,
    pub(super) other_events: Vec<OtherEvent>,
    pub(super) calls: FxHashMap<FunctionId, Calls>,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, options: Options) -> Self {
        let labels = Rc::new(Labels::new(profile, options.full_names));
        let placements = Rc::new(RefCell::new(Placements::new(profile)));
        Self::of(profile, options, labels, placements, groups::split(profile, options.event, options.by), None)
    }

    fn of(
        profile: &'a Profile,
        options: Options,
        labels: Rc<Labels>,
        placements: Rc<RefCell<Placements>>,
        groups: Vec<Group>,
        whole: Option<Tally>,
    ) -> Self {
        let tree_of = |event: EventId| {
            CallTree::new(profile, &groups, Grain::Functions, !options.no_inline, &mut placements.borrow_mut(), |key| {
                key.event == event
            })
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
        Self { profile, options, functions, other_events, calls, tree, labels, placements, groups, whole }
    }

    /// Another tree of this view's event, from the tallies that `is_wanted` accepts.
    pub(super) fn tree_of(&self, grain: Grain, is_wanted: impl Fn(&TallyKey) -> bool) -> CallTree {
        let is_wanted = |key: &TallyKey| key.event == self.options.event && is_wanted(key);
        CallTree::new(
            self.profile,
            &self.groups,
            grain,
            !self.options.no_inline,
            &mut self.placements.borrow_mut(),
            is_wanted,
        )
    }

    /// Those of this view's event, in a fixed order.
    pub(super) fn tallies(&self) -> impl Iterator<Item = &(TallyKey, Tally)> {
        self.groups.iter().flat_map(|group| &group.tallies).filter(|(key, _)| key.event == self.options.event)
    }

    /// Under `--by`, a view of each group, with its key. Shares in it are of the group.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&str, Self)> {
        self.groups
            .iter()
            .filter(|_| self.options.by.is_some())
            .map(|group| {
                let (labels, placements, whole) = (self.labels.clone(), self.placements.clone(), self.tree.total());
                (
                    group.key.as_str(),
                    Self::of(self.profile, self.options, labels, placements, vec![group.clone()], Some(whole)),
                )
            })
            .filter(|(_, part)| !part.functions.is_empty() || !part.is_empty())
    }

    /// Calls `write` for the view or, under `--by`, for each part below one heading.
    pub(super) fn each_part(
        &self,
        title: &str,
        out: &mut dyn Write,
        write: impl Fn(&View<'_>, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.options.by.is_none() {
            return write(self, out);
        }
        write!(out, "{}", self.heading(title))?;
        self.parts().try_for_each(|(_, part)| write(&part, out))
    }

    pub fn is_empty(&self) -> bool {
        self.tree.total().samples == 0
    }

    /// What the filters left out.
    pub(super) fn hidden(&self) -> Tally {
        let (all, shown) = (self.profile.summaries[self.options.event].sampled, self.tree.total());
        Tally {
            samples: all.samples.saturating_sub(shown.samples),
            weight: all.weight.saturating_sub(shown.weight),
            weight_squared: 0.0,
        }
    }

    pub(super) fn event(&self) -> &EventInfo {
        &self.profile.header.events[self.options.event]
    }

    /// The view's own event, and then the others that it has added up.
    pub(super) fn shown_events(&self) -> impl Iterator<Item = EventId> {
        [self.options.event].into_iter().chain(self.other_events.iter().map(|other| other.id))
    }

    pub(super) fn share(&self, weight: u64) -> f64 {
        share(weight, self.tree.total().weight)
    }

    pub(super) fn row_limit(&self) -> usize {
        self.options.rows.unwrap_or(usize::MAX)
    }

    /// Seconds or a count, without the unit.
    pub(super) fn amount(&self, weight: u64) -> String {
        amount(self.event(), weight, self.tree.total().weight)
    }

    pub(super) fn unit(&self) -> &'static str {
        unit(self.event())
    }

    /// Wide enough for any amount, and for its heading.
    pub(super) fn amount_width(&self) -> usize {
        self.amount(self.tree.total().weight).len().max("seconds".len())
    }

    /// Safe to print.
    pub(super) fn label(&self, item: Item) -> String {
        match item {
            Item::Root => "<spontaneous>".into(),
            Item::Process(group) => match (self.options.by, &self.groups[group as usize].key) {
                // These keys may be bare numbers.
                (Some(by @ (By::Cpu | By::Label(_))), key) => by.title(key),
                (_, key) => printable(key).into(),
            },
            Item::Waiting => "[waiting]".into(),
            Item::Truncated => "[truncated]".into(),
            Item::Function(function) | Item::Line(Frame { function, .. }) => {
                printable(&self.labels.qualified(function)).into()
            }
            Item::Location(location) => self.label(Item::Function(self.profile.function_at(location, false))),
        }
    }

    pub(super) fn module_label(&self, function: FunctionId) -> String {
        printable(self.profile.module_of(function).name()).into()
    }

    pub(super) fn command(&self) -> String {
        command_line(&self.profile.header.command)
    }

    /// `2.41 s CPU, 2,403 samples of cpu-clock at 997 Hz`.
    pub(super) fn measurement(&self) -> String {
        let (event, total) = (self.event(), self.tree.total());
        let name = printable(&event.name);
        let amount = self.amount(total.weight)
            + &match event.kind {
                EventKind::WallTime => format!(
                    " s in all threads, {:.1}% of it waiting",
                    100.0 * self.share(self.tree.nodes[0].total_waiting)
                ),
                EventKind::CpuTime => " s CPU".into(),
                EventKind::Occurrences | EventKind::Calls => " events".into(),
            };
        let runs = Some(self.profile.runs.len()).filter(|&runs| runs > 1).map(|runs| format!(" in {runs} runs"));
        let amount = amount + &runs.unwrap_or_default();
        let pace = match event.period {
            0 if event.frequency == 0 => " at several rates".into(),
            0 => format!(" at {} Hz", grouped(event.frequency)),
            period => format!(", one per {}{}", grouped(period), if event.is_time() { " ns" } else { "" }),
        };
        format!("{amount}, {} of {name}{pace}", counted(total.samples, "sample"))
    }

    /// `99.8% of stacks are whole, 0 samples lost`.
    pub(super) fn quality(&self) -> String {
        let event = &self.profile.summaries[self.options.event];
        let lost = format!("{} lost", counted(event.totals.lost, "sample"));
        // Rounded down, so that 100% means all.
        match ((event.sampled.samples - event.truncated).saturating_mul(1000)).checked_div(event.sampled.samples) {
            Some(whole) => format!("{}.{}% of stacks are whole, {lost}", whole / 10, whole % 10),
            None => lost,
        }
    }

    /// The lines that open every text format.
    pub(super) fn heading(&self, title: &str) -> String {
        if let Some((by, whole)) = self.options.by.zip(self.whole) {
            let (total, title) = (self.tree.total(), by.title(&self.groups[0].key));
            return format!(
                "\n{title}: {:.1}% of all, {}\n",
                100.0 * share(total.weight, whole.weight),
                counted(total.samples, "sample")
            );
        }
        let mut heading = format!("{title}: {}, {}\n{}\n", self.command(), self.measurement(), self.quality());
        for other in &self.other_events {
            heading += &format!("Also {}\n", other.measurement(self.profile));
        }
        for caveat in super::caveats::texts(self) {
            heading += &format!("Note: {caveat}\n");
        }
        heading
    }
}
