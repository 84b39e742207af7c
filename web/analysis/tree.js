// Trees as flat arrays. Node 0 is the root, and a parent comes before its children.

/**
 * @typedef {object} Stacks A tree that was made from another one.
 * @property {Int32Array} parent
 * @property {Int32Array} item A site or a function.
 * @property {Int32Array} nodeOf For each node of the other tree, where it is in this one.
 */

/**
 * Its nodes are in depth-first order, so a node's descendants are those after it and before its `end`.
 * @typedef {Stacks & { end: Int32Array }} Tree
 */

export class TreeBuilder {
    /** @param {number} capacity */
    constructor(capacity) {
        this.parent = new Int32Array(capacity + 1);
        this.item = new Int32Array(capacity + 1);
        this.length = 1;
    }

    /**
     * @param {number} parent
     * @param {number} item
     */
    add(parent, item) {
        if (this.length === this.parent.length) [this.parent, this.item] = [this.parent, this.item].map(doubled);
        this.parent[this.length] = parent;
        this.item[this.length] = item;
        return this.length++;
    }

    /**
     * @param {Int32Array} nodeOf
     * @returns {Stacks}
     */
    finish(nodeOf) {
        return { parent: this.parent.subarray(0, this.length), item: this.item.subarray(0, this.length), nodeOf };
    }
}

/** @param {Int32Array} values */
function doubled(values) {
    const longer = new Int32Array(2 * values.length);
    longer.set(values);
    return longer;
}

/**
 * Builds each stack anew, from its outermost frame on. The result's `nodeOf` is for the same tree as that of `old`.
 * @param {Stacks} old
 * @param {(tree: TreeBuilder, soFar: number, item: number, oldNode: number) => number} step
 */
export function restack(old, step) {
    const [tree, moved] = [new TreeBuilder(old.parent.length), new Int32Array(old.parent.length)];
    for (let node = 1; node < moved.length; node++)
        moved[node] = step(tree, moved[old.parent[node]], old.item[node], node);
    return tree.finish(old.nodeOf.map((node) => moved[node]));
}

/**
 * @param {Stacks} old
 * @returns {Tree}
 */
export function depthFirst(old) {
    const count = old.parent.length;
    const sizes = new Int32Array(count).fill(1);
    for (let node = count - 1; node > 0; node--) sizes[old.parent[node]] += sizes[node];
    const [moved, nextChild, parent, item, end] = Array.from({ length: 5 }, () => new Int32Array(count));
    [nextChild[0], end[0]] = [1, count];
    for (let node = 1; node < count; node++) {
        const at = (moved[node] = nextChild[old.parent[node]]);
        nextChild[old.parent[node]] = end[at] = at + sizes[node];
        nextChild[node] = at + 1;
        parent[at] = moved[old.parent[node]];
        item[at] = old.item[node];
    }
    return { parent, item, end, nodeOf: old.nodeOf.map((node) => moved[node]) };
}

/**
 * The tree in which siblings with the same key are one node, whose item is that key.
 * @param {Stacks} old
 * @param {number[]} keyOf By item.
 */
export function merged(old, keyOf) {
    // A hash table of nodes. A Map would take ten times as long.
    const bits = 33 - Math.clz32(old.parent.length);
    const slots = new Int32Array(1 << bits);
    const stacks = restack({ ...old, nodeOf: old.parent.map((_, node) => node) }, (tree, parent, item) => {
        const key = keyOf[item];
        let slot = Math.imul(Math.imul(parent, 0x85ebca6b) ^ key, 0x9e3779b1) >>> (32 - bits);
        while (slots[slot] && (tree.parent[slots[slot]] !== parent || tree.item[slots[slot]] !== key)) {
            slot = (slot + 1) & (slots.length - 1);
        }
        return (slots[slot] ||= tree.add(parent, key));
    });
    return depthFirst(stacks);
}

/**
 * For each node, the nearest one whose item is wanted: itself or a caller. It is the root if there is none.
 * @param {Stacks} tree
 * @param {Uint8Array} isWanted By item.
 */
export function nearestWhere({ parent, item }, isWanted) {
    const nearest = new Int32Array(parent.length);
    for (let node = 1; node < parent.length; node++)
        nearest[node] = isWanted[item[node]] ? node : nearest[parent[node]];
    return nearest;
}
