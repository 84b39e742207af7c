// The page's data as flat arrays, which are quick to go over.

import { addTo, entryOf } from "./cached.js";
import { lastPart } from "../text.js";

/** @import { Data, Func } from "../data.js" */

export class Profile {
    /** @param {Data} data */
    constructor(data) {
        this.about = data.about;
        this.files = data.files;
        this.functions = data.functions;
        this.threads = data.threads;
        this.calls = data.calls;
        this.labels = data.samples.labels;
        this.sources = data.sources && new Map(data.sources.map((source) => [source.file, source]));
        this.listings = data.listings && new Map(data.listings.map((listing) => [listing.function, listing]));
        this.frames = data.frames.map(([fn, file, line]) => ({ fn, file, line }));
        this.addresses = data.locations.map(([address]) => address);

        /** A site is one frame of one location. A location's sites are consecutive, from the outermost. */
        this.siteFrame = data.locations.flatMap(([, frames]) => frames);
        this.siteFunction = this.siteFrame.map((frame) => this.frames[frame].fn);
        this.siteLocation = data.locations.flatMap(([, frames], location) => frames.map(() => location));
        this.firstSite = new Int32Array(data.locations.length + 1);
        data.locations.forEach(([, frames], at) => (this.firstSite[at + 1] = this.firstSite[at] + frames.length));

        const { parentDistance, location } = data.stacks;
        this.stackParent = new Int32Array(location.length + 1);
        this.stackLocation = new Int32Array(location.length + 1);
        this.stackLocation.set(location, 1);
        for (let stack = 1; stack <= location.length; stack++)
            this.stackParent[stack] = stack - parentDistance[stack - 1];

        const time = new Float64Array(data.samples.timeStep);
        for (let sample = 1; sample < time.length; sample++) time[sample] += time[sample - 1];
        this.samples = {
            time,
            event: new Int32Array(data.samples.event),
            thread: new Int32Array(data.samples.thread),
            stack: new Int32Array(data.samples.stack),
            weight: new Float64Array(data.samples.weight),
            label: new Int32Array(data.samples.label),
            holder: new Int32Array(data.samples.holder),
        };
        this.allSamples = new Int32Array(time.length).map((_, sample) => sample);
        this.hasWaits = this.about.events[0].isWall;
        /** @type {[number, number]} */
        this.span = [this.about.span[0], Math.max(this.about.span[0] + 1, this.about.span[1], (time.at(-1) ?? 0) + 1)];

        /** @type {Map<string, number>} */
        this.namesakes = new Map();
        this.functions.filter(isCode).forEach((func) => addTo(this.namesakes, func.name, 1));
        this.byKey = new Map(this.functions.flatMap((func, fn) => (isCode(func) ? [[this.keyOf(fn), fn]] : [])));
        /** @type {Map<string, number>} */
        this.markers = new Map();
    }

    /**
     * What a link calls a function. It is a name, so that it also works in a page of a later recording.
     * @param {number} fn
     */
    keyOf(fn) {
        const { name, module } = this.functions[fn];
        return (this.namesakes.get(name) ?? 0) > 1 ? `${module}:${name}` : name;
    }

    /**
     * The functions that a link or a reader may mean: one by its key, or else any by its name, with or without its scopes.
     * @param {string} text
     */
    named(text) {
        const exact = this.byKey.get(text);
        if (exact !== undefined || text === "") return exact === undefined ? [] : [exact];
        // As on the command line, `util.c:helper` and `libc:malloc` say where it is.
        const [, place = "", bare = text] = /^([^:<( ]+):([^:].*)$/.exec(text) ?? [];
        const fits = (/** @type {Func} */ { name, fullName, plainName, module, file }) =>
            (name === bare || fullName === bare || `::${plainName}`.endsWith(`::${bare}`)) &&
            (module.startsWith(place) || lastPart(this.files[file]) === place);
        return [...this.functions.keys()].filter((fn) => isCode(this.functions[fn]) && fits(this.functions[fn]));
    }

    /**
     * The one function that `text` means, or -1.
     * @param {string} text
     */
    find(text) {
        const all = this.named(text);
        return all.length === 1 ? all[0] : -1;
    }

    /**
     * The site of a frame that stands for no code, such as `[hidden]`.
     * @param {string} name
     * @param {string} module
     */
    markerSite(name, module) {
        return entryOf(this.markers, name, () => {
            const fn = this.byKey.get(name) ?? this.functions.length;
            const names = { name, fullName: name, plainName: name, twins: [] };
            this.functions[fn] = {
                ...names,
                module,
                file: 0,
                line: 0,
                kind: "library",
                isUnnamed: false,
                writtenIn: null,
            };
            this.byKey.set(name, fn);
            this.siteFrame.push(this.frames.push({ fn, file: 0, line: 0 }) - 1);
            this.siteLocation.push(-1);
            return this.siteFunction.push(fn) - 1;
        });
    }

    /**
     * For each site, 1 if its function passes the test.
     * @param {(func: Func, fn: number) => boolean} test
     */
    sitesWhere(test) {
        const passes = this.functions.map(test);
        return new Uint8Array(this.siteFunction.length).map((_, site) => +passes[this.siteFunction[site]]);
    }

    /**
     * The function, and the closures and other bodies that are written in it.
     * @param {number} head
     */
    family(head) {
        return new Set([head, ...this.functions.flatMap((func, fn) => (func.writtenIn === head ? [fn] : []))]);
    }

    /**
     * `parser.c:40`, or nothing without a line.
     * @param {{ file: number, line: number }} frame
     */
    place({ file, line }) {
        return file && line ? `${lastPart(this.files[file])}:${line}` : "";
    }
}

/**
 * Whether it only says why the frame below it wasn't running.
 * @param {Func} func
 */
export function isState(func) {
    return func.kind === "waiting" || func.kind === "ready";
}

/**
 * Whether it only begins stacks, before any of their code.
 * @param {Func} func
 */
export function isStart(func) {
    return func.kind === "process" || func.kind === "truncated";
}

/** @param {Func} func */
export function isCode(func) {
    return !isState(func) && !isStart(func);
}
