// Collapses recursion as --collapse-recursion does.
//
// A run of one function becomes one frame. A run of functions that call each other becomes their cycle's frame, with the
// innermost of them on top.

import { isStart } from "./profile.js";
import { restack } from "./tree.js";
import { fitted } from "../text.js";

/** @import { Profile } from "./profile.js" */
/** @import { Stacks } from "./tree.js" */

const MOST_NAMED_MEMBERS = 3;
const LONGEST_MEMBER_NAME = 30;

/**
 * The sets of functions in which each can reach every other by the calls in some stacks.
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Uint8Array} isUsed Which nodes have samples. Their callers are marked too.
 */
export function cyclesIn(profile, { parent, item }, isUsed) {
    const [callees, callers] = [0, 1].map(() => profile.functions.map(() => /** @type {Set<number>} */ (new Set())));
    for (let node = parent.length - 1; node > 0; node--) {
        if (!isUsed[node] || parent[node] === 0) continue;
        isUsed[parent[node]] = 1;
        callees[profile.siteFunction[item[parent[node]]]].add(profile.siteFunction[item[node]]);
    }
    callees.forEach((all, caller) => all.forEach((callee) => callers[callee].add(caller)));
    // Kosaraju's algorithm.
    const finished = reached(callees, [...callees.keys()]).flat();
    const cycles = reached(callers, finished.reverse()).filter((members) => members.length > 1);
    return cycles.map((members) => members.sort((a, b) => a - b)).sort((a, b) => a[0] - b[0]);
}

/**
 * For each start, the vertices that no earlier one reached, in the order in which a depth-first search leaves them.
 * @param {Set<number>[]} edges
 * @param {number[]} starts
 */
function reached(edges, starts) {
    const isSeen = new Uint8Array(edges.length);
    const enter = (/** @type {number} */ vertex) => (isSeen[vertex]++, { vertex, rest: edges[vertex].values() });
    return starts.map((start) => {
        const [left, path] = [/** @type {number[]} */ ([]), isSeen[start] ? [] : [enter(start)]];
        for (let top = path.at(-1); top; top = path.at(-1)) {
            const next = top.rest.next();
            if (next.done) {
                left.push(top.vertex);
                path.pop();
            } else if (!isSeen[next.value]) path.push(enter(next.value));
        }
        return left;
    });
}

/**
 * `<cycle: even, odd>`, with the user's own functions first.
 * @param {Profile} profile
 * @param {number[]} members
 */
function cycleName(profile, members) {
    const ranked = members.map((fn) => profile.functions[fn]);
    ranked.sort((a, b) => +(b.kind === "own") - +(a.kind === "own") || (a.fullName < b.fullName ? -1 : 1));
    const listed = ranked.slice(0, MOST_NAMED_MEMBERS).map(({ plainName }) => fitted(plainName, LONGEST_MEMBER_NAME));
    const more = members.length - listed.length;
    return `<cycle: ${listed.join(", ")}${more ? ` and ${more} more` : ""}>`;
}

/**
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {number[][]} cycles
 */
export function collapsed(profile, stacks, cycles) {
    /** @type {Map<number, number>} */
    const markers = new Map();
    /** @type {Set<string>} */
    const names = new Set();
    for (const members of cycles) {
        const name = cycleName(profile, members);
        const marker = profile.markerSite(names.has(name) ? `${name} (#${names.size + 1})` : name, "[cycle]");
        names.add(name).add(profile.functions[profile.siteFunction[marker]].name);
        members.forEach((fn) => markers.set(fn, marker));
    }
    const markerOf = profile.functions.map((_, fn) => markers.get(fn) ?? -1);
    const starts = profile.sitesWhere(isStart);
    return restack(stacks, (tree, soFar, site) => {
        const fn = profile.siteFunction[site];
        const caller = soFar === 0 || starts[tree.item[soFar]] ? -1 : profile.siteFunction[tree.item[soFar]];
        if (caller === fn || (markerOf[fn] >= 0 && caller >= 0 && markerOf[caller] === markerOf[fn])) {
            return tree.add(tree.parent[soFar], site);
        }
        return tree.add(markerOf[fn] >= 0 ? tree.add(soFar, markerOf[fn]) : soFar, site);
    });
}
