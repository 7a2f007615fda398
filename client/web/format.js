// Amounts and moments as people read them, in step with client/terminal/quantity.c.

/** @typedef {"nanoseconds" | "bytes" | "count"} Unit */

/** @type {[string, number, number][]} The name, the size, and the amount from which the next one is used. */
const TIME_UNITS = [
    ["µs", 1e3, 999.5],
    ["ms", 1e6, 999.5],
    ["s", 1e9, 600],
    ["min", 60e9, 120],
    ["h", 3600e9, 72],
    ["d", 86400e9, Infinity],
];
const BYTE_UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const WHOLE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * @param {number} amount Not negative.
 * @param {Unit} unit
 */
export function formatAmount(amount, unit) {
    if (unit === "count") return WHOLE_NUMBERS.format(amount);
    if (unit === "bytes") {
        const power = Math.floor(Math.log2(Math.max(amount, 1)) / 10);
        return `${(amount / 1024 ** power).toFixed(power ? 1 : 0)} ${BYTE_UNITS[power]}`;
    }
    if (amount === 0) return "0 s";
    const [name, size] = TIME_UNITS.find(([, each, below]) => amount / each < below) ?? TIME_UNITS[0];
    const scaled = amount / size;
    return `${scaled.toFixed(scaled < 9.995 ? 2 : scaled < 99.95 ? 1 : 0)} ${name}`;
}

/** @param {number} share From 0 to 1. */
export function formatShare(share) {
    return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/**
 * @param {number} change
 * @param {(size: number) => string} format
 */
export function formatSigned(change, format) {
    return (change > 0 ? "+" : change < 0 ? "−" : "") + format(Math.abs(change));
}

/**
 * The date and the time of day, such as 2027-01-02 and 03:00:00, on the reader's clock.
 * @param {number} seconds Since the Unix epoch.
 */
export function formatMoment(seconds) {
    const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
    return new Date((seconds - offset) * 1000).toISOString().slice(0, 19).split("T");
}

/** @param {number[]} range Its two ends, in seconds since the Unix epoch. */
export function formatRange(range) {
    const [since, until] = range.map(formatMoment);
    return `${since.join(" ")} to ${since[0] === until[0] ? until[1] : until.join(" ")}`;
}
