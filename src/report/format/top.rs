//! The rows that `top` shows.

use super::heading;
use crate::profile::{EventId, FunctionId, ModuleId};
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::costs::{self, Cost};
use crate::report::analysis::idle;
use crate::report::analysis::live::Live;
use crate::report::analysis::text::{counted, printable};
use crate::report::analysis::view::{Options, View};

#[derive(Clone)]
pub struct Row {
    /// `None` for a stack's root.
    pub function: Option<(ModuleId, String)>,
    pub name: String,
    pub module: String,
    pub own: f64,
    pub total: f64,
}

#[derive(Default)]
pub struct Snapshot {
    pub title: String,
    /// The line about idle threads, if any were left out.
    pub idle: Option<String>,
    pub rows: Vec<Row>,
    pub callers: Vec<Row>,
    pub callees: Vec<Row>,
}

/// `opened` is the function whose callers and callees are wanted.
pub fn snapshot(live: &Live, event: EventId, opened: Option<&(ModuleId, String)>) -> Snapshot {
    if !live.events().any(|known| known == event) {
        return Snapshot::default();
    }
    let mut profile = live.recent();
    profile.refine_waits();
    idle::set_aside(&mut profile);
    let view = View::new(&profile, Options { event, ..Options::default() });
    // A function's id can change between snapshots, but its module and name don't.
    let identity = |function: FunctionId| (profile.functions[function].module, view.name(Item::Function(function)));
    let row = |item: Item, cost: &Cost| {
        let function = if let Item::Function(function) = item { Some(function) } else { None };
        let module = function.map(|function| view.module_name(function)).unwrap_or_default();
        Row {
            function: function.map(identity),
            name: view.name(item),
            module,
            own: view.share(cost.own.weight),
            total: view.share(cost.total.weight),
        }
    };
    let samples = counted(profile.summaries[event].sampled.samples, "sample");
    let mut snapshot = Snapshot {
        title: format!(
            "{}: {samples} of {}; {}",
            heading::command(&view),
            printable(&view.event().name),
            heading::quality(&view)
        ),
        rows: view.functions.iter().map(|(function, cost)| row(Item::Function(*function), cost)).collect(),
        ..Snapshot::default()
    };
    snapshot.idle = heading::idle_threads(&view);
    let opened = opened.and_then(|opened| {
        view.functions.iter().map(|(function, _)| *function).find(|&function| identity(function) == *opened)
    });
    if let Some(opened) = opened {
        for ((caller, callee), cost) in costs::by_arc(&view.tree) {
            snapshot.callers.extend((callee == opened).then(|| row(caller, &cost)));
            snapshot.callees.extend((caller == Item::Function(opened)).then(|| row(Item::Function(callee), &cost)));
        }
    }
    for rows in [&mut snapshot.callers, &mut snapshot.callees] {
        rows.sort_by(|a, b| b.total.total_cmp(&a.total));
    }
    snapshot
}
