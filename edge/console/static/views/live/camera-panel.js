// One camera in the live view: its strip, a status overlay, and marking missed defects when paused.

import { createBadge } from "../../components/badges.js";
import { promptForClass, submitReview } from "../../components/review-actions.js";
import { withErrorToast } from "../../components/toast.js";
import { hasRight } from "../../state/status.js";
import { postJson } from "../../utils/api.js";
import { createElement, renderIfChanged } from "../../utils/dom.js";
import { capitalizeText } from "../../utils/format.js";
import { enableBoxDrawing } from "../../utils/input.js";
import { StripCanvas } from "./strip-canvas.js";

export class CameraPanel {
  #isPaused = false;
  /** Resolves to the ID of the rows that the daemon retains for this pause. Null if it has none. */
  #pendingPauseId = null;
  #playbackNote = createElement("span");
  #overlay = createElement("p.camera-overlay");

  /** @param {object} camera An entry of `cameras` in the status. */
  constructor({ name, face, drive_side }) {
    const canvas = createElement("canvas", { role: "img", "aria-label": `Camera ${name}` });
    const namePrefix = [face, "camera"].includes(name) ? "" : `${name} · `;
    this.stripCanvas = new StripCanvas(canvas);
    this.element = createElement(
      "figure.camera-panel",
      createElement(
        "figcaption",
        createElement("b", `${capitalizeText(face)} face`),
        createElement("span.muted", `${namePrefix}drive side ${drive_side}`),
        this.#playbackNote,
      ),
      createElement(
        "div",
        canvas,
        this.#overlay,
        createElement("p.drawing-hint", "Drag to mark a missed defect"),
      ),
    );
    enableBoxDrawing(canvas, {
      isEnabled: () => Boolean(this.#pendingPauseId) && this.stripCanvas.slices.length > 0,
      toStripPoint: (event) => this.stripCanvas.toStripPoint(event),
      onChange: (box) => (this.stripCanvas.draftBox = box),
      onFinish: withErrorToast((box) => this.#addMissedDefect(box)),
    });
  }

  setPaused(isPaused) {
    const { runId } = this.stripCanvas;
    this.#isPaused = isPaused;
    this.#pendingPauseId = null;
    if (isPaused && runId && hasRight("judge")) {
      this.#pendingPauseId = postJson("live/pause", { run: runId }).then(({ paused }) => paused);
      this.#pendingPauseId.catch(console.warn);
    }
    this.element.toggleAttribute("data-paused", isPaused);
    this.element.toggleAttribute("data-drawable", Boolean(this.#pendingPauseId));
  }

  /** @param {boolean} isStale Whether the live feed has stopped arriving. */
  renderStatus({ state, reason }, isStale) {
    // A stale image must never be mistaken for a live one.
    if (isStale) this.stripCanvas.clearImage();
    this.element.dataset.state = isStale ? "no connection" : state;
    const hasOverlay = isStale || (state !== "inspecting" && !this.#isPaused);
    renderIfChanged(this.#overlay, [hasOverlay, isStale, state, reason], () => {
      if (isStale) return createElement("strong", "No image");
      return hasOverlay && [createElement("strong", capitalizeText(state)), capitalizeText(reason)];
    });
    const { isSampled } = this.stripCanvas;
    renderIfChanged(this.#playbackNote, [this.#isPaused, isSampled, hasOverlay], () => {
      if (this.#isPaused) return createBadge("hold", "pause", "Paused");
      return (
        isSampled &&
        !hasOverlay &&
        createElement("span.muted", "Too fast to scroll: showing stills")
      );
    });
  }

  async #addMissedDefect(box) {
    const className = box ? await promptForClass("Class of the missed defect") : null;
    this.stripCanvas.draftBox = null;
    if (!className) return;
    const mark = { class: className, box_px: box };
    if (await submitReview("events", { paused: await this.#pendingPauseId, ...mark }, "added")) {
      this.stripCanvas.marks = [...this.stripCanvas.marks, mark];
    }
  }
}
