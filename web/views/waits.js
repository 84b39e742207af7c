// Each place in the user's code that waits: for what, for how long, and for a lock who held it.

import { el, fill, withArrowKeys } from "./dom.js";
import { amountOf, functionButton, remark, shareBar } from "./parts.js";
import { cached } from "../analysis/cached.js";
import { waitsOf } from "../analysis/waits.js";
import { counted, share } from "../text.js";

/** @import { Path, Wait } from "../analysis/waits.js" */
/** @import { Child } from "./dom.js" */
/** @import { Page, View } from "./parts.js" */

/** A smaller part of a wait gets no line. */
const LEAST_PART = 0.03;
const MOST_WAITS = 200;

export const waitsIn = cached(waitsOf);

/**
 * @param {Page} page
 * @param {number} frame
 */
function step(page, frame) {
    const place = page.profile.place(page.profile.frames[frame]);
    return [
        functionButton(page, page.profile.frames[frame].fn, "plainName"),
        place && el("span", { class: "place" }, place),
    ];
}

/**
 * @param {Page} page
 * @param {Wait} wait
 * @param {boolean} isBrief
 */
export function waitEntry(page, wait, isBrief) {
    const { selection, profile } = page;
    /** @type {(path: Path) => [Child[], number]} */
    const shown = ({ frames, weight }) => {
        const callers = frames
            .slice(1, isBrief ? 1 : 4)
            .flatMap((frame) => [" ‹ ", functionButton(page, profile.frames[frame].fn, "plainName")]);
        return [[...step(page, frames[0]), ...callers], weight];
    };
    /** @type {(verb: string, parts: [Child[], number][]) => HTMLElement[]} */
    const lines = (verb, parts) =>
        parts
            .filter(([, weight]) => weight >= LEAST_PART * wait.weight)
            .sort((a, b) => b[1] - a[1])
            .slice(0, isBrief ? 2 : 5)
            .map(([content, weight]) =>
                el(
                    "div",
                    { class: "detail", "data-verb": verb, "data-weight": weight },
                    `${Math.round((100 * weight) / wait.weight)}% ${verb} `,
                    content,
                ),
            );
    const unblamed =
        wait.kind === "lock" ? wait.holders.reduce((rest, holder) => rest - holder.weight, wait.weight) : 0;
    const attributes = {
        class: profile.frames[wait.frame].fn === page.fn && "selected",
        "data-kind": wait.kind,
        "data-weight": wait.weight,
        "data-threads": wait.threads,
    };
    return el(
        "li",
        attributes,
        shareBar(share(wait.weight, selection.total.weight)),
        el(
            "div",
            {},
            el("div", { class: "headline" }, el("span", { class: "tag" }, wait.kind), step(page, wait.frame)),
            el("div", { class: "detail" }, `${amountOf(selection, wait.weight)} in ${counted(wait.threads, "thread")}`),
            lines(
                "on",
                wait.objects.map(([object, weight]) => [[el("code", {}, object)], weight]),
            ),
            lines("held by", [...wait.holders.map(shown), [["an unknown holder"], unblamed]]),
            isBrief ? [] : lines("called from", wait.callers.map(shown)),
        ),
    );
}

/** @returns {View} */
export function waitsView() {
    const element = el("div", { class: "scrolls" });
    /** @param {Page} page */
    const update = (page) => {
        const { matches, profile } = page;
        const fits = (/** @type {Wait} */ wait) =>
            [wait.frame, ...[...wait.holders, ...wait.callers].flatMap((path) => path.frames)].some(
                (frame) => matches?.[profile.frames[frame].fn],
            );
        const waits = waitsIn(page.selection).filter((wait) => !matches || fits(wait));
        fill(
            element,
            withArrowKeys(
                el(
                    "ol",
                    { class: "ranking", "aria-label": "Waits" },
                    waits.slice(0, MOST_WAITS).map((wait) => waitEntry(page, wait, false)),
                ),
            ),
            waits.length === 0 && remark(matches ? "No wait matches." : "No thread waited."),
            waits.length > MOST_WAITS &&
                remark(`${counted(waits.length - MOST_WAITS, "shorter wait")} not shown; search to find one.`),
        );
    };
    return { element, update };
}
