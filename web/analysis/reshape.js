// Gives the samples simpler stacks, as --no-inline, --root, --hide and --own do.

import { matcher } from "./patterns.js";
import { isCode, isStart, isState } from "./profile.js";
import { nearestWhere, restack, TreeBuilder } from "./tree.js";

/** @import { Func } from "../data.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Stacks } from "./tree.js" */

/**
 * @typedef {object} Shape
 * @property {boolean} withInlined
 * @property {number} root A function, or -1.
 * @property {string[]} hide
 * @property {boolean} own
 */

/**
 * @param {Profile} profile
 * @param {Shape} shape
 * @returns {(func: Func, fn: number) => boolean}
 */
export function hiddenBy(profile, shape) {
    const [matches, kept] = [matcher(shape.hide), shape.root < 0 ? new Set() : profile.family(shape.root)];
    return (func, fn) => isCode(func) && !kept.has(fn) && ((shape.own && func.kind !== "own") || matches(func));
}

/**
 * A tree of sites, whose `nodeOf` is by recorded stack. Siblings may be equal.
 * @param {Profile} profile
 * @param {Shape} shape
 */
export function reshaped(profile, shape) {
    let stacks = expanded(profile, shape.withInlined);
    if (shape.root >= 0) stacks = startingAt(profile, stacks, profile.family(shape.root));
    if (shape.own || shape.hide.length > 0) stacks = without(profile, stacks, hiddenBy(profile, shape));
    return stacks;
}

/**
 * @param {Profile} profile
 * @param {boolean} withInlined
 */
function expanded({ stackParent, stackLocation, firstSite }, withInlined) {
    const [tree, nodeOf] = [new TreeBuilder(stackParent.length), new Int32Array(stackParent.length)];
    for (let stack = 1; stack < nodeOf.length; stack++) {
        const first = firstSite[stackLocation[stack]];
        const end = withInlined ? firstSite[stackLocation[stack] + 1] : first + 1;
        let node = nodeOf[stackParent[stack]];
        for (let site = first; site < end; site++) node = tree.add(node, site);
        nodeOf[stack] = node;
    }
    return tree.finish(nodeOf);
}

/**
 * Stacks that don't pass through the family stay as they are, since a lock's holder needn't.
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Set<number>} family
 */
function startingAt(profile, stacks, family) {
    const isMember = profile.sitesWhere((_, fn) => family.has(fn));
    const members = nearestWhere(stacks, isMember);
    const processes = nearestWhere(
        stacks,
        profile.sitesWhere((func) => func.kind === "process"),
    );
    // Every node keeps its number.
    return restack(stacks, (tree, soFar, site, node) =>
        tree.add(isMember[site] && !members[soFar] ? processes[node] : soFar, site),
    );
}

/**
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {(func: Func, fn: number) => boolean} isHidden
 */
function without(profile, stacks, isHidden) {
    const marker = profile.markerSite("[hidden]", "[hidden]");
    const [hidden, starts, states] = [isHidden, isStart, isState].map((test) => profile.sitesWhere(test));
    return restack(stacks, (tree, soFar, site) => {
        if (hidden[site]) return soFar === 0 || starts[tree.item[soFar]] ? tree.add(soFar, marker) : soFar;
        const replacesMarker = soFar !== 0 && tree.item[soFar] === marker && !states[site];
        return tree.add(replacesMarker ? tree.parent[soFar] : soFar, site);
    });
}
