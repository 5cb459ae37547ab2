// Searching coils and defects, with the trend of each class.

import { VERDICT_ICONS, createReviewBadge, createVerdictBadge } from "../../components/badges.js";
import { createClassLabel, createClassSymbol } from "../../components/class-label.js";
import { createCsvButton } from "../../components/csv-button.js";
import { createCropImage } from "../../components/defect-card.js";
import {
  applyFilter,
  createClassFilter,
  createCoilFilter,
  createPagination,
  createSelectFilter,
} from "../../components/filters.js";
import { createIcon } from "../../components/icons.js";
import {
  createEmptyState,
  createField,
  createTable,
  createTableRow,
} from "../../components/layout.js";
import { ensureClassStyles } from "../../state/class-styles.js";
import { getJson } from "../../utils/api.js";
import { createElement, renderIfChanged, setChildren } from "../../utils/dom.js";
import {
  capitalizeText,
  formatDateTime,
  formatDefectSize,
  formatIdentifier,
  formatNumber,
  formatPercentage,
  formatPositionAcross,
  formatPositionAlong,
  formatQuantity,
} from "../../utils/format.js";
import { startPolling } from "../../utils/polling.js";
import { buildCurrentRouteLink, buildRouteLink, navigateWithParams } from "../../utils/router.js";
import { createTrendCharts } from "./trend-charts.js";

const POLL_INTERVAL_MS = 10_000;
const PAGE_SIZE = 50;
const DEFAULT_TREND_SPAN_MS = 30 * 86_400_000;
const MAX_CLASSES_PER_ROW = 4;
/** The numeric keys are hours. */
const PERIOD_LABELS = {
  "": "Any time",
  8: "Last 8 hours",
  24: "Last 24 hours",
  168: "Last 7 days",
  720: "Last 30 days",
  between: "Between…",
};
const VERDICT_LABELS = Object.fromEntries([
  ["", "Any"],
  ...Object.keys(VERDICT_ICONS).map((verdict) => [verdict, capitalizeText(verdict)]),
  ["open", "Still running"],
]);

export function mountHistoryView(container, { params, signal }) {
  const resource = params.of === "defects" ? "events" : "coils";
  const { since, until } = parseTimeRange(params);
  const filters = {
    text: params.text,
    class: params.class,
    verdict: params.verdict,
    since: since?.toJSON(),
    until: until?.toJSON(),
  };

  function createTab(tabName, label) {
    const isActive = (params.of ?? "coils") === tabName;
    return createElement(
      "button",
      { "aria-pressed": String(isActive), onclick: () => applyFilter({ of: tabName }) },
      label,
    );
  }

  const defectIdInput = createElement("input", {
    type: "number",
    min: 1,
    placeholder: "Defect number",
    onchange: ({ target }) => navigateWithParams({ defect: target.value }),
  });
  const filterBar = createElement(
    "div.filters",
    createElement("div.button-group", createTab("coils", "Coils"), createTab("defects", "Defects")),
    createCoilFilter(params.text),
    createSelectFilter("Time", "period", params.period, PERIOD_LABELS),
    params.period === "between" && [
      createTimeFilter("From", "since", since),
      createTimeFilter("To", "until", until),
    ],
    createClassFilter(params.class),
    createSelectFilter("Verdict", "verdict", params.verdict, VERDICT_LABELS),
    resource === "events" && createField("Open a defect", defectIdInput),
    createElement("span.flex-fill"),
    createCsvButton(resource, filters),
  );
  const trendContainer = createElement("div.trend-charts");
  const resultsPanel = createElement("section.panel.search-results");
  setChildren(container, filterBar, trendContainer, resultsPanel);

  function createNoResultsMessage() {
    const noun = resource === "coils" ? "coils" : "defects";
    if (!Object.values(filters).some(Boolean)) {
      return createEmptyState(`No ${noun} yet`, "They are listed here as they pass.");
    }
    const clearLink = createElement(
      "a",
      { href: buildRouteLink("/history", { of: params.of }) },
      "Clear the search",
    );
    return createEmptyState(`No ${noun} match`, clearLink);
  }

  /** @param {object[]} records Oldest first. One more than `PAGE_SIZE` means an older page exists. */
  function createResults(records) {
    const pageRecords = records.toReversed().slice(0, PAGE_SIZE);
    const createResultTable = resource === "coils" ? createCoilTable : createDefectTable;
    const nextCursor = records.length > PAGE_SIZE ? pageRecords.at(-1).id : null;
    return [
      pageRecords.length ? createResultTable(pageRecords) : createNoResultsMessage(),
      createPagination(params.before, nextCursor),
    ];
  }

  async function updateView() {
    const endMs = until?.getTime() ?? Date.now();
    const trendSince = filters.since ?? new Date(endMs - DEFAULT_TREND_SPAN_MS).toJSON();
    const [records, trend] = await Promise.all([
      getJson(resource, { ...filters, last: PAGE_SIZE + 1, before: params.before }),
      getJson("trend", { ...filters, since: trendSince }),
    ]).catch((error) => {
      if (error.status) {
        renderIfChanged(resultsPanel, error.message, () =>
          createEmptyState("The search failed", capitalizeText(error.message)),
        );
      }
      throw error;
    });
    await ensureClassStyles([
      ...Object.keys(trend),
      ...records.flatMap((record) => record.class ?? Object.keys(record.classes)),
    ]);
    renderIfChanged(trendContainer, trend, () => createTrendCharts(trend, since?.getTime(), endMs));
    renderIfChanged(resultsPanel, records, createResults);
  }

  const refreshView = startPolling(updateView, { intervalMs: POLL_INTERVAL_MS, signal });
  addEventListener("reviewed", refreshView, { signal });
}

