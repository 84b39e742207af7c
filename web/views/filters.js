// The filters that are in force, each of which can be taken back, and the form that adds one.

import { button, el, fill } from "./dom.js";
import { amountOf } from "./parts.js";
import { compiled, matcher, patternLabel, searcher } from "../analysis/patterns.js";
import { isCode } from "../analysis/profile.js";
import { tallyOf } from "../analysis/selection.js";
import { cached } from "../analysis/cached.js";
import { flagsOf, parseRange, withoutFilters } from "../state.js";
import { counted, percent, share } from "../text.js";

/** @import { Profile } from "../analysis/profile.js" */
/** @import { Selection } from "../analysis/selection.js" */
/** @import { PatternKey } from "../state.js" */
/** @import { Page, View } from "./parts.js" */

/** @type {[PatternKey | "root", string, string][]} */
export const FILTER_KINDS = [
    ["focus", "Focus", "Keep only the stacks that have the function"],
    ["root", "Root", "Keep only the stacks that have the function, and start them there"],
    ["hide", "Hide", "Leave the function out, and give its cost to its callers"],
    ["ignore", "Ignore", "Drop the stacks that have the function"],
];

/**
 * @param {Page} page
 * @param {PatternKey | "root"} key
 * @param {string} value
 */
export function addFilter({ state, go }, key, value) {
    go({ ...(key === "root" ? { root: value } : { [key]: [...new Set([...state[key], value])] }), zoom: "" });
}

/** @returns {View} */
export function filterForm() {
    const kind = el(
        "select",
        { "aria-label": "Kind of filter" },
        FILTER_KINDS.map(([key, label]) => el("option", { value: key }, label)),
    );
    const input = el("input", {
        "aria-label": "Regular expression",
        placeholder: "Regular expression",
        required: true,
        spellcheck: "false",
    });
    const help = el("p", { class: "remark" }, FILTER_KINDS[0][2]);
    const form = el("form", {}, kind, input, el("button", {}, "Add"), help);
    const summary = el("summary", {}, "Add a filter");
    const element = el("details", { class: "menu" }, summary, form);
    /** @type {Page} */
    let page;
    const add = () => {
        const [[key], text, { functions, files }] = [
            FILTER_KINDS[kind.selectedIndex],
            input.value.trim(),
            page.profile,
        ];
        const fitting = (/** @type {(func: (typeof functions)[0]) => boolean} */ test) =>
            [...functions.keys()].filter((fn) => isCode(functions[fn]) && test(functions[fn]));
        const named = fitting((func) => [func.name, func.fullName, func.plainName].includes(text));
        const roots = named.length > 0 ? named : fitting(searcher(text, files));
        if (key === "root" && roots.length !== 1)
            return `${counted(roots.length, "function")} fit; select one, and press its Root button.`;
        if (key !== "root" && !compiled(text) && named.length === 0)
            return "It is not a regular expression; put \\ before any of ()[]*+? in a name.";
        [element.open, input.value] = [false, ""];
        summary.focus();
        addFilter(page, key, key === "root" ? page.profile.keyOf(roots[0]) : text);
        return "";
    };
    form.addEventListener("submit", (event) => {
        event.preventDefault();
        input.setCustomValidity(add());
        if (element.open) input.reportValidity();
    });
    form.addEventListener("input", () => {
        input.setCustomValidity("");
        help.textContent = FILTER_KINDS[kind.selectedIndex][2];
        input.placeholder = kind.value === "root" ? "Function" : "Regular expression";
    });
    element.addEventListener("toggle", () => element.open && input.focus());
    element.addEventListener("keydown", (event) => {
        if (event.key !== "Escape" || !element.open) return;
        event.stopPropagation();
        element.open = false;
        summary.focus();
    });
    return { element, update: (now) => (page = now) };
}

/**
 * What is wrong with the choices, as when a link was made for another profile.
 * @param {Page} page
 */
