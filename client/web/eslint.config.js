import js from "@eslint/js";
import globals from "globals";

// Each of these would let a name from a profile become markup.
const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"];

export default [
    js.configs.recommended,
    {
        languageOptions: { globals: globals.browser },
        rules: {
            eqeqeq: "error",
            "no-eval": "error",
            "no-implied-eval": "error",
            "no-restricted-properties": ["error", ...markup.map((property) => ({ property }))],
            "no-shadow": "error",
            "no-var": "error",
            "prefer-const": "error",
        },
    },
];
