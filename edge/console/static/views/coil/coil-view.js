// One coil's map, verdict and reasons. Without an ID, the view follows the running coil.

import { createClassLabel } from "../../components/class-label.js";
import { createDefectCard } from "../../components/defect-card.js";
import { createIcon } from "../../components/icons.js";
import { createEmptyState } from "../../components/layout.js";
import { ensureClassStyles } from "../../state/class-styles.js";
import { latestStatus } from "../../state/status.js";
import { buildUrl, getJson, sendRequest } from "../../utils/api.js";
import { createElement, renderIfChanged, renderList, setChildren } from "../../utils/dom.js";
import { formatCount, formatNumber } from "../../utils/format.js";
import { addShortcutListener } from "../../utils/input.js";
import { sumValues } from "../../utils/math.js";
import { startPolling } from "../../utils/polling.js";
import { navigateWithParams, replaceRouteParams } from "../../utils/router.js";
import { CoilMap } from "./coil-map.js";
import { createJournalPanel, createSetupPanel } from "./coil-provenance.js";
import {
  createCoilActions,
  createCoilProperties,
  createCoilTitle,
  createVerdictPanels,
} from "./coil-summary.js";

const POLL_INTERVAL_MS = 1500;
const RANGE_DEBOUNCE_MS = 120;
const MAX_CROP_COUNT = 16;
/** The arguments of `CoilMap.zoomAndPan` for each keyboard shortcut. */
const ZOOM_SHORTCUTS = {
  "+": [2],
  "=": [2],
  "-": [0.5],
  0: [0],
  arrowleft: [1, 0, -0.25],
  arrowright: [1, 0, 0.25],
};

export function mountCoilView(container, { id: routeCoilId, params, signal }) {
  let debounceTimerId = null;
  let displayedCoilId = null;
  let lastMapKey = null;

  const coilMap = new CoilMap({
    onDefectClick: (eventId) => navigateWithParams({ defect: eventId }),
    onRangeChange: handleRangeChange,
  });
  const initialStart = Number(params.start);
  const initialEnd = Number(params.end);
  if (0 <= initialStart && initialStart < initialEnd)
    coilMap.zoomRange = [initialStart, initialEnd];
  coilMap.isMeasuredFromTail = params.from === "tail";

  const title = createElement("h1");
  const properties = createElement("div.flex-fill");
  const actions = createElement("div.actions");
  const classChips = createElement("div.chips");
  const cropsTitle = createElement("h2");
  const cropCards = createElement("div.cards.single-row");
  const verdictPanels = createElement("div.panel-group");
  const setupPanel = createElement("div.panel-group");
  const journalPanel = createElement("div.panel-group");
  const sidebar = createElement("aside", verdictPanels, setupPanel, journalPanel);
  const header = createElement("div.coil-header", title, properties, actions);
  const mapPanel = createElement(
    "div.panel",
    createMapToolbar(coilMap, classChips),
    coilMap.element,
    createMapLegend(),
  );
  const mapSection = createElement("section.map-section", mapPanel, cropsTitle, cropCards);
  setChildren(container);

  const refreshView = startPolling(updateView, { intervalMs: POLL_INTERVAL_MS, signal });

  function handleRangeChange() {
    clearTimeout(debounceTimerId);
    debounceTimerId = setTimeout(() => {
      if (signal.aborted) return;
      const [start, end] = coilMap.zoomRange ?? [];
      replaceRouteParams({ start: start?.toFixed(2), end: end?.toFixed(2) });
      refreshView();
    }, RANGE_DEBOUNCE_MS);
  }

  async function updateView() {
    const coilPath = `coils/${encodeURIComponent(routeCoilId ?? (await fetchLatestCoilId()))}`;
    const coil = await getJson(coilPath).catch((error) => {
      if (!error.status) throw error;
    });
    if (signal.aborted) return;
    if (!coil) {
      const emptyState = routeCoilId
        ? createEmptyState("Coil not found", "Retention may have deleted it.")
        : createEmptyState("No coil yet", "The map appears here once strip has passed.");
      setChildren(container, emptyState);
      return;
    }
    if (!header.isConnected) setChildren(container, header, mapSection, sidebar);
    if (displayedCoilId && displayedCoilId !== coil.id) {
      coilMap.zoomRange = null;
      coilMap.stripImagesByLane = new Map();
    }
    displayedCoilId = coil.id;
    await ensureClassStyles(Object.keys(coil.classes));
    renderSummary(coil);

    // A closed coil changes only through a review, so its map is not fetched on every poll.
    const mapKey = JSON.stringify([coil, coilMap.zoomRange]);
    if (coil.state === "closed" && mapKey === lastMapKey) return;
    await updateMap(coilPath, coil);
    lastMapKey = mapKey;
  }

  function renderSummary(coil) {
    const { id, verdict, outlook, locked, reasons, verdicts, repeats } = coil;
    renderIfChanged(title, [id, verdict, outlook], () => createCoilTitle(coil, !routeCoilId));
    setChildren(properties, createCoilProperties(coil));
    renderIfChanged(actions, [id, locked], () => createCoilActions(coil, refreshView));
    renderIfChanged(verdictPanels, [id, reasons, verdicts, repeats, verdict, outlook], () =>
      createVerdictPanels(coil),
    );
    const { setup, setup_changes: setupChanges, journal, journal_count: entryCount } = coil;
    renderIfChanged(setupPanel, { setup, setupChanges }, createSetupPanel);
    renderIfChanged(journalPanel, { entries: journal, entryCount }, createJournalPanel);
    renderList(classChips, Object.entries(coil.classes), ([className, eventCount]) =>
      createClassFilterChip(className, eventCount, params.class === className),
    );
  }

  async function updateMap(coilPath, coil) {
    const [start, end] = coilMap.zoomRange ?? [];
    const mapData = await getJson(`${coilPath}/map`, { start, end, class: params.class });
    await ensureClassStyles([...new Set(mapData.marks.map((mark) => mark.class))]);
    coilMap.mapData = mapData;
    coilMap.periodicDefects = coil.repeats;
    coilMap.decisiveEventIds = new Set(coil.reasons.flatMap((reason) => reason.events));
    coilMap.drawMap();
    await Promise.all([
      updateCrops(mapData.marks),
      ...mapData.lanes.map((lane) => updateStripImage(coilPath, lane)),
    ]);
  }

  async function updateStripImage(coilPath, lane) {
    const [start, end] = coilMap.visibleRange;
    const response = await sendRequest(buildUrl(`api/${coilPath}/strip.jpg`, { lane, start, end }));
    const bitmap = await createImageBitmap(await response.blob());
    coilMap.stripImagesByLane.get(lane)?.bitmap.close();
    coilMap.stripImagesByLane.set(lane, { bitmap, start, end });
    coilMap.drawMap();
  }

  async function updateCrops(marks) {
    const getPriority = (mark) => Number(coilMap.decisiveEventIds.has(mark.id));
    const eventIds = marks
      .toSorted(
        (first, second) => getPriority(second) - getPriority(first) || first.start - second.start,
      )
      .slice(0, MAX_CROP_COUNT)
      .map((mark) => mark.id);
    const events = eventIds.length ? await getJson("events", { id: eventIds }) : [];
    events.sort((first, second) => eventIds.indexOf(first.id) - eventIds.indexOf(second.id));
    const defectCount = sumValues(marks.map((mark) => mark.count));
    setChildren(
      cropsTitle,
      defectCount ? `${formatCount(defectCount, "defect")} in view` : "No defects in view",
      defectCount > eventIds.length &&
        createElement("span.muted", `${eventIds.length} are shown: zoom in for the rest`),
    );
    renderList(cropCards, events, createDefectCard);
  }

  function handleReview() {
    lastMapKey = null;
    refreshView();
  }

  addEventListener("reviewed", handleReview, { signal });
  addShortcutListener(null, signal, (key) => {
    if (ZOOM_SHORTCUTS[key]) coilMap.zoomAndPan(...ZOOM_SHORTCUTS[key]);
  });
}