function problems({ profile, state, selection }) {
    const patterns = [...state.focus, ...state.ignore, ...state.hide].filter(
        (pattern) => !profile.functions.some(matcher([pattern])),
    );
    const whyNot = (/** @type {string} */ pattern) =>
        profile.functions.some(matcher([`(?i)${pattern}`]))
            ? "; letter case matters"
            : compiled(pattern)
              ? ""
              : ", and is not a regular expression";
    return [
        ...patterns.map((pattern) => `“${patternLabel(pattern)}” matches no function${whyNot(pattern)}.`),
        ...[state.root, state.function]
            .filter((key) => key && !profile.byKey.has(key))
            .map((key) => `There is no function “${key}”.`),
        state.time &&
            !parseRange(state.time) &&
            `“${state.time}” is not a range of time such as 1s..2.5s, so all of the recording is shown.`,
        state.event &&
            state.event.toLowerCase() !== selection.event.name.toLowerCase() &&
            `There is no event “${state.event}”.`,
    ].flatMap((text) => (text ? [el("span", { class: "problem", role: "alert" }, text)] : []));
}

/** @returns {View} */
export function filterBar() {
    const element = el("section", { class: "filters", "aria-label": "The selection", tabindex: -1 });
    const wholeOf = cached(
        (/** @type {Profile} */ profile, /** @type {number} */ event, /** @type {boolean[]} */ ...hasRun) => {
            const { samples, threads } = profile;
            const all = samples.event
                .map((_, sample) => sample)
                .filter((sample) => samples.event[sample] === event && hasRun[threads[samples.thread[sample]].run]);
            return tallyOf(profile, all, 1).weight;
        },
    );
    /** @param {Selection} selection */
    const summary = (selection) => {
        const { profile, eventId, total } = selection;
        const whole = wholeOf(
            profile,
            eventId,
            ...Array.from({ length: profile.about.runs }, (_, run) => selection.hasRun(run)),
        );
        const part =
            total.weight < whole ? `, ${percent(share(total.weight, whole))} of all. Shares are of this part.` : "";
        const text = `${amountOf(selection, total.weight)}${selection.event.isTime ? "" : " events"} in ${counted(total.samples, "sample")}${part}`;
        return el(
            "span",
            { class: "total", role: "status", "data-weight": total.weight, "data-samples": total.samples },
            text,
        );
    };
    /** @param {Page} page */
    const update = (page) => {
        const { profile, state, selection, go } = page;
        /** @type {(label: string, value: string, remove: Parameters<typeof go>[0]) => HTMLElement} */
        const chip = (label, value, remove) =>
            button(
                { class: "chip", title: `Remove this filter: ${label} ${value}` },
                () => go(remove),
                el("b", {}, label),
                el("span", {}, value),
            );
        const labels = /** @type {const} */ ({
            time: "Time",
            pid: "Process",
            tid: "Thread",
            comm: "Named",
            root: "Root",
        });
        const chips = [
            ...Object.entries(labels).flatMap(([key, label]) => {
                const value = state[/** @type {keyof labels} */ (key)];
                return value ? [chip(label, value, { [key]: "" })] : [];
            }),
            ...FILTER_KINDS.flatMap(([key, label]) =>
                key === "root"
                    ? []
                    : state[key].map((value) =>
                          chip(label, patternLabel(value), { [key]: state[key].filter((other) => other !== value) }),
                      ),
            ),
        ];
        const flags = flagsOf(state);
        const command = `pmcprof ${profile.about.comparison ? "diff" : "report"} ${flags.join(" ")}`;
        const idle = !selection.choice.withIdle && profile.about.idleThreads;
        fill(
            element,
            summary(selection),
            idle && el("span", { class: "remark" }, idle),
            chips,
            flags.length > 1 && button({ class: "link" }, () => go(withoutFilters()), "Clear all"),
            problems(page),
            flags.length > 0 && el("code", { title: `The same on the command line: ${command}` }, command),
        );
    };
    return { element, update };
}
