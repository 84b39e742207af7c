// A track for each thread. Dragging over a range of time narrows all other views.

import { clearedContext, redrawOnChange, theme } from "./canvas.js";
import { button, el, fill, withArrowKeys } from "./dom.js";
import { legend } from "./parts.js";
import { cached } from "../analysis/cached.js";
import { LAYERS, loadsOf, tracksOf } from "../analysis/tracks.js";
import { parseRange, rangeText } from "../state.js";
import { counted } from "../text.js";

/** @import { Profile } from "../analysis/profile.js" */
/** @import { Track } from "../analysis/tracks.js" */
/** @import { Go, Page, View } from "./parts.js" */

const FIRST_TRACKS = 24;
const SLICE_PIXELS = 3;
/** With fewer samples than this in a slice, a track would show only chance. */
const LEAST_SAMPLES = 3;
const SHORTEST_DRAG_PIXELS = 4;

/**
 * 1, 2 or 5 times a power of ten, and at least `least`.
 * @param {number} least
 */
function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
    return power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {{ width: number, height: number }} size
 * @param {Float64Array} loads
 * @param {number} full The weight of a slice that fills the height.
 * @param {(name: string) => string} colour
 */
function paintTrack(canvas, { width, height }, loads, full, colour) {
    const [context, slices] = [clearedContext(canvas, width, height), loads.length / LAYERS.length];
    const tops = new Float64Array(slices);
    LAYERS.forEach((layer, at) => {
        context.beginPath();
        for (let slice = 0; slice < slices; slice++) {
            const size = (height * loads[slice * LAYERS.length + at]) / full;
            const [left, right] = [slice, slice + 1].map((edge) => Math.round((edge * width) / slices));
            if (size > 0)
                context.rect(left, height - (tops[slice] += Math.max(1, size)), right - left, Math.max(1, size));
        }
        context.fillStyle = colour(`track-${layer}`);
        context.fill();
    });
}

/** @param {Float64Array} loads */
function heaviestSlice(loads) {
    let most = 0;
    for (let at = 0; at < loads.length; at += LAYERS.length)
        most = Math.max(most, loads[at] + loads[at + 1] + loads[at + 2] + loads[at + 3]);
    return most;
}

/** @implements {View} */
export class Timeline {
    axis = el("div", { class: "axis", "aria-hidden": "true" });
    sum = el("canvas", { role: "img", "aria-label": "The load of all chosen threads over time" });
    band = el("div", { class: "band" });
    list = el("div");
    key = el("span");
    actions = el("span", { class: "actions" });
    input = el("input", { "aria-label": "Range of time", placeholder: "Drag, or type 1s..2.5s", spellcheck: "false" });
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
        const layers = LAYERS.filter((layer) => (layer === "selected" ? fn >= 0 : profile.hasWaits));
        fill(
            this.key,
            legend(
                layers.map((layer) => [
                    `track-${layer}`,
                    layer === "selected" ? `in ${profile.functions[fn].plainName}` : layer,
                ]),
            ),
        );
        this.showRange(page.selection.choice.time);
        this.paint();
    }

    paint() {
        if (!this.page || this.axis.clientWidth === 0) return;
        const { selection, fn, state } = this.page;
        const chosen = JSON.stringify([
            selection.eventId,
            selection.choice.withIdle,
            state.pid,
            state.tid,
            state.comm,
            state.span,
        ]);
        this.paintTracks(
            this.axis.clientWidth,
            theme()("track-running"),
            fn,
            chosen,
            this.rows,
            selection.trees,
            selection.choice.stacks,
        );
    }

    /** A new range of time changes none of these arguments, so dragging doesn't draw the tracks again. */
    paintTracks = cached((/** @type {number} */ width, /** @type {unknown[]} */ ..._causes) => {
        if (!this.page) return;
        const [{ selection, fn }, span, colour] = [this.page, this.span(), theme()];
        const [length, { isTime, period }] = [span[1] - span[0], selection.event];
        const slices = Math.max(
            1,
            Math.floor(Math.min(width / SLICE_PIXELS, isTime ? (1000 * length) / period / LEAST_SAMPLES : Infinity)),
        );
        const [sum, ...loads] = loadsOf(
            selection,
            this.rows.map(({ track }) => track),
            { span, slices, fn },
        );
        const oneThread = isTime ? (1000 * length) / slices : Math.max(...loads.map(heaviestSlice), 1);
        const isSingle = isTime && this.rows.length === 0;
        paintTrack(
            this.sum,
            { width, height: this.sum.clientHeight },
            sum,
            isSingle ? oneThread : Math.max(heaviestSlice(sum), oneThread),
            colour,
        );
        const height = this.rows[0]?.canvas.clientHeight;
        this.rows.forEach(({ canvas }, at) => paintTrack(canvas, { width, height }, loads[at], oneThread, colour));

        const step = roundStep((length * 80) / width);
        const ticks = [];
        for (let time = Math.ceil(span[0] / step) * step; time < span[1] - (length * 45) / width; time += step) {
            const tick = el("span", {}, `${time / 1e6} s`);
            tick.style.left = `${(100 * (time - span[0])) / length}%`;
            ticks.push(tick);
        }
        fill(this.axis, ticks);
    });
}
