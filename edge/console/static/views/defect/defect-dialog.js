// One defect's details and review controls, in a dialog over the current view.

import { createBadge, createReviewBadge, createVerdictBadge } from "../../components/badges.js";
import { createClassLabel } from "../../components/class-label.js";
import { createCropImage } from "../../components/defect-card.js";
import { showDialog } from "../../components/dialogs.js";
import { createIcon } from "../../components/icons.js";
import { createEmptyState, createPropertyList } from "../../components/layout.js";
import { createReviewButtons, submitReview } from "../../components/review-actions.js";
import { ensureClassStyles } from "../../state/class-styles.js";
import { hasRight } from "../../state/status.js";
import { getJson } from "../../utils/api.js";
import { createElement, renderIfChanged, setChildren } from "../../utils/dom.js";
import {
  formatDateTime,
  formatDefectSize,
  formatIdentifier,
  formatNumber,
  formatPositionAcross,
  formatPositionAlong,
} from "../../utils/format.js";
import { enableBoxDrawing } from "../../utils/input.js";
import { clampValue } from "../../utils/math.js";
import { startPolling } from "../../utils/polling.js";
import { buildRouteLink, getCurrentRoute, replaceRouteParams } from "../../utils/router.js";

const POLL_INTERVAL_MS = 1000;
const MAP_MARGIN_M = 1;
const MAP_MARGIN_ROWS = 1000;

let currentDialog = null;

/** Open the dialog for `eventId` in place of the current one. Without an ID, only close it. */
export function showDefectDialog(eventId) {
  currentDialog?.close();
  if (!eventId) return;
  const abortController = new AbortController();
  const { signal } = abortController;
  const imageContainer = createElement("div.defect-image");
  const detailsContainer = createElement("div.defect-details");
  const footer = createElement("footer");
  const dialog = showDialog(
    "defect-dialog",
    `Defect ${eventId}`,
    createElement("div.dialog-body", imageContainer, detailsContainer),
    footer,
  );
  currentDialog = dialog;
  dialog.addEventListener("close", () => {
    abortController.abort();
    if (currentDialog === dialog && getCurrentRoute().params.defect === eventId) {
      replaceRouteParams({ defect: null });
    }
  });

  function createToggleButton(cssClass, ...label) {
    function toggleCssClass({ currentTarget: button }) {
      button.ariaPressed = imageContainer.classList.toggle(cssClass);
    }
    return createElement("button", { onclick: toggleCssClass, "aria-pressed": "false" }, label);
  }

  let event = null;
  const editBoxButton = createToggleButton(
    "editing-box",
    createIcon("boundingBox"),
    "Correct bounding box",
  );
  const reviewButtons = createReviewButtons({
    getEventIds: () => (event ? [event.id] : []),
    dialog,
    signal,
  });
  setChildren(
    footer,
    reviewButtons,
    hasRight("judge") && editBoxButton,
    createToggleButton("box-hidden", "Hide outline"),
  );

  async function updateDialog() {
    try {
      event = await getJson(`events/${encodeURIComponent(eventId)}`);
    } catch (error) {
      if (error.status) {
        renderIfChanged(detailsContainer, null, () =>
          createEmptyState("Defect not found", "Retention may have deleted it."),
        );
      }
      throw error;
    }
    const coil = await getJson(`coils/${event.coil_id}`);
    await ensureClassStyles([event.class]);
    for (const button of reviewButtons.querySelectorAll("button:not([data-key=u])")) {
      button.disabled = event.state !== "closed";
    }
    editBoxButton.disabled = event.state !== "closed" || !event.crop;
    renderIfChanged(imageContainer, [event.crop, event.crop_px, event.focus_px, event.class], () =>
      createCropImage(event),
    );
    renderIfChanged(detailsContainer, [event, coil.verdict, coil.outlook], () =>
      createDefectDetails(event, coil),
    );
  }

  function drawBox([x0, y0, x1, y1]) {
    const [cropLeft, cropTop] = event.crop_px;
    const attributes = { x: x0 - cropLeft, y: y0 - cropTop, width: x1 - x0, height: y1 - y0 };
    const rectangle = imageContainer.querySelector("rect");
    for (const [name, value] of Object.entries(attributes)) rectangle.setAttribute(name, value);
  }

  function toStripPoint({ clientX, clientY }) {
    const screenToCrop = imageContainer.firstChild.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(screenToCrop);
    const [left, top, right, bottom] = event.crop_px;
    return [clampValue(left + x, left, right), clampValue(top + y, top, bottom)];
  }

  async function submitBox(box) {
    const review = event.review === "accepted" ? "accepted" : "confirmed";
    const body = { events: [event.id], review, box_px: box };
    if (box && (await submitReview("reviews", body, "corrected"))) editBoxButton.click();
    else drawBox(event.focus_px);
  }

  const refreshDialog = startPolling(updateDialog, { intervalMs: POLL_INTERVAL_MS, signal });
  addEventListener("reviewed", refreshDialog, { signal });
  enableBoxDrawing(imageContainer, {
    isEnabled: () => editBoxButton.ariaPressed === "true",
    toStripPoint,
    onChange: drawBox,
    onFinish: submitBox,
  });
}

