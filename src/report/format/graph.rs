//! gprof's call graph: each function between its callers and its callees, weighted by real stacks.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use super::heading::{each_part, heading};
use super::spec::{Format, Output, Writer};
use super::table::more_rows;
use crate::profile::FunctionId;
use crate::report::analysis::call_cycles::{self, Cycle};
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::costs::{self, Cost};
use crate::report::analysis::text::grouped;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    is_sortable: true,
    ..Format::new(
        "graph",
        "Each function with its callers and callees",
        Output::Text { screenful: 20 },
        Writer::Stream(write),
    )
};

type Arcs = FxHashMap<FunctionId, Vec<(Item, Cost)>>;

const TITLE: &str = "Call graph";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Function(FunctionId),
    /// Its index in [`Graph::cycles`].
    Cycle(usize),
}

struct Graph<'a> {
    view: &'a View<'a>,
    entries: Vec<(Entry, Cost)>,
    /// From 1.
    indices: FxHashMap<Entry, usize>,
    callers: Arcs,
    callees: Arcs,
    cycles: Vec<Cycle>,
    cycle_of: FxHashMap<FunctionId, usize>,
    /// `None` if no calls were counted.
    called_width: Option<usize>,
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, write_part)
}

fn write_part(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}", heading(view, TITLE))?;
    if view.functions.is_empty() {
        return Ok(());
    }
    let (graph, amounts) = (Graph::of(view), Amounts::of(view));
    let (width, unit) = (graph.amount_width(), amounts.unit());
    writeln!(out, "\nAbove a function are its callers, with its cost when each called it. Below are its callees.")?;
    if view.has_all_calls() {
        writeln!(out, "Calls are given as those of the arc/all, or as those from others+from itself or its cycle.")?;
    }
    writeln!(out, "\n{:7} {:>7}  {:>width$}  {:>width$}", "", "%", "self", "children")?;
    writeln!(out, "{:7} {:>7}  {unit:>width$}  {unit:>width$}  {}name", "index", "total", graph.called_cell("called"))?;
    for (entry, cost) in graph.entries.iter().take(view.row_limit()) {
        let lines = match *entry {
            Entry::Function(function) => graph.function_lines(function, cost),
            Entry::Cycle(cycle) => graph.cycle_lines(cycle),
        };
        writeln!(out, "{}\n{:-<60}", lines.join("\n"), "")?;
    }
    write!(out, "{}", more_rows(graph.entries.len().saturating_sub(view.row_limit()), "more function"))
}

fn sum(calls: impl Iterator<Item = u64>) -> u64 {
    calls.fold(0, u64::saturating_add)
}

impl<'a> Graph<'a> {
    fn of(view: &'a View<'a>) -> Self {
        let mut arcs = costs::by_arc(&view.tree);
        let mut functions: FxHashMap<_, _> = view.functions.iter().copied().collect();
        // A counted call is shown even if no sample has it.
        for (&callee, calls) in &view.calls {
            for (caller, _) in calls.callers() {
                arcs.entry((caller, callee)).or_default();
                if let Item::Function(caller) = caller {
                    functions.entry(caller).or_default();
                }
            }
        }
        let mut functions: Vec<_> = functions.into_iter().collect();
        functions.sort_by_key(|(function, cost)| (Reverse(cost.total.weight), cost.own.weight, Reverse(*function)));
        view.sort(&mut functions, |&function| function);

        let cycles = call_cycles::all(view);
        let members =
            |(index, cycle): (usize, &Cycle)| cycle.members.iter().map(|member| (member.0, index)).collect::<Vec<_>>();
        let cycle_of: FxHashMap<_, _> = cycles.iter().enumerate().flat_map(members).collect();
        let (mut entries, mut indices) = (Vec::new(), FxHashMap::default());
        for (function, cost) in functions {
            // A cycle comes just before its first member.
            let cycle = cycle_of.get(&function).map(|&cycle| (Entry::Cycle(cycle), cycles[cycle].cost));
            for (entry, cost) in cycle.into_iter().chain([(Entry::Function(function), cost)]) {
                indices.entry(entry).or_insert_with(|| {
                    entries.push((entry, cost));
                    entries.len()
                });
            }
        }

        let mut arcs: Vec<_> = arcs.into_iter().collect();
        arcs.sort_unstable_by_key(|&(arc, cost)| (cost.total.weight, arc));
        let (mut callers, mut callees) = (Arcs::default(), Arcs::default());
        for ((caller, callee), cost) in arcs {
            callers.entry(callee).or_default().push((caller, cost));
            if let Item::Function(caller) = caller {
                callees.entry(caller).or_default().push((Item::Function(callee), cost));
            }
        }
        let called_width = view.calls.values().map(|calls| 2 * grouped(calls.total).len() + 1).max();
        Self { view, entries, indices, callers, callees, cycles, cycle_of, called_width }
    }

