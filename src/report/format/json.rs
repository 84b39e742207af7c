//! The profile for programs. `docs/reports.md` lists the keys, and none may go or change its meaning.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::json_waits::{self, WaitRow};
use super::spec::{Format, Needs, Output, Writer};
use crate::profile::{EventKind, Tally, Unit, last_parts};
use crate::report::analysis::ranks::{self, Rank, Spread};
use crate::report::analysis::view::View;
use crate::report::analysis::waits::Parallelism;
use crate::report::analysis::{costs, hints, notes, ratios};

pub const FORMAT: Format = Format {
    needs: Needs::Costs,
    with_other_events: true,
    is_sortable: true,
    ..Format::new("json", "Functions and totals, for scripts", Output::Data, Writer::Stream(write))
};

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    command: &'a [String],
    complete: bool,
    event: &'a str,
    events: Vec<Event<'a>>,
    runs: usize,
    elapsed_ns: Option<u64>,
    cpu_ns: Option<u64>,
    user_ns: Option<u64>,
    system_ns: Option<u64>,
    threads: Option<u64>,
    exit_code: Option<i32>,
    hints: Vec<String>,
    hidden: Hidden,
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallelism: Option<Parallelism>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<Job<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    imported_from: Option<&'a str>,
    waits: Vec<WaitRow<'a>>,
    functions: Functions<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Groups<'a>>,
}

/// These two lists are written while they are made, since they may not fit in memory.
struct Functions<'a>(&'a View<'a>);
struct Groups<'a>(&'a View<'a>);

#[derive(Serialize)]
struct Job<'a> {
    size: u32,
    missing: Vec<(u32, u32)>,
    slowest: Option<u32>,
    work: Option<Spread>,
    ranks: &'a [Rank],
}

#[derive(Serialize)]
struct Hidden {
    samples: u64,
    weight: u64,
}

#[derive(Serialize)]
struct Caller {
    name: String,
    calls: u64,
}

#[derive(Serialize)]
struct Weights {
    self_weight: u64,
    total_weight: u64,
}

#[derive(Serialize)]
struct Group<'a> {
    key: &'a str,
    samples: u64,
    weight: u64,
    share: f64,
    functions: Functions<'a>,
}

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    unit: &'static str,
    via: Vec<&'static str>,
    period: Option<u64>,
    frequency: Option<u64>,
    kernel: bool,
    polled: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    core_types: &'a [String],
    count: u64,
    samples: u64,
    weight: u64,
    lost: u64,
    throttled: u64,
    truncated: u64,
    unsampled: u64,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    full_name: &'a str,
    module: &'a str,
    file: Option<&'a str>,
    path: Option<&'a str>,
    line: Option<u32>,
    own_code: bool,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
    self_weight: u64,
    total_weight: u64,
    self_share: f64,
    total_share: f64,
    self_waiting: Option<u64>,
    total_waiting: Option<u64>,
    self_ready: Option<u64>,
    total_ready: Option<u64>,
    margin: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_by_rank: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_by_rank: Option<Spread>,
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callers: Option<Vec<Caller>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    other_events: BTreeMap<&'a str, Weights>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ratios: BTreeMap<String, Option<f64>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ratio_margins: BTreeMap<String, Option<f64>>,
}

pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Nanoseconds => "ns",
        Unit::Count => "count",
        Unit::Bytes => "bytes",
    }
}

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let profile = view.profile;
    let events = profile.sampled_events().map(|(event, info)| {
        let summary = &profile.summaries[event];
        Event {
            name: &info.name,
            unit: unit_name(info.unit()),
            via: summary.totals.via.iter().map(|via| via.name()).collect(),
            period: (info.period != 0).then_some(info.period),
            frequency: (info.frequency != 0).then_some(info.frequency),
            kernel: !info.excludes_kernel,
            polled: info.is_polled,
            estimated: info.is_estimated,
            instructions: Some(summary.totals.instructions).filter(|&count| count > 0),
            core_types: &info.core_types,
            count: summary.totals.count,
            samples: summary.sampled.samples,
            weight: summary.sampled.weight,
            lost: summary.totals.lost,
            throttled: summary.totals.throttled,
            truncated: summary.truncated,
            unsampled: summary.unsampled(),
        }
    });
    let (end, cpu_ns) = (profile.end.as_ref(), hints::cpu_ns(profile));
    let with_cpu = end.filter(|end| Some(end.cpu_ns()) == cpu_ns);
    let (missing, size) = ranks::missing(&profile.runs);
    let report = Report {
        schema: 1,
        command: &profile.header.command,
        complete: profile.end.is_some(),
        event: &view.event().name,
        events: events.collect(),
        runs: profile.runs.len(),
        elapsed_ns: end.map(|end| end.elapsed_ns).filter(|&time| time > 0 || profile.header.import.is_none()),
        cpu_ns,
        user_ns: with_cpu.map(|end| end.user_ns),
        system_ns: with_cpu.map(|end| end.system_ns),
        threads: end.map(|end| end.threads).filter(|&threads| threads > 0),
        exit_code: end.and_then(|end| end.exit_code),
        hints: hints::all(view),
        hidden: Hidden { samples: view.hidden().samples, weight: view.hidden().weight },
        notes: notes::texts(view),
        parallelism: Parallelism::of(view),
        job: (size > 0).then(|| {
            let (work, ranks) = view.ranks().map(|ranks| (ranks.work, &ranks.each[..])).unzip();
            Job { size, missing, slowest: work.map(|work| work.most_rank), work, ranks: ranks.unwrap_or_default() }
        }),
        imported_from: profile.import_that(|_| true),
        waits: json_waits::rows(view),
        functions: Functions(view),
        groups: view.options.by.map(|_| Groups(view)),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}

impl Serialize for Groups<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for (key, part) in self.0.parts() {
            let Tally { samples, weight, .. } = part.tree.total();
            let (share, functions) = (self.0.share(weight), Functions(&part));
            list.serialize_element(&Group { key, samples, weight, share, functions })?;
        }
        list.end()
    }
}

impl Serialize for Functions<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(functions(self.0))
    }
}

fn functions<'a>(view: &'a View<'_>) -> impl Iterator<Item = Function<'a>> {
    let profile = view.profile;
    let (ratios, is_wall) = (ratios::all(view), view.event().kind == EventKind::WallTime);
    view.functions.iter().take(view.row_limit()).map(move |&(index, cost)| {
        let function = &profile.functions[index];
        let path = profile.file(function.file);
        let rates = |figure: fn(ratios::Rate) -> f64| {
            ratios.iter().map(|ratio| (ratio.key.clone(), ratio.of(view, index, &cost).map(figure))).collect()
        };
        Function {
            name: view.names.name(index),
            full_name: &function.name,
            module: profile.module_of(index).name(),
            file: path.map(|path| last_parts(path, 1)),
            path,
            line: (function.line != 0).then_some(function.line),
            own_code: view.is_own(index),
            own: cost.own.samples,
            total: cost.total.samples,
            self_weight: cost.own.weight,
            total_weight: cost.total.weight,
            self_share: view.share(cost.own.weight),
            total_share: view.share(cost.total.weight),
            self_waiting: is_wall.then_some(cost.own_off_cpu.waiting),
            total_waiting: is_wall.then_some(cost.total_off_cpu.waiting),
            self_ready: is_wall.then_some(cost.own_off_cpu.ready),
            total_ready: is_wall.then_some(cost.total_off_cpu.ready),
            margin: costs::margin(view.share(cost.own.weight), view.tree.total()),
            self_by_rank: view.ranks().map(|ranks| ranks.of_function(index)[0]),
            total_by_rank: view.ranks().map(|ranks| ranks.of_function(index)[1]),
            calls: view.calls.get(&index).map(|calls| calls.total),
            callers: view.calls.get(&index).map(|calls| {
                let caller = |(item, calls)| Caller { name: view.name(item), calls };
                calls.callers().into_iter().map(caller).collect()
            }),
            other_events: (view.other_events.iter())
                .map(|other| {
                    let cost = other.cost(index);
                    let name = profile.header.events[other.id].name.as_str();
                    (name, Weights { self_weight: cost.own.weight, total_weight: cost.total.weight })
                })
                .collect(),
            ratios: rates(|rate| rate.value),
            ratio_margins: rates(|rate| rate.margin),
        }
    })
}
