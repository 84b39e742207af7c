// The filters that are in force, each of which can be taken back.

import { button, el, fill } from "./dom.js";
import { FILTER_KINDS, whyNoFunction, whyNoMatch } from "./filter_form.js";
import { amountOf } from "./parts.js";
import { matcher, patternLabel } from "../analysis/patterns.js";
import { tallyOf } from "../analysis/selection.js";
import { entryOf } from "../analysis/cached.js";
import { pickedSamples, samplesOf } from "../analysis/picking.js";
import { flagsOf, parseRange, withoutFilters } from "../state.js";
import { counted, percent, quoted, share } from "../text.js";

/** @import { Page, View } from "./parts.js" */

/**
 * What is wrong with the choices, as when a link was made for another profile.
 * @param {Page} page
 */
function problems({ profile, state, selection }) {
    const patterns = [...state.focus, ...state.ignore, ...state.hide];
    return [
        ...patterns.map((pattern) => !profile.functions.some(matcher([pattern])) && whyNoMatch(profile, pattern)),
        ...[state.root, state.function].map((text) => text && profile.find(text) < 0 && whyNoFunction(profile, text)),
        state.time &&
            !parseRange(state.time) &&
            `“${state.time}” is not a range of time such as 1s..2.5s, so all of the recording is shown.`,
        state.event &&
            state.event.toLowerCase() !== selection.event.name.toLowerCase() &&
            `There is no event “${state.event}”.`,
    ].flatMap((text) => (text ? [el("span", { class: "problem", role: "alert" }, text)] : []));
}

/**
 * A pattern goes by names, so the one for a static function takes its namesakes too.
 * @param {Page["profile"]} profile
 * @param {string} pattern
 */
function matchesLabel(profile, pattern) {
    const { length } = profile.functions.filter(matcher([pattern]));
    return `${length > 1 ? `${length} functions: ` : ""}${patternLabel(pattern)}`;
}

/**
 * The command line that gives the same figures, if there is one.
 * @param {Page} page
 */
function commandOf({ profile, state, selection, cost }) {
    const { files, comparison, idleThreads } = profile.about;
    if (!files || (comparison && files.length > 1)) return null;
    const event = selection.eventId === 0 ? "" : selection.event.name;
    const flags = flagsOf({ ...state, event, idle: idleThreads && selection.choice.withIdle ? "1" : "" });
    if (comparison)
        return [
            "pmcprof diff",
            ...flags,
            ...(cost === "total" ? ["--sort total"] : []),
            ...comparison.names.map(quoted),
        ].join(" ");
    return ["pmcprof report", ...flags, ...(files.join() === "pmcprof.out" ? [] : files.map(quoted))].join(" ");
}

/** @returns {View} */
export function filterBar() {
    const element = el("section", { class: "filters", "aria-label": "The selection", tabindex: -1 });
    /** @type {Map<string, number>} */
    const wholes = new Map();
    /** @param {Page} page */
    const summary = ({ profile, selection, state }) => {
        const { eventId, hasRun, total } = selection;
        const { withIdle } = selection.choice;
        const whole = entryOf(wholes, `${eventId} ${state.side} ${withIdle}`, () => {
            const threads = new Uint8Array(profile.threads.length).fill(1);
            const all = pickedSamples(profile, { time: null, threads, stacks: null, withIdle });
            return tallyOf(profile, samplesOf(profile, all, eventId, hasRun), 1).weight;
        });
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
                          chip(label, matchesLabel(profile, value), {
                              [key]: state[key].filter((other) => other !== value),
                          }),
                      ),
            ),
        ];
        const flags = flagsOf(state);
        const command = flags.length > 0 && commandOf(page);
        const idle = !selection.choice.withIdle && profile.about.idleThreads;
        fill(
            element,
            summary(page),
            idle && el("span", { class: "remark" }, idle),
            chips,
            flags.length > 1 && button({ class: "link" }, () => go(withoutFilters()), "Clear all"),
            problems(page),
            command && el("code", { title: `The same on the command line: ${command}` }, command),
        );
    };
    return { element, update };
}
