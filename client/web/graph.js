// A graph's data as the view shows it, and what its numbers mean.
import { formatAmount, formatShare, formatSigned } from "./format.js";
import { Tree, callersOf, frameLabel, stackHashes, withFramesOnly } from "./tree.js";

/**
 * What client/flame/data.c writes.
 * @typedef {{name: string, light: string, dark: string}} Paint
 * @typedef {{name: string, shown: boolean, since: number, until: number, seconds: number, weights: number[], counts?: number[]}} Series
 * @typedef {object} GraphData
 * @property {string} title
 * @property {string} summary
 * @property {string} when
 * @property {boolean} isSampled Whether its numbers have a sampling error.
 * @property {import("./format.js").Unit} unit
 * @property {"top" | "bottom"} root
 * @property {boolean} isComparison
 * @property {Paint[]} paints
 * @property {Paint[]} changePaints
 * @property {[string, string, number, import("./tree.js").Frame["role"], string?, number?][]} frames
 * @property {number[]} parentDistances
 * @property {number[]} nodeFrames
 * @property {Series[]} series
 */

export const BOTH_SERIES = "Both";
const NARROWER_FRAMES = "[narrower frames]";
const Z_95 = 1.96;

/**
 * Half of Wilson's 95% interval, as sampling_error in client/views/sampling_error.c.
 * @param {number} share
 * @param {number} samples
 */
function samplingError(share, samples) {
    return (Z_95 * Math.sqrt(samples * share * (1 - share) + Z_95 ** 2 / 4)) / (samples + Z_95 ** 2);
}

export class Graph {
    /** @type {Uint32Array | null} */
    #hashes = null;

    /**
     * @param {GraphData} data
     * @param {{python: boolean, callers: string, series: string}} shape
     */
    constructor(data, shape) {
        this.data = data;
        /** @type {import("./tree.js").Frame[]} */
        this.frames = data.frames.map(([name, place, paint, role, file, line]) => {
            return { name, place, paint, role, file, line };
        });
        this.isPartial = this.frames.some((frame) => frame.name === NARROWER_FRAMES);
        this.hasBothKinds = ["python", "native"].every((role) =>
            this.frames.some((frame) => frame.role === role),
        );
        const names = data.series.map((series) => series.name);
        const usual = data.series.filter((series) => series.shown).map((series) => series.name);
        this.seriesChoices = names.length > 1 ? [...names, BOTH_SERIES] : [];
        this.seriesName = usual.length > 1 ? BOTH_SERIES : usual[0];
        if (this.seriesChoices.includes(shape.series)) this.seriesName = shape.series;
        this.series = this.seriesName === BOTH_SERIES ? [0, 1] : [names.indexOf(this.seriesName)];

        /** @type {import("./tree.js").Stacks} */
        let stacks = {
            parents: Int32Array.from(data.parentDistances).map((distance, node) => node - distance),
            frames: data.nodeFrames,
            columns: data.series.flatMap((series) => [series.weights, series.counts ?? series.weights]),
        };
        if (shape.python) stacks = withFramesOnly(stacks, (frame) => this.frames[frame].role !== "native");
        this.tree = new Tree(stacks, this.series);
        /** Of the whole profile, for each column. Shares are of these, in the callers view too. */
        this.wholes = this.tree.totals.map((totals) => totals[0]);
        this.wholeWidth = this.tree.widths[0];
        const callee = shape.callers
            ? this.frames.findIndex((frame) => frameLabel(frame) === shape.callers)
            : -1;
        this.showsCallers = callee >= 0;
        if (this.showsCallers) this.tree = new Tree(callersOf(this.tree, callee), this.series);

        const [before, after] = data.series.map((series) => series.seconds);
        /** For each way to compare, the factor that puts before on the scale of after. */
        this.measures = new Map([["Amount", 1]]);
        if (data.isComparison && before && after && data.unit !== "bytes")
            this.measures.set("Rate", after / before);
        if (data.isComparison && this.wholes[0] && this.wholes[2])
            this.measures.set("Share", this.wholes[2] / this.wholes[0]);
        this.paintWeights = this.#weighPaints();
    }

