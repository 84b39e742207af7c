// Search, and the choice of event, process, thread and shape.

import { el, fill } from "./dom.js";
import { filterForm } from "./filter_form.js";
import { entryOf } from "../analysis/cached.js";

/** @import { Profile } from "../analysis/profile.js" */
/** @import { State, SwitchKey } from "../state.js" */
/** @import { Go, Page, View } from "./parts.js" */

/** A longer list is no help, and the timeline has the rest. */
const MOST_OPTIONS = 2000;

/** @type {[SwitchKey, string, string][]} */
const SWITCHES = [
    ["own", "Own code", "Give what libraries cost to the function of yours that called them"],
    [
        "collapse-recursion",
        "Collapse recursion",
        "Show a run of one function, or of functions that call each other, as one frame",
    ],
    ["no-inline", "Merge inlined", "Charge inlined functions to the function that they were inlined into"],
    ["idle", "Idle threads", "Include the waits of pools of idle threads"],
];

/**
 * @param {string} label
 * @param {[string, string][]} options Values and labels.
 * @param {(value: string) => void} choose
 */
function dropDown(label, options, choose) {
    const element = el(
        "select",
        { "aria-label": label },
        options.map(([value, text]) => el("option", { value }, text)),
    );
    element.addEventListener("change", () => choose(element.value));
    element.hidden = options.length < 2;
    return element;
}

/**
 * Each process or thread by its id, after the names that several share. Ids mean nothing across two profiles.
 * @param {Profile} profile
 * @param {"pid" | "tid"} key
 * @param {Go} go
 */
function taskChoice(profile, key, go) {
    const names = new Map(profile.threads.map((thread) => [thread[key], key === "pid" ? thread.process : thread.name]));
    /** @type {Map<string, number[]>} */
    const byName = new Map();
    names.forEach((name, id) => entryOf(byName, name, () => []).push(id));
    const [label, plural] = key === "pid" ? ["Process", "processes"] : ["Thread", "threads"];
    const isCompared = profile.about.comparison !== null;
    const groups = [...byName].filter(([, ids]) => byName.size > 1 && (isCompared || ids.length > 1));
    /** @type {[string, string][]} */
    const options = groups.map(([name, ids]) => [`comm=${name}`, isCompared ? name : `${name} (all ${ids.length})`]);
    if (!isCompared && names.size > 1) names.forEach((name, id) => options.push([`${key}=${id}`, `${name} (${id})`]));
    const element = dropDown(label, [["", `All ${plural}`], ...options.slice(0, MOST_OPTIONS)], (value) => {
        const at = value.indexOf("=");
        go({ pid: "", tid: "", comm: "", ...(value && { [value.slice(0, at)]: value.slice(at + 1) }) });
    });
    const update = (/** @type {State} */ state) => {
        element.value =
            options.find(([value]) => value === `${key}=${state[key]}` || value === `comm=${state.comm}`)?.[0] ?? "";
    };
    return { element, update };
}

/**
 * @param {Profile} profile
 * @param {Go} go
 * @returns {View & { search: HTMLInputElement }}
 */
export function toolbarView(profile, go) {
    const { events, switches, idleThreads, comparison } = profile.about;
    const search = el("input", {
        type: "search",
        placeholder: "Search functions  ( / )",
        "aria-label": "Search functions",
        spellcheck: "false",
    });
    let searched = "";
    // Back returns to before the search, and not by one letter.
    search.addEventListener("input", () =>
        go({ search: search.value, function: "" }, searched ? "replace" : undefined),
    );
    const event = dropDown(
        "Event",
        events.map(({ name }) => [name, name]),
        (name) => go({ event: name }),
    );
    const sides = comparison?.names.map(
        (name, at) => /** @type {[string, string]} */ (at ? ["", `New: ${name}`] : ["old", `Old: ${name}`]),
    );
    const side = dropDown("Profile to show", sides ?? [], (side) => go({ side }));
    const tasks = /** @type {const} */ (["pid", "tid"]).map((key) => taskChoice(profile, key, go));
    const boxes = SWITCHES.filter(([key]) => key !== "idle" || idleThreads).map(([key, label, help]) => {
        const isFixed = switches.includes(key);
        const box = el("input", { type: "checkbox", disabled: isFixed });
        box.addEventListener("change", () => go({ [key]: box.checked ? "1" : "", zoom: "" }));
        return {
            key,
            box,
            element: el("label", { title: isFixed ? `The page was written with --${key}` : help }, box, label),
        };
    });
    const form = filterForm();
    const element = el("section", { class: "toolbar", "aria-label": "Choices" });
    fill(
        element,
        search,
        side,
        event,
        [...tasks, ...boxes, form].map((part) => part.element),
    );
    /** @param {Page} page */
    const update = (page) => {
        const { state } = page;
        if (search.value !== state.search) search.value = state.search;
        [searched, event.value, side.value] = [
            state.search,
            page.selection.event.name,
            state.side === "old" ? "old" : "",
        ];
        tasks.forEach((task) => task.update(state));
        boxes.forEach(({ key, box }) => (box.checked = Boolean(state[key]) || switches.includes(key)));
        form.update(page);
    };
    return { element, update, search };
}
