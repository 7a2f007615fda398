// The tree behind a flame graph: its layout, the trees derived from it, and search.

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} place The file and line, or the library.
 * @property {number} paint An index into the graph's paints.
 * @property {"python" | "native" | "note"} role A note is a marker, a thread or a thread's state.
 * @property {string} [file] The whole path, and the line of the `def`: only from a server.
 * @property {number} [line]
 */

/**
 * Stacks that share their beginnings. Node 0 is the root, and a parent comes before its children.
 * @typedef {object} Stacks
 * @property {ArrayLike<number>} parents
 * @property {ArrayLike<number>} frames Indexes of frames, which are sorted by name.
 * @property {ArrayLike<number>[]} columns Of each series, the nodes' own values, then their own samples.
 */

/**
 * A stable counting sort.
 * @param {Int32Array} items
 * @param {ArrayLike<number>} keys
 */
function sortedBy(items, keys) {
    const places = new Int32Array(items.reduce((most, item) => Math.max(most, keys[item]), 0) + 2);
    for (const item of items) places[keys[item] + 1]++;
    for (let key = 1; key < places.length; key++) places[key] += places[key - 1];
    const sorted = new Int32Array(items.length);
    for (const item of items) sorted[places[keys[item]]++] = item;
    return sorted;
}

/**
 * Adds each node's amount to all of its ancestors.
 * @param {ArrayLike<number>} parents
 * @param {Float64Array} amounts
 */
function summedUp(parents, amounts) {
    for (let node = parents.length - 1; node > 0; node--) amounts[parents[node]] += amounts[node];
    return amounts;
}

/** Stacks laid out in drawing order: the nodes from `node` up to `ends[node]` are its subtree. */
export class Tree {
    /**
     * @param {Stacks} stacks
     * @param {number[]} series Those whose values add up to a node's width.
     */
    constructor(stacks, series) {
        const count = stacks.parents.length;
        const sizes = summedUp(stacks.parents, new Float64Array(count).fill(1));
        const below = new Int32Array(count - 1).map((_, index) => index + 1);
        const places = new Int32Array(count);
        const nextPlaces = new Int32Array(count).fill(1);
        this.parents = new Int32Array(count);
        this.frames = new Int32Array(count).fill(stacks.frames[0]);
        this.depths = new Int32Array(count);
        this.ends = new Int32Array(count).fill(count);
        for (const node of sortedBy(sortedBy(below, stacks.frames), stacks.parents)) {
            const parent = stacks.parents[node];
            const place = (places[node] = nextPlaces[parent]);
            nextPlaces[node] = place + 1;
            this.ends[place] = nextPlaces[parent] += sizes[node];
            this.parents[place] = places[parent];
            this.frames[place] = stacks.frames[node];
            this.depths[place] = this.depths[places[parent]] + 1;
        }
        this.columns = stacks.columns.map((column) => {
            const placed = new Float64Array(count);
            for (let node = 0; node < count; node++) placed[places[node]] = column[node];
            return placed;
        });
        this.totals = this.columns.map((column) => summedUp(this.parents, column.slice()));
        this.widths = new Float64Array(count);
        for (const index of series)
            this.totals[2 * index].forEach((value, node) => (this.widths[node] += value));
        this.lefts = new Float64Array(count);
        const nextLefts = new Float64Array(count);
        for (let node = 1; node < count; node++) {
            this.lefts[node] = nextLefts[node] = nextLefts[this.parents[node]];
            nextLefts[this.parents[node]] += this.widths[node];
        }
    }

    /** @param {number} node */
    children(node) {
        const children = [];
        for (let child = node + 1; child < this.ends[node]; child = this.ends[child])
            if (this.widths[child] > 0) children.push(child);
        return children;
    }

    /**
     * The node at this depth that covers this position, or -1.
     * @param {number} depth
     * @param {number} position
     */
    nodeAt(depth, position) {
        for (let node = 0; node < this.ends[0];) {
            const offset = position - this.lefts[node];
            if (offset < 0 || offset >= this.widths[node]) node = this.ends[node];
            else if (this.depths[node] === depth) return node;
            else node++;
        }
        return -1;
    }

