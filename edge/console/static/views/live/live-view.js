// The running line: each camera's strip, the newest defects and the most recent coils.

import { createBadge, createVerdictBadge } from "../../components/badges.js";
import { createClassLabel } from "../../components/class-label.js";
import { createDefectCard } from "../../components/defect-card.js";
import { createIcon } from "../../components/icons.js";
import { createEmptyState } from "../../components/layout.js";
import { ensureClassStyles } from "../../state/class-styles.js";
import { hasRight, isConnected, latestStatus } from "../../state/status.js";
import { getJson } from "../../utils/api.js";
import { createElement, renderIfChanged, renderList, setChildren } from "../../utils/dom.js";
import { formatDuration, formatNumber } from "../../utils/format.js";
import { addShortcutListener } from "../../utils/input.js";
import { sleep, startPolling } from "../../utils/polling.js";
import { buildRouteLink } from "../../utils/router.js";
import { CameraPanel } from "./camera-panel.js";
import { promptToEndCoil, promptToShelveClass, promptToStartCoil } from "./line-controls.js";

const POLL_INTERVAL_MS = 400;
const STALE_TIMEOUT_MS = 6000;

export function mountLiveView(container, { signal }) {
  let cameraPanels = [];
  let isPaused = false;
  let lastSliceId = 0;
  let lastResponseTimeMs = performance.now();
  let lastFrameTimeMs = performance.now();

  const cameraGrid = createElement("div.camera-grid");
  const pauseButton = createElement("button.pause-button", { onclick: () => setPaused(!isPaused) });
  const classChips = createElement("div.chips");
  const startCoilButton = createElement("button", { onclick: promptToStartCoil }, "Start coil");
  const endCoilButton = createElement("button", { onclick: promptToEndCoil }, "End coil");
  const coilList = createElement("div.recent-coils");
  const noDefectsMessage = createElement("div");
  const defectCards = createElement("div.cards");
  const toolbar = createElement(
    "div.toolbar",
    pauseButton,
    classChips,
    hasRight("signal") && [startCoilButton, endCoilButton],
  );
  setChildren(
    container,
    createElement("section.camera-section", cameraGrid, toolbar),
    createElement(
      "aside",
      createElement("h2", "Coils"),
      coilList,
      createElement("h2", "Newest defects"),
      noDefectsMessage,
      defectCards,
    ),
  );

  function setPaused(shouldPause) {
    isPaused = shouldPause;
    setChildren(
      pauseButton,
      createIcon(isPaused ? "play" : "pause"),
      isPaused ? "Resume" : "Pause",
      createElement("kbd", "P"),
    );
    pauseButton.classList.toggle("primary", isPaused);
    for (const panel of cameraPanels) panel.setPaused(isPaused);
    renderStatus();
  }

  function renderStatus() {
    const { cameras, coil_kind } = latestStatus;
    const cameraNames = cameras.map((camera) => camera.name);
    renderIfChanged(cameraGrid, cameraNames, () => {
      cameraPanels = cameras.map((camera) => new CameraPanel(camera));
      return cameraPanels.map((panel) => panel.element);
    });
    const hasTimedOut = performance.now() - lastResponseTimeMs > STALE_TIMEOUT_MS;
    const isStale = !isConnected || (!isPaused && hasTimedOut);
    if (isStale) lastSliceId = 0;
    cameraPanels.forEach((panel, index) => panel.renderStatus(cameras[index], isStale));
    endCoilButton.disabled = coil_kind === "between";
  }

  async function pollLiveFeed() {
    const needsSlices = !isPaused;
    const query = { after: needsSlices ? lastSliceId : Number.MAX_SAFE_INTEGER };
    const feed = await getJson("live", query, { signal: AbortSignal.timeout(STALE_TIMEOUT_MS) });
    if (needsSlices) await updateStrips(feed.cameras);
    lastResponseTimeMs = performance.now();
    await renderRecentActivity(feed);
    if (feed.cameras.every((camera) => camera.sampled)) await sleep(POLL_INTERVAL_MS);
  }

  async function updateStrips(cameraFeeds) {
    const updates = await Promise.all(
      cameraPanels.map((panel, index) => panel.stripCanvas.decodeUpdate(cameraFeeds[index])),
    );
    if (isPaused) return;
    for (const applyUpdate of updates) applyUpdate();
    const slices = cameraFeeds.flatMap((cameraFeed) => cameraFeed.slices ?? []);
    lastSliceId = Math.max(lastSliceId, ...slices.map((slice) => slice.id));
  }

  async function renderRecentActivity({ events, coils }) {
    const countsByClass = coils.find((coil) => coil.id === latestStatus.coil_id)?.classes ?? {};
    const modelClassNames = latestStatus.classes.map((modelClass) => modelClass.name);
    const classNames = [...new Set([...modelClassNames, ...Object.keys(countsByClass)])];
    await ensureClassStyles([...classNames, ...events.map((event) => event.class)]);
    renderList(defectCards, events.toReversed(), createDefectCard);
    renderIfChanged(
      noDefectsMessage,
      events.length === 0,
      (isEmpty) =>
        isEmpty &&
        createEmptyState("No defects so far", "Defects appear here as they are detected."),
    );
    // The links do not show class counts, so a changed count must not replace a link.
    const coilSummaries = coils.toReversed().map((coil) => ({ ...coil, classes: null }));
    renderList(coilList, coilSummaries, createCoilLink);
    const classSummaries = classNames.map((className) => ({
      className,
      eventCount: countsByClass[className] ?? 0,
      shelvingText: formatShelving(className),
    }));
    renderList(classChips, classSummaries, createShelvingChip);
  }

  function drawAnimationFrame() {
    const nowMs = performance.now();
    const elapsedSeconds = isPaused ? 0 : (nowMs - lastFrameTimeMs) / 1000;
    for (const panel of cameraPanels) panel.stripCanvas.drawFrame(elapsedSeconds);
    lastFrameTimeMs = nowMs;
    if (!signal.aborted) requestAnimationFrame(drawAnimationFrame);
  }

  startPolling(pollLiveFeed, { intervalMs: POLL_INTERVAL_MS, signal, backoffFactor: 0 });
  drawAnimationFrame();
  addEventListener("status", renderStatus, { signal });
  addShortcutListener(null, signal, (key) => {
    if (key === "p") pauseButton.click();
  });
  setPaused(false);
}

function createCoilLink(coil) {
  return createElement(
    "a",
    { href: buildRouteLink(`/coil/${coil.id}`) },
    createElement("span.coil-id", createElement("bdi", coil.coil)),
    createVerdictBadge(coil),
  );
}

/** Return the remaining time and the user of a class's shelving, or null if it is not shelved. */
function formatShelving(className) {
  const shelving = latestStatus.shelved.find((entry) => entry.class === className);
  return shelving ? `${formatDuration(shelving.left_s)} · ${shelving.person}` : null;
}

function createShelvingChip({ className, eventCount, shelvingText }) {
  const isShelved = Boolean(shelvingText);
  return createElement(
    "button.chip",
    {
      title: "Shelve this class's alarms",
      disabled: !hasRight("acknowledge"),
      "data-shelved": isShelved,
      onclick: () => promptToShelveClass(className, isShelved),
    },
    createClassLabel(className),
    createElement("b", formatNumber(eventCount)),
    isShelved && createBadge("hold", "mute", `Shelved ${shelvingText}`),
  );
}
