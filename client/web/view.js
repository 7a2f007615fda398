// What the reader is looking at. It lives in the URL's fragment, so links, reloads and Back all work.

const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

export class View {
    /** @type {(() => void)[]} */
    #listeners = [];
    #fields = new URLSearchParams(location.hash.slice(1));

    constructor() {
        addEventListener("hashchange", () => {
            this.#fields = new URLSearchParams(location.hash.slice(1));
            this.#announce();
        });
        SYSTEM_IS_DARK.addEventListener("change", () => this.#announce());
        this.#announce();
    }

    /** @param {string} name */
    get(name) {
        return this.#fields.get(name) ?? "";
    }

    /**
     * An empty value removes its field.
     * @param {Record<string, string>} changes
     * @param {"push" | "replace"} step Whether Back should undo this change.
     */
    set(changes, step = "push") {
        const previous = String(this.#fields);
        for (const [name, value] of Object.entries(changes)) {
            if (value) this.#fields.set(name, value);
            else this.#fields.delete(name);
        }
        if (String(this.#fields) === previous) return;
        history[`${step}State`](null, "", `#${this.#fields}`);
        this.#announce();
    }

    /** @param {() => void} listener */
    onChange(listener) {
        this.#listeners.push(listener);
    }

    /** @returns {"light" | "dark"} */
    get theme() {
        const chosen = this.get("theme");
        return chosen === "dark" || (chosen !== "light" && SYSTEM_IS_DARK.matches) ? "dark" : "light";
    }

    #announce() {
        document.documentElement.setAttribute("data-theme", this.theme);
        for (const listener of this.#listeners) listener();
    }
}
