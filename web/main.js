// Unpacks the profile, and draws every view again whenever the state changes.

import { cached } from "./analysis/cached.js";
import { changesOf } from "./analysis/changes.js";
import { searcher } from "./analysis/patterns.js";
import { isCode, Profile } from "./analysis/profile.js";
import { selector } from "./analysis/selection.js";
import { unpack } from "./data.js";
import { fragmentOf, parseState } from "./state.js";
import { el, fill, keepingFocus } from "./views/dom.js";
import { filterBar } from "./views/filter_bar.js";
import { headerView } from "./views/header.js";
import { mainPane } from "./views/main_pane.js";
import { sidePane } from "./views/side_pane.js";
import { Timeline } from "./views/timeline.js";
import { toolbarView } from "./views/toolbar.js";

/** @import { Go, Page } from "./views/parts.js" */

/** @param {Profile} profile */
function show(profile) {
    let state = parseState(location.hash);
    /** @type {Go} */
    const go = (changes, history) => {
        const before = fragmentOf(state);
        state = { ...state, ...changes };
        if (fragmentOf(state) !== before) location[history ?? "assign"](fragmentOf(state));
        draw();
    };
    const [select, compare] = [selector(profile), cached(changesOf)];
    const search = cached((/** @type {string} */ text, /** @type {number} */ _count) => {
        const fits = searcher(text, profile.files);
        return text ? profile.functions.map((func) => isCode(func) && fits(func)) : null;
    });
    const toolbar = toolbarView(profile, go);
    const [top, panes] = [
        [headerView(), toolbar, ...(profile.about.hasTimes ? [new Timeline(profile, go)] : []), filterBar()],
        [sidePane(), mainPane()],
    ];
    const draw = () => {
        const selection = select(state);
        const cost = (state.cost || profile.about.sort) === "total" ? "total" : "self";
        const fn = profile.find(state.function);
        const matches = search(state.search.trim(), profile.functions.length);
        /** @type {Page} */
        const page = { profile, state, selection, fn, matches, cost, changes: compare(selection, cost), go };
        keepingFocus(() => [...top, ...panes].forEach((view) => view.update(page)));
    };

    addEventListener("hashchange", () => {
        if (fragmentOf(parseState(location.hash)) === fragmentOf(state)) return;
        state = parseState(location.hash);
        draw();
    });
    addEventListener("keydown", (event) => {
        const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
        if (event.key === "/" && !isTyping) toolbar.search.select();
        else if (event.key === "Enter" && event.target === toolbar.search)
            panes[0].element.querySelector("button")?.focus();
        else if (event.key === "Escape" && (!isTyping || event.target === toolbar.search))
            go(state.function ? { function: "" } : state.search ? { search: "" } : { zoom: "" });
        else return;
        event.preventDefault();
    });
    document.title = `${profile.about.command.slice(0, 80)} – pmcprof`;
    fill(
        document.body,
        top.map((view) => view.element),
        el(
            "main",
            {},
            panes.map((view) => view.element),
        ),
    );
    draw();
}

/** @param {unknown} error */
function showFailure(error) {
    const advice =
        "Its file may be damaged, or this browser too old. Write it again with pmcprof view, and open it in a current browser.";
    fill(
        document.body,
        el(
            "div",
            { class: "empty" },
            el("h2", {}, "This profile can't be shown"),
            el("p", {}, advice),
            el("code", {}, String(error)),
        ),
    );
}

unpack(document.getElementById("data")?.textContent ?? "")
    .then((data) => show(new Profile(data)))
    .catch(showFailure);
