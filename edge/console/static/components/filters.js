// Search filters and pagination, which keep their state in the URL fragment.

import { getClassNames } from "../state/class-styles.js";
import { createElement } from "../utils/dom.js";
import { formatIdentifier } from "../utils/format.js";
import { navigateWithParams } from "../utils/router.js";
import { createIcon } from "./icons.js";
import { createField } from "./layout.js";

/** Change route parameters and return to the first page of results. */
export function applyFilter(changedParams) {
  navigateWithParams({ ...changedParams, before: null });
}

/** Create a drop-down list for the route parameter `paramName`. An unlisted value is added. */
export function createSelectFilter(label, paramName, selectedValue, labelsByValue) {
  const entries = Object.entries(labelsByValue);
  if (selectedValue && !(selectedValue in labelsByValue))
    entries.push([selectedValue, selectedValue]);
  const options = entries.map(([value, text]) =>
    createElement("option", { value, selected: value === (selectedValue ?? "") }, text),
  );
  const onchange = ({ target }) => applyFilter({ [paramName]: target.value });
  return createField(label, createElement("select", { name: paramName, onchange }, options));
}

export function createClassFilter(selectedClass) {
  const entries = getClassNames().map((className) => [className, formatIdentifier(className)]);
  return createSelectFilter(
    "Class",
    "class",
    selectedClass,
    Object.fromEntries([["", "All"], ...entries]),
  );
}

export function createCoilFilter(searchText) {
  const input = createElement("input", {
    type: "search",
    name: "text",
    value: searchText,
    placeholder: "Part of the ID",
    onchange: ({ target }) => applyFilter({ text: target.value.trim() }),
  });
  return createField("Coil", input);
}

/**
 * Create buttons for the newest page and the next older page, or return null if there is one page.
 * A page's cursor is the ID that its records precede; the newest page has none.
 */
export function createPagination(currentCursor, nextCursor) {
  if (!currentCursor && !nextCursor) return null;
  return createElement(
    "div.pagination",
    createElement(
      "button",
      { disabled: !currentCursor, onclick: () => navigateWithParams({ before: null }) },
      createIcon("chevronLeft"),
      "Newest",
    ),
    createElement(
      "button",
      { disabled: !nextCursor, onclick: () => navigateWithParams({ before: nextCursor }) },
      "Older",
      createIcon("chevronRight"),
    ),
  );
}
