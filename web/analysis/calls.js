// The calls that `run --calls` or `--all-calls` counted.

import { addTo, entryOf } from "./cached.js";
import { hiddenBy } from "./reshape.js";

/** @import { CallCount } from "../data.js" */
/** @import { Selection } from "./selection.js" */

/**
 * The counts that the selection keeps, of any run, and why some were left out.
 * @param {Selection} selection
 * @returns {{ counts: CallCount[], note: string }}
 */
export function keptCalls({ profile, choice }) {
    const { time, threads, stacks, shape } = choice;
    const all = profile.calls.counts;
    if (all.length === 0) return { counts: [], note: "" };
    if (stacks) return { counts: [], note: "Calls are left out, since focus, ignore and root need whole stacks." };
    const isHidden = profile.functions.map(hiddenBy(profile, shape));
    const isInTime = (/** @type {number | null} */ at) => !time || (at !== null && time[0] <= at && at < time[1]);
    return {
        counts: all.filter((count) => threads[count.thread] && !isHidden[count.callee] && isInTime(count.time)),
        note:
            time && all.some((count) => count.time === null)
                ? "Calls are left out, since their times weren't kept."
                : "",
    };
}

/**
 * @param {Selection} selection
 * @returns {{ totals: Map<number, number>, byCaller: Map<number, Map<number, number>>, note: string }} By callee.
 */
export function callsByFunction(selection) {
    const [{ profile, choice }, { counts, note }] = [selection, keptCalls(selection)];
    const [totals, byCaller] = [new Map(), new Map()];
    for (const count of counts.filter(({ thread }) => selection.hasRun(profile.threads[thread].run))) {
        addTo(totals, count.callee, count.calls);
        addTo(
            entryOf(byCaller, count.callee, () => new Map()),
            choice.shape.withInlined ? count.caller : count.outerCaller,
            count.calls,
        );
    }
    // Calls whose records were lost belong to no thread, time or run.
    if (!choice.time && choice.threads.every(Boolean) && !profile.about.comparison) {
        profile.calls.lost.filter(([fn]) => totals.has(fn)).forEach(([fn, calls]) => addTo(totals, fn, calls));
    }
    return { totals, byCaller, note };
}
