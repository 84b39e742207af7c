// The side pane: the selected function, or else the overview.

import { callersPane } from "./callers.js";
import { changeText, verdictTag } from "./changes.js";
import { button, el, fill, reveal } from "./dom.js";
import { addFilter, FILTER_KINDS } from "./filter_form.js";
import { instructionsPane } from "./instructions.js";
import { overview } from "./overview.js";
import { amountAndShare, remark } from "./parts.js";
import { isOutdated, sourcePane } from "./source.js";
import { tabBar } from "./tabs.js";
import { cached } from "../analysis/cached.js";
import { margin } from "../analysis/costs.js";
import { exactPattern } from "../analysis/patterns.js";
import { share } from "../text.js";

/** @import { Child } from "./dom.js" */
/** @import { Page, View } from "./parts.js" */

/** @type {[string, string, (page: Page) => Child[]][]} */
const PANES = [
    ["source", "Source", sourcePane],
    ["callers", "Callers and callees", callersPane],
    ["instructions", "Instructions", instructionsPane],
];

/**
 * @param {Page} page
 * @param {() => Page} latest
 */
function card(page, latest) {
    const { profile, selection, fn, go, changes } = page;
    const [func, { self, total }, change] = [profile.functions[fn], selection.costs(), changes?.byFunction.get(fn)];
    const error = (100 * margin(share(self[fn] ?? 0, selection.total.weight), selection.total)).toFixed(1);
    const filters = FILTER_KINDS.map(([key, label, title]) =>
        button(
            { title },
            () => addFilter(latest(), key, key === "root" ? profile.keyOf(fn) : exactPattern(func)),
            label,
        ),
    );
    const close = button(
        { class: "close", title: "Back to the overview (Esc)", "aria-label": "Back to the overview" },
        () => go({ function: "" }),
        "×",
    );
    return [
        el("div", { class: "name" }, el("h2", { title: func.fullName }, func.name), close),
        el(
            "p",
            { class: "remark" },
            [func.module, !isOutdated(page, func.file) && profile.place(func)].filter(Boolean).join(", "),
        ),
        el(
            "div",
            { class: "bar" },
            el("span", {}, el("b", {}, "Self "), `${amountAndShare(selection, self[fn] ?? 0)} ±${error}`),
            el("span", {}, el("b", {}, "Total "), amountAndShare(selection, total[fn] ?? 0)),
            el("span", { class: "actions" }, filters),
        ),
        change && el("p", {}, verdictTag(change), ` ${page.cost} ${changeText(selection.event, change)}`),
    ];
}

/** @returns {View} */
export function sidePane() {
    const [head, body] = [
        el("div", { class: "card" }),
        el("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Details" }),
    ];
    const element = el("section", { class: "side", "aria-label": "Function", tabindex: -1 }, head, body);
    /** @type {Page} */
    let page;
    const draw = cached(
        (/** @type {number} */ fn, /** @type {string} */ wanted, /** @type {unknown[]} */ ..._causes) => {
            head.hidden = fn < 0;
            if (fn < 0) {
                fill(head);
                fill(body, overview(page));
                body.scrollTop = 0;
                return;
            }
            const { kind, line } = page.profile.functions[fn];
            // For a library's function, the question is who calls it.
            const [key, , pane] = PANES.find(([key]) => key === wanted) ?? PANES[kind === "own" && line > 0 ? 0 : 1];
            const isSampled = page.selection.costs().total[fn] > 0;
            fill(
                head,
                card(page, () => page),
                tabBar(
                    "About the function",
                    PANES.map(([key, title]) => [key, title]),
                    key,
                    (pane) => page.go({ pane }),
                ),
            );
            fill(
                body,
                !isSampled && remark("It is in none of the chosen samples, or is hidden."),
                isSampled || key === "callers" ? pane(page) : [],
            );
            const rows = /** @type {HTMLElement[]} */ ([...body.querySelectorAll(".sampled")]);
            const hottest = rows.sort((a, b) => Number(b.dataset.total) - Number(a.dataset.total))[0];
            hottest?.classList.add("hottest");
            body.scrollTo(0, 0);
            reveal(hottest);
        },
    );
    /** @param {Page} now */
    const update = (now) => {
        const hasChosen = page && now.fn >= 0 && now.fn !== page.fn;
        const dropped =
            now.fn < 0 && page?.fn >= 0 && element.contains(document.activeElement) && now.profile.keyOf(page.fn);
        page = now;
        draw(page.fn, page.state.pane, page.selection, page.matches, page.changes);
        [...body.querySelectorAll("button")].find((entry) => entry.dataset.key === dropped)?.focus();
        // On a phone the panes are above each other. A tap in the flame graph shows its figures in place.
        if (hasChosen && document.activeElement?.tagName !== "CANVAS") element.scrollIntoView({ block: "nearest" });
    };
    return { element, update };
}
