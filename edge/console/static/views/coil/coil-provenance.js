// The setup that a coil was inspected with, its changes, and the journal entries during the coil.

import { createPanel } from "../../components/layout.js";
import { createElement } from "../../utils/dom.js";
import { formatDateTime, formatNumber, formatQuantity } from "../../utils/format.js";

export function createSetupPanel({ setup, setupChanges }) {
  const settings = Object.entries(setup);
  if (!settings.length) return null;
  const settingItems = settings.map(([key, value]) =>
    createElement("li.detail", `${key} = `, createElement("b", String(value))),
  );
  return createPanel(
    "Setup",
    setupChanges.length
      ? createElement("ol.entry-list", setupChanges.map(createSetupChangeItem))
      : createElement("p.muted", "No setting changed within this coil."),
    createElement(
      "details.setting-list",
      createElement("summary", "Settings at the head"),
      createElement("ul", settingItems),
    ),
  );
}

function createSetupChangeItem({ camera, row, position_m, settings, merged_count }) {
  const rowText = `row ${formatNumber(row)}`;
  const position = position_m == null ? rowText : `${formatQuantity(position_m, "m", 2)}, ${rowText}`;
  return createElement(
    "li",
    createElement("b", `From ${position}`),
    ` on ${camera}`,
    settings.map((change) =>
      createElement(
        "span.detail.muted",
        `${change.key}: ${change.old ?? "unset"} → ${change.new ?? "unset"}`,
      ),
    ),
    merged_count > 1 &&
      createElement("span.muted", `The net effect of ${merged_count} changes up to this position`),
  );
}

export function createJournalPanel({ entries, entryCount }) {
  if (!entries.length) return null;
  const items = entries
    .toReversed()
    .map(({ time, person, action, detail }) =>
      createElement(
        "li",
        createElement("b", action),
        ` by ${person}`,
        createElement("span.muted", formatDateTime(time)),
        createElement("span.detail.muted", detail),
      ),
    );
  return createPanel(
    "Journal",
    entryCount > entries.length &&
      createElement("p.muted", `${entries.length} of ${formatNumber(entryCount)} entries.`),
    createElement("ol.entry-list", items),
  );
}
