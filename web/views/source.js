// The selected function's source, with each line's share.

import { el } from "./dom.js";
import { remark, shareBar } from "./parts.js";
import { jointCost, lineCosts } from "../analysis/annotation.js";
import { lastPart, share } from "../text.js";

/** @import { Cost } from "../analysis/annotation.js" */
/** @import { Child } from "./dom.js" */
/** @import { Page } from "./parts.js" */

/** Past this, only the lines near the costliest ones are drawn. */
const MOST_LINES = 500;

/**
 * @param {Cost | undefined} cost
 * @param {number} whole
 * @param {string} label A line's number, or an address.
 * @param {Child} text
 */
export function codeRow(cost, whole, label, text) {
    const figure = (/** @type {keyof Cost} */ key) =>
        el("td", { class: "figure" }, Boolean(cost?.[key]) && shareBar(share(cost?.[key] ?? 0, whole)));
    const attributes = { class: cost && "sampled", "data-self": cost?.self, "data-total": cost?.total };
    return el(
        "tr",
        attributes,
        figure("self"),
        figure("total"),
        el("td", { class: "number" }, label),
        el("td", { class: "text" }, text),
    );
}

/**
 * @param {string} name
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
export function codeTable(name, title, rows) {
    const headings = ["Self", "Total"].map((label) =>
        el("th", { class: "figure", title: "Of the function's total" }, label),
    );
    const head = el(
        "thead",
        {},
        el("tr", {}, headings, el("th", { colspan: 2, class: "text", title }, lastPart(title))),
    );
    return el("table", { class: "code", "aria-label": name }, head, el("tbody", {}, rows));
}

/**
 * Whether the file had another text in a run that is in view.
 * @param {Page} page
 * @param {number} file
 */
export function isOutdated({ profile, selection }, file) {
    return Array.from({ length: profile.sources?.get(file)?.firstRun ?? 0 }, (_, run) => run).some(selection.hasRun);
}

/**
 * The text that the page has of a file, if it is that of all the runs in view.
 * @param {Page} page
 * @param {number} file
 */
export function sourceOf(page, file) {
    const { profile } = page;
    const source = profile.sources?.get(file);
    const note = `${profile.files[file]} differs between the profiles, so its text is shown only for the newest.`;
    return source && isOutdated(page, file) ? { ...source, text: {}, stretches: {}, note } : source;
}

/**
 * @param {Page} page
 * @param {Set<number>} family
 * @param {[number, Map<number, Cost>]} lines A file, and the costs of its lines.
 * @param {number} whole
 */
function fileTable(page, family, [file, costs], whole) {
    const source = sourceOf(page, file);
    const stretches = [...family].flatMap((fn) => source?.stretches[fn] ?? []);
    const around = stretches.flatMap(([first, last]) =>
        Array.from({ length: last - first + 1 }, (_, at) => first + at),
    );
    let numbers = [...new Set([...around, ...costs.keys()])].filter((line) => line > 0);
    const isCut = numbers.length > MOST_LINES;
    if (isCut) {
        const costliest = [...costs].sort((a, b) => b[1].total - a[1].total).slice(0, MOST_LINES / 5);
        const near = new Set(costliest.flatMap(([line]) => [line - 2, line - 1, line, line + 1, line + 2]));
        numbers = numbers.filter((line) => near.has(line));
    }
    const texts = numbers.sort((a, b) => a - b).map((line) => source?.text[line] ?? "");
    const indent = Math.min(...texts.filter((text) => text.trim()).map((text) => text.search(/\S/)));
    const rows = numbers.flatMap((line, at) => [
        ...(at > 0 && numbers[at - 1] + 1 < line && stretches.length > 0 ? [codeRow(undefined, whole, "⋯", "")] : []),
        codeRow(costs.get(line), whole, String(line), texts[at].slice(indent)),
    ]);
    const lineless = costs.has(0) ? [codeRow(costs.get(0), whole, "", el("i", {}, "code that has no line"))] : [];
    return [
        remark(source?.note),
        codeTable("Source", page.profile.files[file], [...rows, ...lineless]),
        isCut && remark("Only the costliest lines are shown; pmcprof annotate has all."),
    ];
}

/** @param {Page} page */
export function sourcePane(page) {
    const { profile, selection, fn } = page;
    const family = profile.family(fn);
    const whole = jointCost(selection, (other) => family.has(other)).total;
    const weight = (/** @type {Map<number, Cost>} */ costs) =>
        [...costs.values()].reduce((sum, cost) => sum + cost.total, 0);
    const files = [...lineCosts(selection, family)].sort((a, b) => weight(b[1]) - weight(a[1]));
    if (files.every(([file]) => file === 0))
        return [
            remark(
                `${profile.functions[fn].module} has no line numbers for it; build it with -g, or install its debug package.`,
            ),
        ];
    return [
        !profile.sources && remark("The page was written with --no-source, so it has only the lines' numbers."),
        family.size > 1 && remark("With the closures and other bodies that are written in it."),
        ...files.flatMap((lines) => fileTable(page, family, lines, whole)),
    ];
}
