// The page of `smolder web`: turns the view into questions for the server, and shows the answers.
import { Feed, apiUrl } from "./api.js";
import { button, choice, element, replaceControls, toggle } from "./dom.js";
import { formatMoment, formatRange } from "./format.js";
import { fillPicker, pickTarget } from "./picker.js";
import { SourcePanel } from "./source.js";
import { Timeline } from "./timeline.js";
import { View } from "./view.js";
import { Viewer } from "./viewer.js";

/** @type {Record<string, number>} */
const RECENT_SECONDS = { "5m": 300, "15m": 900, "1h": 3600, "6h": 21600, "1d": 86400, "7d": 604800 };
const USUAL_WINDOW = "15m";
/** The first two can show a comparison. */
const DOWNLOADS = [
    ["html", "Flame graph (HTML)", "html"],
    ["svg", "Flame graph (SVG)", "svg"],
    ["pprof", "pprof", "pb.gz"],
    ["speedscope", "speedscope", "speedscope.json"],
    ["folded", "Folded text", "folded"],
    ["pstats", "pstats", "pstats"],
];

/**
 * @param {string} text
 * @returns {import("./timeline.js").TimeRange | null}
 */
function parseRange(text) {
    const match = /^(\d{1,11})-(\d{1,11})$/.exec(text);
    return match && [+match[1], +match[2]];
}

