//! The stacks of one event, merged by function into a tree.

use rustc_hash::FxHashMap;

use super::groups::Group;
use crate::profile::{EntryIndex, Frame, FunctionId, LocationId, ModuleKind, Profile, StackId, Table, Tally, TallyKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    Root,
    /// One of the groups that the tree was made of: by default, all processes of one name.
    Group(u32),
    /// Stands for the missing outer frames of a cut stack.
    Truncated,
    Function(FunctionId),
    Line(Frame),
    Location(LocationId),
    /// The time that the parent function was blocked, and that it could have run but had no CPU.
    Waiting,
    Ready,
    /// Stands for frames that are too deep to draw.
    Deeper,
}

impl Item {
    pub fn function(self) -> Option<FunctionId> {
        match self {
            Self::Function(function) | Self::Line(Frame { function, .. }) => Some(function),
            _ => None,
        }
    }
}

/// What a tree's nodes stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Granularity {
    Functions,
    Lines,
    Locations,
}

pub struct Node {
    pub item: Item,
    pub parent: usize,
    pub own: Tally,
    pub total: Tally,
    /// The part of `total` that wasn't spent running.
    pub off_cpu: OffCpu,
}

/// Weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct OffCpu {
    pub waiting: u64,
    pub ready: u64,
}

impl OffCpu {
    pub fn total(self) -> u64 {
        self.waiting.saturating_add(self.ready)
    }
}

impl std::ops::AddAssign for OffCpu {
    fn add_assign(&mut self, more: Self) {
        (self.waiting, self.ready) = (self.waiting.saturating_add(more.waiting), self.ready.saturating_add(more.ready));
    }
}

/// Node 0 is the root, and a parent comes before its children.
pub struct CallTree {
    pub nodes: Vec<Node>,
    /// Every node but the root, by parent.
    children: Vec<u32>,
    /// Where each node's children start in `children`. One more entry marks the end.
    first_children: Vec<u32>,
}

pub enum Visit {
    Enter(usize),
    Leave(usize),
}

struct Builder<'a> {
    profile: &'a Profile,
    granularity: Granularity,
    with_inlined: bool,
    nodes: Vec<Node>,
    children: EntryIndex<(u32, Item)>,
    /// Kept only for its memory.
    uncached: Vec<StackId>,
    cache: &'a mut NodeCache,
}

/// The node that each stack ended at. All trees of a profile share one cache, since clearing it
/// would take longer than building a small tree, and there can be thousands of those.
pub struct NodeCache {
    /// Goes up with each group that is added to a tree, which makes all older entries stale.
    generation: u32,
    /// A generation and a node.
    nodes: Table<StackId, (u32, u32)>,
}

impl NodeCache {
    pub fn new(profile: &Profile) -> Self {
        Self { generation: 0, nodes: profile.stacks.map(|_| (0, 0)) }
    }
}

impl Node {
    fn new(item: Item, parent: usize) -> Self {
        Self { item, parent, own: Tally::default(), total: Tally::default(), off_cpu: OffCpu::default() }
    }
}

impl CallTree {
    /// Builds the tree of the tallies that `is_wanted` accepts.
    pub fn new(
        profile: &Profile,
        groups: &[Group],
        granularity: Granularity,
        with_inlined: bool,
        cache: &mut NodeCache,
        is_wanted: impl Fn(&TallyKey) -> bool,
    ) -> Self {
        let mut builder = Builder {
            profile,
            granularity,
            with_inlined,
            nodes: vec![Node::new(Item::Root, 0)],
            children: EntryIndex::default(),
            uncached: Vec::new(),
            cache,
        };
        for (index, group) in (0..).zip(groups) {
            let mut wanted = group.tallies.iter().filter(|(key, _)| is_wanted(key)).peekable();
            if wanted.peek().is_none() {
                continue;
            }
            builder.cache.generation += 1;
            let root = builder.child(0, Item::Group(index));
            for &(key, tally) in wanted {
                let node = builder.node_of(root, key.stack);
                builder.nodes[node].own += tally;
            }
        }
        let Builder { nodes, .. } = { builder };
        Self::summed(nodes)
    }

