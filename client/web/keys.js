// Moving through a tree with the arrow keys, and the list of all keys.
import { element } from "./dom.js";

const KEYS = [
    ["↑ ↓ ← →", "Select a frame"],
    ["Enter", "Zoom to it, as a click does"],
    ["Backspace", "Zoom out by one frame"],
    ["Esc", "Undo the search, then the zoom, then the callers view"],
    ["/", "Search for text, or for a /regular expression/"],
    ["n  N", "Select the next or the previous match, widest first"],
    ["c", "Show the selected frame's callers"],
    ["s", "Show its source, as a double click does (smolder web)"],
    ["p", "Python frames only"],
    ["f", "Flip the root between top and bottom"],
    ["d", "Dark or light"],
    ["?", "This list"],
];

export function keyList() {
    const rows = KEYS.map(([keys, meaning]) =>
        element("tr", {}, element("th", {}, element("kbd", {}, keys)), element("td", {}, meaning)),
    );
    return element("div", { class: "keys card", hidden: "" }, element("table", {}, ...rows));
}

/**
 * The next node of the same depth on one side, among those that the zoom shows.
 * @param {import("./tree.js").Tree} tree
 * @param {number} zoom
 * @param {number} node
 * @param {1 | -1} side
 */
function beside(tree, zoom, node, side) {
    for (let other = node + side; other > zoom && other < tree.ends[zoom]; other += side)
        if (tree.depths[other] === tree.depths[node] && tree.widths[other] > 0) return other;
    return node;
}

/**
 * The node that an arrow key leads to.
 * @param {import("./canvas.js").Scene} scene
 * @param {number} node
 * @param {string} key
 */
export function afterArrow({ tree, zoom, rootOnTop }, node, key) {
    if (key === "ArrowLeft" || key === "ArrowRight")
        return beside(tree, zoom, node, key === "ArrowLeft" ? -1 : 1);
    if ((key === "ArrowUp") === rootOnTop) return tree.parents[node];
    const shown = tree.children(node).filter((child) => child < tree.ends[zoom] && tree.ends[child] > zoom);
    return shown.reduce(
        (widest, child) => (tree.widths[child] > tree.widths[widest] ? child : widest),
        shown[0] ?? node,
    );
}