class Explorer {
    #view = new View();
    #viewer = new Viewer(this.#view, ({ name, file, line }) =>
        this.#view.set({ source: `${line}\n${name}\n${file}` }),
    );
    #source = new SourcePanel(() => this.#view.set({ source: "" }));
    /** Choosing a range fixes the window, so that the link shows the same tomorrow. */
    #timeline = new Timeline((range) =>
        this.#view.set({ window: this.#timeline.span.join("-"), range: range.join("-") }),
    );
    #picker = element("select", { class: "picker", "aria-label": "Service or process" });
    #recent = element("span");
    #ends = ["From", "To"].map((label) => element("input", { type: "datetime-local", "aria-label": label }));
    #download = element("select", { class: "download", "aria-label": "Download" });
    #selection = element("div", { class: "toolbar selection" });
    /** @type {boolean | null} Unknown until the server has answered. */
    #isSaved = null;
    #now = Date.now();

    /** @type {Feed<{saved?: boolean, processes?: import("./picker.js").ListedProcess[]}>} */
    #processes = new Feed(
        "processes",
        this.#picker,
        (answer) => this.#start(answer),
        () => this.#start({}),
    );
    /** @type {Feed<import("./timeline.js").Usage>} */
    #usage = new Feed(
        "timeline",
        this.#timeline.element,
        (usage) => this.#timeline.show(usage),
        () => this.#timeline.show(null),
    );
    /** @type {Feed<import("./graph.js").GraphData>} */
    #graph = new Feed(
        "graph",
        this.#viewer.element,
        (data) => this.#showGraph(data),
        (message) => this.#viewer.fail(message),
    );
    /** @type {Feed<import("./source.js").Listings>} */
    #lines = new Feed(
        "lines",
        this.#source.element,
        (listings) => this.#source.show(listings, parseInt(this.#view.get("source"))),
        (message) => this.#source.fail(message),
    );

    constructor() {
        const view = this.#view;
        const refresh = button("Refresh", "Fetch the latest samples", () => this.#refresh());
        const times = [this.#recent, this.#ends[0], "to", this.#ends[1], refresh];
        document.body.append(
            element(
                "nav",
                { class: "toolbar live" },
                element("strong", {}, "Smolder"),
                this.#picker,
                ...times,
            ),
            element("section", { class: "live" }, this.#timeline.element, this.#selection),
            this.#viewer.element,
        );
        this.#viewer.header.append(this.#download);
        this.#viewer.stage.append(this.#source.element);
        this.#timeline.show(null);
        this.#picker.addEventListener("change", () =>
            view.set({ target: this.#picker.value, zoom: "", callers: "", source: "" }),
        );
        this.#download.addEventListener("change", () => this.#save());
        for (const end of this.#ends)
            end.addEventListener("change", () => {
                const [since, until] = this.#ends.map((input) => Date.parse(input.value) / 1000);
                if (since > 0 && since < until) view.set({ window: `${since}-${until}`, range: "" });
            });
        view.onChange(() => this.#update());
        this.#update();
    }

    /** The time that the timeline covers, as the server reads it. */
    get #window() {
        const chosen = this.#view.get("window") || USUAL_WINDOW;
        return Object.hasOwn(RECENT_SECONDS, chosen)
            ? `${Math.floor(this.#now / 1000) - RECENT_SECONDS[chosen]}-`
            : chosen;
    }

    /** What the graph is of. Until the second range of a comparison is chosen, that is the first. */
    get #subject() {
        const [target, range, before] = ["target", "range", "before"].map((name) => this.#view.get(name));
        return { target, range: range || before || this.#window, before: range && before };
    }

    /** @param {{saved?: boolean, processes?: import("./picker.js").ListedProcess[]}} answer */
    #start({ saved, processes }) {
        this.#isSaved = !!saved;
        document.body.classList.toggle("has-daemon", !saved);
        fillPicker(this.#picker, processes ?? []);
        this.#update();
    }

    #refresh() {
        this.#now = Date.now();
        for (const feed of [this.#processes, this.#usage, this.#graph, this.#lines]) feed.forget();
        this.#update();
    }

    #update() {
        const view = this.#view;
        const subject = this.#subject;
        this.#processes.ask({ range: this.#window });
        if (this.#isSaved === null) return;
        if (!this.#isSaved) this.#usage.ask({ target: subject.target, range: this.#window });
        this.#graph.ask(subject);
        const [, name, file] = view.get("source").split("\n");
        const range = (view.get("series") === "Before" && subject.before) || subject.range;
        this.#source.element.hidden = !name;
        if (name)
            this.#lines.ask({
                target: subject.target,
                range,
                function: name,
                file,
                source: view.get("source"),
            });
        pickTarget(this.#picker, subject.target);
        this.#renderTimes();
        this.#renderSelection();
        const formats = DOWNLOADS.slice(0, subject.before ? 2 : undefined);
        this.#download.replaceChildren(
            element("option", { value: "", hidden: "" }, "Download"),
            ...formats.map(([value, label]) => element("option", { value }, label)),
        );
    }

    #renderTimes() {
        const recent = choice(
            "The last",
            Object.keys(RECENT_SECONDS),
            this.#view.get("window") || USUAL_WINDOW,
            (chosen) => {
                this.#now = Date.now();
                this.#view.set({ window: chosen, range: "", before: "" });
            },
        );
        replaceControls(this.#recent, [recent]);
        const ends = this.#window.split("-");
        this.#ends.forEach((input, index) => {
            const seconds = /^\d{1,11}$/.test(ends[index]) ? +ends[index] : this.#now / 1000;
            if (input !== document.activeElement) input.value = formatMoment(seconds).join("T").slice(0, 16);
        });
    }

    #renderSelection() {
        const view = this.#view;
        const [range, before] = [view.get("range"), view.get("before")].map(parseRange);
        this.#timeline.mark(range, before);
        const compare = () =>
            view.set(
                before
                    ? { before: "", range: view.get("range") || view.get("before") }
                    : { before: view.get("range"), range: "", measure: "Rate" },
            );
        const hint = before
            ? "Now drag across the range to compare it with."
            : "Drag across the chart to see the flame graph of that time.";
        const parts = [
            before && element("span", { class: "chip before" }, `Before: ${formatRange(before)}`),
            range && element("span", { class: "chip" }, `${before ? "After: " : ""}${formatRange(range)}`),
            !range && element("span", { class: "dim" }, hint),
            (range || before) && toggle("Compare", "Compare this range with another", !!before, compare),
            range &&
                !before &&
                button("Zoom in", "Fill the chart with this range", () =>
                    view.set({ window: view.get("range"), range: "" }),
                ),
            (range || before) &&
                button("Clear", "Show all of the chart's time", () => view.set({ range: "", before: "" })),
        ];
        replaceControls(
            this.#selection,
            parts.filter((part) => !!part),
        );
    }

    /** @param {import("./graph.js").GraphData} data */
    #showGraph(data) {
        document.title = `${data.title} · Smolder`;
        const { since, until } = data.series[0];
        this.#viewer.show({ ...data, when: data.when && formatRange([since, until]) });
    }

    #save() {
        const [format, , extension] =
            DOWNLOADS.find(([value]) => value === this.#download.value) ?? DOWNLOADS[0];
        const shape = { python: this.#view.get("python"), root: this.#view.get("root") };
        const href = apiUrl("download", { ...this.#subject, ...shape, format });
        element("a", { href, download: `profile.${extension}` }).click();
        this.#download.value = "";
    }
}

new Explorer();