    /// The tree with each stack upside down, so that the leaves are next to the root. Branches that weigh less than
    /// `thinnest` are merged into their parent. `None` if it would have more than `most_nodes`.
    pub fn reversed(&self, thinnest: u64, most_nodes: usize) -> Option<Self> {
        self.upward_from(self.leaves().collect(), |item| item, thinnest, most_nodes)
    }

    /// The nodes with a self cost, and that cost.
    pub fn leaves(&self) -> impl Iterator<Item = (usize, Tally)> {
        self.nodes.iter().enumerate().filter(|(_, node)| node.own.samples > 0).map(|(index, node)| (index, node.own))
    }

    /// Like [`Self::reversed`], for costs that start at any nodes. `first` gives the item that such a node is shown as.
    pub fn upward_from(
        &self,
        starts: Vec<(usize, Tally)>,
        first: impl Fn(Item) -> Item,
        thinnest: u64,
        most_nodes: usize,
    ) -> Option<Self> {
        let mut nodes = vec![Node::new(Item::Root, 0)];
        // Each entry is a new node and its samples. A sample comes with the old node that holds its next frame.
        let mut pending = vec![(0, starts)];
        while let Some((parent, mut samples)) = pending.pop() {
            let item_of = |at: usize| if parent == 0 { first(self.nodes[at].item) } else { self.nodes[at].item };
            samples.sort_unstable_by_key(|&(at, _)| item_of(at));
            for branch in samples.chunk_by(|a, b| item_of(a.0) == item_of(b.0)) {
                let (item, tally) = (item_of(branch[0].0), branch.iter().map(|&(_, tally)| tally).sum::<Tally>());
                if item == Item::Root || parent != 0 && tally.weight < thinnest {
                    nodes[parent].own += tally;
                    continue;
                }
                let index = nodes.len();
                if index > most_nodes && parent != 0 {
                    return None;
                }
                nodes.push(Node::new(item, parent));
                pending.push((index, branch.iter().map(|&(at, tally)| (self.nodes[at].parent, tally)).collect()));
            }
        }
        Some(Self::summed(nodes))
    }

    /// The tree without the frames beyond `depth`. Their cost goes to their innermost functions, on top of [`Item::Deeper`].
    pub fn cut_at(&self, depth: usize) -> Self {
        let (mut nodes, mut known) = (vec![Node::new(Item::Root, 0)], FxHashMap::default());
        // For each old node, its depth and the new node of its nearest ancestor that stays, itself included.
        let mut kept = vec![(0, 0)];
        for node in &self.nodes[1..] {
            let (parent_depth, parent) = kept[node.parent];
            let mut child = |parent: usize, item| {
                *known.entry((parent, item)).or_insert_with(|| {
                    nodes.push(Node::new(item, parent));
                    nodes.len() - 1
                })
            };
            let holder = match parent_depth < depth {
                true => child(parent, node.item),
                false if node.own.samples == 0 => parent,
                false => {
                    let marker = child(parent, Item::Deeper);
                    child(marker, node.item)
                }
            };
            nodes[holder].own += node.own;
            kept.push((parent_depth + 1, if parent_depth < depth { holder } else { parent }));
        }
        Self::summed(nodes)
    }

    /// The weight that reaches each depth, from the root's on.
    pub fn weights_by_depth(&self) -> Vec<u64> {
        let (mut depths, mut weights) = (vec![0], vec![self.total().weight]);
        for node in &self.nodes[1..] {
            let depth = depths[node.parent] + 1;
            depths.push(depth);
            weights.resize(weights.len().max(depth + 1), 0);
            weights[depth] = weights[depth].saturating_add(node.total.weight);
        }
        weights
    }

