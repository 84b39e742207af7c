// Charges each cost to the nearest line of the user's own code, which is what they can change.

import { addTo, entryOf, heaviestFirst } from "./cached.js";

/** @import { Selection } from "./selection.js" */

/**
 * @typedef {object} LineCost
 * @property {number} frame
 * @property {number} weight
 * @property {number} through The library function that most of it is in, as the line calls it, or -1.
 */

/**
 * @param {Selection} selection
 * @param {(add: (node: number, weight: number) => void) => void} forEachCost Gives nodes of the tree of sites.
 * @returns {LineCost[]} The costliest first.
 */
export function byOwnLine({ profile, trees }, forEachCost) {
    const { sites, nearestOwn, entries, isStateSite } = trees;
    const weights = new Float64Array(profile.frames.length);
    // A majority vote among the entries, which needs no table of their sums, and then a count of the winner.
    const [leader, lead, votes] = [
        new Int32Array(weights.length),
        new Float64Array(weights.length),
        new Float64Array(weights.length),
    ];
    const entryAt = (/** @type {number} */ node) => {
        const site = sites.item[entries[node]];
        return nearestOwn[node] === node || isStateSite[site] ? -1 : profile.siteFunction[site];
    };
    forEachCost((node, weight) => {
        if (nearestOwn[node] === 0) return;
        const [frame, entry] = [profile.siteFrame[sites.item[nearestOwn[node]]], entryAt(node)];
        weights[frame] += weight;
        lead[frame] += leader[frame] === entry ? weight : -weight;
        if (lead[frame] < 0) [leader[frame], lead[frame]] = [entry, -lead[frame]];
    });
    forEachCost((node, weight) => {
        const frame = profile.siteFrame[sites.item[nearestOwn[node]]];
        if (nearestOwn[node] !== 0 && leader[frame] === entryAt(node)) votes[frame] += weight;
    });
    const frames = [...weights.keys()].filter((frame) => weights[frame] > 0).sort((a, b) => weights[b] - weights[a]);
    return frames.map((frame) => ({
        frame,
        weight: weights[frame],
        through: votes[frame] > weights[frame] / 2 ? leader[frame] : -1,
    }));
}

/**
 * The user's functions, with their self cost and that of the libraries that they call. Waits are left out.
 * @param {Selection} selection
 * @returns {{ fn: number, weight: number, hottest: LineCost }[]} The costliest first.
 */
export function ownFunctions(selection) {
    const [{ profile, trees }, own] = [selection, selection.siteWeights()];
    const lines = byOwnLine(selection, (add) => {
        for (let node = 1; node < own.length; node++) {
            if (own[node] > 0 && !trees.isStateSite[trees.sites.item[node]]) add(node, own[node]);
        }
    });
    /** @type {[Map<number, number>, Map<number, LineCost[]>]} */
    const [weights, linesOf] = [new Map(), new Map()];
    for (const line of lines) {
        addTo(weights, profile.frames[line.frame].fn, line.weight);
        entryOf(linesOf, profile.frames[line.frame].fn, () => []).push(line);
    }
    return heaviestFirst(weights).map(([fn, weight]) => {
        const all = linesOf.get(fn) ?? [];
        // Code that the compiler merged has no line, and points nowhere.
        return { fn, weight, hottest: all.find(({ frame }) => profile.frames[frame].line !== 0) ?? all[0] };
    });
}
