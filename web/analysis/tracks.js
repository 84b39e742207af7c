// What each thread did over time.

import { entryOf } from "./cached.js";
import { firstSampleFrom } from "./picking.js";
import { nearestWhere } from "./tree.js";

/** @import { Thread } from "../data.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Selection } from "./selection.js" */

/** @typedef {{ thread: Thread, entries: number[] }} Track One thread, under the last name that it had. */

/** A slice has a weight for each of these. */
export const LAYERS = /** @type {const} */ (["running", "ready", "waiting"]);
const [RUNNING, READY, WAITING] = LAYERS.keys();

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
 * For each recorded stack, the layer that its samples are drawn in, or -1 if they aren't.
 * @param {Selection} selection
 * @param {number} fn
 */
function layersOfStacks({ profile, trees, choice }, fn) {
    const { nodeOf, item } = trees.sites;
    const ofFunction = profile.functions.map(({ kind }) =>
        kind === "waiting" ? WAITING : kind === "ready" ? READY : RUNNING,
    );
    const isWanted = profile.sitesWhere((_, other) => other === fn);
    const inside = fn < 0 ? null : nearestWhere(trees.sites, isWanted);
    const layers = new Int8Array(nodeOf.length).fill(RUNNING);
    for (let stack = 0; stack < layers.length; stack++) {
        if ((choice.stacks && !choice.stacks[stack]) || (inside && !inside[nodeOf[stack]])) layers[stack] = -1;
        else if (profile.hasWaits && stack > 0) layers[stack] = ofFunction[profile.siteFunction[item[nodeOf[stack]]]];
    }
    return layers;
}

/**
 * The weights in equal slices of `span`. Choices of time and thread don't narrow them, since they are made here.
 * @param {Selection} selection
 * @param {Track[]} tracks
 * @param {{ span: [number, number], slices: number }} grid
 * @param {number} fn Unless it is -1, only the stacks with this function count.
 * @returns {Float64Array[]} For all chosen threads together, and then for each track. By slice, and then by layer.
 */
export function loadsOf(selection, tracks, { span, slices }, fn) {
    const { profile, choice, eventId } = selection;
    const { time, event, thread, stack, weight, label } = profile.samples;
    const rowSize = slices * LAYERS.length;
    const rowOf = new Int32Array(profile.threads.length);
    tracks.forEach((track, at) => track.entries.forEach((entry) => (rowOf[entry] = (at + 1) * rowSize)));
    const loads = new Float64Array((tracks.length + 1) * rowSize);
    const isChosen = choice.threads.map((isKept, entry) => isKept & +selection.hasRun(profile.threads[entry].run));
    const isLeftOut = choice.withIdle || !profile.hasWaits ? null : profile.labels.map((label) => label.isIdle);
    const layers = layersOfStacks(selection, fn);
    const hasLives = selection.event.isWall && !choice.stacks && fn < 0;
    const lives = profile.threads.map(() => ({ first: slices, end: 0, isInSum: false }));
    const perMicrosecond = slices / (span[1] - span[0]);
    // A sample of a clock stands for a stretch of time, which may be longer than a slice.
    const reachPerWeight = selection.event.isTime ? perMicrosecond / 2000 : 0;
    const end = firstSampleFrom(profile, span[1]);
    for (let sample = firstSampleFrom(profile, span[0]); sample < end; sample++) {
        const layer = layers[stack[sample]];
        if (layer < 0 || event[sample] !== eventId) continue;
        const row = rowOf[thread[sample]];
        const isInSum = isChosen[thread[sample]] > 0 && !(isLeftOut && isLeftOut[label[sample]]);
        const middle = (time[sample] - span[0]) * perMicrosecond;
        const reach = weight[sample] * reachPerWeight;
        const first = middle > reach ? (middle - reach) | 0 : 0;
        const last = middle + reach < slices ? (middle + reach) | 0 : slices - 1;
        for (let slice = first; slice <= last; slice++) {
            const part =
                first === last
                    ? 1
                    : (Math.min(slice + 1 - middle, reach) + Math.min(middle - slice, reach)) / (2 * reach);
            const at = slice * LAYERS.length + layer;
            if (isInSum) loads[at] += part * weight[sample];
            if (row) loads[row + at] += part * weight[sample];
        }
        if (hasLives) {
            const life = lives[thread[sample]];
            if (first < life.first) life.first = first;
            if (last >= life.end) life.end = last + 1;
            life.isInSum ||= isInSum;
        }
    }
    const rows = Array.from({ length: tracks.length + 1 }, (_, row) =>
        loads.subarray(row * rowSize, (row + 1) * rowSize),
    );
    if (hasLives) {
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
        layers[WAITING] = Math.max(0, alive * length - layers[RUNNING] - layers[READY]);
    }
}
