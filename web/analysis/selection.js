// The samples that are chosen, on the stacks as they are reshaped. Every view is drawn from this.

import { cached } from "./cached.js";
import { costsBy, summed } from "./costs.js";
import { keptStacks, pickedSamples, samplesOf, threadTest } from "./picking.js";
import { isCode, isState } from "./profile.js";
import { collapsed, cyclesIn } from "./recursion.js";
import { reshaped } from "./reshape.js";
import { depthFirst, merged, nearestWhere } from "./tree.js";
import { parseRange, withoutLooks } from "../state.js";

/** @import { State } from "../state.js" */
/** @import { Tally } from "./costs.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Shape } from "./reshape.js" */
/** @import { Stacks } from "./tree.js" */

/** What follows from the shape alone, and so outlasts a choice of time or thread. */
export class Trees {
    /**
     * @param {Profile} profile
     * @param {Stacks} stacks
     */
    constructor(profile, stacks) {
        this.sites = depthFirst(stacks);
        /** Its `nodeOf` is by node of `sites`. */
        this.calls = merged(this.sites, profile.siteFunction);
        this.isStateSite = profile.sitesWhere(isState);
        this.isStateFunction = Uint8Array.from(profile.functions, (func) => +isState(func));
        this.functionKeys = Int32Array.from(profile.functions, (func, fn) => (isCode(func) ? fn : -1));
        const { parent, item, nodeOf } = this.sites;
        this.nodeOfSample = profile.samples.stack.map((stack) => nodeOf[stack]);
        const isOwn = profile.sitesWhere((func) => func.kind === "own");
        /** For each node of `sites`, the nearest one in the user's own code, and that one's frame or -1. */
        this.nearestOwn = nearestWhere(this.sites, isOwn);
        this.ownFrames = this.nearestOwn.map((own) => (own === 0 ? -1 : profile.siteFrame[item[own]]));
        /** For each node of a library, the function that the user's code called on the way to it. Else -1. */
        this.entries = new Int32Array(item.length).fill(-1);
        for (let node = 1; node < item.length; node++) {
            if (isOwn[item[node]]) continue;
            this.entries[node] =
                this.entries[parent[node]] < 0 ? profile.siteFunction[item[node]] : this.entries[parent[node]];
        }
    }
}

/**
 * @typedef {object} Choice
 * @property {Shape} shape
 * @property {Uint8Array} threads Which entries are kept.
 * @property {Uint8Array | null} stacks
 * @property {[number, number] | null} time
 * @property {boolean} withIdle
 * @property {Int32Array} picked The samples that all of that keeps, of any event and run.
 */

export class Selection {
    /**
     * @param {Profile} profile
     * @param {Trees} trees
     * @param {Choice} choice
     * @param {number} event
     * @param {(run: number) => boolean} hasRun
     */
    constructor(profile, trees, choice, event, hasRun) {
        this.profile = profile;
        this.trees = trees;
        this.choice = choice;
        this.eventId = event;
        this.event = profile.about.events[event];
        this.hasRun = hasRun;
        this.samples = samplesOf(profile, choice.picked, event, hasRun);
        this.total = tallyOf(profile, this.samples, this.event.period);
    }

    /** The weight of the samples that end at each node of the tree of sites. */
    siteWeights = cached(() => {
        const [{ weight }, { nodeOfSample, sites }, { samples }] = [this.profile.samples, this.trees, this];
        const own = new Float64Array(sites.item.length);
        for (let at = 0; at < samples.length; at++) own[nodeOfSample[samples[at]]] += weight[samples[at]];
        return own;
    });

    siteTotals = cached(() => summed(this.trees.sites, this.siteWeights()));

    /** The same for the call tree. */
    callWeights = cached(() => {
        const [{ nodeOf, item }, bySite] = [this.trees.calls, this.siteWeights()];
        const own = new Float64Array(item.length);
        for (let node = 0; node < bySite.length; node++) own[nodeOf[node]] += bySite[node];
        return own;
    });

    callTotals = cached(() => summed(this.trees.calls, this.callWeights()));

    /** By function. */
    costs = cached(() => this.costsOf(this.callTotals()));

