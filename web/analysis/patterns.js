// Choosing functions by name.

import { isStart } from "./profile.js";

/** @import { Func } from "../data.js" */

/**
 * @param {string} pattern
 * @returns {RegExp | null} Null if it is no regular expression.
 */
export function compiled(pattern) {
    // The command line's way to ignore case.
    const [, caseless, rest] = /^(\(\?i\))?(.*)$/s.exec(pattern) ?? [];
    try {
        return new RegExp(rest, caseless ? "i" : "");
    } catch {
        return null;
    }
}

/**
 * A name that is typed in full matches too, brackets and all.
 * @param {string[]} patterns
 * @returns {(func: Func) => boolean}
 */
export function matcher(patterns) {
    const regexes = patterns.map(compiled);
    const fits = (/** @type {string} */ name) => patterns.includes(name) || regexes.some((regex) => regex?.test(name));
    return (func) => !isStart(func) && (fits(func.fullName) || func.twins.some(fits));
}

/** @param {Func} func */
export function exactPattern(func) {
    return `^${func.fullName.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
}

/**
 * What a pattern is called: the name, if it stands for exactly one.
 * @param {string} pattern
 */
export function patternLabel(pattern) {
    const exact = /^\^((?:[^\\^$.*+?()[\]{}|]|\\\W)*)\$$/.exec(pattern);
    return exact ? exact[1].replace(/\\(.)/g, "$1") : pattern;
}

/**
 * Whether a function's name, module or file has every word of `text`, in any case.
 * @param {string} text
 * @param {string[]} files
 * @returns {(func: Func) => boolean}
 */
export function searcher(text, files) {
    const words = text.toLowerCase().split(/\s+/);
    return ({ name, fullName, module, file }) => {
        const all =
            `${name}\n${fullName}\n${module}\n${files[file].slice(files[file].lastIndexOf("/") + 1)}`.toLowerCase();
        return words.every((word) => all.includes(word));
    };
}
