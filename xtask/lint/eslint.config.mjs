import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  // What drives a browser runs in Node, and hands it functions to run in the page.
  { files: ["browser/**"], languageOptions: { globals: globals.node } },
];
