// Draws one camera's strip. Rows arrive in JPEG slices, and the view scrolls smoothly to the newest.

import { getClassStyle } from "../../state/class-styles.js";
import { resetCanvas } from "../../utils/dom.js";
import { formatIdentifier } from "../../utils/format.js";
import { clampValue } from "../../utils/math.js";

const SCROLL_TIME_CONSTANT_S = 0.7;
const LABEL_HEIGHT_PX = 22;
const MIN_VISIBLE_ROWS = 400;

function decodeImage(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return createImageBitmap(new Blob([bytes]));
}

export class StripCanvas {
  /** Identifies a continuous sequence of rows. It changes with each coil and each still image. */
  runId = null;
  /** Each `{ top, end, bitmap }` covers the coil's rows from `top` up to `end`. */
  slices = [];
  /** Each `{ box_px, class }` is a defect's bounding box in camera columns and coil rows. */
  marks = [];
  /** The bounding box that the user is drawing. */
  draftBox = null;
  /** Whether the feed skips rows because the strip is too fast to scroll. */
  isSampled = false;

  #canvas;
  #isStill = false;
  #imageWidthPx = 0;
  #bottomRow = 0;
  #previousCoilMarks = [];
  #lastDrawnState = null;

  constructor(canvas) {
    this.#canvas = canvas;
  }

  /**
   * Decode a camera's entry in the response of `api/live`.
   *
   * @returns {Promise<() => void>} Applies the update, so that all cameras can update together.
   */
  async decodeUpdate({ run: runId, still, sampled, width_px, marks = [], slices = [] }) {
    const newSlices = await Promise.all(
      slices.map(async ({ top, end, jpeg }) => ({ top, end, bitmap: await decodeImage(jpeg) })),
    );
    return () => {
      const startsAtCoilHead = runId !== this.runId && newSlices[0]?.top === 0;
      const canContinueScrolling =
        this.slices.length > 0 && !still && !this.#isStill && width_px === this.#imageWidthPx;
      if (startsAtCoilHead && canContinueScrolling) this.#continueIntoNextCoil(runId);

      const isSameRun = runId === this.runId;
      const allSlices = [...this.slices, ...newSlices];
      const endRow = allSlices.at(-1)?.end;
      const oldestRow = endRow - 4 * Math.max(width_px, MIN_VISIBLE_ROWS);
      this.slices = (isSameRun ? allSlices : newSlices).filter((slice) => slice.end > oldestRow);
      for (const slice of allSlices) {
        if (!this.slices.includes(slice)) slice.bitmap.close();
      }
      if (!isSameRun) {
        this.#bottomRow = endRow;
        this.#previousCoilMarks = [];
      }
      this.runId = runId;
      this.marks = marks;
      this.isSampled = sampled;
      this.#isStill = still;
      this.#imageWidthPx = width_px;
    };
  }

