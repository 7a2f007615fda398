// The words and numbers around the picture: a frame's tooltip, the legend, and what a search found.
import { element, swatch } from "./dom.js";
import { formatAmount, formatShare } from "./format.js";

/** @typedef {import("./graph.js").Graph} ShownGraph */

/**
 * Rows of a heading, an amount, a share, its error and the samples.
 * @param {ShownGraph} graph
 * @param {number} node
 * @param {string} measure
 */
export function frameFigures(graph, node, measure) {
    const { data, tree } = graph;
    /** @type {(heading: string, columns: Float64Array[], series: number) => string[]} */
    const row = (heading, columns, series) => {
        const count = columns[2 * series + 1][node];
        const noun = count === 1 ? "sample" : "samples";
        const samples = { nanoseconds: `${formatAmount(count, "count")} ${noun}`, count: "", bytes: "" };
        const [amount, ...rest] = graph.describe(columns[2 * series][node], series);
        return [heading, data.unit === "count" ? `${amount} ${noun}` : amount, ...rest, samples[data.unit]];
    };
    const rows = data.series.map((series, index) => row(series.name, tree.totals, index));
    if (data.series.length === 1 && !graph.showsCallers) rows.push(row("Self", tree.columns, 0));
    if (data.isComparison) {
        const { error } = graph.change(node, measure);
        const margin = error ? `± ${graph.formatChange(error, measure)}` : "";
        rows.push(["Change", graph.amountText(node, measure), "", margin, ""]);
    }
    return rows;
}

/**
 * @param {ShownGraph} graph
 * @param {number} node
 * @param {string} measure
 */
export function paintOf(graph, node, measure) {
    const { isComparison, changePaints, paints } = graph.data;
    if (!isComparison) return paints[graph.frame(node).paint];
    return changePaints[graph.changeStep(node, measure) + (changePaints.length - 1) / 2];
}

/**
 * @param {ShownGraph} graph
 * @param {number} node
 * @param {string} measure
 * @param {"light" | "dark"} theme
 */
export function tooltipContent(graph, node, measure, theme) {
    const { name, place } = graph.frame(node);
    const paint = paintOf(graph, node, measure);
    const rows = frameFigures(graph, node, measure).map(([heading, ...cells]) =>
        element("tr", {}, element("th", {}, heading), ...cells.map((cell) => element("td", {}, cell))),
    );
    const kind = element("div", { class: "dim" }, swatch(paint[theme]), paint.name, place && ` · ${place}`);
    const isPlainNote = graph.frame(node).role === "note" && !graph.data.isComparison;
    return [element("b", {}, name), isPlainNote ? "" : kind, element("table", {}, ...rows)];
}

/**
 * Each colour in use, with the share of stacks that end in it.
 * @param {ShownGraph} graph
 * @param {"light" | "dark"} theme
 */
export function legendContent(graph, theme) {
    const { data } = graph;
    /** @type {(paint: import("./graph.js").Paint, note?: string) => HTMLElement} */
    const entry = (paint, note = "") =>
        element("span", {}, swatch(paint[theme]), `${paint.name} `, element("b", {}, note));
    if (data.isComparison) return data.changePaints.map((paint) => entry(paint));
    const entries = graph.paintWeights.flatMap((weight, paint) =>
        entry(
            data.paints[paint],
            graph.showsCallers || !weight ? "" : formatShare(weight / graph.wholeWidth),
        ),
    );
    const caution = "The narrowest frames are merged, so these shares and the callers view may be too low.";
    return graph.isPartial ? [...entries, element("span", {}, caution)] : entries;
}

/**
 * The share of the stacks that hold a match. Each counts once, however many matches it holds.
 * @param {ShownGraph} graph
 * @param {number[]} found The outermost matches.
 */
export function searchSummary(graph, found) {
    const { isPartial } = graph;
    if (!found.length) return isPartial ? "No match among the frames kept" : "No match";
    const parts = graph.series.map((series) => {
        const weight = found.reduce((sum, node) => sum + graph.tree.totals[2 * series][node], 0);
        const [amount, share, error] = graph.describe(weight, series);
        if (graph.series.length > 1) return `${graph.data.series[series].name} ${share} (${amount})`;
        return [share, error, `(${amount}${graph.data.unit === "count" ? " samples" : ""})`].join(" ");
    });
    return `${isPartial ? "At least" : "Matched"} ${parts.join(" · ")}`;
}
