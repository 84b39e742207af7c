// Where in the user's code the threads waited, what for, and who held the locks.

import { addTo, entryOf, heaviestFirst } from "./cached.js";
import { isCode } from "./profile.js";

/** @import { Selection } from "./selection.js" */

/** @typedef {{ frames: number[], weight: number }} Path The user's frames of a stack, innermost first. */

/**
 * @typedef {object} Wait
 * @property {number} frame
 * @property {string} kind
 * @property {number} weight
 * @property {number} threads
 * @property {[string, number][]} objects These three are the heaviest first.
 * @property {Path[]} holders
 * @property {Path[]} callers Each from the waiting function's caller outward.
 */

const MOST_PATH_FRAMES = 8;
const TELLING_CALLERS = 3;

/**
 * Where no frame is the user's, the innermost of all stands in.
 * @param {Selection} selection
 * @param {number} node Of the tree of sites.
 */
function ownFrames({ profile, trees }, node) {
    const { parent, item } = trees.sites;
    const frames = [];
    for (
        let own = trees.nearestOwn[node];
        own !== 0 && frames.length <= MOST_PATH_FRAMES;
        own = trees.nearestOwn[parent[own]]
    ) {
        frames.push(profile.siteFrame[item[own]]);
    }
    const leaf = trees.isStateSite[item[node]] ? parent[node] : node;
    const standsIn = frames.length === 0 && leaf !== 0 && isCode(profile.functions[profile.siteFunction[item[leaf]]]);
    return standsIn ? [profile.siteFrame[item[leaf]]] : frames;
}

/**
 * Adds up the stacks whose paths begin with the same `depth` functions. Each group shows its heaviest stack's path.
 * @param {Selection} selection
 * @param {Map<number, number>} nodes With their weights.
 * @param {number} skipped How many innermost frames to leave out.
 * @param {number} depth
 */
function paths(selection, nodes, skipped, depth) {
    /** @type {Map<string, Path>} */
    const groups = new Map();
    for (const [node, weight] of heaviestFirst(nodes)) {
        const frames = node === 0 ? [] : ownFrames(selection, node).slice(skipped, skipped + MOST_PATH_FRAMES);
        const key = frames.slice(0, depth).map((frame) => selection.profile.frames[frame].fn);
        if (frames.length > 0) entryOf(groups, key.join(), () => ({ frames, weight: 0 })).weight += weight;
    }
    return [...groups.values()].sort((a, b) => b.weight - a.weight);
}

/**
 * @param {Selection} selection
 * @returns {Wait[]} The longest first.
 */
export function waitsOf(selection) {
    const { profile, trees } = selection;
    const [{ stack, label, holder, thread, weight }, { nodeOf, item }] = [profile.samples, trees.sites];
    const isWaiting = profile.sitesWhere((func) => func.kind === "waiting");
    // Samples that are alike are added up first, so that the slower work is done once for each kind of them.
    /** @type {Map<number, { node: number, label: number, weight: number, holders: Map<number, number>, threads: Set<number> }>} */
    const alike = new Map();
    for (const sample of selection.event.isWall ? selection.samples : []) {
        const node = nodeOf[stack[sample]];
        if (node === 0 || !isWaiting[item[node]]) continue;
        const key = node * profile.labels.length + label[sample];
        let sum = alike.get(key);
        if (!sum)
            alike.set(key, (sum = { node, label: label[sample], weight: 0, holders: new Map(), threads: new Set() }));
        sum.weight += weight[sample];
        sum.threads.add(thread[sample]);
        if (holder[sample] !== 0) addTo(sum.holders, nodeOf[holder[sample]], weight[sample]);
    }
    const emptyRow = (/** @type {number} */ frame, /** @type {string} */ kind) => {
        return { frame, kind, weight: 0, threads: new Set(), objects: new Map(), holders: new Map(), nodes: new Map() };
    };
    /** @type {Map<string, ReturnType<typeof emptyRow>>} */
    const rows = new Map();
    for (const sum of alike.values()) {
        const [[frame], { kind, object }] = [ownFrames(selection, sum.node), profile.labels[sum.label]];
        if (frame === undefined) continue;
        const row = entryOf(rows, `${frame} ${kind}`, () => emptyRow(frame, kind));
        row.weight += sum.weight;
        addTo(row.nodes, sum.node, sum.weight);
        if (object) addTo(row.objects, object, sum.weight);
        sum.holders.forEach((part, node) => addTo(row.holders, node, part));
        sum.threads.forEach((entry) => row.threads.add(`${profile.threads[entry].run} ${profile.threads[entry].tid}`));
    }
    const runs = Array.from({ length: profile.about.runs }, (_, run) => run).filter(selection.hasRun).length;
    return [...rows.values()]
        .sort((a, b) => b.weight - a.weight)
        .map((row) => ({
            frame: row.frame,
            kind: row.kind,
            weight: row.weight,
            threads: Math.ceil(row.threads.size / runs),
            objects: heaviestFirst(row.objects),
            holders: paths(selection, row.holders, 0, 1),
            callers: paths(selection, row.nodes, 1, TELLING_CALLERS),
        }));
}
