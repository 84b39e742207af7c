// Self and total cost by any key. Recursion counts once per sample.

/** @import { Tree } from "./tree.js" */

/** @typedef {{ samples: number, weight: number, squared: number }} Tally */
/** @typedef {{ self: Float64Array, total: Float64Array }} Costs */

/** The 97.5th percentile of the normal distribution. */
const Z = 1.96;

/**
 * Each node's weight, with that of its descendants.
 * @param {Tree} tree
 * @param {Float64Array} own By node.
 */
export function summed({ parent }, own) {
    const total = own.slice();
    for (let node = total.length - 1; node > 0; node--) total[parent[node]] += total[node];
    return total;
}

/**
 * @param {Tree} tree
 * @param {Float64Array} total By node.
 * @param {Uint8Array} isState By item. The time of `[waiting]` and `[ready]` is part of their parent's self cost.
 * @param {Int32Array} keyOf By item. Those with -1 are passed over.
 * @param {number} keys How many there are.
 * @returns {Costs}
 */
export function costsBy({ parent, item, end }, total, isState, keyOf, keys) {
    const costs = { self: new Float64Array(keys), total: new Float64Array(keys) };
    const insideUntil = new Int32Array(keys);
    for (let node = 1; node < item.length; node++) {
        const weight = total[node];
        if (weight === 0) {
            node = end[node] - 1;
            continue;
        }
        if (isState[item[node]]) continue;
        const key = keyOf[item[node]];
        const callerKey = parent[node] === 0 ? -1 : keyOf[item[parent[node]]];
        if (callerKey >= 0) costs.self[callerKey] -= weight;
        if (key < 0) continue;
        costs.self[key] += weight;
        if (node >= insideUntil[key]) {
            costs.total[key] += weight;
            insideUntil[key] = end[node];
        }
    }
    return costs;
}

/**
 * Half the width of the 95% interval around `share` of `all`.
 * @param {number} share
 * @param {Tally} all
 */
export function margin(share, all) {
    if (all.weight === 0) return 0;
    const samples = all.weight ** 2 / all.squared;
    const variance = (share * (1 - share)) / samples;
    // The usual formula gives a margin of 0 for shares of 0 and 1. Wilson's doesn't, so the larger one is used.
    const wilson = Math.sqrt(variance + (Z / (2 * samples)) ** 2) / (1 + (Z * Z) / samples);
    return Z * Math.max(Math.sqrt(variance), wilson);
}

/**
 * The keys that have any weight, the heaviest first.
 * @param {Float64Array} weights
 */
export function heaviestKeys(weights) {
    const keys = [];
    for (let key = 0; key < weights.length; key++) if (weights[key] > 0) keys.push(key);
    return keys.sort((a, b) => weights[b] - weights[a]);
}
