// Starts the viewer in an HTML or SVG file, on the data that the file holds.
import { element } from "./dom.js";
import { View } from "./view.js";
import { Viewer } from "./viewer.js";

const embeddedStyle = document.getElementById("viewer-style")?.textContent;
const isSvgFile = document.contentType === "image/svg+xml";

// A picture that was pasted into someone's page stays a picture.
if (isSvgFile || !embeddedStyle) {
    /** @type {import("./graph.js").GraphData} */
    const data = JSON.parse(document.getElementById("graph-data")?.textContent ?? "");
    const start = () => {
        if (embeddedStyle) {
            const head = element(
                "head",
                {},
                element("title", {}, data.title),
                element("style", {}, embeddedStyle),
            );
            document.documentElement.replaceWith(element("html", { lang: "en" }, head, element("body")));
        }
        const viewer = new Viewer(new View());
        document.body.append(viewer.element);
        viewer.show(data);
    };
    addEventListener("DOMContentLoaded", start);
}