function parseDate(text) {
  return Number.isNaN(Date.parse(text)) ? null : new Date(text);
}

/** @returns {{since: Date | null, until: Date | null}} Null means no limit. */
function parseTimeRange({ period, since, until }) {
  if (period === "between") return { since: parseDate(since), until: parseDate(until) };
  return { since: period > 0 ? new Date(Date.now() - period * 3_600_000) : null, until: null };
}

/** Create a field that shows local time and stores UTC in the route parameter `paramName`. */
function createTimeFilter(label, paramName, date) {
  const localTime = date
    ? new Date(date - date.getTimezoneOffset() * 60_000).toJSON().slice(0, 16)
    : "";
  const input = createElement("input", {
    type: "datetime-local",
    value: localTime,
    onblur() {
      if (input.value === localTime) return;
      applyFilter({ [paramName]: input.value ? new Date(input.value).toJSON() : null });
    },
    onkeydown({ key }) {
      if (key === "Enter") input.blur();
    },
  });
  return createField(label, input);
}

function createCoilRow(coil) {
  const href = buildRouteLink(`/coil/${coil.id}`);
  const classCounts = Object.entries(coil.classes)
    .slice(0, MAX_CLASSES_PER_ROW)
    .map(([className, eventCount]) =>
      createElement(
        "span",
        { title: formatIdentifier(className) },
        createClassSymbol(className),
        formatNumber(eventCount),
      ),
    );
  const cells = [
    [
      createElement("a", { href }, coil.coil),
      coil.pass > 1 && createElement("span.muted", ` pass ${coil.pass}`),
      coil.locked && createElement("span", { title: "Locked" }, " ", createIcon("lock")),
    ],
    createVerdictBadge(coil),
    formatDateTime(coil.time),
    formatQuantity(coil.length_m, "m", 1),
    formatPercentage(coil.inspected_share),
    createElement("span.class-counts", classCounts),
    createElement("span.verdict-reason.muted", capitalizeText(coil.reasons[0]?.text ?? "")),
  ];
  return createTableRow(cells, href);
}

function createCoilTable(coils) {
  return createTable(
    ["Coil", "Verdict", "Started", "Length", "Inspected", "Defects", "Reason"],
    coils.map(createCoilRow),
  );
}

function createDefectRow(event) {
  const href = buildCurrentRouteLink({ defect: event.id });
  const cells = [
    event.crop && createCropImage(event),
    createElement("a", { href }, event.id),
    createClassLabel(event.class),
    event.model_class ? formatNumber(event.score, 2) : "–",
    event.coil,
    event.face ?? event.camera,
    formatPositionAlong(event),
    formatPositionAcross(event),
    formatDefectSize(event),
    formatDateTime(event.time),
    createReviewBadge(event),
  ];
  return createTableRow(cells, href);
}

function createDefectTable(events) {
  return createTable(
    ["", "Defect", "Class", "Score", "Coil", "Face", "Along", "Across", "Size", "Time", "Review"],
    events.map(createDefectRow),
  );
}
