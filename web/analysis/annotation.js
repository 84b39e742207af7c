// One function's cost by source line and by instruction, with that of the bodies that are written in it.

import { entryOf } from "./cached.js";
import { costsBy } from "./costs.js";
import { nearestWhere } from "./tree.js";

/** @import { Selection } from "./selection.js" */

/** @typedef {{ self: number, total: number }} Cost */

/**
 * @param {Selection} selection
 * @param {Int32Array} keyOf By site.
 * @param {number} keys
 */
function siteCosts(selection, keyOf, keys) {
    return costsBy(selection.trees.sites, selection.siteTotals(), selection.trees.isStateSite, keyOf, keys);
}

/**
 * The cost of all functions that `isMember` accepts, as if they were one.
 * @param {Selection} selection
 * @param {(fn: number) => boolean} isMember
 * @returns {Cost}
 */
export function jointCost(selection, isMember) {
    const { calls, isStateFunction, functionKeys } = selection.trees;
    const keyOf = functionKeys.map((fn) => (fn >= 0 && isMember(fn) ? 0 : -1));
    const costs = costsBy(calls, selection.callTotals(), isStateFunction, keyOf, 1);
    return { self: costs.self[0], total: costs.total[0] };
}

/**
 * @param {Selection} selection
 * @param {Set<number>} family
 * @returns {Map<number, Map<number, Cost>>} By file and line.
 */
export function lineCosts(selection, family) {
    const { profile, trees } = selection;
    /** @type {Map<string, { key: number, file: number, line: number }>} */
    const places = new Map();
    const keyOf = new Int32Array(profile.siteFrame.length).map((_, site) => {
        if (!family.has(profile.siteFunction[site])) return -1;
        const { file, line } = profile.frames[profile.siteFrame[site]];
        return entryOf(places, `${file}:${line}`, () => ({ key: places.size, file, line })).key;
    });
    const costs = siteCosts(selection, keyOf, places.size);
    if (family.size > 1) {
        // A closure's cost belongs to its own lines, and not also to the line that drives it, such as `.sum()`.
        const [innermost, own] = [
            nearestWhere(
                trees.sites,
                Uint8Array.from(keyOf, (key) => +(key >= 0)),
            ),
            selection.siteWeights(),
        ];
        costs.total.fill(0);
        for (let node = 1; node < own.length; node++) {
            if (innermost[node] !== 0) costs.total[keyOf[trees.sites.item[innermost[node]]]] += own[node];
        }
    }
    /** @type {Map<number, Map<number, Cost>>} */
    const files = new Map();
    for (const { key, file, line } of places.values()) {
        if (costs.total[key] > 0)
            entryOf(files, file, () => new Map()).set(line, { self: costs.self[key], total: costs.total[key] });
    }
    return files;
}

/**
 * An instruction's self cost includes the functions that are inlined at it.
 * @param {Selection} selection
 * @param {Set<number>} family
 * @returns {Map<number, Cost>} By location.
 */
export function locationCosts(selection, family) {
    const { siteLocation, siteFunction, addresses } = selection.profile;
    const locations = new Set(siteLocation.filter((location, site) => location >= 0 && family.has(siteFunction[site])));
    const keyOf = Int32Array.from(siteLocation, (location) => (locations.has(location) ? location : -1));
    const { self, total } = siteCosts(selection, keyOf, addresses.length);
    return new Map(
        [...locations].filter((at) => total[at] > 0).map((at) => [at, { self: self[at], total: total[at] }]),
    );
}
