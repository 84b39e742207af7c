// Charges each cost to the nearest line of the user's own code, which is what they can change.

import { heaviestKeys } from "./costs.js";

/** @import { Selection } from "./selection.js" */

/**
 * @typedef {object} OwnFunction
 * @property {number} fn
 * @property {number} weight Its self cost, and that of the libraries that it calls.
 * @property {number} frame Its hottest line.
 * @property {number} through The library function that most of that line's cost is in, as the line calls it, or -1.
 */

/**
 * The user's costliest functions. Waits are left out.
 * @param {Selection} selection
 * @param {number} most How many.
 * @returns {{ functions: OwnFunction[], weight: number }} The weight is that of all the user's functions.
 */
export function ownFunctions(selection, most) {
    const { frames, functions } = selection.profile;
    const { ownFrames, entries, sites, isStateSite } = selection.trees;
    const own = selection.siteWeights();
    const byFrame = new Float64Array(frames.length);
    const inLibraries = new Int32Array(own.length);
    let count = 0;
    for (let node = 1; node < own.length; node++) {
        if (own[node] === 0 || ownFrames[node] < 0 || isStateSite[sites.item[node]]) continue;
        byFrame[ownFrames[node]] += own[node];
        if (entries[node] >= 0) inLibraries[count++] = node;
    }
    const byFunction = new Float64Array(functions.length);
    const hottest = new Int32Array(functions.length).fill(-1);
    // Code that the compiler merged has no line, and points nowhere.
    const rank = (/** @type {number} */ frame) => (frame < 0 ? -1 : frames[frame].line === 0 ? 0 : byFrame[frame]);
    for (let frame = 0; frame < frames.length; frame++) {
        if (byFrame[frame] === 0) continue;
        const { fn } = frames[frame];
        byFunction[fn] += byFrame[frame];
        if (rank(frame) > rank(hottest[fn])) hottest[fn] = frame;
    }
    const costliest = heaviestKeys(byFunction).slice(0, most);

    // For each of their hottest lines, the cost of each library function that it calls.
    const libraries = costliest.map(() => new Float64Array(functions.length));
    const rankOf = new Int32Array(frames.length).fill(-1);
    costliest.forEach((fn, at) => (rankOf[hottest[fn]] = at));
    for (let at = 0; at < count; at++) {
        const node = inLibraries[at];
        if (rankOf[ownFrames[node]] >= 0) libraries[rankOf[ownFrames[node]]][entries[node]] += own[node];
    }
    return {
        weight: byFunction.reduce((sum, weight) => sum + weight, 0),
        functions: costliest.map((fn, at) => {
            const through = libraries[at].findIndex((weight) => weight > byFrame[hottest[fn]] / 2);
            return { fn, weight: byFunction[fn], frame: hottest[fn], through };
        }),
    };
}
