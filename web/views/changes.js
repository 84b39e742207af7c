// The comparison of two profiles, as `pmcprof diff` gives it.

import { el, fill, reveal } from "./dom.js";
import { choice, functionButton, remark } from "./parts.js";
import { sortedRows, tableOf } from "./table.js";
import { verdictOf } from "../analysis/statistics.js";
import { counted, grouped, percent } from "../text.js";

/** @import { Changes } from "../analysis/changes.js" */
/** @import { Change, EventInfo } from "../data.js" */
/** @import { Page, View } from "./parts.js" */
/** @import { Column } from "./table.js" */

/**
 * @param {EventInfo} event
 * @param {number} cost
 */
export function costText(event, cost) {
    return event.isTime ? `${(cost / 1e9).toFixed(3)} s` : grouped(cost);
}

/**
 * @param {{ old: number, new: number }} change
 * @param {(size: number) => string} show
 */
function signed(change, show) {
    return `${change.new < change.old ? "−" : "+"}${show(Math.abs(change.new - change.old))}`;
}

/** @param {Change} change */
export function relativeText(change) {
    return change.old > 0 ? signed(change, (size) => percent(size / change.old)) : "new";
}

/** @param {Change} change */
export function verdictTag(change) {
    const verdict = verdictOf(change);
    return el("span", { class: `tag ${verdict}` }, { worse: "▲ worse", better: "▼ better", noise: "noise" }[verdict]);
}

/**
 * `0.554 s → 0.327 s (−0.227 s ± 0.031 s)`.
 * @param {EventInfo} event
 * @param {Change} change
 */
export function changeText(event, change) {
    const show = (/** @type {number} */ cost) => costText(event, cost);
    return `${show(change.old)} → ${show(change.new)} (${signed(change, show)} ± ${show(change.margin)})`;
}

/**
 * @param {Page} page
 * @returns {Column<{ fn: number }>[]}
 */
function nameColumns(page) {
    const { functions } = page.profile;
    return [
        {
            key: "name",
            label: "Function",
            class: "name",
            value: ({ fn }) => functions[fn].name,
            cell: ({ fn }) => functionButton(page, fn),
        },
        {
            key: "module",
            label: "Module",
            class: "module",
            value: ({ fn }) => functions[fn].module,
            cell: ({ fn }) => functions[fn].module,
        },
    ];
}

/**
 * @param {(size: number) => string} show
 * @returns {Column<{ old: number, new: number }>[]}
 */
function sideColumns(show) {
    return [
        { key: "old", label: "Old", class: "figure wide-only", value: (row) => row.old, cell: (row) => show(row.old) },
        { key: "new", label: "New", class: "figure wide-only", value: (row) => row.new, cell: (row) => show(row.new) },
        { key: "change", label: "Change", value: (row) => row.new - row.old, cell: (row) => signed(row, show) },
    ];
}

/** @returns {View} */
export function changesView() {
    const element = el("div", { class: "scrolls" });
    let [shown, selected] = [0, -1];
    /** @param {Page} page */
    const update = (page) => {
        const [{ state, go, matches }, changes] = [page, /** @type {Changes} */ (page.changes)];
        const show = (/** @type {number} */ cost) => costText(page.selection.event, cost);
        /** @type {Column<Change & { fn: number }>[]} */
        const columns = [
            ...sideColumns(show),
            {
                key: "margin",
                label: "±",
                help: "A smaller change may be noise",
                class: "figure faint",
                value: (row) => row.margin,
                cell: (row) => show(row.margin),
            },
            {
                key: "relative",
                label: "%",
                class: "figure wide-only",
                value: (row) => (row.new - row.old) / row.old,
                cell: relativeText,
            },
            { key: "verdict", label: "Verdict", class: "verdict", cell: verdictTag },
            ...nameColumns(page),
        ];
        const fits = (/** @type {{ fn: number }} */ { fn }) => !matches || matches[fn];
        const isSelected = (/** @type {{ fn: number }} */ { fn }) => fn === page.fn;
        const [rows, sort] = [
            sortedRows(changes.functions.filter(fits), columns, state.sort),
            { by: state.sort, change: (/** @type {string} */ sort) => go({ sort }) },
        ];
        const showCalls = (/** @type {number} */ calls) =>
            calls < 100 && calls % 1 !== 0 ? calls.toFixed(1) : grouped(calls);
        fill(
            element,
            el(
                "div",
                { class: "bar" },
                choice(
                    "Cost to compare",
                    [
                        ["self", "Self"],
                        ["total", "Total"],
                    ],
                    page.cost,
                    (cost) => go({ cost }),
                ),
                "cost per run",
            ),
            tableOf({ name: "Changes", columns, rows, sort, shown, isSelected, onMore: (more) => (shown = more) }),
            changes.calls &&
                remark(
                    changes.calls.length > 0
                        ? `The calls per run have changed for ${counted(changes.calls.length, "function")}.`
                        : "No count of calls has changed.",
                ),
            changes.calls?.[0] &&
                tableOf({
                    name: "Changed calls",
                    columns: [...sideColumns(showCalls), ...nameColumns(page)],
                    rows: changes.calls.filter(fits),
                    isSelected,
                }),
        );
        if (selected !== page.fn) reveal(element.querySelector(".selected"));
        selected = page.fn;
    };
    return { element, update };
}
