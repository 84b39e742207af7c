// What the profile is of, and how far to trust it.

import { button, el, fill } from "./dom.js";
import { counted, sentence } from "../text.js";

/** @import { Page, View } from "./parts.js" */

const FIRST_NOTES = 3;
const CUT_OFF =
    "This profile is cut off: its recording was killed or is still running, or its file is damaged. The figures are of the part that it holds.";

/** @returns {View} */
export function headerView() {
    const element = el("section", { class: "header", "aria-label": "The recording", tabindex: -1 });
    let showsAll = false;
    /** @param {Page} page */
    const draw = (page) => {
        const [{ about }, { event }] = [page.profile, page.selection];
        /** @type {(kind: string, texts: (string | null)[]) => { kind: string, text: string }[]} */
        const messages = (kind, texts) => texts.flatMap((text) => (text ? [{ kind, text }] : []));
        const notes = [
            ...messages("warning", [about.isComplete ? null : CUT_OFF, about.thinning]),
            ...messages("hint", event.hints),
            ...messages("note", event.notes),
        ];
        const hidden = showsAll || notes.length <= FIRST_NOTES + 1 ? 0 : notes.length - FIRST_NOTES;
        const showAll = () => {
            showsAll = true;
            draw(page);
            element.focus();
        };
        const runs = about.comparison?.names.map(
            (name, side) => `${name} (${counted(about.comparison?.runs[side].length ?? 0, "run")})`,
        );
        const figures = runs ? [`From ${runs.join(" to ")}. Figures in notes are of both together.`] : event.figures;
        fill(
            element,
            el(
                "div",
                { class: "title" },
                el("span", { class: "brand" }, "pmcprof"),
                el("h1", { title: about.command }, about.command || "Profile"),
            ),
            el(
                "p",
                { class: "figures" },
                figures.map((line) => el("span", {}, line)),
            ),
            notes.length > 0 &&
                el(
                    "ul",
                    { class: "notes" },
                    notes
                        .slice(0, notes.length - hidden)
                        .map(({ kind, text }) => el("li", { class: kind }, el("b", {}, kind), " ", sentence(text))),
                    hidden > 0 && el("li", {}, button({ class: "link" }, showAll, counted(hidden, "more note"))),
                ),
        );
    };
    /** @type {unknown} */
    let shownEvent;
    return {
        element,
        update(page) {
            if (shownEvent !== page.selection.event) draw(page);
            shownEvent = page.selection.event;
        },
    };
}
