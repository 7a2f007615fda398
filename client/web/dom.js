// Builds elements. Text only ever enters the page as a text node, so a hostile name stays text.

const XHTML = "http://www.w3.org/1999/xhtml";

/**
 * Names the namespace, because the document may be an SVG file.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
    const made = /** @type {HTMLElementTagNameMap[Tag]} */ (document.createElementNS(XHTML, tag));
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
}

/**
 * @param {string} label
 * @param {string} hint
 * @param {() => void} action
 */
export function button(label, hint, action) {
    const made = element("button", { type: "button", title: hint }, label);
    made.addEventListener("click", action);
    return made;
}

/**
 * @param {string} label
 * @param {string} hint
 * @param {boolean} pressed
 * @param {() => void} action
 */
export function toggle(label, hint, pressed, action) {
    const made = button(label, hint, action);
    made.setAttribute("aria-pressed", String(pressed));
    return made;
}

/**
 * A row of buttons, of which one is pressed.
 * @param {string} label
 * @param {string[]} options
 * @param {string} chosen
 * @param {(option: string) => void} choose
 */
export function choice(label, options, chosen, choose) {
    const buttons = options.map((option) =>
        toggle(option, `${label}: ${option}`, option === chosen, () => choose(option)),
    );
    return element("span", { class: "choice", role: "group", "aria-label": label }, ...buttons);
}

/**
 * Replaces the controls in `parent`, and keeps the keyboard's focus on the one that had it.
 * @param {HTMLElement} parent
 * @param {(Node | string)[]} controls
 */
export function replaceControls(parent, controls) {
    const focused = parent.contains(document.activeElement) ? document.activeElement?.textContent : null;
    parent.replaceChildren(...controls);
    [...parent.querySelectorAll("button")].find((control) => control.textContent === focused)?.focus();
}

/** @param {string} colour */
export function swatch(colour) {
    const made = element("i", { class: "swatch" });
    made.style.background = colour;
    return made;
}

/**
 * Gives the canvas one pixel for each of the screen's, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
    const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) {
        Object.assign(canvas, { width: across, height: down });
        Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    }
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    return context;
}

/** @param {string} name Of a variable in style.css. */
export function styleValue(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(name);
}
