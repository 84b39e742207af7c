// A track for each thread. Dragging over a range of time narrows all other views.

import { redrawOnChange } from "./canvas.js";
import { button, el, fill, withArrowKeys } from "./dom.js";
import { legend } from "./parts.js";
import { roundStep, TrackPainter } from "./track_painter.js";
import { cached } from "../analysis/cached.js";
import { LAYERS, tracksOf } from "../analysis/tracks.js";
import { parseRange, rangeText } from "../state.js";
import { counted } from "../text.js";

/** @import { Profile } from "../analysis/profile.js" */
/** @import { Track } from "../analysis/tracks.js" */
/** @import { Go, Page, View } from "./parts.js" */

const FIRST_TRACKS = 16;
const SHORTEST_DRAG_PIXELS = 4;

/** @implements {View} */
export class Timeline {
    axis = el("div", { class: "axis", "aria-hidden": "true" });
    sum = el("canvas", { role: "img", "aria-label": "The load of all chosen threads over time" });
    band = el("div", { class: "band" });
    list = el("div");
    key = el("span");
    actions = el("span", { class: "actions" });
    input = el("input", { "aria-label": "Range of time", placeholder: "Drag, or type 1s..2.5s", spellcheck: "false" });
    painter = new TrackPainter();
    shown = FIRST_TRACKS;
    /** @type {{ track: Track, canvas: HTMLCanvasElement, label: HTMLButtonElement }[]} */
    rows = [];
    /** @type {Page | null} */
    page = null;

    /**
     * @param {Profile} profile
     * @param {Go} go
     */
    constructor(profile, go) {
        this.profile = profile;
        this.go = go;
        this.tracks = tracksOf(profile);
        this.sumLabel = el("span", { class: "label" });
        const top = el(
            "div",
            { class: "top" },
            el("div", { class: "track" }, el("span"), this.axis),
            el("div", { class: "track sum" }, this.sumLabel, this.sum),
        );
        const plot = el("div", { class: "plot" }, top, this.list, el("div", { class: "overlay" }, this.band));
        const bar = el("div", { class: "bar" }, el("h2", {}, "Timeline"), this.input, this.actions, this.key);
        this.element = el(
            "section",
            { class: "timeline", "aria-label": "Timeline", tabindex: -1 },
            bar,
            el("div", { class: "scrolls" }, plot),
        );
        plot.addEventListener("pointerdown", (event) => this.drag(plot, event));
        this.input.addEventListener("change", () => go({ time: this.input.value.trim() }));
        redrawOnChange(this.axis, () => this.paint());
    }

    /** @returns {[number, number]} */
    span() {
        const [whole, [start, end]] = [this.profile.span, parseRange(this.page?.state.span ?? "") ?? this.profile.span];
        return start < whole[1] && end > whole[0] ? [Math.max(start, whole[0]), Math.min(end, whole[1])] : whole;
    }

    /**
     * @param {HTMLElement} plot
     * @param {PointerEvent} down
     */
    drag(plot, down) {
        const [{ left, width }, [start, end]] = [this.axis.getBoundingClientRect(), this.span()];
        if (down.button !== 0 || down.clientX < left - SHORTEST_DRAG_PIXELS) return;
        const step = roundStep((end - start) / width / 2);
        /** @type {(x: number) => number} */
        const timeAt = (x) => {
            if (x >= left + width) return Math.ceil(end / step) * step;
            return Math.round((start + (Math.max(0, x - left) / width) * (end - start)) / step) * step;
        };
        /** @type {(event: PointerEvent) => [number, number] | null} */
        const rangeTo = ({ clientX }) => {
            const [from, to] = [down.clientX, clientX].map(timeAt).sort((a, b) => a - b);
            return Math.abs(clientX - down.clientX) < SHORTEST_DRAG_PIXELS || from === to ? null : [from, to];
        };
        const dragging = new AbortController();
        const on = (
            /** @type {"pointermove" | "pointerup" | "lostpointercapture"} */ type,
            /** @type {(event: PointerEvent) => void} */ action,
        ) => plot.addEventListener(type, action, { signal: dragging.signal });
        plot.setPointerCapture(down.pointerId);
        on("pointermove", (event) => this.showRange(rangeTo(event)));
        on("pointerup", (event) => {
            const range = rangeTo(event);
            this.go({ time: range ? rangeText(range) : "" });
        });
        on("lostpointercapture", () => {
            dragging.abort();
            this.showRange(this.page?.selection.choice.time ?? null);
        });
    }