function buildCoilMapLink({ coil_id, start_m, end_m, box_px }) {
  const [start, end] =
    start_m == null
      ? [box_px[1] - MAP_MARGIN_ROWS, box_px[3] + MAP_MARGIN_ROWS]
      : [start_m - MAP_MARGIN_M, end_m + MAP_MARGIN_M];
  return buildRouteLink(`/coil/${coil_id}`, {
    start: Math.max(0, start).toFixed(2),
    end: end.toFixed(2),
  });
}

function formatPrediction({ model_class, score, model_box_px, box_px }) {
  if (!model_class) return "None: added manually";
  const prediction = `${formatIdentifier(model_class)}, ${formatNumber(score, 2)}`;
  const isBoxCorrected = model_box_px && String(model_box_px) !== String(box_px);
  return isBoxCorrected ? `${prediction}, with a different bounding box` : prediction;
}

function formatReviewAction(entry) {
  if (entry.undoes) return "Undone";
  if (entry.mended) return "Bounding box corrected";
  if (entry.class) return `Reclassified as ${formatIdentifier(entry.class)}`;
  return entry.review;
}

function createReviewEntry(entry) {
  return createElement(
    "li",
    createElement("b", formatReviewAction(entry)),
    ` by ${entry.person}`,
    createElement("span.muted", formatDateTime(entry.time)),
    entry.note && createElement("q", entry.note),
  );
}

function createDefectDetails(event, coil) {
  return [
    createElement("h3", createClassLabel(event.class)),
    event.state === "open" &&
      createBadge("open", "clock", "It may still grow: review it once it has passed"),
    event.state === "withdrawn"
      ? createBadge("dismissed", "cross", "Withdrawn")
      : createReviewBadge(event),
    createPropertyList([
      ["Coil", createElement("a", { href: buildCoilMapLink(event) }, event.coil)],
      ["Coil verdict", createVerdictBadge(coil)],
      ["From the head", formatPositionAlong(event)],
      [
        event.left_mm == null ? "From the image's left" : "From the drive side",
        formatPositionAcross(event),
      ],
      ["Length × width", formatDefectSize(event)],
      ["Camera", event.camera, event.face && event.face !== event.camera && `, ${event.face} face`],
      ["Detected", formatDateTime(event.time)],
      ["Model prediction", formatPrediction(event)],
      event.model_class && [
        "Model",
        event.model,
        createElement("span.detail.muted", event.model_digest),
      ],
    ]),
    createElement("ol.entry-list", event.reviews.toReversed().map(createReviewEntry)),
  ];
}
