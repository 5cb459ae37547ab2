// Drawing and hit testing for one lane (a face or a camera) of a coil map.

import { getClassStyle } from "../../state/class-styles.js";
import { createElement, resetCanvas } from "../../utils/dom.js";
import {
  capitalizeText,
  formatCount,
  formatIdentifier,
  formatQuantity,
} from "../../utils/format.js";
import { clampValue } from "../../utils/math.js";

const HIT_RADIUS_PX = 18;
const GAP_HIT_MARGIN_PX = 5;
const MAX_PERIODIC_LABELS = 6;
const RING_PATH = new Path2D("M-10 0a10 10 0 1 0 20 0a10 10 0 1 0-20 0");
const GAP_HATCH_TILE = createHatchTile();

function createHatchTile() {
  const canvas = createElement("canvas", { width: 10, height: 10 });
  const context = canvas.getContext("2d");
  context.fillStyle = "#2b1215";
  context.strokeStyle = "#f2555a";
  context.lineWidth = 2;
  context.fillRect(0, 0, 10, 10);
  context.stroke(new Path2D("M-1 11 11-1M-6 6 6-6M4 16 16 4"));
  return canvas;
}

/** Return the canvas size, and functions from positions along and across the coil to its pixels. */
function getViewport({ clientWidth: width, clientHeight: height }, coilMap) {
  const [start, end] = coilMap.visibleRange;
  return {
    width,
    height,
    toX: (position) => ((position - start) / (end - start)) * width,
    toY: (position) => (position / (coilMap.mapData.width || 1)) * height,
  };
}

/** Return the defect mark nearest to a pointer event, or null if none is within `HIT_RADIUS_PX`. */
export function findNearestMark({ target, offsetX, offsetY }, lane, coilMap) {
  const { toX, toY } = getViewport(target, coilMap);
  let nearestMark = null;
  let minWeightedDistance = HIT_RADIUS_PX;
  for (const mark of coilMap.mapData.marks) {
    const distance = Math.hypot(
      offsetX - clampValue(offsetX, toX(mark.start), toX(mark.end)),
      offsetY - clampValue(offsetY, toY(mark.left), toY(mark.right)),
    );
    // Among dense marks, the user more likely aims at one that determines the verdict.
    const weightedDistance = coilMap.decisiveEventIds.has(mark.id) ? distance / 3 : distance;
    if (mark.lane === lane && distance < HIT_RADIUS_PX && weightedDistance < minWeightedDistance) {
      nearestMark = mark;
      minWeightedDistance = weightedDistance;
    }
  }
  return nearestMark;
}

/** Return the tooltip's children for the mark or gap under a pointer event, or null. */
export function createTooltipContent(pointerEvent, lane, coilMap) {
  const { along: lengthUnit, gaps } = coilMap.mapData;
  const mark = findNearestMark(pointerEvent, lane, coilMap);
  if (mark) {
    const position = coilMap.isMeasuredFromTail ? coilMap.length - mark.end : mark.start;
    const positionText = formatQuantity(position, lengthUnit, lengthUnit === "m" ? 2 : 0);
    return [
      createElement(
        "b",
        mark.count > 1 ? formatCount(mark.count, "defect") : formatIdentifier(mark.class),
      ),
      `${positionText} from the ${coilMap.isMeasuredFromTail ? "tail" : "head"}`,
      mark.review && `, ${mark.review}`,
    ];
  }
  const { target, offsetX } = pointerEvent;
  const { toX } = getViewport(target, coilMap);
  const isUnderPointer = ({ start, end }) =>
    toX(start) - GAP_HIT_MARGIN_PX < offsetX && offsetX < toX(end ?? start) + GAP_HIT_MARGIN_PX;
  const hoveredGap = gaps.find((gap) => gap.lane === lane && isUnderPointer(gap));
  if (!hoveredGap) return null;
  return [
    createElement("b", "Not inspected"),
    capitalizeText(hoveredGap.detail || formatIdentifier(hoveredGap.cause)),
    hoveredGap.end == null && "; length unknown",
  ];
}

export function drawLane(canvas, lane, coilMap) {
  const { context } = resetCanvas(canvas);
  const viewport = getViewport(canvas, coilMap);
  const { toX, width } = viewport;
  const gaps = coilMap.mapData.gaps.filter((gap) => gap.lane === lane);
  const periodicDefects = coilMap.periodicDefects.filter(
    (defect) => defect.face === lane && toX(defect.end_m) > 0 && toX(defect.start_m) < width,
  );
  const stripImage = coilMap.stripImagesByLane.get(lane);
  if (stripImage) drawStripImage(context, viewport, stripImage);
  drawGaps(context, viewport, gaps);
  drawPeriodicLines(context, viewport, periodicDefects);
  drawMarks(context, viewport, lane, coilMap);
  drawPeriodicLabels(context, viewport, periodicDefects.slice(0, MAX_PERIODIC_LABELS));
}