    /** @param {[number, number] | null} range */
    showRange(range) {
        const [start, end] = this.span();
        this.band.hidden = !range;
        this.input.value = range ? rangeText(range) : (this.page?.state.time ?? "");
        const [from, to] = (range ?? [0, 0]).map(
            (time) => 100 * Math.max(0, Math.min(1, (time - start) / (end - start))),
        );
        Object.assign(this.band.style, { left: `${from}%`, width: `${to - from}%` });
    }

    listTracks = cached((/** @type {number} */ shown, /** @type {string} */ _side) => {
        const all = this.tracks.filter(({ thread }) => this.page?.selection.hasRun(thread.run));
        // Ids mean nothing across two profiles.
        const key = this.profile.about.comparison ? "comm" : "tid";
        const hasRuns = this.profile.about.runs > 1;
        this.rows = (all.length > 1 ? all.slice(0, shown) : []).map((track) => {
            const { name, tid, process, pid, run } = track.thread;
            const value = key === "tid" ? String(tid) : name;
            const choose = () =>
                this.go({ pid: "", tid: "", comm: "", [key]: this.page?.state[key] === value ? "" : value });
            const title = `Thread ${name} (${tid}) of ${process} (${pid})${hasRuns ? `, run ${run + 1}` : ""}`;
            return {
                track,
                canvas: el("canvas", { "aria-hidden": "true" }),
                label: button({ class: "label", title }, choose, name, el("small", {}, ` ${tid}`)),
            };
        });
        const showMore = () => {
            this.shown *= 4;
            if (this.page) this.update(this.page);
            this.rows[shown].label.focus();
        };
        const more =
            all.length > shown &&
            el(
                "div",
                { class: "track" },
                button({ class: "label link" }, showMore, `${counted(all.length - shown, "more thread")}`),
            );
        fill(
            this.list,
            withArrowKeys(
                el(
                    "div",
                    {},
                    this.rows.map(({ label, canvas }) => el("div", { class: "track" }, label, canvas)),
                    more,
                ),
            ),
        );
        this.sumLabel.textContent = all.length === 1 ? all[0].thread.name : counted(all.length, "thread");
    });

    /** @param {Page} page */
    update(page) {
        const { state, go, profile, fn } = (this.page = page);
        this.listTracks(this.shown, state.side);
        for (const { track, label } of this.rows) {
            const isKept = track.entries.some((entry) => page.selection.choice.threads[entry]);
            label.setAttribute("aria-pressed", String(isKept && Boolean(state.tid || state.pid || state.comm)));
            label.parentElement?.classList.toggle("left-out", !isKept);
        }
        const isTall = this.element.classList.contains("tall");
        const resize = () => {
            this.element.classList.toggle("tall");
            this.update(page);
            this.element.focus();
        };
        fill(
            this.actions,
            page.selection.choice.time &&
                state.span !== state.time &&
                button({}, () => go({ span: state.time }), "Zoom in"),
            state.span && button({}, () => go({ span: "" }), "Whole run"),
            this.rows.length > 3 && button({}, resize, isTall ? "Fewer rows" : "More rows"),
        );
        /** @type {[string, string][]} */
        const keys = LAYERS.filter(() => profile.hasWaits).map((layer) => [`track-${layer}`, layer]);
        if (fn >= 0) keys.unshift(["track-selected", `in ${profile.functions[fn].plainName}`]);
        fill(this.key, legend(keys));
        this.showRange(page.selection.choice.time);
        // The tracks go over all samples, so the other views are shown first.
        requestAnimationFrame(() => setTimeout(() => this.paint()));
    }

    paint() {
        const { axis, page, rows, sum } = this;
        if (page && axis.clientWidth > 0) this.painter.paint(page, { axis, sum, rows, span: this.span() });
    }
}
