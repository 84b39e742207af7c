//! Locations in generated code, where one address can be several functions in turn.

mod frames;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::frames::Frames;
use super::files::JitId;
use crate::address::RuntimeAddress;
use crate::profile::{Builder, LocationId, ModuleId, ModuleKind, NamedFrame, Note, NoteKind};
use crate::sampler::stream::Task;
use crate::symbolize::{JitFunction, JitSymbols, JitUpdate};
use crate::unwind::{CodeAddress, Inference, Rule, arch};

/// The thread of a sample, and its time.
#[derive(Clone, Copy)]
pub struct JitProcess {
    pub id: Option<JitId>,
    pub task: Task,
    pub is_32_bit: bool,
    pub time: u64,
}

#[derive(Clone)]
pub struct JitCode {
    pub location: LocationId,
    pub rule: Rule,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Named(Arc<str>, RuntimeAddress),
    NotListedYet,
    /// The listed function's instructions have been replaced by these, and the list may yet say by whose.
    Changed(Box<[u8]>),
    Unclear,
}

/// A location that has no name yet, with the time of its first sample.
struct Waiting {
    location: LocationId,
    address: RuntimeAddress,
    time: u64,
    /// Its name is known only once the list has got past that time.
    has_changed: bool,
}

#[derive(Default)]
struct Jit {
    symbols: JitSymbols,
    /// The process that it was forked from, and when. What it doesn't list itself is that one's code.
    parent: Option<(JitId, u64)>,
    children: u32,
    has_ended: bool,
    code: FxHashMap<(RuntimeAddress, Owner), JitCode>,
    waiting: Vec<Waiting>,
    frames: Frames,
    /// By a function's start: its first instructions, if they are no longer the listed ones.
    changed: FxHashMap<RuntimeAddress, Option<Box<[u8]>>>,
}

#[derive(Default)]
pub struct Jits {
    by_id: FxHashMap<Option<JitId>, Jit>,
    have_grown: bool,
}

fn module(builder: &mut Builder) -> ModuleId {
    builder.pseudo_module("[jit]", ModuleKind::Jit)
}

fn name(builder: &mut Builder, location: LocationId, function: &JitFunction, address: RuntimeAddress) {
    let module = module(builder);
    let line = |address| function.line_at(address).map(|line| (&*line.file, line.line));
    let (declared, executing) = (line(function.range.start), line(address));
    builder.set_frames(
        location,
        module,
        &[NamedFrame { function: &function.name, declared, executing, ..NamedFrame::default() }],
    );
}

impl Jits {
    /// `None` if no list has the address. `Some(None)` if it isn't clear whose it was at that time.
    fn function(
        &self,
        mut id: Option<JitId>,
        address: RuntimeAddress,
        mut time: u64,
    ) -> Option<Option<&Arc<JitFunction>>> {
        loop {
            let jit = self.by_id.get(&id)?;
            if jit.symbols.lists(address) {
                return Some(jit.symbols.function(address, time));
            }
            (id, time) = jit.parent.map(|(parent, forked)| (Some(parent), forked))?;
        }
    }

    pub fn code_at(&mut self, process: JitProcess, address: RuntimeAddress, builder: &mut Builder) -> JitCode {
        let listed = self.function(process.id, address, process.time).map(Option::<&_>::cloned);
        let jit = self.by_id.entry(process.id).or_default();
        let owner = match &listed {
            None => Owner::NotListedYet,
            Some(None) => Owner::Unclear,
            Some(Some(function)) => match jit.changed_opening(process, function) {
                Some(opening) => Owner::Changed(opening),
                None => Owner::Named(function.name.clone(), function.range.start),
            },
        };
        let new_code = |(_, owner): &(_, Owner)| {
            let module = module(builder);
            let (location, mut rule) = (builder.add_location(module, address.0), None);
            match (owner, listed.flatten()) {
                (Owner::Named(..), Some(function)) => {
                    name(builder, location, &function, address);
                    rule = frames::listed_rule(arch::abi(process.is_32_bit), &function, address);
                }
                (Owner::Unclear, _) => {}
                (_, old) => {
                    jit.waiting.push(Waiting { location, address, time: process.time, has_changed: old.is_some() })
                }
            }
            JitCode { location, rule: rule.unwrap_or(Rule::Unlisted) }
        };
        jit.code.entry((address, owner)).or_insert_with_key(new_code).clone()
    }