    /** For each paint in use, the weight of the stacks that end in it. */
    #weighPaints() {
        const { tree } = this;
        /** @type {number[]} */
        const weights = [];
        for (let node = 0; node < tree.ends[0]; node++) {
            let own = 0;
            for (const series of this.series) own += tree.columns[2 * series][node];
            const { paint } = this.frame(node);
            if (own || (node > 0 && tree.widths[node])) weights[paint] = (weights[paint] ?? 0) + own;
        }
        return weights;
    }

    /** @param {number} node */
    frame(node) {
        return this.frames[this.tree.frames[node]];
    }

    /**
     * A name for the node that can stand in a URL; empty for the root.
     * @param {number} node
     */
    nameOf(node) {
        return node > 0 ? (this.#hashes ??= stackHashes(this.tree, this.frames))[node].toString(36) : "";
    }

    /**
     * The root, if no node of that name is shown.
     * @param {string} name
     */
    nodeNamed(name) {
        if (!name) return 0;
        const node = (this.#hashes ??= stackHashes(this.tree, this.frames)).indexOf(parseInt(name, 36));
        return this.tree.widths[node] > 0 ? node : 0;
    }

    /**
     * Such as "1.20 s", "35.1%" and "± 2.0%".
     * @param {number} weight
     * @param {number} series
     */
    describe(weight, series) {
        const share = weight / (this.wholes[2 * series] || 1);
        const samples = this.wholes[2 * series + 1];
        const error = this.data.isSampled && samples ? `± ${formatShare(samplingError(share, samples))}` : "";
        return [formatAmount(weight, this.data.unit), formatShare(share), error];
    }

    /**
     * How a node changed from before to after, with the 95% error of that, in weights of after.
     * @param {number} node
     * @param {string} measure
     */
    change(node, measure) {
        const [weight, beforeCount, after, afterCount] = this.tree.totals.map((totals) => totals[node]);
        const before = weight * (this.measures.get(measure) ?? 1);
        let error = Z_95 * Math.sqrt(before ** 2 / (beforeCount || 1) + after ** 2 / (afterCount || 1));
        if (measure === "Share") {
            const whole = this.wholes[2];
            const errors = [before, after].map((each, i) =>
                samplingError(Math.min(each / whole, 1), this.wholes[2 * i + 1]),
            );
            error = whole * Math.hypot(...errors);
        }
        return { before, after, size: after - before, error: this.data.isSampled ? error : 0 };
    }

    /**
     * From -3 to 3, as change_step in client/flame/svg.c.
     * @param {number} node
     * @param {string} measure
     */
    changeStep(node, measure) {
        const { before, after, size, error } = this.change(node, measure);
        if (Math.abs(size) <= error) return 0;
        const part = Math.abs(size) / Math.max(before, after);
        return Math.sign(size) * (part < 0.25 ? 1 : part < 0.6 ? 2 : 3);
    }

    /**
     * @param {number} size A change or its error, in weights of after.
     * @param {string} measure
     */
    formatChange(size, measure) {
        const { unit, series } = this.data;
        if (measure === "Share") return formatShare(size / this.wholes[2]);
        if (measure === "Rate") return `${formatAmount(size / series[1].seconds, unit)}/s`;
        return formatAmount(size, unit);
    }

    /**
     * What a node says at its right end.
     * @param {number} node
     * @param {string} measure
     */
    amountText(node, measure) {
        if (this.data.isComparison)
            return formatSigned(this.change(node, measure).size, (size) => this.formatChange(size, measure));
        const width = this.tree.widths[node];
        return this.data.unit === "bytes"
            ? formatAmount(width, "bytes")
            : formatShare(width / this.wholeWidth);
    }
}