function drawStripImage(context, { toX, height }, { bitmap, start, end }) {
  context.globalAlpha = 0.62;
  context.drawImage(bitmap, toX(start), 0, toX(end) - toX(start), height);
  context.globalAlpha = 1;
}

function drawGaps(context, { toX, width, height }, gaps) {
  context.fillStyle = context.createPattern(GAP_HATCH_TILE, "repeat");
  for (const gap of gaps) {
    const startX = clampValue(toX(gap.start), -9, width + 9);
    const endX = clampValue(toX(gap.end ?? gap.start), -9, width + 9);
    // A short gap is widened to 6 pixels so that it stays visible.
    context.fillRect(
      Math.min(startX, (startX + endX) / 2 - 3),
      0,
      Math.max(6, endX - startX),
      height,
    );
  }
}

function drawPeriodicLines(context, { toX, toY, width }, periodicDefects) {
  context.setLineDash([6, 4]);
  context.strokeStyle = "#fff";
  for (const { start_m, end_m, across_mm } of periodicDefects) {
    const startX = Math.max(0, toX(start_m));
    const endX = Math.min(width, toX(end_m));
    context.stroke(new Path2D(`M${startX} ${toY(across_mm)}H${endX}`));
  }
  context.setLineDash([]);
}

function drawPeriodicLabels(context, { toX, toY, width, height }, periodicDefects) {
  context.font = "600 13px Inter, system-ui, sans-serif";
  for (const { start_m, across_mm, pitch_mm, roll } of periodicDefects) {
    const label = `Every ${formatQuantity(pitch_mm, "mm")}${roll ? `: ${roll}` : ""}`;
    const labelWidth = context.measureText(label).width + 14;
    const labelX = clampValue(toX(start_m), 4, width - labelWidth - 4);
    const lineY = toY(across_mm);
    const labelY = lineY < height - 44 ? lineY + 20 : lineY - 42;
    context.fillStyle = "#0b0e12dd";
    context.fillRect(labelX, labelY, labelWidth, 22);
    context.fillStyle = "#fff";
    context.fillText(label, labelX + 7, labelY + 15);
  }
}

function drawMarks(context, viewport, lane, { mapData, decisiveEventIds }) {
  const marks = mapData.marks.filter((mark) => mark.lane === lane);
  const maxDefectCount = Math.max(...mapData.marks.map((mark) => mark.count));
  const areaPerMark = (viewport.width * viewport.height) / marks.length;
  const baseScale = clampValue(Math.sqrt(areaPerMark) / 24, 0.6, 1.25);
  for (const mark of marks.filter(({ id }) => !decisiveEventIds.has(id))) {
    // A mark that represents several defects grows with their count.
    const countScale =
      maxDefectCount > 1 ? 0.55 + 0.65 * Math.sqrt(mark.count / maxDefectCount) : 1;
    drawMark(context, viewport, mark, { scale: baseScale * countScale, hasRing: false });
  }
  for (const mark of marks.filter(({ id }) => decisiveEventIds.has(id))) {
    drawMark(context, viewport, mark, { scale: 1.2, hasRing: true });
  }
}

function drawMark(context, { toX, toY, width, height }, mark, { scale, hasRing }) {
  const { color, path } = getClassStyle(mark.class);
  const startX = clampValue(toX(mark.start), -20, width + 20);
  const endX = clampValue(toX(mark.end), -20, width + 20);
  if (endX < 0 || startX > width) return;
  const topY = toY(mark.left);
  const boxWidth = endX - startX;
  const boxHeight = toY(mark.right) - topY;
  const hasOutline = Math.max(boxWidth, boxHeight) > 26 && mark.count === 1;
  context.save();
  context.globalAlpha = mark.review === "dismissed" ? 0.45 : 1;
  context.strokeStyle = color;
  context.lineWidth = 1.5;
  if (hasOutline) context.strokeRect(startX - 1, topY - 1, boxWidth + 2, boxHeight + 2);

  // If the outline is large enough to show the surface, the symbol moves to its corner.
  const isSymbolInCorner = hasOutline && Math.min(boxWidth, boxHeight) > 16;
  const radius = scale * (hasRing ? 11 : 6);
  context.translate(
    clampValue(isSymbolInCorner ? startX : startX + boxWidth / 2, radius, width - radius),
    clampValue(isSymbolInCorner ? topY : topY + boxHeight / 2, radius, height - radius),
  );
  context.scale(scale, scale);
  if (hasRing) {
    context.fillStyle = "#0b0e12b0";
    context.strokeStyle = "#fff";
    context.fill(RING_PATH);
    context.stroke(RING_PATH);
  }
  const isHollow = ["accepted", "dismissed"].includes(mark.review);
  context.fillStyle = isHollow ? "transparent" : color;
  context.strokeStyle = isHollow ? color : "#0b0e12";
  context.lineWidth = isHollow ? 1.5 : 1;
  context.fill(path);
  context.stroke(path);
  context.restore();
}
