// Keyboard shortcuts, and bounding boxes drawn by mouse or touch.

import { getTopmostDialog } from "./dom.js";

const MIN_BOX_SIZE_PX = 3;

/**
 * Listen for keys pressed without Ctrl, Meta or Alt, outside form fields.
 *
 * @param {HTMLDialogElement | null} dialog The dialog that must be topmost, or null for the view.
 * @param {AbortSignal} signal Removes the listener.
 * @param {(key: string, event: KeyboardEvent) => void} listener Receives the key in lowercase.
 */
export function addShortcutListener(dialog, signal, listener) {
  function handleKeyDown(event) {
    const isTyping = event.target.matches("input, select, textarea") || event.defaultPrevented;
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (getTopmostDialog() !== dialog || isTyping || hasModifier) return;
    // A shortcut that opens a dialog must not also be typed into the dialog's text field.
    if (event.key.length === 1 && event.key !== " ") event.preventDefault();
    listener(event.key.toLowerCase(), event);
  }
  addEventListener("keydown", handleKeyDown, { signal });
}

/**
 * Let the user drag a bounding box on an element. Boxes are [x0, y0, x1, y1] in strip pixels.
 *
 * @param {Element} element
 * @param {object} callbacks
 * @param {() => boolean} callbacks.isEnabled Whether a drag may start now.
 * @param {(event: PointerEvent) => number[]} callbacks.toStripPoint Returns [column, row].
 * @param {(box: number[]) => void} callbacks.onChange Called during the drag.
 * @param {(box: number[] | null) => void} callbacks.onFinish Receives null if the box is too small.
 */
export function enableBoxDrawing(element, { isEnabled, toStripPoint, onChange, onFinish }) {
  let startPoint = null;

  function computeBox(event) {
    const [startX, startY] = startPoint;
    const [x, y] = toStripPoint(event);
    const box = [
      Math.min(startX, x),
      Math.min(startY, y),
      Math.max(startX, x),
      Math.max(startY, y),
    ];
    return box.map(Math.round);
  }

  element.addEventListener("pointerdown", (event) => {
    startPoint = isEnabled() ? toStripPoint(event) : null;
    if (startPoint) element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    if (startPoint) onChange(computeBox(event));
  });
  element.addEventListener("pointerup", (event) => {
    if (!startPoint) return;
    const [x0, y0, x1, y1] = computeBox(event);
    startPoint = null;
    onFinish(Math.min(x1 - x0, y1 - y0) >= MIN_BOX_SIZE_PX ? [x0, y0, x1, y1] : null);
  });
}
