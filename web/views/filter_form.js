// Adding a filter, and saying what is wrong with one.

import { el } from "./dom.js";
import { compiled, matcher, patternLabel } from "../analysis/patterns.js";

/** @import { Profile } from "../analysis/profile.js" */
/** @import { PatternKey } from "../state.js" */
/** @import { Page, View } from "./parts.js" */

const MOST_CHOICES = 4;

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

/**
 * @param {Profile} profile
 * @param {string} text
 */
export function whyNoFunction(profile, text) {
    const choices = profile.named(text).map((fn) => `“${profile.keyOf(fn)}”`);
    if (choices.length > 0) return `“${text}” may mean ${choices.slice(0, MOST_CHOICES).join(" or ")}.`;
    return `There is no function “${text}”; search finds one by a part of its name, in any case.`;
}

/**
 * @param {Profile} profile
 * @param {string} pattern
 */
export function whyNoMatch(profile, pattern) {
    if (!compiled(pattern)) return `“${pattern}” is not a regular expression; put \\ before any of ()[]*+? in a name.`;
    const inOtherCase = profile.functions.find(matcher([`(?i)${pattern}`]));
    const hint = inOtherCase ? `; letter case matters, and there is ${inOtherCase.name}` : "";
    return `“${patternLabel(pattern)}” matches no function${hint}.`;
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
    /** Gives what is wrong with the input, if anything. */
    const add = () => {
        const [key] = FILTER_KINDS[kind.selectedIndex];
        const text = input.value.trim();
        if (key === "root" && page.profile.find(text) < 0) return whyNoFunction(page.profile, text);
        if (key !== "root" && !page.profile.functions.some(matcher([text]))) return whyNoMatch(page.profile, text);
        [element.open, input.value] = [false, ""];
        summary.focus();
        addFilter(page, key, key === "root" ? page.profile.keyOf(page.profile.find(text)) : text);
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
