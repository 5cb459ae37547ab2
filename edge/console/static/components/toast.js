// Temporary notifications of an action's result.

import { createElement, getTopmostDialog } from "../utils/dom.js";
import { capitalizeText } from "../utils/format.js";
import { createIcon } from "./icons.js";

const TOAST_DURATION_MS = 8000;

/** Show a notification in place of the previous one. */
export function showToast(message, { isError, actionButton } = {}) {
  document.querySelector(".toast")?.remove();
  const toast = createElement(
    "div.toast",
    { role: isError ? "alert" : "status", "data-error": isError },
    createIcon(isError ? "warning" : "check"),
    createElement("span", capitalizeText(message)),
    actionButton,
  );
  // Everything outside a modal dialog is inert, so the toast's button must be inside the dialog.
  (getTopmostDialog() ?? document.body).append(toast);
  setTimeout(() => toast.remove(), TOAST_DURATION_MS);
}

/** Wrap an async function so that an error is shown in a toast and the call returns undefined. */
export function withErrorToast(handler) {
  return async (...args) => {
    try {
      return await handler(...args);
    } catch (error) {
      showToast(error.message, { isError: true });
    }
  };
}

/** Wrap a click handler as `withErrorToast` does, and disable the button while it runs. */
export function withBusyButton(handler) {
  return withErrorToast(async ({ currentTarget: button }) => {
    button.disabled = true;
    try {
      await handler();
    } finally {
      button.disabled = false;
    }
  });
}