    pub fn inference(
        &mut self,
        process: JitProcess,
        address: CodeAddress,
        is_in_jvm: impl FnOnce() -> bool,
    ) -> Arc<Inference> {
        let function = self.function(process.id, address.instruction(), process.time).flatten().cloned();
        let frames = &mut self.by_id.entry(process.id).or_default().frames;
        frames.inference(process, address, function.as_deref(), is_in_jvm)
    }

    /// `parent` is the process that it was forked from, and the time of that.
    pub fn start(&mut self, id: JitId, parent: Option<(JitId, u64)>) {
        self.by_id.entry(Some(id)).or_default().parent = parent;
        if let Some((parent, _)) = parent {
            self.by_id.entry(Some(parent)).or_default().children += 1;
        }
    }

    pub fn grow(&mut self, id: JitId, mut update: JitUpdate, builder: &mut Builder) {
        if let Some(warning) = update.warning.take() {
            builder.note(Note::new(NoteKind::Symbols, warning));
        }
        let jit = self.by_id.entry(Some(id)).or_default();
        if update.functions.iter().any(|function| jit.symbols.lists(function.range.start)) {
            jit.forget_instructions();
        }
        jit.symbols.apply(update);
        self.have_grown = true;
    }

    pub fn end(&mut self, id: JitId, builder: &mut Builder) {
        let jit = self.by_id.entry(Some(id)).or_default();
        jit.has_ended = true;
        self.have_grown |= jit.waiting.iter().any(|waiting| waiting.has_changed);
        self.name_waiting(builder);
        let mut next = Some(id);
        while let Some(id) = next.take()
            && self.by_id.get(&Some(id)).is_some_and(|jit| jit.has_ended && jit.children == 0)
            && let Some(Jit { parent: Some((parent_id, time)), waiting, .. }) = self.by_id.remove(&Some(id))
            && let Some(parent) = self.by_id.get_mut(&Some(parent_id))
        {
            // The parent's list may be written late.
            parent.waiting.extend(waiting.into_iter().map(|waiting| Waiting { time, ..waiting }));
            parent.children -= 1;
            next = Some(parent_id);
        }
    }

    pub fn forget_locations(&mut self) {
        self.by_id.values_mut().for_each(|jit| (jit.code, jit.waiting) = Default::default());
    }

    /// Call this often, since generated code can be replaced without notice.
    pub fn forget_instructions(&mut self) {
        self.by_id.values_mut().for_each(Jit::forget_instructions);
    }

    /// Names the locations that were sampled before their list had them.
    pub fn name_waiting(&mut self, builder: &mut Builder) {
        if !std::mem::take(&mut self.have_grown) {
            return;
        }
        for id in self.by_id.keys().copied().collect::<Vec<_>>() {
            let jit = self.by_id.entry(id).or_default();
            let mut waiting = std::mem::take(&mut jit.waiting);
            let listed_until = if jit.has_ended { u64::MAX } else { jit.symbols.latest_time() };
            waiting.retain(|&Waiting { location, address, time, has_changed }| {
                let listed = self.function(id, address, time).filter(|_| !has_changed || time <= listed_until);
                if let Some(Some(function)) = listed {
                    name(builder, location, function, address);
                }
                listed.is_none()
            });
            self.by_id.entry(id).or_default().waiting = waiting;
        }
    }
}

impl Jit {
    fn forget_instructions(&mut self) {
        self.frames.forget();
        self.changed.clear();
    }

    /// A JIT that buffers its list can reuse an address long before the list says so.
    fn changed_opening(&mut self, process: JitProcess, function: &JitFunction) -> Option<Box<[u8]>> {
        if function.opening.is_empty() || process.time <= self.symbols.latest_time() {
            return None;
        }
        let compare = || {
            let present = frames::read_live(process.task, function.range.start.0, function.opening.len())?;
            (*present != *function.opening).then(|| present.into())
        };
        self.changed.entry(function.range.start).or_insert_with(compare).clone()
    }
}
