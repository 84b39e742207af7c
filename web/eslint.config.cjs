const js = require("@eslint/js");

module.exports = [
    js.configs.recommended,
    {
        rules: {
            // tsc knows the browser's globals, and checks this better.
            "no-undef": "off",
            "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
            eqeqeq: "error",
            "prefer-const": "error",
            "no-restricted-properties": [
                "error",
                ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
                    property,
                    message: "Use el().",
                })),
            ],
        },
    },
];