/** Return the ID of the running coil, or of the last one while the line is between coils. */
async function fetchLatestCoilId() {
  if (latestStatus.coil_kind !== "between") return latestStatus.coil_id;
  const [lastCoil] = await getJson("coils", { last: 1 });
  return lastCoil?.id;
}

function createMapToolbar(coilMap, classChips) {
  const createZoomButton = (label, iconName, zoomFactor) =>
    createElement(
      "button",
      { "aria-label": label, title: label, onclick: () => coilMap.zoomAndPan(zoomFactor) },
      createIcon(iconName),
    );
  const createOriginButton = (origin, isActive) =>
    createElement(
      "button",
      { "aria-pressed": String(isActive), onclick: () => navigateWithParams({ from: origin }) },
      `From ${origin}`,
    );
  return createElement(
    "div.toolbar",
    classChips,
    createElement(
      "div.button-group",
      createOriginButton("head", !coilMap.isMeasuredFromTail),
      createOriginButton("tail", coilMap.isMeasuredFromTail),
    ),
    createElement(
      "div.button-group",
      createZoomButton("Zoom out", "minus", 1 / 2.5),
      createZoomButton("Zoom in", "plus", 2.5),
      createElement("button", { onclick: () => coilMap.zoomAndPan(0) }, "Whole coil"),
    ),
  );
}

function createMapLegend() {
  return createElement(
    "p.map-legend",
    createElement("span", createElement("i.ring"), "determines the verdict"),
    createElement("span", createElement("i.hollow"), "accepted or dismissed"),
    createElement("span", createElement("i.dashed"), "repeating"),
    createElement("span", createElement("i.hatched"), "not inspected"),
  );
}

function createClassFilterChip(className, eventCount, isActive) {
  const onclick = () => navigateWithParams({ class: isActive ? null : className });
  return createElement(
    "button.chip",
    { "aria-pressed": String(isActive), title: "Show only this class", onclick },
    createClassLabel(className),
    createElement("b", formatNumber(eventCount)),
  );
}
