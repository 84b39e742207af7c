//! The `waits` of the JSON report. `docs/waiting.md` lists the keys, and none may go or change its meaning.

use serde::Serialize;

use crate::profile::{Frame, last_parts};
use crate::report::analysis::view::View;
use crate::report::analysis::waits::{self, Wait};

#[derive(Serialize)]
pub struct WaitRow<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    kind: &'static str,
    weight: u64,
    share: f64,
    threads: usize,
    objects: Vec<Object<'a>>,
    holders: Vec<Holder<'a>>,
}

#[derive(Serialize)]
struct Place<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct Object<'a> {
    name: &'a str,
    weight: u64,
}

#[derive(Serialize)]
struct Holder<'a> {
    function: &'a str,
    weight: u64,
    /// Its heaviest stack, outermost first.
    stack: Vec<Place<'a>>,
}

pub fn rows<'a>(view: &'a View<'_>) -> Vec<WaitRow<'a>> {
    let place = |frame: Frame| Place {
        function: view.names.name(frame.function),
        file: view.profile.file(frame.file).map(|path| last_parts(path, 1)),
        line: Some(frame.line).filter(|&line| line != 0),
    };
    let holder = |holder: waits::Path| Holder {
        function: view.names.name(holder.frames[0].function),
        weight: holder.weight,
        stack: holder.frames.into_iter().rev().map(place).collect(),
    };
    let row = |wait: Wait<'a>| WaitRow {
        place: place(wait.place),
        kind: wait.kind.name(),
        weight: wait.weight,
        share: view.share(wait.weight),
        threads: wait.threads,
        objects: wait.objects.into_iter().map(|(name, weight)| Object { name, weight }).collect(),
        holders: wait.holders.into_iter().map(holder).collect(),
    };
    waits::all(view, view.row_limit()).into_iter().map(row).collect()
}
