// What each thread did over time.

import { entryOf } from "./cached.js";
import { firstSampleFrom } from "./picking.js";
import { nearestWhere } from "./tree.js";

/** @import { Thread } from "../data.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {{ thread: Thread, entries: number[] }} Track One thread, under the last name that it had. */

/** A slice has a weight for each of these. */
export const LAYERS = /** @type {const} */ (["selected", "running", "ready", "waiting"]);
const [SELECTED, RUNNING, READY, WAITING] = LAYERS.keys();

/**
 * The threads that ran most come first.
 * @param {Profile} profile
 * @returns {Track[]}
 */
export function tracksOf(profile) {
    const { thread, stack, event, weight } = profile.samples;
    const isWaiting = profile.sitesWhere((func) => func.kind === "waiting");
    const busy = new Float64Array(profile.threads.length);
    for (let sample = 0; sample < thread.length; sample++) {
        const waits = profile.hasWaits && isWaiting[profile.firstSite[profile.stackLocation[stack[sample]]]];
        if (event[sample] === profile.about.firstEvent && !waits) busy[thread[sample]] += weight[sample];
    }
    /** @type {Map<string, Track & { busy: number }>} */
    const tracks = new Map();
    profile.threads.forEach((thread, entry) => {
        const track = entryOf(tracks, `${thread.run} ${thread.tid}`, () => ({ thread, entries: [], busy: 0 }));
        track.entries.push(entry);
        Object.assign(track, { thread, busy: track.busy + busy[entry] });
    });
    return [...tracks.values()].sort((a, b) => b.busy - a.busy);
}

/**
 * The weights in equal slices of `span`. Choices of time and thread don't narrow them, since they are made here.
 * @param {Selection} selection
 * @param {Track[]} tracks
 * @param {{ span: [number, number], slices: number, fn: number }} options `fn` is the selected function, or -1.
 * @returns {Float64Array[]} For all chosen threads together, and then for each track. By slice, and then by layer.
 */
export function loadsOf(selection, tracks, { span, slices, fn }) {
    const { profile, trees, choice, eventId } = selection;
    const { time, event, thread, stack, weight, label } = profile.samples;
    const [rowSize, rowOf] = [slices * LAYERS.length, new Int32Array(profile.threads.length)];
    tracks.forEach((track, at) => track.entries.forEach((entry) => (rowOf[entry] = (at + 1) * rowSize)));
    const loads = new Float64Array((tracks.length + 1) * rowSize);
    const isInSum = profile.threads.map(({ run }, entry) => choice.threads[entry] > 0 && selection.hasRun(run));
    const isLeftOut = profile.labels.map((label) => label.isIdle && !choice.withIdle);
    const layers = profile.functions.map(({ kind }) =>
        kind === "waiting" ? WAITING : kind === "ready" ? READY : RUNNING,
    );
    const layerOf = profile.siteFunction.map((fn) => layers[fn]);
    const isSelected = profile.sitesWhere((_, other) => other === fn);
    const inside = fn < 0 ? null : nearestWhere(trees.sites, isSelected);
    const lives = profile.threads.map(() => ({ first: slices, end: 0, isInSum: false }));
    const [{ nodeOf, item }, { stacks }, { isTime }] = [trees.sites, choice, selection.event];
    const perMicrosecond = slices / (span[1] - span[0]);
    const [first, end] = span.map((edge) => firstSampleFrom(profile, edge));
    for (let sample = first; sample < end; sample++) {
        if (event[sample] !== eventId || (stacks && !stacks[stack[sample]])) continue;
        const node = nodeOf[stack[sample]];
        const layer = inside?.[node] ? SELECTED : node === 0 ? RUNNING : layerOf[item[node]];
        const row = rowOf[thread[sample]];
        const adds = isInSum[thread[sample]] && !(profile.hasWaits && isLeftOut[label[sample]]);
        // A sample of a clock stands for a stretch of time, which may be longer than a slice.
        const middle = (time[sample] - span[0]) * perMicrosecond;
        const reach = Math.max(1e-6, isTime ? (weight[sample] / 2000) * perMicrosecond : 0);
        const [from, to] = [middle - reach, middle + reach];
        const life = lives[thread[sample]];
        life.first = Math.min(life.first, Math.max(0, Math.round(from)));
        life.end = Math.max(life.end, Math.min(slices, Math.round(to)));
        life.isInSum ||= adds;
        for (let slice = Math.max(0, Math.floor(from)); slice < slices && slice < to; slice++) {
            const part = (weight[sample] * (Math.min(slice + 1, to) - Math.max(slice, from))) / (to - from);
            if (adds) loads[slice * LAYERS.length + layer] += part;
            if (row) loads[row + slice * LAYERS.length + layer] += part;
        }
    }
    const rows = Array.from({ length: tracks.length + 1 }, (_, row) =>
        loads.subarray(row * rowSize, (row + 1) * rowSize),
    );
    if (selection.event.isWall && !stacks) {
        const livesIn = (/** @type {Track} */ track) => track.entries.map((entry) => lives[entry]);
        const byRow = [lives.filter((life) => life.isInSum), ...tracks.map(livesIn)];
        rows.forEach((row, at) => fillWithWaiting(row, byRow[at], 1000 / perMicrosecond));
    }
    return rows;
}

/**
 * A thread that lives and does nothing else waits. Drawing that is truer than the waits' samples, which come in lumps.
 * @param {Float64Array} loads
 * @param {{ first: number, end: number }[]} lives In slices.
 * @param {number} length Of a slice, in nanoseconds.
 */
function fillWithWaiting(loads, lives, length) {
    const births = new Int32Array(loads.length / LAYERS.length + 1);
    for (const { first, end } of lives.filter(({ first, end }) => first < end)) {
        births[first]++;
        births[end]--;
    }
    for (let [slice, alive] = [0, 0]; slice < births.length - 1; slice++) {
        const layers = loads.subarray(slice * LAYERS.length);
        alive += births[slice];
        layers[WAITING] = Math.max(0, alive * length - layers[SELECTED] - layers[RUNNING] - layers[READY]);
    }
}
