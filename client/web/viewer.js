// The flame graph with its controls, for the HTML file, the SVG file and the web page.
import { FlameCanvas } from "./canvas.js";
import { frameFigures, legendContent, paintOf, searchSummary, tooltipContent } from "./details.js";
import { button, choice, element, replaceControls, toggle } from "./dom.js";
import { Graph } from "./graph.js";
import { afterArrow, keyList } from "./keys.js";
import { frameLabel, matchingFrames } from "./tree.js";

const TOOLTIP_DISTANCE = 14;

export class Viewer {
    #view;
    #openSource;
    #canvas = new FlameCanvas();
    #title = element("h1");
    #summary = element("p", { class: "dim" });
    #search = element("input", {
        type: "search",
        placeholder: "Search  /",
        "aria-label": "Search",
        spellcheck: "false",
    });
    #matched = element("output", { class: "matched" });
    #controls = element("span", { class: "controls" });
    #notice = element("p", { class: "notice dim" });
    #legend = element("div", { class: "legend dim" });
    #status = element("div", { class: "status", "aria-live": "polite" });
    #tooltip = element("div", { class: "tooltip card", role: "tooltip", hidden: "" });
    #keys = keyList();
    /** @type {import("./graph.js").GraphData | null} */
    #data = null;
    /** @type {{graph: Graph, shape: string, query: string, scene: import("./canvas.js").Scene} | null} */
    #shown = null;
    /** @type {number[]} The outermost matches of the search, widest first. */
    #found = [];
    #selected = -1;

    /**
     * @param {import("./view.js").View} view
     * @param {((frame: import("./tree.js").Frame) => void) | null} openSource
     */
    constructor(view, openSource = null) {
        this.#view = view;
        this.#openSource = openSource;
        this.header = element("header", {}, this.#title, this.#summary);
        this.stage = element("div", { class: "stage" }, this.#canvas.element, this.#notice, this.#keys);
        this.element = element(
            "main",
            {},
            this.header,
            element("div", { class: "toolbar" }, this.#search, this.#matched, this.#controls),
            this.stage,
            element("footer", {}, this.#status, this.#legend),
            this.#tooltip,
        );
        view.onChange(() => this.#render());
        this.#search.addEventListener("input", () => view.set({ search: this.#search.value }, "replace"));
        this.#watchPointer(this.#canvas.element);
        addEventListener("keydown", (event) => {
            if (!event.ctrlKey && !event.metaKey && !event.altKey && this.#press(event))
                event.preventDefault();
        });
    }

    /** @param {import("./graph.js").GraphData} data */
    show(data) {
        this.#data = data;
        this.#title.textContent = data.title;
        this.#summary.textContent = [data.summary, data.when].filter(Boolean).join(" · ");
        this.element.classList.remove("failed");
        this.#render();
    }

    /** @param {string} message Shown in place of the graph. */
    fail(message) {
        this.#data = this.#shown = null;
        this.#notice.textContent = message;
        this.element.classList.add("failed");
    }

    get #measure() {
        const chosen = this.#view.get("measure");
        return this.#shown?.graph.measures.has(chosen) ? chosen : "Amount";
    }

    #render() {
        const data = this.#data;
        if (!data) return;
        const view = this.#view;
        const wanted = {
            python: !!view.get("python"),
            callers: view.get("callers"),
            series: view.get("series"),
        };
        const shape = JSON.stringify(wanted);
        const kept = this.#shown?.graph.data === data && this.#shown.shape === shape ? this.#shown : null;
        const graph = kept?.graph ?? new Graph(data, wanted);
        const query = view.get("search");
        const { theme } = view;
        /** @type {import("./canvas.js").Scene} */
        const scene = {
            tree: graph.tree,
            zoom: graph.nodeNamed(view.get("zoom")),
            rootOnTop: (view.get("root") || data.root) !== "bottom",
            colour: (node) => paintOf(graph, node, this.#measure)[theme],
            label: (node) => [
                graph.frame(node).name,
                graph.frame(node).place,
                graph.amountText(node, this.#measure),
            ],
            matchesBefore: kept?.query === query ? kept.scene.matchesBefore : this.#runSearch(graph, query),
        };
        this.#shown = { graph, shape, query, scene };
        this.#notice.textContent = graph.tree.widths[0] ? "" : "No samples to show.";
        this.#legend.replaceChildren(...legendContent(graph, theme));
        this.#renderControls(graph, scene);
        this.#canvas.show(scene);
        this.#hover(null);
        this.#select(kept ? this.#selected : scene.zoom || -1);
    }

    /**
     * @param {Graph} graph
     * @param {string} query
     */
    #runSearch(graph, query) {
        if (this.#search.value !== query) this.#search.value = query;
        this.#found = [];
        this.#matched.textContent = "";
        if (!query) return null;
        let matches;
        try {
            matches = matchingFrames(graph.frames, query);
        } catch {
            this.#matched.textContent = "Not a regular expression";
            return null;
        }
        const { tree } = graph;
        const rootMatches = graph.showsCallers && matches[tree.frames[0]];
        this.#found = (rootMatches ? [0] : tree.outermost((frame) => matches[frame]))
            .filter((node) => tree.widths[node] > 0)
            .sort((left, right) => tree.widths[right] - tree.widths[left]);
        this.#matched.textContent = searchSummary(graph, this.#found);
        const matchesBefore = new Int32Array(tree.ends[0] + 1);
        for (let node = 0; node < tree.ends[0]; node++)
            matchesBefore[node + 1] =
                matchesBefore[node] + +(node ? matches[tree.frames[node]] : rootMatches);
        return matchesBefore;
    }

    /**
     * @param {Graph} graph
     * @param {import("./canvas.js").Scene} scene
     */
    #renderControls(graph, { zoom, rootOnTop }) {
        const view = this.#view;
        const measures = [...graph.measures.keys()];
        const callers = toggle("Callers", "Who calls the selected frame (c)", graph.showsCallers, () =>
            this.#act("c"),
        );
        const controls = [
            zoom > 0 && button("Reset zoom", "Show everything (Esc)", () => view.set({ zoom: "" })),
            graph.seriesChoices.length > 0 &&
                choice("Width", graph.seriesChoices, graph.seriesName, (series) => view.set({ series })),
            measures.length > 1 &&
                choice("Compare", measures, this.#measure, (measure) => view.set({ measure })),
            this.#openSource && button("Source", "The selected frame's lines (s)", () => this.#act("s")),
            callers,
            graph.hasBothKinds &&
                toggle("Python only", "Hide native and kernel frames (p)", !!view.get("python"), () =>
                    this.#act("p"),
                ),
            toggle("Flip", "Put the root at the bottom (f)", !rootOnTop, () => this.#act("f")),
            toggle("Dark", "Dark or light (d)", view.theme === "dark", () => this.#act("d")),
            button("?", "Keys (?)", () => this.#act("?")),
        ];
        replaceControls(
            this.#controls,
            controls.filter((control) => !!control),
        );
    }

    /** @param {number} node -1 for none. */
    #select(node) {
        if (!this.#shown) return;
        const { graph } = this.#shown;
        this.#selected = node;
        this.#canvas.mark("selected", node);
        const usable = {
            Callers: graph.showsCallers || node > 0,
            Source: node >= 0 && graph.frame(node).role === "python",
        };
        for (const control of this.#controls.querySelectorAll("button"))
            control.disabled = Object.entries(usable).some(
                ([label, is]) => !is && label === control.textContent,
            );
        if (node < 0) {
            const hint = graph.showsCallers
                ? `Callers of ${graph.frame(0).name}: each row calls the row before it.`
                : `Click a frame to zoom${this.#openSource ? ", twice for its source" : ""}. Press ? for keys.`;
            this.#status.replaceChildren(element("span", { class: "dim" }, hint));
            return;
        }
        const figures = frameFigures(graph, node, this.#measure).map((row) =>
            row.slice(0, 4).filter(Boolean).join(" "),
        );
        this.#status.replaceChildren(
            element("b", {}, frameLabel(graph.frame(node))),
            ` ${figures.join(" · ")}`,
        );
    }

    /** @param {number} node */
    #zoomTo(node) {
        this.#selected = node;
        if (this.#shown) this.#view.set({ zoom: this.#shown.graph.nameOf(node) });
        this.#select(node);
    }

    /** @param {MouseEvent | null} event */
    #hover(event) {
        const node = event ? this.#canvas.nodeAt(event) : -1;
        const tooltip = this.#tooltip;
        this.#canvas.mark("hovered", node);
        this.#canvas.element.style.cursor = node < 0 ? "" : "pointer";
        tooltip.hidden = node < 0;
        if (!event || !this.#shown || node < 0) return;
        tooltip.replaceChildren(...tooltipContent(this.#shown.graph, node, this.#measure, this.#view.theme));
        const below = event.clientY + TOOLTIP_DISTANCE;
        const above = event.clientY - TOOLTIP_DISTANCE - tooltip.offsetHeight;
        const rightmost = innerWidth - tooltip.offsetWidth - TOOLTIP_DISTANCE;
        tooltip.style.left = `${Math.max(0, Math.min(event.clientX + TOOLTIP_DISTANCE, rightmost))}px`;
        tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : Math.max(0, above)}px`;
    }

    /** @param {HTMLElement} surface */
    #watchPointer(surface) {
        surface.addEventListener("mousemove", (event) => this.#hover(event));
        surface.addEventListener("mouseleave", () => this.#hover(null));
        surface.addEventListener("scroll", () => this.#hover(null));
        surface.addEventListener("click", (event) => {
            const node = this.#canvas.nodeAt(event);
            if (event.detail === 1 && node >= 0) this.#zoomTo(node);
            if (event.detail === 2 || (node >= 0 && this.#view.get("source"))) this.#act("s");
        });
    }

    /**
     * Whether the key meant something.
     * @param {KeyboardEvent} event
     */
    #press({ key, target }) {
        if (target === this.#search && (key === "Enter" || key === "Escape")) {
            this.#canvas.element.focus();
            return this.#act(key === "Enter" ? "n" : key);
        }
        const isTaken =
            target instanceof Element &&
            target.closest(key === "Enter" ? "button, input, select" : "input, select");
        const isElsewhere =
            key.startsWith("Arrow") && target instanceof Element && target.closest("aside, .timeline");
        return !isTaken && !isElsewhere && this.#act(key);
    }

    /** @param {string} key */
    #act(key) {
        if (!this.#shown) return false;
        const view = this.#view;
        const { graph, scene } = this.#shown;
        const selected = this.#selected;
        /** @type {Record<string, () => void>} */
        const actions = {
            Arrow: () => this.#moveTo(selected < 0 ? scene.zoom : afterArrow(scene, selected, key)),
            Enter: () => this.#zoomTo(Math.max(selected, 0)),
            Backspace: () => this.#zoomTo(graph.tree.parents[scene.zoom]),
            Escape: () => this.#undo(),
            "/": () => this.#search.select(),
            n: () => this.#moveToMatch(this.#found.indexOf(selected) + 1),
            N: () => this.#moveToMatch(Math.max(this.#found.indexOf(selected), 0) - 1),
            c: () => {
                const enters = !graph.showsCallers && selected > 0;
                view.set({ callers: enters ? frameLabel(graph.frame(selected)) : "", zoom: "" });
            },
            s: () =>
                selected >= 0 &&
                graph.frame(selected).role === "python" &&
                this.#openSource?.(graph.frame(selected)),
            p: () => view.set({ python: view.get("python") ? "" : "1" }),
            f: () => view.set({ root: scene.rootOnTop ? "bottom" : "top" }, "replace"),
            d: () => view.set({ theme: view.theme === "dark" ? "light" : "dark" }, "replace"),
            "?": () => (this.#keys.hidden = !this.#keys.hidden),
        };
        const action = actions[key.startsWith("Arrow") ? "Arrow" : key];
        action?.();
        return !!action;
    }

    #undo() {
        const field = ["search", "source", "zoom", "callers"].find((name) => this.#view.get(name));
        if (!this.#keys.hidden) this.#keys.hidden = true;
        else if (field) this.#view.set({ [field]: "" });
        else this.#select(-1);
    }

    /** @param {number} node */
    #moveTo(node) {
        this.#select(node);
        this.#canvas.reveal(node);
    }

    /** @param {number} rank Wraps around. */
    #moveToMatch(rank) {
        const node = this.#found.at(rank % this.#found.length);
        if (!this.#shown || node === undefined) return;
        const { tree, zoom } = this.#shown.scene;
        if (node >= tree.ends[zoom] || tree.ends[node] <= zoom) this.#view.set({ zoom: "" });
        this.#moveTo(node);
    }
}
