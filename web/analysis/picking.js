// Which samples the reader's choices keep.

import { matcher } from "./patterns.js";

/** @import { Thread } from "../data.js" */
/** @import { Profile } from "./profile.js" */

/**
 * Each is as its flag takes it, or empty.
 * @param {string} pids
 * @param {string} tids
 * @param {string} comm
 * @returns {(thread: Thread) => boolean}
 */
export function threadTest(pids, tids, comm) {
    const [isProcess, isThread] = [pids, tids].map((list) => {
        const ids = new Set(list.split(",").map(Number));
        return (/** @type {number} */ id) => list === "" || ids.has(id);
    });
    // The kernel cuts names to 15 characters.
    const isNamed = (/** @type {string} */ name) => name === comm || (name.length === 15 && comm.startsWith(name));
    return (thread) =>
        isProcess(thread.pid) && isThread(thread.tid) && (!comm || isNamed(thread.name) || isNamed(thread.process));
}

/**
 * For each recorded stack, 1 if it is kept. Null if all are.
 * @param {Profile} profile
 * @param {{ focus: string[], ignore: string[], root: number, withInlined: boolean }} filter
 */
export function keptStacks(profile, { focus, ignore, root, withInlined }) {
    const [FOCUS, IGNORE, ROOT] = [1, 2, 4];
    const needed = (focus.length > 0 ? FOCUS : 0) | (root >= 0 ? ROOT : 0);
    if (needed === 0 && ignore.length === 0) return null;
    const [isFocused, isIgnored, family] = [matcher(focus), matcher(ignore), profile.family(root)];
    const ofFunction = profile.functions.map(
        (func, fn) => (isFocused(func) ? FOCUS : 0) | (isIgnored(func) ? IGNORE : 0) | (family.has(fn) ? ROOT : 0),
    );
    const ofLocation = new Uint8Array(profile.addresses.length);
    profile.siteLocation.forEach((location, site) => {
        const isShown = withInlined || site === profile.firstSite[location];
        if (location >= 0) ofLocation[location] |= ofFunction[profile.siteFunction[site]] & (isShown ? ~0 : ~ROOT);
    });
    const found = new Uint8Array(profile.stackParent.length);
    for (let stack = 1; stack < found.length; stack++) {
        found[stack] = found[profile.stackParent[stack]] | ofLocation[profile.stackLocation[stack]];
    }
    return found.map((matches) => +(matches === needed));
}

/**
 * The first sample at or after `time`.
 * @param {Profile} profile
 * @param {number} time
 */
export function firstSampleFrom({ samples }, time) {
    let [low, high] = [0, samples.time.length];
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (samples.time[middle] < time) low = middle + 1;
        else high = middle;
    }
    return low;
}

/**
 * The samples that pass, of all events, in the order of time.
 * @param {Profile} profile
 * @param {{ time: [number, number] | null, threads: Uint8Array, stacks: Uint8Array | null, withIdle: boolean }} filter
 */
export function pickedSamples(profile, { time, threads, stacks, withIdle }) {
    const { thread, stack, label } = profile.samples;
    const [first, end] = (time ?? [0, Infinity]).map((edge) => firstSampleFrom(profile, edge));
    const isIdle =
        withIdle || !profile.about.idleThreads ? null : Uint8Array.from(profile.labels, (label) => +label.isIdle);
    if (!stacks && !isIdle && !threads.includes(0)) return profile.allSamples.subarray(first, end);
    const picked = new Int32Array(end - first);
    let count = 0;
    for (let sample = first; sample < end; sample++) {
        if (threads[thread[sample]] && (!stacks || stacks[stack[sample]]) && !isIdle?.[label[sample]])
            picked[count++] = sample;
    }
    return picked.subarray(0, count);
}

/**
 * Those of `picked` that are of one event and of some runs.
 * @param {Profile} profile
 * @param {Int32Array} picked
 * @param {number} event
 * @param {(run: number) => boolean} hasRun
 */
export function samplesOf({ samples, threads, about }, picked, event, hasRun) {
    const isInRun = Uint8Array.from(threads, ({ run }) => +hasRun(run));
    if (about.events.length === 1 && !isInRun.includes(0)) return picked;
    const kept = new Int32Array(picked.length);
    let count = 0;
    for (let at = 0; at < kept.length; at++) {
        if (samples.event[picked[at]] === event && isInRun[samples.thread[picked[at]]]) kept[count++] = picked[at];
    }
    return kept.subarray(0, count);
}
