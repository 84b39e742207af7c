//! The Firefox Profiler's JSON, with a timeline for each thread.
//!
//! This is version 55 of its processed format, which the viewer upgrades. Each thread has tables of its own, as columns.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::heading;
use super::spec::{Format, Needs, Output, Writer};
use crate::profile::{
    EventKind, FileId, FunctionId, LocationId, Module, ModuleId, ModuleKind, Sample, StackId, ThreadId,
};
use crate::report::analysis::limits;
use crate::report::analysis::names::FunctionNames;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    needs: Needs::Timeline,
    check_size: limits::check_timeline,
    ..Format::new("firefox", "For the Firefox Profiler, with a timeline", Output::TextExport, Writer::Stream(write))
};

/// The viewer wants a grey one first.
const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Waiting", "lightblue")];
/// The viewer opens with at most this many threads, of those that have this share of the busiest one's weight.
const MOST_VISIBLE: usize = 15;
const LEAST_VISIBLE_SHARE: f64 = 0.05;

type Set<T> = IndexSet<T, FxBuildHasher>;

struct Export<'a> {
    view: &'a View<'a>,
    names: FunctionNames,
    /// The viewer's weights are whole numbers. For a clock they count samples of this length, which it turns back into time.
    unit: u64,
    threads: IndexMap<ThreadId, Vec<&'a Sample>>,
}

/// Threads are written while they are made, since they may not all fit in memory.
#[derive(Serialize)]
struct File<'a> {
    meta: Value,
    libs: Vec<Value>,
    threads: &'a Export<'a>,
}

impl Serialize for Export<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tids = Set::default();
        let mut is_id_taken = |thread: ThreadId| !tids.insert(self.view.profile.threads[thread].tid);
        serializer.collect_seq(
            self.threads.iter().map(|(&thread, samples)| self.thread(thread, is_id_taken(thread), samples)),
        )
    }
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (profile, total) = (view.profile, view.tree.total());
    let unit = if view.event().is_time() { total.weight.checked_div(total.samples).unwrap_or(1).max(1) } else { 1 };
    let mut samples: Vec<_> = profile.timeline.iter().filter(|sample| sample.event == view.options.event).collect();
    samples.sort_by_key(|sample| sample.microseconds);
    let mut export = Export { view, names: FunctionNames::new(profile, true), unit, threads: IndexMap::new() };
    samples.into_iter().for_each(|sample| export.threads.entry(sample.thread).or_default().push(sample));
    let visible = export.visible_threads();
    let mut meta = json!({
        "version": 24,
        "preprocessedProfileVersion": 55,
        "product": format!("{} ({})", heading::command(view), printable(&view.event().name)),
        "startTime": profile.header.started_unix_ns as f64 / 1e6,
        "interval": if view.event().is_time() { unit as f64 / 1e6 } else { 1.0 },
        "processType": 0,
        "categories": CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})),
        "markerSchema": [],
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "initialSelectedThreads": &visible[..visible.len().min(1)],
        "initialVisibleThreads": visible,
    });
    if export.has_cpu_time() {
        meta["sampleUnits"] = json!({"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"});
    }
    Ok(serde_json::to_writer(
        out,
        &File { meta, libs: profile.modules.iter().map(library).collect(), threads: &export },
    )?)
}

fn library(module: &Module) -> Value {
    let (name, path) = (printable(module.name()), printable(&module.path));
    // Symbol servers know a file by the start of its build id, read as a little-endian GUID.
    let guid =
        [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15].map(|at| module.build_id.get(at).copied().unwrap_or(0));
    json!({
        "name": name, "path": path, "debugName": name, "debugPath": path, "arch": null,
        "breakpadId": hex::encode_upper(guid) + "0",
        "codeId": (!module.build_id.is_empty()).then(|| hex::encode(&module.build_id)),
    })
}

