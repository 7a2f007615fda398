// The list from which the reader picks a service or a process, busiest first.
import { element } from "./dom.js";
import { formatAmount } from "./format.js";

/** @typedef {{pid: number, name: string, service: string, live: boolean, cpu_ns: number}} ListedProcess */

const MOST_OPTIONS = 300;

/**
 * @param {string} label
 * @param {{value: string, text: string, used: number}[]} entries
 */
function optionGroup(label, entries) {
    const busiest = entries.sort((left, right) => right.used - left.used).slice(0, MOST_OPTIONS);
    const options = busiest.map(({ value, text, used }) =>
        element("option", { value }, `${text} · ${formatAmount(used, "nanoseconds")} of CPU`),
    );
    return element(
        "optgroup",
        { label: entries.length > MOST_OPTIONS ? `${label}: the busiest ${MOST_OPTIONS}` : label },
        ...options,
    );
}

/**
 * @param {HTMLSelectElement} picker
 * @param {ListedProcess[]} processes
 */
export function fillPicker(picker, processes) {
    /** @type {Map<string, number>} */
    const services = new Map();
    for (const { service, cpu_ns } of processes)
        if (service) services.set(service, (services.get(service) ?? 0) + cpu_ns);
    picker.replaceChildren(
        element("option", { value: "" }, "All Python processes"),
        optionGroup(
            "Services",
            [...services].map(([text, used]) => ({ value: `service:${text}`, text, used })),
        ),
        optionGroup(
            "Processes",
            processes.map(({ pid, name, live, cpu_ns }) => {
                return {
                    value: `pid:${pid}`,
                    text: `${pid} ${name}${live ? "" : " (exited)"}`,
                    used: cpu_ns,
                };
            }),
        ),
    );
}

/**
 * @param {HTMLSelectElement} picker
 * @param {string} target Added to the list if it is not there.
 */
export function pickTarget(picker, target) {
    picker.value = target;
    if (picker.selectedIndex < 0)
        picker.append(element("option", { value: target, selected: "" }, target.replace(":", " ")));
}
