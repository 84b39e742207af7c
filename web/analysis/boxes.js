// The boxes of a flame graph. Only those that are wide enough to see are worked out.

/** @import { Selection } from "./selection.js" */

/**
 * @typedef {object} Branch
 * @property {number} fn -1 for the root.
 * @property {number} weight
 * @property {number} work What it costs to draw it and to find its branches.
 * @property {(least: number) => Branch[]} branches Those that weigh at least that.
 */

/**
 * @typedef {object} Box
 * @property {number} fn
 * @property {number} weight
 * @property {number} depth
 * @property {number} left As a part of the graph's width, as is `width`.
 * @property {number} width
 * @property {Box | null} parent
 * @property {Box[]} children
 */

/** @typedef {{ rows: Box[][], zoomed: Box, isCut: boolean }} Boxes */

const NARROWEST = 1 / 1200;
/** A very deep graph is cut off after this much work. Following one stack by one frame is 1, and a box is far more. */
const MOST_WORK = 6_000_000;
const BOX_WORK = 100;

/**
 * From callers to callees.
 * @param {Selection} selection
 * @returns {Branch}
 */
function topDown(selection) {
    const [{ item, end }, totals] = [selection.trees.calls, selection.callTotals()];
    /** @type {(node: number) => Branch} */
    const branch = (node) => ({
        fn: node === 0 ? -1 : item[node],
        weight: totals[node],
        work: BOX_WORK,
        branches(least) {
            const found = [];
            for (let child = node + 1; child < end[node]; child = end[child]) {
                if (totals[child] >= least) found.push(branch(child));
            }
            return found;
        },
    });
    return branch(0);
}

/**
 * From the innermost functions to their callers.
 * @param {Selection} selection
 * @returns {Branch}
 */
function bottomUp(selection) {
    const [{ item, parent }, own, { length }] = [
        selection.trees.calls,
        selection.callWeights(),
        selection.trees.functionKeys,
    ];
    const [sums, counts] = [new Float64Array(length), new Int32Array(length)];
    /** @type {(fn: number, weight: number, nodes: Int32Array, weights: Float64Array) => Branch} */
    const branch = (fn, weight, nodes, weights) => ({
        fn,
        weight,
        work: BOX_WORK + nodes.length,
        // `nodes` has the next frame of each of the branch's stacks.
        branches(least) {
            const met = [];
            for (let at = 0; at < nodes.length; at++) {
                if (nodes[at] === 0) continue;
                if (counts[item[nodes[at]]]++ === 0) met.push(item[nodes[at]]);
                sums[item[nodes[at]]] += weights[at];
            }
            // Each wide branch gets a stretch of the new arrays, and its count becomes where that stretch goes on.
            const wide = met.filter((next) => sums[next] >= least);
            const size = wide.reduce((sum, next) => sum + counts[next], 0);
            const [callers, callerWeights] = [new Int32Array(size), new Float64Array(size)];
            let start = 0;
            const found = wide.map((next) => {
                const [from, to] = [start, (start += counts[next])];
                counts[next] = from;
                return branch(next, sums[next], callers.subarray(from, to), callerWeights.subarray(from, to));
            });
            for (let at = 0; at < nodes.length; at++) {
                if (nodes[at] === 0 || sums[item[nodes[at]]] < least) continue;
                const to = counts[item[nodes[at]]]++;
                callers[to] = parent[nodes[at]];
                callerWeights[to] = weights[at];
            }
            for (const next of met) sums[next] = counts[next] = 0;
            return found;
        },
    });
    const [leaves, weights] = [new Int32Array(own.length), new Float64Array(own.length)];
    let count = 0;
    for (let node = 1; node < own.length; node++) {
        if (own[node] === 0) continue;
        leaves[count] = node;
        weights[count++] = own[node];
    }
    return branch(-1, selection.total.weight, leaves.subarray(0, count), weights.subarray(0, count));
}

/**
 * @param {Selection} selection
 * @param {boolean} isBottomUp
 * @param {string} zoom The path of the box that fills the width. It is followed as far as the selection has it.
 * @returns {Boxes}
 */
export function boxesOf(selection, isBottomUp, zoom) {
    /** @type {(branch: Branch, parent: Box | null, left: number, width: number) => Box} */
    const boxOf = ({ fn, weight }, parent, left, width) => {
        const box = { fn, weight, depth: parent ? parent.depth + 1 : 0, left, width, parent, children: [] };
        parent?.children.push(box);
        return box;
    };
    let branch = (isBottomUp ? bottomUp : topDown)(selection);
    let zoomed = boxOf(branch, null, 0, 1);
    const rows = [[zoomed]];
    for (const step of zoom ? zoom.split(".") : []) {
        const next = branch.branches(Number.MIN_VALUE).find(({ fn }) => fn === parseInt(step, 36));
        if (!next) break;
        [branch, zoomed] = [next, boxOf(next, zoomed, 0, 1)];
        rows.push([zoomed]);
    }
    const least = Math.max(zoomed.weight * NARROWEST, Number.MIN_VALUE);
    let [level, work] = [[{ branch, box: zoomed }], 0];
    while (level.length > 0 && work < MOST_WORK) {
        level = level.flatMap(({ branch, box }) => {
            let left = box.left;
            const heaviest = branch.branches(least).sort((a, b) => b.weight - a.weight || a.fn - b.fn);
            return heaviest.map((branch) => {
                const child = boxOf(branch, box, left, branch.weight / zoomed.weight);
                left += child.width;
                return { branch, box: child };
            });
        });
        if (level.length > 0) rows.push(level.map(({ box }) => box));
        work += level.reduce((sum, { branch }) => sum + branch.work, 0);
    }
    return { rows, zoomed, isCut: level.length > 0 };
}

/**
 * What `zoom` has to be for the box to fill the width.
 * @param {Box} box
 */
export function pathOf(box) {
    const steps = [];
    for (let at = box; at.parent; at = at.parent) steps.push(at.fn.toString(36));
    return steps.reverse().join(".");
}
