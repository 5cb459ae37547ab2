// The appliance's cameras, load, model, disk, plant links and journal.

import { createBadge } from "../../components/badges.js";
import { createClassLabel } from "../../components/class-label.js";
import {
  createMeter,
  createPanel,
  createProblemMessage,
  createPropertyList,
  createTable,
  createTableRow,
} from "../../components/layout.js";
import { showToast, withBusyButton } from "../../components/toast.js";
import { ensureClassStyles, loadClassStyles } from "../../state/class-styles.js";
import { hasRight } from "../../state/status.js";
import { getJson, postJson } from "../../utils/api.js";
import { createElement, renderIfChanged, setChildren } from "../../utils/dom.js";
import {
  capitalizeText,
  formatBytes,
  formatDateTime,
  formatDuration,
  formatIdentifier,
  formatNumber,
  formatPercentage,
  formatQuantity,
} from "../../utils/format.js";
import { startPolling } from "../../utils/polling.js";
import { createModelAdaptationPanel } from "./model-adaptation-panel.js";

const POLL_INTERVAL_MS = 2000;
const JOURNAL_ENTRY_COUNT = 30;
const SECONDS_PER_DAY = 86_400;
const HIGH_LOAD_FRACTION = 0.8;
// Below this load, fixed overhead dominates and the estimate of the capacity is too low.
const MIN_LOAD_FOR_CAPACITY_ESTIMATE = 0.4;

export function mountSystemView(container, { signal }) {
  const problemSection = createElement("div");
  const cameraSection = createElement("div");
  const loadSection = createElement("div");
  const modelSection = createElement("div");
  const diskSection = createElement("div");
  const linkSection = createElement("div");
  const journalSection = createElement("div");

  async function reloadConfig() {
    await postJson("reload").finally(() => void refreshView());
    await loadClassStyles();
    showToast("The config and models were reloaded.");
  }

  async function updateView() {
    const [system, journalEntries] = await Promise.all([
      getJson("system"),
      getJson("journal", { last: JOURNAL_ENTRY_COUNT }),
    ]);
    await ensureClassStyles(Object.keys(system.model.thresholds));
    const loadSummary = {
      ...system.load,
      version: system.version,
      uptime: formatDuration(system.running_s),
    };
    renderIfChanged(problemSection, system.problems, (problems) =>
      problems.map(createProblemMessage),
    );
    renderIfChanged(cameraSection, system.cameras, createCameraTable);
    renderIfChanged(loadSection, loadSummary, createLoadSummary);
    renderIfChanged(modelSection, system.model, createModelSummary);
    renderIfChanged(diskSection, system.disk, createDiskSummary);
    renderIfChanged(linkSection, system.links, createLinkList);
    renderIfChanged(journalSection, journalEntries.toReversed(), createJournalTable);
  }

  const reloadButton = createElement(
    "button",
    { onclick: withBusyButton(reloadConfig) },
    "Reload the config and models",
  );
  const panelGrid = createElement(
    "div.panel-grid",
    createElement("section.panel.full-width", createElement("h2", "Cameras"), cameraSection),
    createPanel("Load", loadSection),
    createPanel("Disk", diskSection),
    createPanel("Model", modelSection, hasRight("manage") && reloadButton),
    createPanel("Plant links", linkSection),
    createModelAdaptationPanel(signal),
    createElement("section.panel.full-width", createElement("h2", "Journal"), journalSection),
  );
  setChildren(container, problemSection, panelGrid);
  const refreshView = startPolling(updateView, { intervalMs: POLL_INTERVAL_MS, signal });
}

function createHeadline(value, caption) {
  return createElement(
    "p.headline",
    createElement("b", value),
    createElement("span.muted", caption),
  );
}

function createGauge(value, { minimum, fullScale, decimalCount }) {
  if (value == null) return "–";
  const isTooLow = value < minimum;
  return createElement(
    "span.gauge",
    createMeter(value / fullScale, isTooLow),
    formatNumber(value, decimalCount),
    isTooLow && createBadge("reject", "warning", "Too low"),
  );
}

function createCameraStateBadge(state) {
  const label = capitalizeText(state);
  if (state === "not inspecting") return createBadge("reject", "blocked", label);
  if (state === "inspecting") return createBadge("pass", "check", label);
  return createBadge("ungraded", "pause", label);
}

