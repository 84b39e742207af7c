// The selected function's callers and callees.

import { el } from "./dom.js";
import { amountOf, functionButton, remark, shareBar } from "./parts.js";
import { tableOf } from "./table.js";
import { leadingLines, neighbours } from "../analysis/callers.js";
import { callsByFunction } from "../analysis/calls.js";
import { isCode } from "../analysis/profile.js";
import { grouped, share } from "../text.js";

/** @import { Page } from "./parts.js" */
/** @import { Column } from "./table.js" */

/** @typedef {{ fn: number, weight: number, calls?: number, place?: string }} Row */

const FIRST_ROWS = 8;

/** @param {Page} page */
export function callersPane(page) {
    const { profile, selection, fn } = page;
    const [whole, { byCaller }] = [selection.costs().total[fn], callsByFunction(selection)];
    /** @type {(name: string, rows: Row[], none: string) => (HTMLElement | null)[]} */
    const list = (name, rows, none) => {
        /** @type {(Column<Row> | false)[]} */
        const columns = [
            {
                key: "weight",
                label: "Share",
                help: "Of the selected function's total",
                value: (row) => row.weight,
                cell: (row) => shareBar(share(row.weight, whole)),
            },
            { key: "amount", label: "", class: "figure faint", cell: (row) => amountOf(selection, row.weight) },
            rows.some((row) => row.calls) && {
                key: "calls",
                label: "Calls",
                value: (row) => row.calls,
                cell: (row) => row.calls !== undefined && grouped(row.calls),
            },
            {
                key: "name",
                label: "Function",
                class: "name",
                value: (row) => profile.functions[row.fn].name,
                cell: (row) =>
                    isCode(profile.functions[row.fn]) ? functionButton(page, row.fn) : profile.functions[row.fn].name,
            },
            rows.some((row) => row.place) && { key: "line", label: "Line", class: "module", cell: (row) => row.place },
        ];
        return [
            el("h3", {}, name),
            rows.length > 0
                ? tableOf({ name, columns: columns.filter((column) => column !== false), rows, shown: FIRST_ROWS })
                : remark(none),
        ];
    };
    /** @type {(weights: [number, number][], calls: Map<number, number>) => Row[]} */
    const joined = (weights, calls) => {
        const all = new Map([...weights.map(([other]) => other), ...calls.keys()].map((other) => [other, 0]));
        weights.forEach(([other, weight]) => all.set(other, weight));
        return [...all]
            .filter(([other]) => profile.functions[other].kind !== "process")
            .map(([other, weight]) => ({ fn: other, weight, calls: calls.get(other) }));
    };
    const { callers, callees } = neighbours(selection, fn);
    const callsOut = new Map(
        [...byCaller].flatMap(([callee, calls]) => (calls.has(fn) ? [[callee, calls.get(fn) ?? 0]] : [])),
    );
    const lines = (profile.functions[fn].kind === "own" ? [] : leadingLines(selection, fn)).map(([frame, weight]) => ({
        fn: profile.frames[frame].fn,
        weight,
        place: profile.place(profile.frames[frame]),
    }));
    return [
        ...(lines.length > 0 ? list("Reached from your code", lines, "") : []),
        ...list("Callers", joined(callers, byCaller.get(fn) ?? new Map()), "None: its stacks start with it."),
        ...list("Callees", joined(callees, callsOut), "None was sampled."),
    ];
}
