// What the side pane shows until a function is selected: the answer, as far as the profile has one.

import { changeText, relativeText, verdictTag } from "./changes.js";
import { el, withArrowKeys } from "./dom.js";
import { amountAndShare, amountOf, functionButton, remark, shareBar } from "./parts.js";
import { waitEntry, waitsIn } from "./waits.js";
import { jointCost } from "../analysis/annotation.js";
import { cached } from "../analysis/cached.js";
import { heaviestKeys } from "../analysis/costs.js";
import { ownFunctions } from "../analysis/own_costs.js";
import { verdictOf } from "../analysis/statistics.js";
import { counted, share } from "../text.js";

/** @import { Changes } from "../analysis/changes.js" */
/** @import { Change } from "../data.js" */
/** @import { Child } from "./dom.js" */
/** @import { Page } from "./parts.js" */

const MOST_ROWS = 10;
const MOST_WAITS = 3;
const MOST_MATCHES = 50;
/** Of the time spent running: what is worth a row, and what the user's code needs in order to come first. */
const LEAST_SHARE = 0.002;
const LEAST_OWN_SHARE = 0.25;

const ownFunctionsIn = cached(ownFunctions);

/**
 * @param {string} title
 * @param {string} explanation
 * @param {HTMLElement[]} entries
 */
function ranking(title, explanation, entries) {
    return [
        el("h2", {}, title),
        remark(explanation),
        withArrowKeys(el("ol", { class: "ranking", "aria-label": title }, entries)),
    ];
}

/**
 * @param {Page} page
 * @param {number} fn
 * @param {number} weight
 * @param {Child[]} detail
 */
function entry(page, fn, weight, ...detail) {
    const text = el(
        "div",
        {},
        el("div", { class: "headline" }, functionButton(page, fn)),
        el("div", { class: "detail" }, amountOf(page.selection, weight), detail),
    );
    return el("li", { "data-weight": weight }, shareBar(share(weight, page.selection.total.weight)), text);
}

/** @param {Page} page */
function hottestAnywhere(page) {
    const { self } = page.selection.costs();
    const offCpu = page.selection.event.isWall ? page.selection.offCpuCosts() : [];
    const running = self.map((weight, fn) => offCpu.reduce((rest, costs) => rest - costs.self[fn], weight));
    const busy = heaviestKeys(running);
    const entries = busy
        .slice(0, MOST_ROWS)
        .map((fn) => entry(page, fn, running[fn], ` in ${page.profile.functions[fn].module}`));
    return {
        weight: running.reduce((sum, weight) => sum + weight, 0),
        list: busy.length > 0 ? ranking("Hottest functions in all code", "By their self cost.", entries) : [],
    };
}

/** @param {Page} page */
function hottest(page) {
    const { profile, selection } = page;
    const [all, anywhere] = [ownFunctionsIn(selection, MOST_ROWS), hottestAnywhere(page)];
    const own = all.functions.filter(({ weight }) => weight >= LEAST_SHARE * anywhere.weight);
    const entries = own.map(({ fn, weight, frame, through: library }) => {
        const [place, through] = [profile.place(profile.frames[frame]), profile.functions[library]];
        return entry(
            page,
            fn,
            weight,
            place && ", most at ",
            place && el("code", {}, place),
            through && " in ",
            through && el("code", { title: through.fullName }, through.plainName),
        );
    });
    const explanation = `Each with the libraries that it calls${selection.event.isWall ? ", while running" : ""}.`;
    const list = own.length > 0 ? ranking("Your hottest functions", explanation, entries) : [];
    // In an installed program, little or nothing is reached from the user's code.
    const isTelling = all.weight >= LEAST_OWN_SHARE * anywhere.weight;
    return isTelling ? [...list, ...anywhere.list] : [...anywhere.list, ...list];
}

/** @param {Page} page */
function longestWaits(page) {
    const waits = waitsIn(page.selection)
        .slice(0, MOST_WAITS)
        .filter(({ weight }) => weight >= 0.01 * page.selection.total.weight);
    return waits.length > 0
        ? ranking(
              "Longest waits",
              "",
              waits.map((wait) => waitEntry(page, wait, true)),
          )
        : [];
}

/**
 * @param {Page} page
 * @param {boolean[]} matches
 */
function found(page, matches) {
    const [{ selection, profile }, { total }] = [page, page.selection.costs()];
    const all = heaviestKeys(total).filter((fn) => matches[fn]);
    const explanation = `In their stacks: ${amountAndShare(selection, jointCost(selection, (fn) => matches[fn]).total)}. Each with what it calls.`;
    const entries = all
        .slice(0, MOST_MATCHES)
        .map((fn) => entry(page, fn, total[fn], ` in ${profile.functions[fn].module}`));
    return ranking(
        `${counted(all.length, "function")} found`,
        all.length > 0 ? explanation : "Search looks in names, modules and file names.",
        entries,
    );
}

/**
 * @param {Page} page
 * @param {Changes} changes
 */
function changed(page, { total, elapsed, functions }) {
    /** @type {(name: Child, change: Change) => HTMLElement} */
    const row = (name, change) => {
        const detail = el("div", { class: "detail" }, changeText(page.selection.event, change));
        const figures = { "data-old": change.old, "data-new": change.new, "data-margin": change.margin };
        return el(
            "li",
            figures,
            el("span", { class: "relative" }, relativeText(change)),
            el("div", {}, el("div", { class: "headline" }, verdictTag(change), name), detail),
        );
    };
    const real = functions.filter((change) => verdictOf(change) !== "noise");
    const worse = real.filter((change) => verdictOf(change) === "worse").length;
    const conclusion =
        real.length > 0
            ? `By ${page.cost} cost, ${counted(worse, "function")} got worse and ${real.length - worse} better.`
            : "No function has surely changed.";
    return [
        ...ranking("Per run", "", [row("Total", total), ...(elapsed ? [row("Elapsed time", elapsed)] : [])]),
        ...ranking(
            "Real changes",
            conclusion,
            real.slice(0, MOST_ROWS).map((change) => row(functionButton(page, change.fn), change)),
        ),
    ];
}

/** @param {Page} page */
export function overview(page) {
    if (page.matches) return found(page, page.matches);
    if (page.selection.samples.length === 0 && !page.changes)
        return ranking("Hottest functions", "There are no samples.", []);
    return page.changes ? changed(page, page.changes) : [...longestWaits(page), ...hottest(page)];
}
