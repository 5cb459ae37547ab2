// Generic containers that several views use.

import { createElement } from "../utils/dom.js";
import { capitalizeText } from "../utils/format.js";
import { createIcon } from "./icons.js";

/** @param {Array} entries Each is `[term, ...valueChildren]`. Falsy entries are skipped. */
export function createPropertyList(entries) {
  const items = entries
    .filter(Boolean)
    .map(([term, ...valueChildren]) =>
      createElement("div", createElement("dt", term), createElement("dd", valueChildren)),
    );
  return createElement("dl.property-list", items);
}

export function createPanel(title, ...children) {
  return createElement("section.panel", createElement("h2", title), ...children);
}

export function createEmptyState(title, hint) {
  return createElement("p.empty-state", createElement("strong", title), hint);
}

export function createProblemMessage(message) {
  return createElement("p.problem", createIcon("warning"), capitalizeText(message));
}

export function createMeter(fraction, isWarning = false) {
  return createElement("span.meter", {
    "data-warning": isWarning,
    style: { "--fraction": Math.min(1, fraction) },
  });
}

export function createTable(columnTitles, rows) {
  const headerRow = createElement(
    "tr",
    columnTitles.map((title) => createElement("th", title)),
  );
  return createElement(
    "div.table-container",
    createElement("table", createElement("thead", headerRow), createElement("tbody", rows)),
  );
}

/** Create a table row. If `href` is given, a click on the row navigates to that URL fragment. */
export function createTableRow(cellContents, href) {
  const cells = cellContents.map((content) => createElement("td", content));
  if (!href) return createElement("tr", cells);
  return createElement("tr.clickable-row", { onclick: () => (location.hash = href) }, cells);
}

export function createField(label, control) {
  return createElement("label.field", createElement("span", label), control);
}
