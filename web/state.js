// Everything that the reader has chosen. It lives in the address bar's fragment, so Back and a pasted link work.

import { quoted } from "./text.js";

/** The keys that are also flags of `pmcprof report` have the same names and values. A switch is on if it is "1". */
const FILTERS = /** @type {const} */ (["pid", "tid", "comm", "time", "root"]);
const PATTERNS = /** @type {const} */ (["focus", "ignore", "hide"]);
const SWITCHES = /** @type {const} */ (["own", "collapse-recursion", "no-inline", "idle"]);
const MEASURES = /** @type {const} */ (["event", "side"]);
/** These change how the chosen samples are shown, and not which they are. */
const LOOKS = /** @type {const} */ (["view", "function", "pane", "zoom", "search", "sort", "span", "cost"]);

/** @typedef {(typeof PATTERNS)[number]} PatternKey */
/** @typedef {(typeof SWITCHES)[number]} SwitchKey */
/** @typedef {(typeof FILTERS | typeof MEASURES | typeof LOOKS)[number] | SwitchKey} TextKey */
/** @typedef {Record<TextKey, string> & Record<PatternKey, string[]>} State */

/**
 * @param {string} fragment
 * @returns {State}
 */
export function parseState(fragment) {
    const values = new URLSearchParams(fragment.replace(/^#/, ""));
    const texts = [...FILTERS, ...MEASURES, ...LOOKS].map((key) => [key, values.get(key) ?? ""]);
    const switches = SWITCHES.map((key) => [key, [null, "0", "false"].includes(values.get(key)) ? "" : "1"]);
    const lists = PATTERNS.map((key) => [key, values.getAll(key).filter(Boolean)]);
    return Object.fromEntries([...texts, ...switches, ...lists]);
}

/** @param {State} state */
export function fragmentOf(state) {
    const pairs = Object.entries(state).flatMap(([key, value]) => [value].flat().map((one) => [key, one]));
    return `#${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`;
}

/**
 * @param {State} state
 * @returns {State}
 */
export function withoutLooks(state) {
    return { ...state, ...Object.fromEntries(LOOKS.map((key) => [key, ""])) };
}

/** @returns {Partial<State>} */
export function withoutFilters() {
    return Object.fromEntries([
        ...[...FILTERS, ...SWITCHES].map((key) => [key, ""]),
        ...PATTERNS.map((key) => [key, []]),
    ]);
}

/**
 * The flags that give the same figures on the command line.
 * @param {State} state
 */
export function flagsOf(state) {
    const withValues = /** @type {const} */ (["event", ...FILTERS, ...PATTERNS]).flatMap((key) =>
        [state[key]].flat().flatMap((value) => (value ? [`--${key} ${quoted(value)}`] : [])),
    );
    return [...withValues, ...SWITCHES.filter((key) => state[key]).map((key) => `--${key}`)];
}

/**
 * `1s..2.5s` or `300ms..` in microseconds, or null.
 * @param {string} text
 * @returns {[number, number] | null}
 */
export function parseRange(text) {
    const ends = text.split("..").map((end, index) => {
        const [, number, unit] = /^(\d*\.?\d*) ?(ms|s)?$/i.exec(end.trim()) ?? [];
        if (number === "") return index === 0 ? 0 : Infinity;
        return Math.round(Number(number) * (unit?.toLowerCase() === "ms" ? 1e3 : 1e6));
    });
    return ends.length === 2 && ends[0] < ends[1] ? [ends[0], ends[1]] : null;
}

/** @param {[number, number]} range */
export function rangeText(range) {
    return range.map((end) => (end === Infinity ? "" : `${Math.round(end) / 1e6}s`)).join("..");
}
