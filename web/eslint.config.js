import js from "@eslint/js";
import globals from "globals";

const PARSE_MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe|srcdoc)$/";

export default [
  { ignores: ["page/wasm"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  {
    files: ["page/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        { selector: `Identifier[name=${PARSE_MARKUP}]`, message: "Text must stay text." },
      ],
    },
  },
  // Parts of a test run in the page.
  { files: ["tests/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
