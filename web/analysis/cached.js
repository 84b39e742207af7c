// Helpers for keeping results and sums.

/**
 * `compute`, which is called again only when an argument has changed.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} compute
 * @returns {(...args: A) => R}
 */
export function cached(compute) {
    /** @type {{ args: A, result: R } | null} */
    let last = null;
    return (...args) => {
        if (!last || last.args.some((arg, index) => !Object.is(arg, args[index])))
            last = { args, result: compute(...args) };
        return last.result;
    };
}

/**
 * Adds to a key's sum.
 * @template K
 * @param {Map<K, number>} sums
 * @param {K} key
 * @param {number} weight
 */
export function addTo(sums, key, weight) {
    sums.set(key, (sums.get(key) ?? 0) + weight);
}

/**
 * A key's value, which is made when it is first asked for.
 * @template K, V
 * @param {Map<K, V>} map
 * @param {K} key
 * @param {() => V} make
 */
export function entryOf(map, key, make) {
    let value = map.get(key);
    if (value === undefined) map.set(key, (value = make()));
    return value;
}

/**
 * @template K
 * @param {Map<K, number>} sums
 */
export function heaviestFirst(sums) {
    return [...sums].sort((a, b) => b[1] - a[1]);
}
