// Draws a tree on a canvas. Only what is on the screen and wide enough to see costs any time.
import { element, prepareCanvas, styleValue } from "./dom.js";

const ROW = 20;
const ROWS_AFTER_ZOOM = 8;
const NARROWEST = 1;
const LABEL_MARGIN = 4;
const ZOOM_MILLISECONDS = 160;
const INK = "#16181d";
const FADED = 0.3;

/**
 * @typedef {object} Scene
 * @property {import("./tree.js").Tree} tree
 * @property {number} zoom The node that fills the width.
 * @property {boolean} rootOnTop
 * @property {(node: number) => string} colour
 * @property {(node: number) => string[]} label The name, the place and the amount.
 * @property {Int32Array | null} matchesBefore During a search, for each node, how many before it match.
 */

/**
 * A name that does not fit loses its class or outer function first.
 * @param {string} name
 * @param {number} cells
 */
function shortened(name, cells) {
    const text = name.length > cells ? name.replace(/^(_?[A-Z]|.*?<locals>).*\./, ".") : name;
    return text.length > cells ? `${[...text.slice(0, 2 * cells)].slice(0, cells - 1).join("")}…` : text;
}

export class FlameCanvas {
    #canvas = element("canvas");
    #sheet = element("div", { class: "sheet" }, this.#canvas);
    #outlines = {
        hovered: element("div", { class: "hovered" }),
        selected: element("div", { class: "selected" }),
    };
    #marked = { hovered: -1, selected: -1 };
    /** @type {Scene | null} */
    #scene = null;
    /** The part of the root that is on the screen. It lags behind the scene's while a zoom glides. */
    #window = { left: 0, width: 1 };
    #animation = 0;
    #height = 0;
    #characterWidth = 0;

    element = element("div", {
        class: "graph",
        tabindex: "0",
        role: "application",
        "aria-label": "Flame graph",
    });

    constructor() {
        this.#sheet.append(...Object.values(this.#outlines));
        this.element.append(this.#sheet);
        this.element.addEventListener("scroll", () => this.#draw());
        new ResizeObserver(() => this.#scene && this.show(this.#scene)).observe(this.element);
    }

    /** @param {Scene} scene */
    show(scene) {
        const previous = this.#scene;
        const fromBottom = this.#height - this.element.scrollTop - this.element.clientHeight;
        const sameTree = previous?.tree === scene.tree;
        const keepsPlace = sameTree && previous.rootOnTop === scene.rootOnTop;
        this.#scene = scene;
        if (!sameTree) this.#marked = { hovered: -1, selected: -1 };
        this.#height = Math.max(this.#rowCount(scene) * ROW, this.element.clientHeight);
        this.#sheet.style.height = `${this.#height}px`;
        if (!scene.rootOnTop)
            this.element.scrollTop = this.#height - this.element.clientHeight - (keepsPlace ? fromBottom : 0);
        else if (!keepsPlace) this.element.scrollTop = 0;
        if (!keepsPlace || previous.zoom !== scene.zoom) this.reveal(scene.zoom, ROWS_AFTER_ZOOM);
        const glides = sameTree && previous.zoom !== scene.zoom;
        this.#glide(scene, glides && !matchMedia("(prefers-reduced-motion)").matches ? ZOOM_MILLISECONDS : 0);
    }

    /**
     * The node under the pointer, or -1.
     * @param {MouseEvent} event
     */
    nodeAt(event) {
        if (!this.#scene) return -1;
        const { tree, zoom, rootOnTop } = this.#scene;
        const box = this.#sheet.getBoundingClientRect();
        const across = (event.clientX - box.left) / box.width;
        const depth = Math.floor(
            (rootOnTop ? event.clientY - box.top : box.bottom - 1 - event.clientY) / ROW,
        );
        return across < 1 ? tree.nodeAt(depth, tree.lefts[zoom] + across * tree.widths[zoom]) : -1;
    }

    /**
     * @param {"hovered" | "selected"} how
     * @param {number} node -1 for none.
     */
    mark(how, node) {
        this.#marked[how] = node;
        const outline = this.#outlines[how];
        outline.hidden = node < 0;
        if (!this.#scene || node < 0) return;
        const [left, right] = this.#edges(this.#scene, node, this.element.clientWidth);
        outline.hidden = right <= left;
        outline.style.left = `${left}px`;
        outline.style.top = `${this.#top(this.#scene, node)}px`;
        outline.style.width = `${Math.max(right - left - 1, 1)}px`;
        outline.style.height = `${ROW - 1}px`;
    }

    /**
     * Scrolls to a node and, if there is room, to some rows of what it calls.
     * @param {number} node
     */
    reveal(node, rowsBeyond = 0) {
        if (!this.#scene) return;
        const own = this.#top(this.#scene, node);
        for (const top of [own + (this.#scene.rootOnTop ? ROW : -ROW) * rowsBeyond, own]) {
            const { scrollTop, clientHeight } = this.element;
            this.element.scrollTop = Math.min(Math.max(scrollTop, top + ROW - clientHeight), top);
        }
    }

    /** @param {Scene} scene */
    #rowCount({ tree, zoom }) {
        const narrowest = (tree.widths[zoom] * NARROWEST) / this.element.clientWidth;
        let deepest = 0;
        for (let node = zoom; node < tree.ends[zoom];) {
            deepest = Math.max(deepest, tree.depths[node]);
            node = tree.widths[node] < narrowest ? tree.ends[node] : node + 1;
        }
        return deepest + 1;
    }

    /**
     * @param {Scene} scene
     * @param {number} milliseconds
     */
    #glide({ tree, zoom }, milliseconds) {
        cancelAnimationFrame(this.#animation);
        const from = this.#window;
        const to = { left: tree.lefts[zoom], width: tree.widths[zoom] };
        const started = performance.now();
        const step = () => {
            const rest = milliseconds && Math.max(0, 1 - (performance.now() - started) / milliseconds) ** 3;
            this.#window = {
                left: to.left + (from.left - to.left) * rest,
                width: to.width + (from.width - to.width) * rest,
            };
            this.#draw();
            if (rest > 0) this.#animation = requestAnimationFrame(step);
        };
        step();
    }

    /**
     * @param {Scene} scene
     * @param {number} node
     */
    #top({ tree, rootOnTop }, node) {
        return rootOnTop ? tree.depths[node] * ROW : this.#height - (tree.depths[node] + 1) * ROW;
    }

    /**
     * A node's left and right edges in pixels, cut to the screen.
     * @param {Scene} scene
     * @param {number} node
     * @param {number} width
     */
    #edges({ tree }, node, width) {
        const scale = width / (this.#window.width || 1);
        const left = (tree.lefts[node] - this.#window.left) * scale;
        return [Math.max(left, 0), Math.min(left + tree.widths[node] * scale, width)];
    }

    #draw() {
        const scene = this.#scene;
        if (!scene) return;
        const { tree, matchesBefore } = scene;
        const { clientWidth, clientHeight, scrollTop } = this.element;
        const context = prepareCanvas(this.#canvas, clientWidth, clientHeight);
        const foreground = styleValue("--text");
        context.font = `11.5px ${styleValue("--monospace")}`;
        context.textBaseline = "middle";
        this.#characterWidth = context.measureText("m").width;
        /** For each row, the last pixel column that got a sliver: a dim one, and one with a match. */
        const slivers = [new Map(), new Map()];
        for (let node = 0; node < tree.ends[0];) {
            const [left, right] = this.#edges(scene, node, clientWidth);
            const top = this.#top(scene, node) - scrollTop;
            const above = top <= -ROW;
            const below = top >= clientHeight;
            const narrow = right - left < NARROWEST;
            const next = narrow || (scene.rootOnTop ? below : above) ? tree.ends[node] : node + 1;
            if (right - left > 1e-9 && !above && !below) {
                const hit = !!matchesBefore && matchesBefore[next] > matchesBefore[node];
                if (!narrow) {
                    const faded = matchesBefore ? !hit : tree.depths[node] < tree.depths[scene.zoom];
                    const edge = Math.round(left);
                    const width = Math.max(Math.round(right) - edge - 1, 1);
                    context.globalAlpha = faded ? FADED : 1;
                    context.fillStyle = scene.colour(node);
                    context.fillRect(edge, top, width, ROW - 1);
                    context.fillStyle = faded ? foreground : INK;
                    if (width > 5 * this.#characterWidth)
                        this.#write(context, scene.label(node), edge, top, width, faded ? 0.75 : 1);
                } else if (slivers[+hit].get(top) !== Math.floor(left)) {
                    slivers[+hit].set(top, Math.floor(left));
                    context.globalAlpha = hit ? 1 : matchesBefore ? FADED / 2 : 0.5;
                    context.fillStyle = scene.colour(node);
                    context.fillRect(Math.floor(left), top, 1, ROW - 1);
                }
            }
            node = next;
        }
        this.mark("hovered", this.#marked.hovered);
        this.mark("selected", this.#marked.selected);
    }

    /**
     * Writes the name, then the amount and the place as far as there is room.
     * @param {CanvasRenderingContext2D} context
     * @param {string[]} label
     * @param {number} left
     * @param {number} top
     * @param {number} width
     * @param {number} opacity
     */
    #write(context, [name, place, amount], left, top, width, opacity) {
        const room = width - 2 * LABEL_MARGIN;
        const cells = Math.floor(room / this.#characterWidth);
        const middle = top + ROW / 2;
        context.globalAlpha = opacity;
        context.fillText(shortened(name, cells), left + LABEL_MARGIN, middle, room);
        if (name.length + amount.length + 2 > cells) return;
        const used = context.measureText(name).width + this.#characterWidth;
        const amountWidth = amount.length * this.#characterWidth;
        if (used + amountWidth > room) return;
        context.fillText(amount, left + LABEL_MARGIN + room - amountWidth, middle);
        context.globalAlpha = opacity * 0.68;
        if (used + context.measureText(`${place}  `).width + amountWidth <= room)
            context.fillText(place, left + LABEL_MARGIN + used, middle);
    }
}
