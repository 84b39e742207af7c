// Draws the timeline's axis and tracks.

import { clearedContext, theme } from "./canvas.js";
import { el, fill } from "./dom.js";
import { LAYERS, loadsOf } from "../analysis/tracks.js";

/** @import { Track } from "../analysis/tracks.js" */
/** @import { Page } from "./parts.js" */

/**
 * @typedef {object} Plot
 * @property {HTMLElement} axis
 * @property {HTMLCanvasElement} sum
 * @property {{ track: Track, canvas: HTMLCanvasElement }[]} rows
 * @property {[number, number]} span
 */

const SLICE_PIXELS = 3;
/** With fewer samples than this in a slice, a track would show only chance. */
const LEAST_SAMPLES = 3;
const TICK_PIXELS = 80;

/**
 * 1, 2 or 5 times a power of ten, and at least `least`.
 * @param {number} least
 */
export function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
    return power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {{ width: number, height: number, full: number }} size `full` is the weight of a slice that fills the height.
 * @param {Float64Array} loads
 * @param {string[]} colours By layer.
 */
function paintLoads(context, { width, height, full }, loads, colours) {
    const tops = new Float64Array(loads.length / LAYERS.length);
    const edge = (/** @type {number} */ slice) => Math.round((slice * width) / tops.length);
    colours.forEach((colour, layer) => {
        context.fillStyle = colour;
        for (let slice = 0; slice < tops.length; slice++) {
            const load = loads[slice * LAYERS.length + layer];
            if (load === 0) continue;
            const size = Math.max(1, Math.round((height * load) / full));
            tops[slice] += size;
            context.fillRect(edge(slice), height - tops[slice], edge(slice + 1) - edge(slice), size);
        }
    });
}

/** @param {Float64Array} loads */
function heaviestSlice(loads) {
    let most = 0;
    for (let at = 0; at < loads.length; at += LAYERS.length) {
        most = Math.max(most, loads[at] + loads[at + 1] + loads[at + 2]);
    }
    return most;
}

/**
 * @param {Plot} plot
 * @param {number} width
 */
function paintAxis({ axis, span: [start, end] }, width) {
    const perPixel = (end - start) / width;
    const step = roundStep(TICK_PIXELS * perPixel);
    const ticks = [];
    for (let time = Math.ceil(start / step) * step; time < end - (TICK_PIXELS / 2) * perPixel; time += step) {
        const tick = el("span", {}, `${time / 1e6} s`);
        tick.style.left = `${(time - start) / perPixel}px`;
        ticks.push(tick);
    }
    fill(axis, ticks);
}

export class TrackPainter {
    /** @type {unknown[]} What `loads` was worked out from. A range of time isn't among it, so dragging costs nothing here. */
    causes = [];
    /** @type {Float64Array[]} */
    loads = [];
    /** What else the canvases show. */
    look = "";

    /**
     * @param {Page} page
     * @param {Plot} plot
     */
    paint({ selection, state, fn }, plot) {
        const { choice, event } = selection;
        const { rows, span } = plot;
        const width = plot.axis.clientWidth;
        const nanoseconds = 1000 * (span[1] - span[0]);
        const sampled = event.isTime ? nanoseconds / event.period / LEAST_SAMPLES : Infinity;
        const grid = { span, slices: Math.max(1, Math.floor(Math.min(width / SLICE_PIXELS, sampled))) };
        const tracks = rows.map(({ track }) => track);
        const causes = [width, rows, event, choice.stacks, choice.withIdle, state.pid, state.tid, state.comm, ...span];
        const colour = theme();
        const look = `${fn} ${colour("track-running")} ${JSON.stringify(choice.shape)} ${state["collapse-recursion"]}`;
        if (causes.some((cause, at) => cause !== this.causes[at])) {
            this.loads = loadsOf(selection, tracks, grid, -1);
            paintAxis(plot, width);
        } else if (look === this.look) return;
        [this.causes, this.look] = [causes, look];

        const selected = fn < 0 ? null : loadsOf(selection, tracks, grid, fn);
        const oneThread = event.isTime
            ? nanoseconds / grid.slices
            : Math.max(1, ...this.loads.slice(1).map(heaviestSlice));
        const allThreads =
            event.isTime && rows.length === 0 ? oneThread : Math.max(oneThread, heaviestSlice(this.loads[0]));
        const [colours, accents] = [
            LAYERS.map((layer) => colour(`track-${layer}`)),
            LAYERS.map(() => colour("track-selected")),
        ];
        const heights = [plot.sum.clientHeight, rows[0]?.canvas.clientHeight];
        [plot.sum, ...rows.map(({ canvas }) => canvas)].forEach((canvas, at) => {
            const size = { width, height: heights[Math.min(at, 1)], full: at === 0 ? allThreads : oneThread };
            const context = clearedContext(canvas, width, size.height);
            paintLoads(context, size, this.loads[at], colours);
            if (selected) paintLoads(context, size, selected[at], accents);
        });
    }
}
