// A zoomable map of a coil, with the head on the left, the drive side up and one canvas per lane.
// Positions along the coil count from its head, in the unit `mapData.along` ("m" or "rows").

import { createElement, renderIfChanged, setChildren } from "../../utils/dom.js";
import { capitalizeText, formatNumber, formatQuantity } from "../../utils/format.js";
import { clampValue } from "../../utils/math.js";
import { createTooltipContent, drawLane, findNearestMark } from "./map-lane.js";

const MIN_SPAN_BY_UNIT = { m: 0.5, rows: 500 };
const TICK_SPACING_PX = 110;
const MAX_CLICK_TRAVEL_PX = 8;

/** Return about `targetCount` round values in a range, and the decimals that distinguish them. */
function computeTicks(minimum, maximum, targetCount) {
  const minStep = (maximum - minimum) / targetCount;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep);
  const firstIndex = Math.ceil(minimum / step - 1e-9);
  const tickCount = Math.floor(maximum / step + 1e-9) - firstIndex + 1;
  return {
    ticks: Array.from({ length: tickCount }, (_, index) => (firstIndex + index) * step),
    decimalCount: Math.max(0, -Math.floor(Math.log10(step) + 1e-9)),
  };
}

const toCssPercentage = (fraction) => `${100 * fraction}%`;

export class CoilMap {
  /** The response of `api/coils/ID/map`. */
  mapData = null;
  periodicDefects = [];
  /** The IDs of the defects that determine the verdict. */
  decisiveEventIds = new Set();
  /** Each lane's `{ bitmap, start, end }`: an image of the strip and the range that it covers. */
  stripImagesByLane = new Map();
  /** The `[start, end]` that the user zoomed to, or null to show the whole coil as it grows. */
  zoomRange = null;
  isMeasuredFromTail = false;

  #canvasesByLane = new Map();
  #activePointers = new Map();
  #laneContainer = createElement("div.map-lanes");
  #lengthAxis = createElement("div.length-axis");
  #tooltip = createElement("div.tooltip");
  #scrollbarThumb = createElement("span");

