// The views of the whole selection, of which one is shown.

import { changesView } from "./changes.js";
import { button, el, fill } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { functionsView } from "./functions.js";
import { tabBar } from "./tabs.js";
import { waitsView } from "./waits.js";
import { entryOf } from "../analysis/cached.js";
import { withoutFilters } from "../state.js";

/** @import { Page, View } from "./parts.js" */

/** @type {{ key: string, title: string, make: (page: Page) => View, fits?: (page: Page) => boolean }[]} */
const VIEWS = [
    { key: "top-down", title: "Flame graph", make: (page) => new FlameGraph(page, false) },
    { key: "bottom-up", title: "Bottom-up", make: (page) => new FlameGraph(page, true) },
    { key: "functions", title: "Functions", make: functionsView },
    { key: "waits", title: "Waits", make: waitsView, fits: (page) => page.selection.event.isWall },
    { key: "changes", title: "Changes", make: changesView, fits: (page) => page.changes !== null },
];

/** @param {Page} page */
function nothing({ profile, selection, go }) {
    const hasSamples = profile.samples.event.includes(selection.eventId);
    return el(
        "div",
        { class: "empty" },
        el("h2", {}, hasSamples ? "No sample is left" : `This profile has no samples of ${selection.event.name}`),
        el("p", {}, hasSamples ? "None is in the chosen time, threads and functions." : "The notes above say why."),
        hasSamples && button({}, () => go(withoutFilters()), "Clear all filters"),
    );
}

/** @returns {View} */
export function mainPane() {
    const [tabs, body] = [el("div"), el("div", { class: "view", role: "tabpanel" })];
    const element = el("section", { class: "main", "aria-label": "Views", tabindex: -1 }, tabs, body);
    /** @type {Map<string, View>} */
    const made = new Map();
    /** @param {Page} page */
    const update = (page) => {
        const views = VIEWS.filter(({ fits }) => !fits || fits(page));
        const { key, title, make } = views.find(({ key }) => key === page.state.view) ?? views[0];
        fill(
            tabs,
            tabBar(
                "Views",
                views.map(({ key, title }) => [key, title]),
                key,
                (view) => page.go({ view, zoom: "", sort: "" }),
            ),
        );
        body.setAttribute("aria-label", title);
        // Calls are counted even in a run that is too short for a sample.
        const hasRows = key === "changes" || (key === "functions" && page.profile.calls.counts.length > 0);
        if (page.selection.samples.length === 0 && !hasRows) return fill(body, nothing(page));
        const view = entryOf(made, key, () => make(page));
        if (view.element.parentNode !== body) fill(body, view.element);
        view.update(page);
    };
    return { element, update };
}