    /**
     * The nodes that pass the test and have no ancestor that does, so that recursion counts once.
     * @param {(frame: number) => boolean} test
     */
    outermost(test) {
        const found = [];
        for (let node = 1; node < this.ends[0];) {
            const passes = test(this.frames[node]);
            if (passes) found.push(node);
            node = passes ? this.ends[node] : node + 1;
        }
        return found;
    }
}

/** Collects stacks, and merges those that are equal. */
class StackBuilder {
    /** @type {Map<number, number>} */
    #nodes = new Map();

    /**
     * @param {number} rootFrame
     * @param {number} columnCount
     */
    constructor(rootFrame, columnCount) {
        this.parents = [0];
        this.frames = [rootFrame];
        this.columns = Array.from({ length: columnCount }, () => [0]);
    }

    /**
     * @param {number} parent
     * @param {number} frame
     */
    child(parent, frame) {
        const key = frame * 2 ** 26 + parent;
        let node = this.#nodes.get(key);
        if (node === undefined) {
            this.#nodes.set(key, (node = this.parents.length));
            this.parents.push(parent);
            this.frames.push(frame);
            for (const column of this.columns) column.push(0);
        }
        return node;
    }

    /**
     * @param {number} node
     * @param {ArrayLike<number>[]} columns
     * @param {number} source The place in `columns` of the amounts to add.
     */
    add(node, columns, source) {
        for (let index = 0; index < columns.length; index++)
            this.columns[index][node] += columns[index][source];
    }
}

/**
 * Drops frames. What was spent in them goes to their nearest caller that stays.
 * @param {Stacks} stacks
 * @param {(frame: number) => boolean} stays
 * @returns {Stacks}
 */
export function withFramesOnly(stacks, stays) {
    const kept = new StackBuilder(stacks.frames[0], stacks.columns.length);
    const places = new Int32Array(stacks.parents.length);
    kept.add(0, stacks.columns, 0);
    for (let node = 1; node < places.length; node++) {
        const parent = places[stacks.parents[node]];
        places[node] = stays(stacks.frames[node]) ? kept.child(parent, stacks.frames[node]) : parent;
        kept.add(places[node], stacks.columns, node);
    }
    return kept;
}

/**
 * The frame as the root, its callers as its children, and so on outwards.
 * @param {Tree} tree
 * @param {number} frame
 * @returns {Stacks}
 */
export function callersOf(tree, frame) {
    const callers = new StackBuilder(frame, tree.columns.length);
    for (const node of tree.outermost((other) => other === frame)) {
        let place = 0;
        for (let caller = tree.parents[node]; caller > 0; caller = tree.parents[caller])
            place = callers.child(place, tree.frames[caller]);
        callers.add(place, tree.totals, node);
    }
    return callers;
}

/** @param {Frame} frame */
export function frameLabel(frame) {
    return frame.place ? `${frame.name} (${frame.place})` : frame.name;
}

/**
 * Which frames contain the text, in any letter case, or match it if it is written /like this/.
 * Throws a SyntaxError for a bad regular expression.
 * @param {Frame[]} frames
 * @param {string} query
 */
export function matchingFrames(frames, query) {
    const pattern = /^\/(.+)\/$/.exec(query)?.[1] ?? query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    const expression = new RegExp(pattern, "i");
    return frames.map((frame) => expression.test(frame.name) || expression.test(frameLabel(frame)));
}

/**
 * A short name for each node that depends on its stack alone, so that a link outlasts new samples.
 * @param {Tree} tree
 * @param {Frame[]} frames
 */
export function stackHashes(tree, frames) {
    /** @type {(hash: number, next: number) => number} */
    const mix = (hash, next) => Math.imul(hash ^ (hash >>> 15) ^ next, 0x9e3779b1) + 1;
    const frameHashes = frames.map((frame) => {
        const label = frameLabel(frame);
        let hash = 0;
        for (let index = 0; index < label.length; index++) hash = mix(hash, label.charCodeAt(index));
        return hash;
    });
    const hashes = new Uint32Array(tree.parents.length);
    for (let node = 1; node < hashes.length; node++)
        hashes[node] = mix(hashes[tree.parents[node]], frameHashes[tree.frames[node]]);
    return hashes;
}
