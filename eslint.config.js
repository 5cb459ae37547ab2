import js from "@eslint/js";
import globals from "globals";

// These browser globals look like local variables, so `no-undef` would miss a typo that uses one.
const CONFUSING_GLOBALS = ["close", "event", "length", "name", "open", "screen", "status", "top"];

export default [
  { ignores: [".venv*/", "build/", "bundles/", "dist/"] },
  js.configs.recommended,
  {
    files: ["edge/console/static/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-globals": ["error", ...CONFUSING_GLOBALS],
      "no-undef": "error",
      "no-unused-vars": "error",
    },
  },
];
