// A table that draws its first rows, and more on demand.

import { button, el, withArrowKeys } from "./dom.js";
import { grouped } from "../text.js";

/** @import { Child } from "./dom.js" */

/**
 * @template R
 * @typedef {object} Column
 * @property {string} key
 * @property {string} label
 * @property {string} [help]
 * @property {string} [class]
 * @property {(row: R) => number | string | undefined} [value] The exact figure. A column that has one can be sorted by.
 * @property {(row: R) => Child | Child[]} cell
 */

const FIRST_ROWS = 40;
/** A selected row further down than this isn't worth the wait for all before it. */
const MOST_ROWS_UNASKED = 600;

/**
 * Figures go from the largest, and names from A. A `sort` that begins with "-" turns that around.
 * @template R
 * @param {R[]} rows
 * @param {Column<R>[]} columns
 * @param {string} sort A column's key.
 */
export function sortedRows(rows, columns, sort) {
    const value = columns.find(({ key }) => key === sort.replace(/^-/, ""))?.value;
    if (!value) return rows;
    const [sign, keyed] = [sort.startsWith("-") ? -1 : 1, rows.map((row) => ({ row, key: value(row) ?? -Infinity }))];
    keyed.sort((a, b) => (a.key === b.key ? 0 : sign * (a.key < b.key === (typeof a.key === "string") ? -1 : 1)));
    return keyed.map(({ row }) => row);
}

/**
 * @template R
 * @param {object} table
 * @param {string} table.name
 * @param {Column<R>[]} table.columns
 * @param {R[]} table.rows
 * @param {(row: R) => boolean} [table.isSelected]
 * @param {{ by: string, change: (by: string) => void }} [table.sort]
 * @param {number} [table.shown] How many rows to begin with.
 * @param {(shown: number) => void} [table.onMore]
 * @returns {HTMLElement}
 */
export function tableOf(table) {
    const { name, columns, rows, isSelected = () => false, sort, onMore } = table;
    const selected = rows.findIndex(isSelected);
    const shown = Math.max(table.shown || FIRST_ROWS, selected < MOST_ROWS_UNASKED ? selected + 1 : 0);
    const heading = (/** @type {Column<R>} */ { key, label, help, value, class: kind = "figure" }) => {
        const isDown = (sort?.by === key) === (kind !== "name" && kind !== "module");
        const order = sort?.by.replace(/^-/, "") === key && (isDown ? "descending" : "ascending");
        const content =
            sort && value
                ? button({ "data-key": key }, () => sort.change(sort.by === key ? `-${key}` : key), label)
                : label;
        return el("th", { scope: "col", class: kind, title: help, "aria-sort": order }, content);
    };
    const rowOf = (/** @type {R} */ row) => {
        const cells = columns.map(({ key, value, cell, class: kind = "figure" }) =>
            el("td", { class: kind, "data-column": key, "data-value": value?.(row) }, cell(row)),
        );
        return el("tr", { class: isSelected(row) && "selected" }, cells);
    };
    const showMore = () => {
        const longer = tableOf({ ...table, shown: 10 * shown });
        onMore?.(10 * shown);
        element.replaceWith(longer);
        longer.querySelectorAll("tbody tr")[shown].querySelector("button")?.focus();
    };
    const head = withArrowKeys(el("thead", {}, el("tr", {}, columns.map(heading))));
    const element = el(
        "div",
        { class: "table" },
        el("table", { "aria-label": name }, head, withArrowKeys(el("tbody", {}, rows.slice(0, shown).map(rowOf)))),
        rows.length > shown && button({ class: "more" }, showMore, `Show more (${grouped(rows.length - shown)} left)`),
    );
    return element;
}