function createCameraRow(camera) {
  const scaleText = camera.mm_per_px ? formatQuantity(camera.mm_per_px, "mm/px", 2) : "no scale";
  const gapCounts = Object.entries(camera.gaps).map(
    ([cause, gapCount]) => `${formatNumber(gapCount)} ${formatIdentifier(cause)}`,
  );
  return createTableRow([
    [createElement("b", camera.name), createElement("span.detail.muted", camera.source)],
    [
      createCameraStateBadge(camera.state),
      createElement("span.detail.muted", capitalizeText(camera.reason)),
    ],
    [
      `${capitalizeText(camera.face)} face, ${camera.mode} mode`,
      createElement("span.detail.muted", `${formatQuantity(camera.width_px, "px")}, ${scaleText}`),
    ],
    createGauge(camera.brightness, {
      minimum: camera.min_brightness,
      fullScale: 255,
      decimalCount: 0,
    }),
    createGauge(camera.focus, {
      minimum: camera.min_focus,
      fullScale: 8 * (camera.min_focus || 1),
      decimalCount: 1,
    }),
    camera.inspected_share == null ? "–" : formatPercentage(camera.inspected_share),
    createElement("span.detail", gapCounts.join(", ") || "None"),
  ]);
}

function createCameraTable(cameras) {
  return createTable(
    ["Camera", "State", "Image", "Brightness", "Focus", "Inspected", "Gaps"],
    cameras.map(createCameraRow),
  );
}

function getLoadCaption(loadFraction) {
  if (loadFraction > 1) return "of capacity: overloaded";
  if (loadFraction > HIGH_LOAD_FRACTION) return "of capacity: little headroom";
  return "of capacity";
}

function createLoadSummary({ rate_mpx_s, capacity_mpx_s, version, uptime }) {
  const loadFraction = capacity_mpx_s ? rate_mpx_s / capacity_mpx_s : null;
  const loadPercent = loadFraction == null ? null : 100 * loadFraction;
  return [
    createHeadline(formatQuantity(loadPercent, "%"), getLoadCaption(loadFraction)),
    createMeter(loadFraction ?? 0, loadFraction > HIGH_LOAD_FRACTION),
    createPropertyList([
      ["Input rate", formatQuantity(rate_mpx_s, "Mpx/s", 1)],
      loadFraction >= MIN_LOAD_FOR_CAPACITY_ESTIMATE && [
        "Estimated capacity",
        formatQuantity(capacity_mpx_s, "Mpx/s"),
      ],
      ["Uptime", uptime],
      ["Version", version],
    ]),
  ];
}

function formatDiskCapacity(days) {
  if (days == null) return "Not yet known";
  return days > 3650 ? "Over 10 years" : formatDuration(days * SECONDS_PER_DAY);
}

function createDiskSummary(disk) {
  return [
    disk.evidence_days == null
      ? createHeadline("–", "no images stored")
      : createHeadline(formatDuration(disk.evidence_days * SECONDS_PER_DAY), "of images stored"),
    createMeter(1 - disk.free_bytes / disk.total_bytes, disk.free_bytes < 0.9 * disk.reserve_bytes),
    createPropertyList([
      ["Capacity at this rate", formatDiskCapacity(disk.room_days)],
      ["Free", `${formatBytes(disk.free_bytes)} of ${formatBytes(disk.total_bytes)}`],
      ["Records and images", formatBytes(disk.store_bytes)],
      ["Locked coils", formatNumber(disk.locked_coils)],
    ]),
  ];
}

function createApprovalStatus({ may_pass, accepted }) {
  if (!may_pass) return createBadge("hold", "warning", "May not pass coils");
  return createBadge("pass", "check", accepted ? "Accepted: may pass coils" : "May pass coils");
}

function createModelSummary(model) {
  const thresholdChips = Object.entries(model.thresholds).map(([className, threshold]) =>
    createElement(
      "span.chip",
      { title: "Score threshold" },
      createClassLabel(className),
      createElement("b", formatNumber(threshold, 2)),
    ),
  );
  return [
    createHeadline(model.name, `on ${model.runtime}`),
    createPropertyList([
      ["For this line", createApprovalStatus(model)],
      ["Evidence", capitalizeText(model.evidence)],
      ["Digest", model.digest],
    ]),
    model.approval_faults.map((fault) => createElement("p.detail.muted", capitalizeText(fault))),
    createElement("div.chips", thresholdChips),
  ];
}

function createLinkList(links) {
  if (!links.length) {
    return createElement(
      "p.muted",
      "None. Modbus TCP and MQTT are disabled until they are configured.",
    );
  }
  const items = links.map(({ name, connected, detail }) =>
    createElement(
      "li",
      connected
        ? createBadge("pass", "check", `${name} is up`)
        : createBadge("reject", "cross", `${name} is down`),
      createElement("p.muted", capitalizeText(detail)),
    ),
  );
  return createElement("ul.status-list", items);
}

function createJournalTable(entries) {
  if (!entries.length) {
    return createElement(
      "p.muted",
      "Starts, reloads and commands are recorded here.",
    );
  }
  const rows = entries.map(({ time, person, action, detail }) =>
    createTableRow([
      formatDateTime(time),
      person,
      capitalizeText(action),
      createElement("span.detail", detail),
    ]),
  );
  return createTable(["Time", "User", "Action", "Details"], rows);
}