impl Export<'_> {
    /// For other events the samples say nothing of it, and zeros would make every thread look idle.
    fn has_cpu_time(&self) -> bool {
        matches!(self.view.event().kind, EventKind::CpuTime | EventKind::WallTime)
    }

    /// By the event's weight, the heaviest first. The viewer would go by CPU time, and hide a thread that waits.
    fn visible_threads(&self) -> Vec<usize> {
        let weight =
            |samples: &Vec<&Sample>| samples.iter().fold(0_u64, |sum, sample| sum.saturating_add(sample.weight));
        let mut weights: Vec<_> = self.threads.values().map(weight).enumerate().collect();
        weights.sort_by_key(|&(_, weight)| Reverse(weight));
        let least = weights.first().map_or(0.0, |&(_, most)| most as f64 * LEAST_VISIBLE_SHARE);
        weights
            .into_iter()
            .take(MOST_VISIBLE)
            .filter(|&(_, weight)| weight as f64 >= least)
            .map(|(index, _)| index)
            .collect()
    }

    fn thread(&self, id: ThreadId, is_id_taken: bool, samples: &[&Sample]) -> Value {
        let (profile, mut tables) = (self.view.profile, Tables::default());
        let (task, milliseconds) = (&profile.threads[id], |sample: &&Sample| sample.microseconds as f64 / 1e3);
        // The running sum starts at half a unit, so that dividing it rounds to the nearest.
        let weights = samples.iter().scan(self.unit / 2, |sum, sample| {
            let before = std::mem::replace(sum, sum.saturating_add(sample.weight));
            Some(*sum / self.unit - before / self.unit)
        });
        let steps = samples.iter().scan(0, |last, sample| {
            Some((sample.microseconds - std::mem::replace(last, sample.microseconds)) as f64 / 1e3)
        });
        let mut columns = json!({
            "length": samples.len(),
            "stack": samples.iter().map(|sample| tables.stack(self.view, sample.stack)).collect::<Vec<_>>(),
            "timeDeltas": steps.collect::<Vec<_>>(),
            "weight": weights.collect::<Vec<_>>(),
            "weightType": if self.view.event().kind == EventKind::Bytes { "bytes" } else { "samples" },
        });
        if self.has_cpu_time() {
            let is_busy = |sample: &Sample| profile.leaf(sample.stack) == profile.walk(sample.stack).next();
            columns["threadCPUDelta"] =
                samples.iter().map(|sample| if is_busy(sample) { sample.weight / 1000 } else { 0 }).collect();
        }
        // The viewer needs ids that differ, also between runs, and before and after an exec or a new name.
        let pid = if task.run.0 > 0 { format!("{}.{}", task.pid, task.run.0) } else { task.pid.to_string() };
        let start = samples.first().map(milliseconds);
        let mut thread = json!({
            "name": printable(&task.name),
            "processName": printable(&task.process),
            "processType": "default",
            "pid": pid,
            "tid": if is_id_taken { format!("{}.{}", task.tid, id.0) } else { task.tid.to_string() },
            "isMainThread": task.tid == task.pid,
            "processStartupTime": 0, "processShutdownTime": null, "registerTime": start, "unregisterTime": null,
            "pausedRanges": [],
            "markers": {"length": 0, "category": [], "data": [], "endTime": [], "name": [], "phase": [], "startTime": []},
            "nativeSymbols": {"length": 0, "address": [], "functionSize": [], "libIndex": [], "name": []},
        });
        thread["samples"] = columns;
        tables.add_to(&mut thread, self);
        thread
    }
}

/// One thread's stacks, each a frame on top of an earlier one.
#[derive(Default)]
struct Tables {
    known: FxHashMap<StackId, Option<usize>>,
    stacks: Set<(Option<usize>, usize)>,
    /// A location and a depth of inlining there. `None` marks a cut stack.
    frames: Set<Option<(LocationId, usize)>>,
}

