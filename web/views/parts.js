// What several views are made of.

import { button, el } from "./dom.js";
import { amount, percent, sentence, share } from "../text.js";

/** @import { Changes } from "../analysis/changes.js" */
/** @import { Profile } from "../analysis/profile.js" */
/** @import { Selection } from "../analysis/selection.js" */
/** @import { State } from "../state.js" */

/**
 * @typedef {object} Page What every view is drawn from.
 * @property {Profile} profile
 * @property {State} state
 * @property {Selection} selection
 * @property {number} fn The selected function, or -1.
 * @property {boolean[] | null} matches By function, if there is a search.
 * @property {Changes | null} changes
 * @property {"self" | "total"} cost Which cost `changes` compares.
 * @property {Go} go
 */

/** @typedef {(changes: Partial<State>, history?: "replace") => void} Go With "replace", Back passes over the step. */
/** @typedef {{ element: HTMLElement, update: (page: Page) => void }} View */

/**
 * A function's name, which selects it.
 * @param {Page} page
 * @param {number} fn
 * @param {"name" | "plainName"} form
 */
export function functionButton({ profile, go, fn: selected }, fn, form = "name") {
    const func = profile.functions[fn];
    const attributes = {
        class: `function ${func.kind}`,
        title: func.fullName,
        "aria-current": fn === selected && "true",
    };
    return button(
        { ...attributes, "data-key": profile.keyOf(fn) },
        () => go({ function: profile.keyOf(fn) }),
        func[form],
    );
}

/**
 * A percentage on a bar of that length.
 * @param {number} part
 * @param {string} text
 */
export function shareBar(part, text = percent(part)) {
    const bar = el("span", { class: "share" }, text);
    bar.style.setProperty("--share", percent(Math.min(1, part)));
    return bar;
}

/**
 * @param {Selection} selection
 * @param {number} weight
 */
export function amountOf({ event, total }, weight) {
    return amount(event, weight, total.weight);
}

/**
 * `1.77 s, 79.9%`.
 * @param {Selection} selection
 * @param {number} weight
 */
export function amountAndShare(selection, weight) {
    return `${amountOf(selection, weight)}, ${percent(share(weight, selection.total.weight))}`;
}

/** @param {string | null | undefined} text */
export function remark(text) {
    return text ? el("p", { class: "remark" }, sentence(text)) : null;
}

/**
 * Buttons of which one is chosen.
 * @param {string} label
 * @param {[string, string][]} options Values and labels.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function choice(label, options, chosen, choose) {
    const buttons = options.map(([value, text]) =>
        button({ "aria-pressed": String(value === chosen) }, () => choose(value), text),
    );
    return el("span", { class: "choice", role: "group", "aria-label": label }, buttons);
}

/** @param {[string, string][]} entries Classes and labels. */
export function legend(entries) {
    return el(
        "span",
        { class: "legend" },
        entries.map(([kind, label]) => el("span", { class: `swatch ${kind}` }, label)),
    );
}
