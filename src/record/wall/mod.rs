//! Turns the records of `--wall` into samples: running, ready or waiting, and for a lock with its holder.

mod holders;
mod ledger;
mod lengths;
mod naming;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::holders::Lock;
pub use self::ledger::Ledger;
pub use self::naming::WaitNamer;
use crate::profile::regions::InRegion;
use crate::profile::waits::{self, WaitKind};
use crate::profile::{self, Builder, CutReason, ModuleKind, Note, NoteKind, StackId};
use crate::sampler::stream::{Task, ThreadState};

/// Less than this share of the time isn't worth a note.
const NOTABLE: f64 = 0.03;

/// Where a thread was sampled, and for a wait what for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub stack: StackId,
    pub cpu: u32,
    pub kind: WaitKind,
    pub object: Option<Arc<str>>,
    pub lock: Option<Lock>,
    pub region: Option<Arc<InRegion>>,
}

/// Some of a thread's time, for the profile.
#[derive(Debug)]
pub struct Charge {
    pub task: Task,
    pub state: ThreadState,
    /// `None` if it wasn't seen.
    pub place: Option<Place>,
    pub holder: Option<StackId>,
    pub time: u64,
    pub weight: u64,
    /// The weight is the stretch's own length, and stands for no other.
    pub is_timed: bool,
}

impl Charge {
    /// Without its thread and its time.
    pub fn sample(&self, builder: &mut Builder) -> profile::Sample {
        let code = self.place.as_ref().map(|place| place.stack).unwrap_or_else(|| {
            let name = if self.state == ThreadState::Running { "[in the kernel]" } else { "[not seen]" };
            let location = builder.pseudo_location(name, ModuleKind::Unknown);
            builder.explain_cut(location, CutReason::NotSeen);
            builder.push_frame(StackId::CUT, location)
        });
        let marker = match self.state {
            ThreadState::Running => None,
            ThreadState::Ready => Some(builder.pseudo_location("[ready]", ModuleKind::Ready)),
            ThreadState::Waiting => Some(builder.pseudo_location("[waiting]", ModuleKind::Waiting)),
        };
        let wait = self.place.as_ref().filter(|_| self.state == ThreadState::Waiting);
        let labels = [
            wait.map(|place| (waits::KIND, place.kind.name())),
            wait.and_then(|place| Some((waits::OBJECT, place.object.as_deref()?))),
            self.is_timed.then_some((waits::TIMED, "")),
        ];
        profile::Sample {
            cpu: self.place.as_ref().map_or(0, |place| place.cpu),
            stack: marker.map_or(code, |marker| builder.push_frame(code, marker)),
            labels: builder.label_set_in(
                self.place.as_ref().and_then(|place| place.region.as_deref()),
                &labels.into_iter().flatten().collect::<Vec<_>>(),
            ),
            holder: self.holder.unwrap_or_default(),
            weight: self.weight,
            ..profile::Sample::default()
        }
    }
}

/// How much of the time has no stack.
#[derive(Default)]
pub struct Unseen {
    all: u64,
    in_kernel: u64,
    off_cpu: u64,
}

impl Unseen {
    pub fn add(&mut self, weight: u64, unseen: Option<ThreadState>) {
        self.all = self.all.saturating_add(weight);
        match unseen {
            Some(ThreadState::Running) => self.in_kernel += weight,
            Some(_) => self.off_cpu += weight,
            None => {}
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = Note> {
        let causes = [
            (
                self.in_kernel,
                "[in the kernel], which this user may not sample; `--wall --via signal` shows from which calls",
            ),
            (
                self.off_cpu,
                "[not seen]: it was spent off a CPU, in stretches that were too short or couldn't be read; raising -F sees more",
            ),
        ];
        let share = |weight: u64| weight as f64 / self.all.max(1) as f64;
        let note = |(weight, cause)| format!("{:.0}% of the time is {cause}", 100.0 * share(weight));
        let texts: Vec<_> = causes.into_iter().filter(|&(weight, _)| share(weight) >= NOTABLE).map(note).collect();
        texts.into_iter().map(|text| Note::new(NoteKind::Coverage, text))
    }
}