    fn amount_width(&self) -> usize {
        Amounts::of(self.view).width().max("children".len())
    }

    fn called_cell(&self, text: &str) -> String {
        self.called_width.map_or(String::new(), |width| format!("{text:>0$}  ", width.max(6)))
    }

    /// `entry` is given for the line that the others stand around.
    fn line(&self, entry: Option<Entry>, cost: &Cost, called: &str, name: &str) -> String {
        let (amounts, width) = (Amounts::of(self.view), self.amount_width());
        let (index, indent) =
            entry.map_or((String::new(), "    "), |entry| (format!("[{}]", self.indices[&entry]), ""));
        format!(
            "{index:7} {:7.1}  {:>width$}  {:>width$}  {}{indent}{name}",
            100.0 * self.view.share(cost.total.weight),
            amounts.show(cost.own.weight),
            amounts.show(cost.total.weight.saturating_sub(cost.own.weight)),
            self.called_cell(called),
        )
    }

    /// `parse <cycle 1> [7]`.
    fn name(&self, item: Item) -> String {
        let cycle = item.function().and_then(|function| self.cycle_of.get(&function));
        let index = item.function().and_then(|function| self.indices.get(&Entry::Function(function)));
        let cycle = cycle.map_or(String::new(), |cycle| format!(" <cycle {}>", cycle + 1));
        format!("{}{cycle}{}", self.view.name(item), index.map_or(String::new(), |index| format!(" [{index}]")))
    }

    fn function_lines(&self, function: FunctionId, cost: &Cost) -> Vec<String> {
        let (view, item) = (self.view, Item::Function(function));
        let arc = |caller: Item, callee: Item, other: Item, cost: &Cost| {
            let calls = callee.function().and_then(|callee| view.calls.get(&callee));
            let called = calls.map(|calls| format!("{}/{}", grouped(calls.by(caller)), grouped(calls.total)));
            self.line(None, cost, &called.unwrap_or_default(), &self.name(other))
        };
        let called = view.calls.get(&function).map(|calls| match calls.by(item) {
            own @ 1.. if view.has_all_calls() => format!("{}+{}", grouped(calls.total - own), grouped(own)),
            _ => grouped(calls.total),
        });
        let name = format!("{}  {}", self.name(item), view.module_name(function));
        let own = self.line(Some(Entry::Function(function)), cost, &called.unwrap_or_default(), &name);
        let callers =
            self.callers.get(&function).into_iter().flatten().map(|(caller, cost)| arc(*caller, item, *caller, cost));
        let callees = self.callees.get(&function).into_iter().flatten().rev();
        callers.chain([own]).chain(callees.map(|(callee, cost)| arc(item, *callee, *callee, cost))).collect()
    }

    fn cycle_lines(&self, index: usize) -> Vec<String> {
        let (Cycle { cost, callers, members }, entry) = (&self.cycles[index], Entry::Cycle(index));
        let [outer, inner] =
            [sum(callers.iter().map(|caller| caller.1)), sum(members.iter().map(|member| member.1))].map(grouped);
        let name = format!("<cycle {} as a whole> [{}]", index + 1, self.indices[&entry]);
        let callers = callers.iter().map(|(caller, calls, cost)| {
            self.line(None, cost, &format!("{}/{outer}", grouped(*calls)), &self.name(*caller))
        });
        let members = members
            .iter()
            .map(|(member, calls, cost)| self.line(None, cost, &grouped(*calls), &self.name(Item::Function(*member))));
        callers.chain([self.line(Some(entry), cost, &format!("{outer}+{inner}"), &name)]).chain(members).collect()
    }
}
