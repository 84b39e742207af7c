//! The thread that reads symbols and debug info, and answers with frames.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Answer, Job, Order, Subject};
use crate::profile::{ModuleId, SourceStamp};
use crate::symbolize::{Binary, Depth, Frame, KernelSymbols, OptimizationCheck, OwnedNamer, SourceFile};

/// What it takes to tell later whether a source file has changed.
fn stamp(path: Arc<str>, binary: &Binary) -> Option<(Arc<str>, SourceStamp)> {
    let source = SourceFile::read(Path::new(&*path)).ok()?;
    Some((
        path,
        SourceStamp {
            checksum: source.checksum(),
            is_newer_than_code: binary.file.content.is_older_than(source.modified),
        },
    ))
}

/// What a worker has read so far.
#[derive(Default)]
struct Knowledge {
    /// By the address of their binary, which they keep alive.
    readers: FxHashMap<*const Binary, (OwnedNamer, Option<OptimizationCheck>)>,
    /// The source files that the present profile has a stamp of.
    stamped: FxHashSet<Arc<str>>,
}

pub(super) fn work(orders: &Receiver<Order>, answers: &Sender<Answer>, symbols_only: &FxHashSet<ModuleId>) {
    let mut known = Knowledge::default();
    for order in orders {
        match order {
            Order::Name(jobs) => {
                for Job { module, subject, .. } in jobs {
                    let depth = if symbols_only.contains(&module) { Depth::Symbols } else { Depth::DebugInfo };
                    if answers.send(known.answer(subject, depth)).is_err() {
                        return;
                    }
                }
            }
            Order::Release(binary) => drop(known.readers.remove(&Arc::as_ptr(&binary))),
            Order::BeginProfile => known.stamped.clear(),
        }
    }
}

impl Knowledge {
    fn answer(&mut self, subject: Subject, depth: Depth) -> Answer {
        match subject {
            Subject::Binary { binary, address, unwind_range } => {
                let (namer, check) = self
                    .readers
                    .entry(Arc::as_ptr(&binary))
                    .or_insert_with(|| (OwnedNamer::of(binary.clone(), depth), None));
                let mut frames = namer.frames(address, unwind_range.as_ref());
                if let Some(outermost) = frames.last_mut().filter(|frame| frame.is_unoptimized.is_none()) {
                    let check = check.get_or_insert_with(|| OptimizationCheck::new(binary.clone()));
                    outermost.is_unoptimized = Some(check.is_unoptimized(address));
                }
                let paths = frames.iter().filter_map(|frame| Some(frame.executing.as_ref()?.file.clone()));
                let sources = paths
                    .filter(|path| self.stamped.insert(path.clone()))
                    .filter_map(|path| stamp(path, &binary))
                    .collect();
                Answer::Frames(frames, sources)
            }
            Subject::Kernel(address) => {
                let symbols = KernelSymbols::covering(address.0);
                match symbols.function(address.0).map(|function| (function.module, Frame::named(function.name.into())))
                {
                    Some((Some(label), frame)) => Answer::InKernelModule(label.into(), frame),
                    Some((None, frame)) => Answer::Frames(vec![frame], Vec::new()),
                    None if symbols.is_hidden() => Answer::KernelIsHidden,
                    None => Answer::Frames(Vec::new(), Vec::new()),
                }
            }
        }
    }
}