  /** Renumber the previous coil's rows to end at row 0, so that its tail scrolls out of view. */
  #continueIntoNextCoil(runId) {
    const rowOffset = this.slices.at(-1).end;
    this.slices = this.slices.map((slice) => ({
      ...slice,
      top: slice.top - rowOffset,
      end: slice.end - rowOffset,
    }));
    this.#previousCoilMarks = this.marks.map((mark) => {
      const [x0, y0, x1, y1] = mark.box_px;
      return { ...mark, box_px: [x0, y0 - rowOffset, x1, y1 - rowOffset] };
    });
    this.#bottomRow -= rowOffset;
    this.runId = runId;
  }

  clearImage() {
    for (const slice of this.slices) slice.bitmap.close();
    this.runId = null;
    this.slices = [];
    this.marks = [];
  }

  /** Convert a pointer event's position to [camera column, coil row]. */
  toStripPoint({ clientX, clientY }) {
    const { x, y } = this.#canvas.getBoundingClientRect();
    const { leftX, topRow, scale } = this.#computeLayout();
    return [
      clampValue((clientX - x - leftX) / scale, 0, this.#imageWidthPx),
      topRow + (clientY - y) / scale,
    ];
  }

  /** Return the image's left edge on the canvas, its first visible row, and its magnification. */
  #computeLayout() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const firstRow = this.slices[0].top;
    const endRow = this.slices.at(-1).end;
    const minRowCount = this.#isStill ? endRow - firstRow : MIN_VISIBLE_ROWS;
    const scale = Math.min(width / this.#imageWidthPx, height / minRowCount);
    const visibleRowCount = height / scale;
    const topRow = this.#isStill
      ? (firstRow + endRow - visibleRowCount) / 2
      : this.#bottomRow - visibleRowCount;
    return { leftX: (width - this.#imageWidthPx * scale) / 2, topRow, scale };
  }

  /** Advance the scrolling by `elapsedSeconds`, and redraw the canvas if anything has changed. */
  drawFrame(elapsedSeconds) {
    const endRow = this.slices.at(-1)?.end ?? 0;
    this.#bottomRow +=
      (endRow - this.#bottomRow) * (1 - Math.exp(-elapsedSeconds / SCROLL_TIME_CONSTANT_S));
    const { clientWidth, clientHeight } = this.#canvas;
    const state = [
      this.runId,
      endRow,
      Math.round(this.#bottomRow),
      this.marks,
      this.draftBox,
      clientWidth,
      clientHeight,
    ];
    if (this.#lastDrawnState?.every((value, index) => value === state[index])) return;
    this.#lastDrawnState = state;

    const { context, width, height } = resetCanvas(this.#canvas);
    if (!this.slices.length) return;
    const { leftX, topRow, scale } = this.#computeLayout();
    const toX = (column) => leftX + column * scale;
    const toY = (row) => Math.round((row - topRow) * scale);
    const drawnWidth = this.#imageWidthPx * scale;
    for (const { bitmap, top, end } of this.slices) {
      if (toY(end) > 0) context.drawImage(bitmap, leftX, toY(top), drawnWidth, toY(end) - toY(top));
    }
    context.font = "600 14px Inter, system-ui, sans-serif";
    context.lineWidth = 2;
    if (this.slices[0].top < 0 && toY(0) > -LABEL_HEIGHT_PX) {
      context.fillStyle = "#fff";
      context.fillRect(0, toY(0) - 1, width, 2);
      context.fillText("Head of the next coil", leftX + drawnWidth * 0.1, toY(0) + 18);
    }
    const marks = [...this.#previousCoilMarks, ...this.marks];
    if (this.draftBox) marks.push({ box_px: this.draftBox });
    for (const mark of marks) drawBoundingBox(context, { toX, toY, width, height }, mark);
  }
}

/** Outline a mark with a 2-pixel margin, and label it if it has a class. */
function drawBoundingBox(context, { toX, toY, width, height }, mark) {
  const [x0, y0, x1, y1] = mark.box_px;
  const [leftX, topY, rightX, bottomY] = [toX(x0) - 2, toY(y0) - 2, toX(x1) + 2, toY(y1) + 2];
  if (bottomY < 0 || topY > height) return;
  const color = mark.class ? getClassStyle(mark.class).color : "#fff";
  const clippedTopY = Math.max(topY, -9);
  context.strokeStyle = color;
  context.strokeRect(leftX, clippedTopY, rightX - leftX, bottomY - clippedTopY);
  if (!mark.class) return;

  const label = formatIdentifier(mark.class);
  const labelWidth = context.measureText(label).width + 12;
  const labelX = clampValue(leftX - 1, 0, width - labelWidth);
  const labelY = Math.min(Math.max(0, topY - LABEL_HEIGHT_PX), bottomY - LABEL_HEIGHT_PX);
  context.fillStyle = color;
  context.fillRect(labelX, labelY, labelWidth, LABEL_HEIGHT_PX);
  context.fillStyle = "#000";
  context.fillText(label, labelX + 6, labelY + 16);
}
