// CPU use over time, across which the reader drags to choose a range.
import { element, prepareCanvas, styleValue } from "./dom.js";
import { formatMoment, formatRange } from "./format.js";

/**
 * @typedef {[number, number]} TimeRange In seconds since the Unix epoch.
 * @typedef {{since_us: number, until_us: number, step_us: number, cpu_ns: number[], gaps: [number, number][]}} Usage
 */

const CHART = { left: 44, top: 18, height: 84, axis: 20 };
const TICK_SECONDS = [10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 604800];
const SHORTEST_STEP_US = 1e6;
const TICK_PIXELS = 90;

export class Timeline {
    #canvas = element("canvas");
    /** The steps: where the first begins, how long each is, and the share of one CPU that each used. */
    #steps = { start: 0, length: 10, loads: [0] };
    /** @type {TimeRange[]} */
    #gaps = [];
    /** @type {{range: TimeRange | null, before: TimeRange | null}} */
    #chosen = { range: null, before: null };
    #pointed = -1;
    #anchor = -1;

    element = element(
        "div",
        { class: "timeline", tabindex: "0", "aria-label": "CPU over time" },
        this.#canvas,
    );

    /** @param {(range: TimeRange) => void} choose */
    constructor(choose) {
        const surface = this.element;
        new ResizeObserver(() => this.#draw()).observe(surface);
        /** @type {(type: `pointer${"down" | "move" | "up" | "leave" | "cancel"}`, act: (event: PointerEvent) => void) => void} */
        const on = (type, act) =>
            surface.addEventListener(type, (event) => {
                this.#pointed = this.#stepAt(event.clientX);
                act(event);
                this.#draw();
            });
        on("pointerdown", (event) => {
            if (event.button !== 0) return;
            surface.setPointerCapture(event.pointerId);
            this.#anchor = this.#pointed;
        });
        on("pointermove", () => {});
        on("pointerup", () => {
            const dragged = this.#dragged();
            this.#anchor = -1;
            if (dragged) choose(dragged);
        });
        on("pointerleave", () => (this.#pointed = -1));
        on("pointercancel", () => (this.#anchor = this.#pointed = -1));
        surface.addEventListener("keydown", (event) => {
            const moved = this.#afterArrow(event);
            if (moved) choose(moved);
        });
    }

    /** @returns {TimeRange} */
    get span() {
        return [this.#timeOf(0), this.#timeOf(this.#steps.loads.length)];
    }

    /** @param {Usage | null} usage */
    show(usage) {
        this.element.hidden = !usage?.cpu_ns.length;
        if (!usage?.cpu_ns.length) return;
        const loads = usage.cpu_ns.map((used, step) => {
            const elapsed = usage.until_us - usage.since_us - step * usage.step_us; // The last step is not over.
            return used / Math.min(Math.max(elapsed, SHORTEST_STEP_US), usage.step_us) / 1000;
        });
        this.#steps = { start: Math.floor(usage.since_us / 1e6), length: usage.step_us / 1e6, loads };
        this.#gaps = usage.gaps.map(([since, until]) => [since / 1e6, until / 1e6]);
        this.#draw();
    }

    /**
     * @param {TimeRange | null} range
     * @param {TimeRange | null} before
     */
    mark(range, before) {
        this.#chosen = { range, before };
        this.#draw();
    }

    /** @param {number} step */
    #timeOf(step) {
        return this.#steps.start + step * this.#steps.length;
    }

    /** @param {number} seconds */
    #xOf(seconds) {
        const [since, until] = this.span;
        const part = Math.min(Math.max((seconds - since) / (until - since), 0), 1);
        return CHART.left + part * (this.element.clientWidth - CHART.left);
    }

    /** @param {number} clientX */
    #stepAt(clientX) {
        const box = this.element.getBoundingClientRect();
        const count = this.#steps.loads.length;
        const step = Math.floor(((clientX - box.left - CHART.left) / (box.width - CHART.left)) * count);
        return Math.min(Math.max(step, 0), count - 1);
    }

    /** @returns {TimeRange | null} */
    #dragged() {
        if (this.#anchor < 0) return null;
        const ends = [this.#anchor, this.#pointed];
        return [this.#timeOf(Math.min(...ends)), this.#timeOf(Math.max(...ends) + 1)];
    }

    /**
     * An arrow moves the range by a step, or with Shift only its end. The first one picks the peak.
     * @param {KeyboardEvent} event
     * @returns {TimeRange | null}
     */
    #afterArrow({ key, shiftKey, altKey }) {
        const { loads, length } = this.#steps;
        const shift = { ArrowLeft: -length, ArrowRight: length }[key];
        if (!shift || altKey) return null;
        const peak = loads.indexOf(Math.max(...loads));
        if (!this.#chosen.range) return [this.#timeOf(peak), this.#timeOf(peak + 1)];
        const since = this.#chosen.range[0] + (shiftKey ? 0 : shift);
        const until = this.#chosen.range[1] + shift;
        return since < until && since >= this.span[0] && until <= this.span[1] ? [since, until] : null;
    }

    #draw() {
        const width = this.element.clientWidth;
        if (!width) return;
        const context = prepareCanvas(this.#canvas, width, CHART.top + CHART.height + CHART.axis);
        context.font = "11px system-ui, sans-serif";
        const { loads } = this.#steps;
        const peak = Math.max(...loads, 0.01);
        const magnitude = 10 ** Math.floor(Math.log10(peak));
        const ceiling =
            magnitude * ([1, 2, 4, 6, 10].find((factor) => factor * magnitude * 1.03 >= peak) ?? 10);
        this.#drawAxes(context, ceiling);
        for (const gap of this.#gaps) this.#drawBand(context, gap, "--dim", "daemon down");
        const { before } = this.#chosen;
        const range = this.#dragged() ?? this.#chosen.range;
        loads.forEach((load, step) => {
            const middle = this.#timeOf(step + 0.5);
            const [isChosen, isBefore] = [range, before].map(
                (each) => each && middle > each[0] && middle < each[1],
            );
            const [left, right] = [step, step + 1].map((edge) => Math.round(this.#xOf(this.#timeOf(edge))));
            const height = load && Math.max((load / ceiling) * CHART.height, 1);
            context.globalAlpha = isChosen || isBefore || !(range || before) ? 1 : 0.4;
            context.fillStyle = styleValue(isBefore && !isChosen ? "--cool" : "--warm");
            context.fillRect(
                left,
                CHART.top + CHART.height - height,
                right - left - +(right - left > 4),
                height,
            );
        });
        context.globalAlpha = 1;
        if (before) this.#drawBand(context, before, "--cool", "Before");
        if (range) this.#drawBand(context, range, "--accent", before ? "After" : "");
        this.#drawReading(context);
    }

    /**
     * @param {CanvasRenderingContext2D} context
     * @param {number} ceiling
     */
    #drawAxes(context, ceiling) {
        const width = this.element.clientWidth - CHART.left;
        context.textAlign = "right";
        for (const part of [0, 0.5, 1]) {
            const y = CHART.top + CHART.height * (1 - part);
            context.fillStyle = styleValue("--line");
            context.fillRect(CHART.left, y, width, 1);
            context.fillStyle = styleValue("--dim");
            context.fillText(`${+(100 * ceiling * part).toFixed(1)}%`, CHART.left - 6, y + 4);
        }
        const [since, until] = this.span;
        const least = ((until - since) * TICK_PIXELS) / width;
        const every = TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86400) * 86400;
        const zone = new Date(until * 1000).getTimezoneOffset() * 60;
        context.textAlign = "center";
        for (let tick = Math.ceil((since - zone) / every) * every + zone; tick < until; tick += every) {
            const [date, time] = formatMoment(tick);
            const label = every >= 86400 || time === "00:00:00" ? date : time.slice(0, every < 60 ? 8 : 5);
            const x = Math.round(this.#xOf(tick));
            context.fillRect(x, CHART.top + CHART.height, 1, 4);
            if (x + 28 < CHART.left + width) context.fillText(label, x, CHART.top + CHART.height + 16);
        }
    }

    /**
     * @param {CanvasRenderingContext2D} context
     * @param {TimeRange} range
     * @param {string} colour
     * @param {string} label
     */
    #drawBand(context, range, colour, label) {
        const [left, right] = range.map((seconds) => Math.round(this.#xOf(seconds)));
        if (right === left) return;
        context.fillStyle = styleValue(colour);
        context.globalAlpha = 0.13;
        context.fillRect(left, CHART.top, right - left, CHART.height);
        context.globalAlpha = 1;
        for (const x of [left, right - 1]) context.fillRect(x, CHART.top, 1, CHART.height);
        context.fillStyle = styleValue("--text");
        context.textAlign = "left";
        if (context.measureText(label).width + 8 < right - left)
            context.fillText(label, left + 5, CHART.top + 13);
    }

    /**
     * The time and the load under the pointer.
     * @param {CanvasRenderingContext2D} context
     */
    #drawReading(context) {
        const step = this.#pointed;
        const load = this.#steps.loads[step];
        context.textAlign = "left";
        context.fillStyle = styleValue(load === undefined ? "--dim" : "--text");
        if (load === undefined) {
            context.fillText("CPU, in percent of one core", CHART.left, 11);
            return;
        }
        const dragged = this.#dragged();
        const when = formatRange(dragged ?? [this.#timeOf(step), this.#timeOf(step + 1)]);
        const text = dragged ? when : `${when} · ${(100 * load).toFixed(1)}% of a core`;
        const x = Math.round(this.#xOf(this.#timeOf(step + 0.5)));
        const { width } = context.measureText(text);
        context.fillText(
            text,
            Math.min(Math.max(x - width / 2, CHART.left), this.element.clientWidth - width),
            11,
        );
        context.fillRect(x, CHART.top, 1, CHART.height);
    }
}
