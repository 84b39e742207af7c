// The flat profile, as a table that can be sorted by any column.

import { el, fill, reveal } from "./dom.js";
import { amountOf, functionButton, remark, shareBar } from "./parts.js";
import { sortedRows, tableOf } from "./table.js";
import { cached } from "../analysis/cached.js";
import { callsByFunction } from "../analysis/calls.js";
import { margin } from "../analysis/costs.js";
import { grouped, percent, share, smallAmount } from "../text.js";

/** @import { Selection } from "../analysis/selection.js" */
/** @import { Page, View } from "./parts.js" */
/** @import { Column } from "./table.js" */

/**
 * @param {Page} page
 * @param {Map<number, number>} calls
 * @returns {Column<number>[]}
 */
function columnsOf(page, calls) {
    const { selection, profile } = page;
    const [costs, all] = [selection.costs(), selection.total];
    const error = (/** @type {number} */ fn) => margin(share(costs.self[fn], all.weight), all);
    /** @type {(key: "self" | "total", label: string, help: string) => Column<number>} */
    const cost = (key, label, help) => ({
        key,
        label,
        help,
        value: (fn) => costs[key][fn],
        cell: (fn) => shareBar(share(costs[key][fn], all.weight)),
    });
    /** @type {(key: "self" | "total") => Column<number>} */
    const absolute = (key) => ({
        key: `${key}-amount`,
        label: "",
        class: "figure faint wide-only",
        cell: (fn) => amountOf(selection, costs[key][fn]),
    });
    /** @type {(key: string, label: string, at: number) => Column<number>} */
    const offCpu = (key, label, at) => {
        const value = (/** @type {number} */ fn) => share(selection.offCpuCosts()[at].total[fn], costs.total[fn]);
        return {
            key,
            label,
            class: "figure wide-only",
            help: `The part of the total in which it was ${key}`,
            value,
            cell: (fn) => percent(value(fn)),
        };
    };
    const perCall = (/** @type {number} */ fn) => (calls.get(fn) ? costs.total[fn] / (calls.get(fn) ?? 1) : undefined);
    /** @type {Column<number>[]} */
    const counted = [
        {
            key: "calls",
            label: "Calls",
            value: (fn) => calls.get(fn),
            cell: (fn) => calls.has(fn) && grouped(calls.get(fn) ?? 0),
        },
        {
            key: "per-call",
            label: "Total/call",
            class: "figure wide-only",
            value: perCall,
            cell: (fn) => calls.has(fn) && smallAmount(selection.event, perCall(fn) ?? 0),
        },
    ];
    return [
        cost("self", "Self", "The cost of the function's own code"),
        {
            key: "margin",
            label: "±",
            help: "The 95% interval of the self share, for sampling error alone",
            class: "figure faint",
            value: error,
            cell: (fn) => (100 * error(fn)).toFixed(1),
        },
        absolute("self"),
        cost("total", "Total", "With the functions that it calls"),
        absolute("total"),
        ...(selection.event.isWall ? [offCpu("waiting", "Waiting", 0), offCpu("ready", "Ready", 1)] : []),
        ...(calls.size > 0 ? counted : []),
        {
            key: "name",
            label: "Function",
            class: "name",
            value: (fn) => profile.functions[fn].name,
            cell: (fn) => functionButton(page, fn),
        },
        {
            key: "module",
            label: "Module",
            class: "module",
            value: (fn) => profile.functions[fn].module,
            cell: (fn) => profile.functions[fn].module,
        },
    ];
}

/** @returns {View} */
export function functionsView() {
    const element = el("div", { class: "scrolls" });
    const callsOf = cached(callsByFunction);
    /** @type {Page} */
    let page;
    let shown = 0;
    const rowsOf = cached(
        (/** @type {Selection} */ selection, /** @type {boolean[] | null} */ matches, /** @type {string} */ sort) => {
            const [{ self, total }, { totals }] = [selection.costs(), callsOf(selection)];
            const rows = [...total.keys()].filter(
                (fn) => (total[fn] > 0 || totals.has(fn)) && (!matches || matches[fn]),
            );
            shown = 0;
            return sortedRows(
                rows.sort((a, b) => self[b] - self[a] || total[b] - total[a]),
                columnsOf(page, totals),
                sort,
            );
        },
    );
    /** @param {Page} now */
    const update = (now) => {
        const hasMoved = page?.fn !== now.fn;
        const { selection, state, profile, go } = (page = now);
        const [by, calls] = [state.sort || profile.about.sort, callsOf(selection)];
        const rows = rowsOf(selection, page.matches, by);
        const sort = { by, change: (/** @type {string} */ sort) => go({ sort }) };
        const table = tableOf({
            name: "Functions",
            columns: columnsOf(page, calls.totals),
            rows,
            sort,
            shown,
            isSelected: (fn) => fn === now.fn,
            onMore: (more) => (shown = more),
        });
        fill(element, remark(calls.note), table, rows.length === 0 && remark("No function matches."));
        if (hasMoved) reveal(element.querySelector(".selected"));
    };
    return { element, update };
}
