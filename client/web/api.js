// Asks `smolder web` for data. client/http/explorer.c is the other side.

/**
 * @param {string} name
 * @param {Record<string, string>} parameters
 */
export function apiUrl(name, parameters) {
    const token = new URLSearchParams(location.search).get("token") ?? "";
    return `api/${name}?${new URLSearchParams({ ...parameters, token })}`;
}

/**
 * One kind of request. Only the answer to the latest question counts, and no question is put twice in a row.
 * @template Answer
 */
export class Feed {
    #url = "";
    #running = new AbortController();

    /**
     * @param {string} name
     * @param {HTMLElement} region Marked as busy while a request runs.
     * @param {(answer: Answer) => void} receive
     * @param {(message: string) => void} fail
     */
    constructor(name, region, receive, fail) {
        this.name = name;
        this.region = region;
        this.receive = receive;
        this.fail = fail;
    }

    /** Makes the next question go to the server, even if it is the same. */
    forget() {
        this.#url = "";
    }

    /** @param {Record<string, string>} parameters */
    async ask(parameters) {
        const url = apiUrl(this.name, parameters);
        if (url === this.#url) return;
        this.#url = url;
        this.#running.abort();
        const { signal } = (this.#running = new AbortController());
        this.region.setAttribute("aria-busy", "true");
        let answer;
        let problem = "";
        try {
            const response = await fetch(url, { signal });
            if (response.ok) answer = await response.json();
            else problem = (await response.text()).replace(/^./, (letter) => letter.toUpperCase());
        } catch {
            problem = "The server does not answer. Is smolder web still running?";
        }
        if (signal.aborted) return;
        this.region.removeAttribute("aria-busy");
        if (answer) this.receive(answer);
        else this.fail(problem);
    }
}
