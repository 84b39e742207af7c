//! Recording: a function from a source of records to a sink of chunks.
//!
//! Each stage is a thread, so that none holds up the one before it: the source delivers, `files`
//! opens what targets map, `pipeline` unwinds and writes, and `naming` reads symbols and debug info.

mod addresses;
mod chains;
mod code;
mod counting_cost;
mod cycles;
mod feed;
mod file_changes;
mod fileless;
mod files;
mod hints;
mod idle;
mod jit;
pub mod live;
mod naming;
mod other_stacks;
mod pipeline;
mod process_code;
mod processes;
mod rules;
mod sink;
mod sites;
#[cfg(test)]
mod tests;
mod unwinding;
mod wall;

use std::io;
use std::sync::{Arc, mpsc};

pub use self::addresses::Addresses;
pub use self::feed::{Feed, Gauges};
use self::pipeline::Pipeline;
pub use self::pipeline::replay::Replay;
pub use self::sink::{FileSink, Sink};
use crate::profile::Header;
use crate::symbolize::SearchPath;
use crate::threads::{self, NoThread};

/// Where records come from: a program that is being sampled, or a test.
pub trait Source {
    type Outcome;

    /// Gives all its records to `feed`, in the order of their times.
    fn run(self, feed: &mut Feed) -> Self::Outcome;
}

pub struct Settings {
    pub header: Header,
    pub search: SearchPath,
    /// The source of `--wall` reports context switches.
    pub has_switches: bool,
    /// Tracing was forced on the user, and must end for a program that can't bear it.
    pub spares_sanitizers: bool,
    pub gauges: Arc<Gauges>,
}

/// Why a recording couldn't begin. The source hasn't been run then.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    NoThread(#[from] NoThread),
    /// The header couldn't be written.
    #[error(transparent)]
    Sink(io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("the recorder crashed; the profile holds what came before")]
pub struct Crashed;

pub struct Recording<O, S> {
    pub outcome: O,
    pub sink: Result<S, Crashed>,
}

/// Returns once the source has ended, and everything is named and in the sink.
pub fn record<R: Source, S: Sink>(
    source: R,
    sink: S,
    settings: Settings,
) -> Result<Recording<R::Outcome, S>, StartError> {
    let Settings { header, search, has_switches, spares_sanitizers, gauges } = settings;
    let ((hint_sender, hints), (input_sender, inputs), (item_sender, items)) =
        (mpsc::channel(), mpsc::channel(), mpsc::channel());
    let pipeline =
        Pipeline::new(sink, header, has_switches, gauges.clone(), hints::Hints::new(hint_sender, spares_sanitizers))?;
    let changes = file_changes::FileChanges::new(input_sender.clone());
    threads::spawn("files", move || files::run(&inputs, &item_sender, search, changes))?;
    let pipeline = threads::spawn("unwind", move || pipeline.run(&items))?;
    let mut feed = Feed::new(input_sender, hints, gauges);
    let outcome = source.run(&mut feed);
    feed.finish();
    let sink = pipeline.join().ok().flatten().ok_or(Crashed);
    // What the stages have freed is of no use to this thread's own heap, where the summary is built.
    release_free_memory();
    Ok(Recording { outcome, sink })
}

fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}
