// What changed between two profiles, and which changes are more than noise. It follows `src/report/analysis/diff.rs`.

import { entryOf } from "./cached.js";
import { keptCalls } from "./calls.js";
import { Selection } from "./selection.js";
import { changeBetween, verdictOf } from "./statistics.js";

/** @import { Change } from "../data.js" */
/** @import { Tally } from "./costs.js" */

/** @typedef {Change & { fn: number }} FunctionChange */

/**
 * @typedef {object} Changes
 * @property {Change} total
 * @property {Change | null} elapsed
 * @property {FunctionChange[]} functions Real changes first, and the largest first.
 * @property {Map<number, FunctionChange>} byFunction
 * @property {{ fn: number, old: number, new: number }[] | null} calls Per run, where both profiles counted them.
 */

/** The chance that any interval of a comparison's costs misses its true change. */
const RISK = 0.05;
const TOTAL_PART_OF_RISK = 0.2;

/** @param {number[]} values */
function sumOf(values) {
    return values.reduce((sum, value) => sum + value, 0);
}

/**
 * What one sample typically stands for, or NaN without samples.
 * @param {Tally[]} tallies
 */
function sampleWeight(tallies) {
    return sumOf(tallies.map((tally) => tally.squared)) / sumOf(tallies.map((tally) => tally.weight));
}

/**
 * @param {Selection} selection
 * @param {"self" | "total"} cost
 * @returns {Changes | null} Null unless the page compares two profiles.
 */
export function changesOf(selection, cost) {
    const { profile, trees, choice, event } = selection;
    const sides = profile.about.comparison?.runs;
    if (!sides) return null;
    const runs = Array.from({ length: profile.about.runs }, (_, wanted) => {
        const run = new Selection(profile, trees, choice, selection.eventId, (run) => run === wanted);
        return { tally: run.total, costs: run.costs()[cost] };
    });
    const overall = sampleWeight(runs.map((run) => run.tally)) || 1;
    const weights = sides.map((side) => sampleWeight(side.map((run) => runs[run].tally)) || overall);
    /** @type {(costIn: (run: number) => number, risk: number) => Change} */
    const change = (costIn, risk) =>
        changeBetween(
            sides.map((side, at) => ({ costs: side.map(costIn), sampleWeight: weights[at] })),
            risk,
        );

    const sums = [...trees.functionKeys.keys()].map((fn) => ({ fn, sum: sumOf(runs.map((run) => run.costs[fn])) }));
    const sampled = sums.filter(({ sum }) => sum > 0);
    const all = sumOf(sampled.map(({ sum }) => sum));
    // Sharing the risk mostly by size keeps a thousand small functions from hiding a change in a large one.
    const risk = (/** @type {number} */ sum) =>
        RISK * (1 - TOTAL_PART_OF_RISK) * ((0.8 * sum) / all + 0.2 / sampled.length);
    const functions = sampled
        .map(({ fn, sum }) => ({ fn, ...change((run) => runs[run].costs[fn], risk(sum)) }))
        .filter((row) => row.old + row.new > 0)
        .sort(
            (a, b) =>
                +(verdictOf(a) === "noise") - +(verdictOf(b) === "noise") ||
                Math.abs(b.new - b.old) - Math.abs(a.new - a.old),
        );

    // The counter's total is better than the samples': it includes what couldn't be sampled, such as the kernel.
    const isWhole = !choice.time && !choice.stacks && choice.threads.every(Boolean);
    const totalIn = (/** @type {number} */ run) =>
        Math.max(isWhole ? (event.runCounts[run] ?? 0) : 0, runs[run].tally.weight);
    return {
        total: change(totalIn, RISK * TOTAL_PART_OF_RISK),
        elapsed: isWhole ? event.elapsed : null,
        functions,
        byFunction: new Map(functions.map((row) => [row.fn, row])),
        calls: changedCalls(selection, sides),
    };
}

/**
 * Counts have no sampling error, so every change is real. The largest comes first.
 * @param {Selection} selection
 * @param {number[][]} sides
 */
function changedCalls(selection, sides) {
    const { threads, functions } = selection.profile;
    const sideOf = threads.map(({ run }) => sides.findIndex((side) => side.includes(run)));
    const counts = keptCalls(selection).counts.filter(({ thread }) => sideOf[thread] >= 0);
    const present = new Set(counts.map(({ event, thread }) => 2 * event + sideOf[thread]));
    /** @type {Map<number, number[]>} */
    const sums = new Map();
    for (const { event, thread, callee, calls } of counts) {
        if (present.has(2 * event + 1 - sideOf[thread])) entryOf(sums, callee, () => [0, 0])[sideOf[thread]] += calls;
    }
    if (sums.size === 0) return null;
    // A function without a name has another address in another build.
    const matched = [...sums].filter(([fn, calls]) => !functions[fn].isUnnamed || !calls.includes(0));
    return matched
        .map(([fn, calls]) => ({ fn, old: calls[0] / sides[0].length, new: calls[1] / sides[1].length }))
        .filter((row) => row.old !== row.new)
        .sort((a, b) => Math.abs(b.new - b.old) - Math.abs(a.new - a.old));
}