impl Tables {
    fn stack(&mut self, view: &View<'_>, mut stack: StackId) -> Option<usize> {
        let mut uncached = Vec::new();
        let mut index = loop {
            match (stack, self.known.get(&stack)) {
                (StackId::WHOLE, _) => break None,
                (StackId::CUT, _) => break Some(self.push(None, None)),
                (_, Some(&known)) => break known,
                (_, None) => uncached.push(stack),
            }
            stack = view.profile.stacks[stack].parent;
        };
        for stack in uncached.into_iter().rev() {
            let location = view.profile.stacks[stack].location;
            for depth in 0..view.profile.frames_shown(location, !view.options.no_inline).len() {
                index = Some(self.push(index, Some((location, depth))));
            }
            self.known.insert(stack, index);
        }
        index
    }

    fn push(&mut self, parent: Option<usize>, frame: Option<(LocationId, usize)>) -> usize {
        self.stacks.insert_full((parent, self.frames.insert_full(frame).0)).0
    }

    fn add_to(self, thread: &mut Value, export: &Export<'_>) {
        let profile = export.view.profile;
        let (mut functions, mut modules, mut strings) =
            (Set::<Option<FunctionId>>::default(), Set::<ModuleId>::default(), Set::default());
        let mut string = |text: &str| strings.insert_full(printable(text).into_owned()).0;
        let frames = || {
            self.frames
                .iter()
                .map(|frame| frame.and_then(|(location, depth)| profile.frames(location).iter().nth_back(depth)))
        };
        let category = |location| match profile.module_at(location).kind() {
            ModuleKind::Kernel => 2,
            ModuleKind::Waiting | ModuleKind::Ready => 3,
            _ => 1,
        };
        // The viewer looks for a frame's line in its function's file.
        let line = |frame: &crate::profile::Frame| {
            Some(frame.line).filter(|&line| line != 0 && frame.file == profile.functions[frame.function].file)
        };
        let same = |value: Value, length| vec![value; length];
        let length = self.frames.len();
        thread["frameTable"] = json!({
            "length": length,
            "func": frames().map(|frame| functions.insert_full(frame.map(|frame| frame.function)).0).collect::<Vec<_>>(),
            "line": frames().map(|frame| line(frame?)).collect::<Vec<_>>(),
            "inlineDepth": self.frames.iter().map(|frame| frame.map_or(0, |(_, depth)| depth)).collect::<Vec<_>>(),
            "category": self.frames.iter().map(|frame| frame.map_or(0, |(location, _)| category(location))).collect::<Vec<_>>(),
            "subcategory": same(json!(0), length), "address": same(json!(-1), length), "innerWindowID": same(json!(0), length),
            "nativeSymbol": same(Value::Null, length), "column": same(Value::Null, length),
        });
        let (declared, length) = (|| functions.iter().map(|id| id.map(|id| &profile.functions[id])), functions.len());
        thread["funcTable"] = json!({
            "length": length,
            "name": functions.iter().map(|id| string(&id.map_or("[truncated]".into(), |id| export.names.qualified(id).to_string()))).collect::<Vec<_>>(),
            "resource": declared().map(|function| function.map_or(-1, |function| modules.insert_full(function.module).0 as i64)).collect::<Vec<_>>(),
            "fileName": declared().map(|function| Some(string(profile.file(function.map_or(FileId::UNKNOWN, |function| function.file))?))).collect::<Vec<_>>(),
            "lineNumber": declared().map(|function| Some(function?.line).filter(|&line| line != 0)).collect::<Vec<_>>(),
            "isJS": same(json!(false), length), "relevantForJS": same(json!(false), length), "columnNumber": same(Value::Null, length),
        });
        const LIBRARY: u8 = 1;
        thread["resourceTable"] = json!({
            "length": modules.len(),
            "lib": modules.iter().map(|module| module.0).collect::<Vec<_>>(),
            "name": modules.iter().map(|&module| string(profile.modules[module].name())).collect::<Vec<_>>(),
            "type": same(json!(LIBRARY), modules.len()), "host": same(Value::Null, modules.len()),
        });
        let (prefix, frame): (Vec<_>, Vec<_>) = self.stacks.iter().copied().unzip();
        thread["stackTable"] = json!({"length": frame.len(), "prefix": prefix, "frame": frame});
        thread["stringArray"] = strings.into_iter().collect();
    }
}
