// A defect class's symbol and name.

import { getClassStyle } from "../state/class-styles.js";
import { createElement } from "../utils/dom.js";
import { formatIdentifier } from "../utils/format.js";

export function createClassSymbol(className) {
  const { color, shape } = getClassStyle(className);
  return createElement(
    "svg.class-symbol",
    { viewBox: "-7.5 -7.5 15 15", "aria-hidden": "true" },
    createElement("path", { d: shape, fill: color }),
  );
}

export function createClassLabel(className) {
  return createElement(
    "span.class-label",
    createClassSymbol(className),
    createElement("span", formatIdentifier(className)),
  );
}
