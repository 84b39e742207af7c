// Who is responsible for a function's cost, and where that cost goes. Recursion counts once per sample.

import { heaviestKeys } from "./costs.js";

/** @import { Selection } from "./selection.js" */

/**
 * @param {Float64Array} weights
 * @returns {[number, number][]} Keys and weights, the heaviest first.
 */
function ranked(weights) {
    return heaviestKeys(weights).map((key) => [key, weights[key]]);
}

/**
 * What the function cost when each caller called it, and what each callee cost when it called that.
 * @param {Selection} selection
 * @param {number} fn
 */
export function neighbours(selection, fn) {
    const { parent, item, end } = selection.trees.calls;
    const { length } = selection.trees.functionKeys;
    const totals = selection.callTotals();
    const [callers, callees] = [0, 1].map(() => ({
        weights: new Float64Array(length),
        insideUntil: new Int32Array(length),
    }));
    /** @type {(side: typeof callers, other: number, node: number) => void} */
    const add = (side, other, node) => {
        if (node < side.insideUntil[other]) return;
        side.weights[other] += totals[node];
        side.insideUntil[other] = end[node];
    };
    const children = [];
    for (let node = item.indexOf(fn, 1); node > 0; node = item.indexOf(fn, node + 1)) {
        if (parent[node] !== 0) add(callers, item[parent[node]], node);
        for (let child = node + 1; child < end[node]; child = end[child]) children.push(child);
    }
    // `insideUntil` needs the nodes in depth-first order.
    Int32Array.from(children)
        .sort()
        .forEach((child) => add(callees, item[child], child));
    return { callers: ranked(callers.weights), callees: ranked(callees.weights) };
}

/**
 * The frames of the nearest lines of the user's own code that lead to the function, with its cost from there.
 * @param {Selection} selection
 * @param {number} fn
 */
export function leadingLines(selection, fn) {
    const { sites, ownFrames } = selection.trees;
    const { siteFunction, frames } = selection.profile;
    const totals = selection.siteTotals();
    const weights = new Float64Array(frames.length);
    for (let node = 1; node < totals.length; node++) {
        if (siteFunction[sites.item[node]] !== fn) continue;
        if (ownFrames[sites.parent[node]] >= 0) weights[ownFrames[sites.parent[node]]] += totals[node];
        node = sites.end[node] - 1;
    }
    return ranked(weights);
}
