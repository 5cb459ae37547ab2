// A defect's crop and caption. `event` is a record from `api/events`.

import { getClassStyle } from "../state/class-styles.js";
import { buildUrl } from "../utils/api.js";
import { createElement } from "../utils/dom.js";
import { formatNumber, formatPositionAcross, formatPositionAlong } from "../utils/format.js";
import { navigateWithParams } from "../utils/router.js";
import { createReviewBadge } from "./badges.js";
import { createClassLabel } from "./class-label.js";

/** Create an SVG of an event's crop with its bounding box, in pixels from the crop's corner. */
export function createCropImage(event) {
  if (!event.crop) return createElement("span.crop.missing", "No image stored");
  const [left, top, right, bottom] = event.crop_px;
  const [x0, y0, x1, y1] = event.focus_px;
  const width = right - left;
  const height = bottom - top;
  // The crop of an open event is rewritten as the event grows, so the query defeats the cache.
  const href = buildUrl(event.crop, { at: [...event.crop_px, event.time].join("_") });
  return createElement(
    "svg.crop",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Crop of defect ${event.id}` },
    createElement("image", { href, width, height }),
    createElement("rect", {
      x: x0 - left,
      y: y0 - top,
      width: x1 - x0,
      height: y1 - y0,
      stroke: getClassStyle(event.class).color,
    }),
  );
}

export function createDefectCaption(event) {
  return createElement(
    "span.caption",
    createElement(
      "span.caption-overlay",
      event.face ?? event.camera,
      event.model_class && ` · ${formatNumber(event.score, 2)}`,
    ),
    createElement("b", createClassLabel(event.class)),
    createElement("span.muted", `${formatPositionAlong(event)} · ${formatPositionAcross(event)}`),
  );
}

export function createDefectCard(event) {
  const onclick = () => navigateWithParams({ defect: event.id });
  return createElement(
    "button.card",
    { "data-id": event.id, "data-review": event.review, onclick },
    createCropImage(event),
    createReviewBadge(event),
    createDefectCaption(event),
  );
}
