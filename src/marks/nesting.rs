//! Pairs each thread's marks up, and says which regions it is in. It does no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Mark;
use crate::profile::{self, regions::InRegion};
use crate::region::log::LONGEST_NAME;

/// Names that are made up as a program runs must not take memory without end. Those beyond a limit share one name.
const MOST_NAMES: usize = 10_000;
const MOST_NESTS: usize = 50_000;
const MOST_OUTER_NAMES: usize = 32;
const DEEPEST: usize = 1 << 20;
const OTHER: &[u8] = b"[other]";

/// An innermost region together with the names around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NestId(u32);

/// A mark, with a number in place of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Begin(u32),
    End,
}

#[derive(Clone, Default)]
pub struct ThreadRegions {
    open: Vec<NestId>,
    /// How many more are open than `open` holds.
    too_deep: u64,
    /// The outermost of `open` that were begun by the process that this one was forked from.
    inherited: usize,
    /// Its first regions may have begun unseen.
    is_joined_late: bool,
}

impl ThreadRegions {
    pub fn joined_late() -> Self {
        Self { is_joined_late: true, ..Self::default() }
    }

    pub fn current(&self) -> Option<NestId> {
        self.open.last().copied()
    }

    /// A child goes on where its parent was, and needn't end those regions.
    pub fn forked(&self) -> Self {
        Self { inherited: self.open.len(), ..self.clone() }
    }
}

/// All names and nests so far, and what was wrong with the marks.
#[derive(Default)]
pub struct Nests {
    names: IndexSet<Box<[u8]>, FxBuildHasher>,
    /// The innermost name, and the others in order.
    nests: IndexSet<(u32, Vec<u32>), FxBuildHasher>,
    regions: Vec<Arc<InRegion>>,
    entered: FxHashMap<(Option<NestId>, u32), NestId>,
    never_ended: BTreeSet<u32>,
    stray_ends: u64,
    has_clipped_names: bool,
    is_past_limit: bool,
}

impl Nests {
    pub fn step(&mut self, mark: &Mark<'_>) -> Step {
        self.has_clipped_names |= mark.is_clipped;
        mark.name.map_or(Step::End, |name| Step::Begin(self.number(name)))
    }

    fn number(&mut self, name: &[u8]) -> u32 {
        self.names.get_index_of(name).unwrap_or_else(|| {
            let is_too_many = self.names.len() >= MOST_NAMES;
            self.is_past_limit |= is_too_many;
            self.names.insert_full(if is_too_many { OTHER } else { name }.into()).0
        }) as u32
    }

    pub fn take(&mut self, thread: &mut ThreadRegions, step: Step) {
        match step {
            Step::Begin(_) if thread.open.len() >= DEEPEST => {
                (thread.too_deep, self.is_past_limit) = (thread.too_deep + 1, true)
            }
            Step::Begin(name) => thread.open.push(self.enter(thread.current(), name)),
            Step::End if thread.too_deep > 0 => thread.too_deep -= 1,
            Step::End => {
                self.stray_ends += u64::from(thread.open.pop().is_none() && !thread.is_joined_late);
                thread.inherited = thread.inherited.min(thread.open.len());
            }
        }
    }

    fn enter(&mut self, from: Option<NestId>, mut name: u32) -> NestId {
        if self.entered.len() >= MOST_NESTS && !self.entered.contains_key(&(from, name)) {
            (name, self.is_past_limit) = (self.names.insert_full(OTHER.into()).0 as u32, true);
        }
        if let Some(&nest) = self.entered.get(&(from, name)) {
            return nest;
        }
        let around = from.map(|NestId(from)| &self.nests[from as usize]).into_iter();
        let around =
            around.flat_map(|(innermost, outer)| outer.iter().chain([innermost])).filter(|&&other| other != name);
        let mut outer: Vec<u32> = around.copied().collect();
        self.is_past_limit |= outer.len() > MOST_OUTER_NAMES;
        outer.truncate(MOST_OUTER_NAMES);
        let (index, is_new) = self.nests.insert_full((name, outer.clone()));
        if is_new {
            let outer = outer.into_iter().map(|name| self.text(name)).collect();
            self.regions.push(Arc::new(InRegion { innermost: self.text(name), outer }));
        }
        *self.entered.entry((from, name)).or_insert(NestId(index as u32))
    }

