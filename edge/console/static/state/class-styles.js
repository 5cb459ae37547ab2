// The color and shape of each defect class. The shape identifies the class for color-blind users.

import { buildUrl, getJson, sendRequest } from "../utils/api.js";

const FALLBACK_COLOR = "#aab3bf";

let shapes = [];
let stylesByClass = new Map();
let pendingLoad = null;

const buildStyle = (color, shape) => ({ color, shape, path: new Path2D(shape) });

export async function loadClassStyles() {
  if (!shapes.length) shapes = await (await sendRequest(buildUrl("static/shapes.json"))).json();
  const classes = await getJson("classes");
  stylesByClass = new Map(
    classes.map(({ name, colour: color }, index) => [
      name,
      buildStyle(color, shapes[index % shapes.length]),
    ]),
  );
}

/** Reload the styles if any of `classNames` is new. A class still unknown gets the fallback. */
export async function ensureClassStyles(classNames) {
  if (classNames.every((className) => stylesByClass.has(className))) return;
  pendingLoad ??= loadClassStyles().finally(() => {
    pendingLoad = null;
  });
  await pendingLoad;
  for (const className of classNames) stylesByClass.set(className, getClassStyle(className));
}

export function getClassNames() {
  return [...stylesByClass.keys()];
}

/** @returns {{color: string, shape: string, path: Path2D}} `shape` is the SVG data of `path`. */
export function getClassStyle(className) {
  return stylesByClass.get(className) ?? buildStyle(FALLBACK_COLOR, shapes[0]);
}
