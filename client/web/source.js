// The panel that shows a function's source, with what each line cost.
import { button, element } from "./dom.js";
import { formatAmount, formatShare } from "./format.js";

/**
 * What lines_json in client/views/lines.h gives.
 * @typedef {{line: number, source?: string, total_weight: number}} CostedLine
 * @typedef {{name: string, file: string, line: number, total_weight: number, note?: string, lines: CostedLine[]}} Listing
 * @typedef {{weight: number, unit: import("./format.js").Unit, functions: Listing[]}} Listings
 */

export class SourcePanel {
    #heading = element("div");
    #listing = element("div", { class: "listing", tabindex: "0" });

    /** @param {() => void} close */
    constructor(close) {
        const top = element("div", { class: "top" }, this.#heading, button("×", "Close (Esc)", close));
        this.element = element("aside", { hidden: "", "aria-label": "Source" }, top, this.#listing);
    }

    /**
     * @param {Listings} listings
     * @param {number} firstLine Tells functions of one name apart.
     */
    show({ functions, weight, unit }, firstLine) {
        const listing = functions.find((each) => each.line === firstLine) ?? functions[0];
        if (!listing) return this.fail("This function has no samples here.");
        const total = `${formatAmount(listing.total_weight, unit)}, ${formatShare(listing.total_weight / weight)} of all`;
        this.#heading.replaceChildren(
            element("b", {}, listing.name),
            ` ${total}`,
            element("p", { class: "dim" }, listing.file),
            element("p", { class: "note" }, listing.note ?? ""),
        );
        const most = listing.lines.reduce((largest, line) => Math.max(largest, line.total_weight), 0);
        const rows = listing.lines.map(({ line, source, total_weight: cost }) => {
            const cells = [
                cost ? formatAmount(cost, unit) : "",
                cost ? formatShare(cost / weight) : "",
                line || "?",
                source ?? "",
            ];
            const row = element(
                "tr",
                cost === most ? { class: "hottest" } : {},
                ...cells.map((cell) => element("td", {}, String(cell))),
            );
            row.style.setProperty("--heat", `${(45 * cost) / (most || 1)}%`);
            return row;
        });
        const table = element("table");
        for (const row of rows) table.append(row);
        this.#listing.replaceChildren(table);
        const hottest = rows.find((row) => row.className);
        this.#listing.scrollTop = (hottest?.offsetTop ?? 0) - this.#listing.clientHeight / 2;
    }

    /** @param {string} message */
    fail(message) {
        this.#heading.replaceChildren(element("p", { class: "note" }, message));
        this.#listing.replaceChildren();
    }
}