  /**
   * @param {object} callbacks
   * @param {() => void} callbacks.onRangeChange Called after each pan or zoom.
   * @param {(eventId: number) => void} callbacks.onDefectClick
   */
  constructor({ onRangeChange, onDefectClick }) {
    this.onRangeChange = onRangeChange;
    this.onDefectClick = onDefectClick;
    const handleScrollbarPointer = (event) => {
      if (!event.buttons) return;
      const { x, width } = event.currentTarget.getBoundingClientRect();
      const [start, end] = this.visibleRange;
      const halfSpan = (end - start) / 2;
      const center = ((event.clientX - x) / width) * this.length;
      this.setRange(center - halfSpan, center + halfSpan);
    };
    const scrollbar = createElement(
      "div.map-scrollbar",
      {
        onpointerdown: handleScrollbarPointer,
        onpointermove: handleScrollbarPointer,
        title: "The whole coil",
      },
      this.#scrollbarThumb,
    );
    this.element = createElement(
      "div.coil-map",
      this.#laneContainer,
      this.#lengthAxis,
      scrollbar,
      this.#tooltip,
    );
    new ResizeObserver(() => this.drawMap()).observe(this.#laneContainer);
  }

  get length() {
    return Math.max(this.mapData.length, this.#minSpan);
  }

  get visibleRange() {
    return this.zoomRange ?? [0, this.length];
  }

  get #minSpan() {
    return MIN_SPAN_BY_UNIT[this.mapData.along];
  }

  setRange(start, end) {
    const span = clampValue(end - start, this.#minSpan, this.length);
    const clampedStart = clampValue((start + end - span) / 2, 0, this.length - span);
    this.zoomRange = span < this.length ? [clampedStart, clampedStart + span] : null;
    this.drawMap();
    this.onRangeChange();
  }

  /**
   * @param {number} zoomFactor Above 1 zooms in, and 0 shows the whole coil.
   * @param {number} anchorFraction The fixed point of the zoom, as a fraction of the visible range.
   * @param {number} panFraction The shift toward the tail, as a fraction of the visible range.
   */
  zoomAndPan(zoomFactor, anchorFraction = 0.5, panFraction = 0) {
    if (!this.mapData) return;
    const [start, end] = this.visibleRange;
    const span = Math.max((end - start) / zoomFactor, this.#minSpan);
    const newStart = start + (anchorFraction + panFraction) * (end - start) - anchorFraction * span;
    this.setRange(newStart, newStart + span);
  }

  drawMap() {
    if (!this.mapData) return;
    const { lanes, across: widthUnit, width } = this.mapData;
    renderIfChanged(this.#laneContainer, [lanes, widthUnit], () =>
      lanes.map((lane) => this.#createLane(lane)),
    );
    for (const lane of lanes) {
      const canvas = this.#canvasesByLane.get(lane);
      drawLane(canvas, lane, this);
      const widthAxis = canvas.previousSibling;
      setChildren(
        widthAxis,
        createElement("span", widthUnit === "mm" ? "Drive side" : "0"),
        createElement("span", formatQuantity(width, widthUnit)),
      );
    }
    this.#renderLengthAxis();
    const [start, end] = this.visibleRange;
    this.#scrollbarThumb.style.left = toCssPercentage(start / this.length);
    this.#scrollbarThumb.style.width = toCssPercentage((end - start) / this.length);
  }

  #renderLengthAxis() {
    // Converts between a position from the head and an axis value, in either direction.
    const convertPosition = (position) =>
      this.isMeasuredFromTail ? this.length - position : position;
    const [start, end] = this.visibleRange;
    const axisLimits = [start, end].map(convertPosition);
    const { ticks, decimalCount } = computeTicks(
      Math.min(...axisLimits),
      Math.max(...axisLimits),
      this.#lengthAxis.clientWidth / TICK_SPACING_PX || 1,
    );
    const labels = ticks.map((tick) => {
      const left = toCssPercentage((convertPosition(tick) - start) / (end - start));
      return createElement("span", { style: { left } }, this.#formatTick(tick, decimalCount));
    });
    setChildren(this.#lengthAxis, labels);
  }

  #formatTick(tick, decimalCount) {
    if (!tick) return this.isMeasuredFromTail ? "Tail" : "Head";
    if (this.mapData.along === "m") return formatQuantity(tick, "m", decimalCount);
    return `row ${formatNumber(tick)}`;
  }

  #createLane(lane) {
    const canvas = createElement("canvas", {
      role: "img",
      "aria-label": `Map of ${lane}`,
      "data-lane": lane,
      onwheel: (event) => {
        event.preventDefault();
        this.zoomAndPan(
          1.002 ** -event.deltaY,
          event.offsetX / canvas.clientWidth,
          event.deltaX / 1000,
        );
      },
      onpointerdown: (event) => {
        canvas.setPointerCapture(event.pointerId);
        this.#activePointers.set(event.pointerId, { x: event.offsetX, travelPx: 0 });
      },
      onpointermove: (event) => {
        if (this.#activePointers.has(event.pointerId)) this.#handleDrag(event);
        else this.#handleHover(lane, event);
      },
      onpointerup: (event) => this.#handlePointerUp(lane, event),
      onlostpointercapture: (event) => this.#activePointers.delete(event.pointerId),
      onpointerleave: () => setChildren(this.#tooltip),
    });
    this.#canvasesByLane.set(lane, canvas);
    const title = capitalizeText(this.mapData.across === "mm" ? `${lane} face` : lane);
    return createElement(
      "div.map-lane",
      createElement("h3", title),
      createElement("div.width-axis"),
      canvas,
    );
  }

  #handlePointerUp(lane, event) {
    const pointer = this.#activePointers.get(event.pointerId);
    const isClick = this.#activePointers.size === 1 && pointer?.travelPx < MAX_CLICK_TRAVEL_PX;
    const mark = isClick ? findNearestMark(event, lane, this) : null;
    if (!mark) return;
    if (mark.count > 1) this.zoomAndPan(6, event.offsetX / event.target.clientWidth);
    else this.onDefectClick(mark.id);
  }

  /** One pointer pans the map, and two pinch to zoom. */
  #handleDrag({ pointerId, offsetX, target: { clientWidth } }) {
    const movedPointer = this.#activePointers.get(pointerId);
    const pointers = [...this.#activePointers.values()];
    const otherPointer = pointers.find((pointer) => pointer !== movedPointer);
    if (otherPointer) {
      const getSeparation = (x) => Math.max(20, Math.abs(x - otherPointer.x));
      this.zoomAndPan(
        getSeparation(offsetX) / getSeparation(movedPointer.x),
        otherPointer.x / clientWidth,
      );
    } else {
      this.zoomAndPan(1, 0, (movedPointer.x - offsetX) / clientWidth);
    }
    for (const pointer of pointers) pointer.travelPx += Math.abs(offsetX - movedPointer.x);
    movedPointer.x = offsetX;
    setChildren(this.#tooltip);
  }

  #handleHover(lane, event) {
    event.target.style.cursor = findNearestMark(event, lane, this) ? "pointer" : "";
    setChildren(this.#tooltip, createTooltipContent(event, lane, this));
    this.#tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - 260)}px`;
    this.#tooltip.style.top = `${event.clientY + 18}px`;
  }
}