    fn text(&self, name: u32) -> String {
        match &*self.names[name as usize] {
            [] => "[unnamed]".into(),
            name => profile::text(name).replace('\0', "\\x00"),
        }
    }

    pub fn region(&self, NestId(nest): NestId) -> &Arc<InRegion> {
        &self.regions[nest as usize]
    }

    /// The name of each region that was entered, in the order of their first entries.
    pub fn names(&self) -> IndexSet<&str> {
        self.regions.iter().map(|region| region.innermost.as_str()).collect()
    }

    /// For a thread that has exited, or gone on to another program.
    pub fn end_thread(&mut self, thread: &ThreadRegions) {
        self.never_ended
            .extend(thread.open[thread.inherited..].iter().map(|&NestId(nest)| self.nests[nest as usize].0));
    }

    pub fn notes(&self) -> Vec<String> {
        let open: Vec<_> = self.never_ended.iter().take(5).map(|&name| format!("'{}'", self.text(name))).collect();
        let never_ended = (!open.is_empty()).then(|| {
            format!(
                "marks don't pair up: a thread exited or called exec inside the region {}, which has its work up to then; call pmcprof_region_end on every way out",
                open.join(" and ")
            )
        });
        let stray = (self.stray_ends > 0).then(|| {
            let ends = if self.stray_ends == 1 { "1 end".into() } else { format!("{} ends", self.stray_ends) };
            format!("marks don't pair up: {ends} came with no region open, so one may have ended too soon; a region ends in the thread that began it")
        });
        let clipped = self.has_clipped_names.then(|| {
            format!("regions are told apart by the first {LONGEST_NAME} bytes of their names, and some are longer")
        });
        let limit = self.is_past_limit.then(|| {
            format!("regions past {MOST_NAMES} names or {MOST_NESTS} ways of nesting are [other], and only the outermost {MOST_OUTER_NAMES} names around a region count; use fewer names")
        });
        [never_ended, stray, clipped, limit].into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word begins a region, and a dot ends one. Gives the regions that are then open, the innermost first.
    fn after(nests: &mut Nests, thread: &mut ThreadRegions, marks: &str) -> String {
        for word in marks.split(' ') {
            let step = nests.step(&Mark {
                tid: 1,
                time: 0,
                name: (word != ".").then_some(word.as_bytes()),
                is_clipped: false,
                may_be_new: false,
            });
            nests.take(thread, step);
        }
        thread.current().map_or(String::new(), |nest| nests.region(nest).names().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_region_inside_itself_is_there_once() {
        let (mut nests, mut thread) = Default::default();
        assert_eq!(after(&mut nests, &mut thread, &["a b"; 5000].join(" ")), "b a");
        assert_eq!(after(&mut nests, &mut thread, &["."; 9999].join(" ")), "a");
        assert_eq!((nests.regions.len(), nests.notes().len()), (3, 0));
    }

    #[test]
    fn a_child_need_not_end_what_its_parent_began() {
        let (mut nests, mut parent) = Default::default();
        after(&mut nests, &mut parent, "a");
        let mut child = parent.forked();
        nests.end_thread(&child);
        assert_eq!(nests.notes().len(), 0);
        assert_eq!(after(&mut nests, &mut child, ". b"), "b");
        nests.end_thread(&child);
        assert!(nests.notes()[0].contains("region 'b',"));
    }

    #[test]
    fn made_up_names_take_bounded_memory() {
        let (mut nests, mut thread) = Default::default();
        let names: Vec<_> = (0..200_000).map(|number| (number % 12_345).to_string()).collect();
        assert_eq!(after(&mut nests, &mut thread, &names.join(" ")).split(' ').count(), MOST_OUTER_NAMES + 1);
        assert!(nests.names.len() == MOST_NAMES + 1 && nests.entered.len() <= 2 * MOST_NESTS + 1);
        assert!(nests.notes()[0].contains("use fewer names"));
    }
}
