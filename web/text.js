// Numbers and names as text for people.

/** @import { EventInfo } from "./data.js" */

/** @param {number} number */
export function grouped(number) {
    return String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
    return `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
    return whole === 0 ? 0 : part / whole;
}

/** @param {number} share */
export function percent(share) {
    return `${(100 * share).toFixed(1)}%`;
}

/**
 * A weight with its unit. All parts of one total get the same precision.
 * @param {EventInfo} event
 * @param {number} weight
 * @param {number} total
 */
export function amount(event, weight, total) {
    return event.isTime ? `${(weight / 1e9).toFixed(total < 1e9 ? 3 : 2)} s` : grouped(weight);
}

/**
 * @param {EventInfo} event
 * @param {number} weight Of one call.
 */
export function smallAmount(event, weight) {
    if (!event.isTime) return weight.toFixed(2);
    const power = Math.max(0, Math.min(3, Math.floor(Math.log10(weight) / 3)));
    return `${(weight / 1000 ** power).toFixed(2)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {string} path */
export function lastPart(path) {
    return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * A name in at most `width` characters. It loses its scopes from the left, and then its end.
 * @param {string} plainName
 * @param {number} width
 */
export function fitted(plainName, width) {
    let name = plainName;
    // A closure keeps the name of its function.
    while (name.length > width && /::[^{]/.test(name)) name = name.slice(name.indexOf("::") + 2);
    return name.length <= width ? name : `${name.slice(0, width - 1)}…`;
}

/** @param {string} text */
export function sentence(text) {
    return /^(the|no|one|a|only|single|calls) /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
}

/**
 * Quotes a word for a shell, if it needs that.
 * @param {string} word
 */
export function quoted(word) {
    return /^[\w+=/.,:@%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
