// Colored labels for verdicts and review states.

import { createElement } from "../utils/dom.js";
import { capitalizeText } from "../utils/format.js";
import { createIcon } from "./icons.js";

export const VERDICT_ICONS = {
  pass: "check",
  hold: "pause",
  reject: "cross",
  incomplete: "gap",
  ungraded: "question",
};
const REVIEW_ICONS = { confirmed: "check", accepted: "shield", dismissed: "cross" };

/** @param {string} kind A verdict or review state, which selects the color in the stylesheet. */
export function createBadge(kind, iconName, text) {
  return createElement("span.badge", { "data-kind": kind }, createIcon(iconName), text);
}

/** Create a badge for a coil's verdict, or for its provisional verdict while it is running. */
export function createVerdictBadge({ verdict, outlook, kind }) {
  if (kind === "between") return createBadge("ungraded", "gap", "No coil");
  if (verdict) return createBadge(verdict, VERDICT_ICONS[verdict], capitalizeText(verdict));
  const label = outlook && outlook !== "ungraded" ? `${capitalizeText(outlook)} so far` : "Running";
  return createBadge(`provisional-${outlook}`, "clock", label);
}

/** Create a badge for an event's review state, or return null if it has not been reviewed. */
export function createReviewBadge({ review }) {
  return review ? createBadge(review, REVIEW_ICONS[review], capitalizeText(review)) : null;
}
