// Who is responsible for a function's cost, and where that cost goes. Recursion counts once per sample.

import { heaviestFirst } from "./cached.js";
import { byOwnLine } from "./own_costs.js";

/** @import { Selection } from "./selection.js" */

/**
 * What the function cost when each caller called it, and what each callee cost when it called that.
 * @param {Selection} selection
 * @param {number} fn
 * @returns {[[number, number][], [number, number][]]} Functions and weights, the heaviest first.
 */
export function neighbours(selection, fn) {
    const [{ parent, item, end }, totals, { length }] = [
        selection.trees.calls,
        selection.callTotals(),
        selection.trees.functionKeys,
    ];
    const sides = [0, 1].map(() => ({ weights: new Float64Array(length), insideUntil: new Int32Array(length) }));
    /** @type {(side: (typeof sides)[0], other: number, node: number) => void} */
    const add = (side, other, node) => {
        if (node < side.insideUntil[other]) return;
        side.weights[other] += totals[node];
        side.insideUntil[other] = end[node];
    };
    for (let node = 1; node < item.length; node++) {
        if (parent[node] === 0 || totals[node] === 0) continue;
        if (item[node] === fn) add(sides[0], item[parent[node]], node);
        if (item[parent[node]] === fn) add(sides[1], item[node], node);
    }
    const [callers, callees] = sides.map(({ weights }) =>
        heaviestFirst(new Map([...weights.entries()].filter(([, weight]) => weight > 0))),
    );
    return [callers, callees];
}

/**
 * The nearest lines of the user's own code that lead to the function.
 * @param {Selection} selection
 * @param {number} fn
 */
export function leadingLines(selection, fn) {
    const [{ parent, item, end }, totals, { siteFunction }] = [
        selection.trees.sites,
        selection.siteTotals(),
        selection.profile,
    ];
    return byOwnLine(selection, (add) => {
        for (let node = 1; node < item.length; node++) {
            if (totals[node] > 0 && siteFunction[item[node]] !== fn) continue;
            if (totals[node] > 0) add(parent[node], totals[node]);
            node = end[node] - 1;
        }
    });
}