    /// Works out the totals, and sorts the children by them.
    fn summed(mut nodes: Vec<Node>) -> Self {
        for index in (0..nodes.len()).rev() {
            let (own, parent) = (nodes[index].own, nodes[index].parent);
            nodes[index].total += own;
            match nodes[index].item {
                Item::Waiting => nodes[index].off_cpu.waiting = own.weight,
                Item::Ready => nodes[index].off_cpu.ready = own.weight,
                _ => {}
            }
            if index != 0 {
                let Node { total, off_cpu, .. } = nodes[index];
                nodes[parent].total += total;
                nodes[parent].off_cpu += off_cpu;
            }
        }
        let mut first_children = vec![0; nodes.len() + 1];
        nodes[1..].iter().for_each(|node| first_children[node.parent] += 1);
        (1..first_children.len()).for_each(|index| first_children[index] += first_children[index - 1]);
        // A counting sort: each entry now marks the end of a node's children, and moves to their start below.
        let mut children = vec![0; nodes.len() - 1];
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            first_children[node.parent] -= 1;
            children[first_children[node.parent] as usize] = index as u32;
        }
        for bounds in first_children.windows(2) {
            children[bounds[0] as usize..bounds[1] as usize]
                .sort_by_key(|&child| std::cmp::Reverse(nodes[child as usize].total.weight));
        }
        Self { nodes, children, first_children }
    }

    /// The heaviest first.
    pub fn children(&self, node: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        let range = self.first_children[node] as usize..self.first_children[node + 1] as usize;
        self.children[range].iter().map(|&child| child as usize)
    }

    pub fn total(&self) -> Tally {
        self.nodes[0].total
    }

    /// Depth first, below the root, and without recursion: stacks can be very deep.
    pub fn walk(&self) -> impl Iterator<Item = Visit> {
        let mut pending: Vec<_> = self.children(0).rev().map(Visit::Enter).collect();
        std::iter::from_fn(move || {
            let visit = pending.pop()?;
            if let Visit::Enter(node) = visit {
                pending.push(Visit::Leave(node));
                pending.extend(self.children(node).rev().map(Visit::Enter));
            }
            Some(visit)
        })
    }
}

impl Builder<'_> {
    fn child(&mut self, parent: usize, item: Item) -> usize {
        let key = (parent as u32, item);
        self.children.find(parent, &key, |child| self.nodes[child].item == item).unwrap_or_else(|| {
            self.children.add(parent, key, self.nodes.len());
            self.nodes.push(Node::new(item, parent));
            self.nodes.len() - 1
        })
    }

    fn node_of(&mut self, group: usize, mut stack: StackId) -> usize {
        let mut node = loop {
            match (stack, self.cache.nodes[stack]) {
                (StackId::WHOLE, _) => break group,
                (StackId::CUT, _) => break self.child(group, Item::Truncated),
                (_, (generation, node)) if generation == self.cache.generation => break node as usize,
                _ => self.uncached.push(stack),
            }
            stack = self.profile.stacks[stack].parent;
        };
        while let Some(stack) = self.uncached.pop() {
            let location = self.profile.stacks[stack].location;
            match (self.profile.module_at(location).kind(), self.granularity) {
                (ModuleKind::Waiting, _) => node = self.child(node, Item::Waiting),
                (ModuleKind::Ready, _) => node = self.child(node, Item::Ready),
                (_, Granularity::Locations) => node = self.child(node, Item::Location(location)),
                (_, granularity) => {
                    for &frame in self.profile.frames_shown(location, self.with_inlined).iter().rev() {
                        let item = if granularity == Granularity::Lines {
                            Item::Line(frame)
                        } else {
                            Item::Function(frame.function)
                        };
                        node = self.child(node, item);
                    }
                }
            }
            self.cache.nodes[stack] = (self.cache.generation, node as u32);
        }
        node
    }
}