    /** By function, the parts of its cost in which it waited, and in which it was ready to run. */
    offCpuCosts = cached(() =>
        ["waiting", "ready"].map((kind) => {
            const [{ calls }, isWanted] = [this.trees, this.profile.functions.map((func) => func.kind === kind)];
            return this.costsOf(
                summed(
                    calls,
                    this.callWeights().map((weight, node) => (isWanted[calls.item[node]] ? weight : 0)),
                ),
            );
        }),
    );

    /** @param {Float64Array} totals By node of the call tree. */
    costsOf(totals) {
        const { calls, isStateFunction, functionKeys } = this.trees;
        return costsBy(calls, totals, isStateFunction, functionKeys, functionKeys.length);
    }
}

/**
 * @param {Profile} profile
 * @param {Int32Array} samples
 * @param {number} period
 * @returns {Tally}
 */
export function tallyOf(profile, samples, period) {
    const { weight, label } = profile.samples;
    const isTimed = profile.hasWaits ? profile.labels.map((label) => label.isTimed) : null;
    let count = 0;
    let sum = 0;
    let squared = 0;
    for (let at = 0; at < samples.length; at++) {
        const one = weight[samples[at]];
        // A stretch that was timed counts as the samples that would have been taken of it.
        const timed = isTimed && isTimed[label[samples[at]]];
        count += timed ? Math.max(1, Math.round(one / period)) : 1;
        squared += one * (timed ? Math.min(one, period) : one);
        sum += one;
    }
    return { samples: count, weight: sum, squared };
}

/**
 * Gives the selection of a state, and works out again only what the last change has touched.
 * @param {Profile} profile
 * @returns {(state: State) => Selection}
 */
export function selector(profile) {
    // Plain values are passed as JSON, so that equal ones are found in the cache.
    const stacksOf = cached((/** @type {string} */ shape) => reshaped(profile, JSON.parse(shape)));
    const keptBy = cached((/** @type {string} */ filter) => keptStacks(profile, JSON.parse(filter)));
    const treesOf = cached(
        (/** @type {Stacks} */ stacks, /** @type {string} */ cycles) =>
            new Trees(profile, cycles ? collapsed(profile, stacks, JSON.parse(cycles)) : stacks),
    );
    const select = cached((/** @type {string} */ json) => {
        const state = /** @type {State} */ (JSON.parse(json));
        const [root, withInlined] = [profile.find(state.root), !state["no-inline"]];
        const shape = { withInlined, root, hide: state.hide, own: Boolean(state.own) };
        const filter = {
            threads: Uint8Array.from(profile.threads.map(threadTest(state.pid, state.tid, state.comm)), Number),
            stacks: keptBy(JSON.stringify({ focus: state.focus, ignore: state.ignore, root, withInlined })),
            time: parseRange(state.time),
            // Whoever names a thread or a function wants to see it, idle or not.
            withIdle: Boolean(state.idle || state.tid || state.comm || root >= 0 || state.focus.length > 0),
        };
        let picked = pickedSamples(profile, filter);
        // Idle threads drown nothing if they are all that is left.
        if (picked.length === 0) picked = pickedSamples(profile, Object.assign(filter, { withIdle: true }));
        const stacks = stacksOf(JSON.stringify(shape));
        const cycles = state["collapse-recursion"]
            ? JSON.stringify(cyclesIn(profile, stacks, usedNodes(profile, stacks, picked)))
            : "";
        const named = profile.about.events.findIndex(({ name }) => name.toLowerCase() === state.event.toLowerCase());
        const firstNewRun = profile.about.comparison?.firstNewRun ?? 0;
        const hasRun = (/** @type {number} */ run) =>
            firstNewRun > 0 && state.side === "old" ? run < firstNewRun : run >= firstNewRun;
        return new Selection(
            profile,
            treesOf(stacks, cycles),
            { ...filter, shape, picked },
            named < 0 ? profile.about.firstEvent : named,
            hasRun,
        );
    });
    return (state) => select(JSON.stringify(withoutLooks(state)));
}

/**
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Int32Array} picked
 */
function usedNodes({ samples, hasWaits }, { nodeOf, item }, picked) {
    const isUsed = new Uint8Array(item.length);
    for (const column of hasWaits ? [samples.stack, samples.holder] : [samples.stack]) {
        for (let at = 0; at < picked.length; at++) isUsed[nodeOf[column[picked[at]]]] = 1;
    }
    return isUsed;
}
