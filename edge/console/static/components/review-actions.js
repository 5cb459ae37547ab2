// Reviewing defects from any view. Each change dispatches a "reviewed" event on `window`, whose
// `detail` is the API's response.

import { getClassNames, loadClassStyles } from "../state/class-styles.js";
import { hasRight } from "../state/status.js";
import { postJson } from "../utils/api.js";
import { createElement, getTopmostDialog } from "../utils/dom.js";
import { capitalizeText, formatCount, formatIdentifier } from "../utils/format.js";
import { addShortcutListener } from "../utils/input.js";
import { createClassLabel } from "./class-label.js";
import { createTextField, showFormDialog } from "./dialogs.js";
import { createIcon } from "./icons.js";
import { showToast, withErrorToast } from "./toast.js";
import { ensureUserName } from "./user-name.js";

const MAX_LISTED_VERDICT_CHANGES = 2;
const HTTP_CONFLICT = 409;

/** The IDs of this page's review actions, oldest first. */
const undoStack = [];

function promptForReleaseNote(error) {
  const explanation = capitalizeText(error.message.replace(/: [^:]*$/, ""));
  const fields = [
    createElement("p", `${explanation}. Your reason is stored with the verdict.`),
    createTextField("Reason", "note", { maxlength: 1000 }),
  ];
  return showFormDialog("Reason for releasing the hold", fields, "Release the hold");
}

/** Post an action, prompting for a note if the API requires one. Returns null if canceled. */
async function postReviewAction(path, body) {
  if (!(await ensureUserName())) return null;
  const response = await postJson(path, body).catch(async (error) => {
    if (!error.needs_note) throw error;
    const formValues = await promptForReleaseNote(error);
    return formValues ? postJson(path, { ...body, note: formValues.note }) : null;
  });
  if (!response) return null;
  if (body.class) await loadClassStyles();
  dispatchEvent(new CustomEvent("reviewed", { detail: response }));
  return response;
}

function showReviewToast(summary, { coils }, actionButton) {
  const changedCoils = coils.filter((coil) => coil.was !== coil.verdict);
  const sentences = changedCoils
    .slice(0, MAX_LISTED_VERDICT_CHANGES)
    .map((coil) => `Coil ${coil.coil} changed from ${coil.was} to ${coil.verdict}.`);
  const unlistedCount = changedCoils.length - MAX_LISTED_VERDICT_CHANGES;
  if (unlistedCount > 0) sentences.push(`${formatCount(unlistedCount, "other coil")} changed.`);
  showToast([`${summary}.`, ...sentences].join(" "), { actionButton });
}

/**
 * Submit an undoable review action and show its result.
 *
 * @param {"reviews" | "events"} path
 * @param {object} body
 * @param {string} resultText Completes the notification, as "dismissed" does in "2 defects dismissed".
 * @returns {Promise<boolean | undefined>} True if the action was applied.
 */
export const submitReview = withErrorToast(async (path, body, resultText) => {
  const response = await postReviewAction(path, body);
  if (!response) return false;
  undoStack.push(response.action);
  const undoButton = createElement(
    "button",
    { onclick: undoLastReview },
    createIcon("undo"),
    "Undo",
  );
  showReviewToast(
    `${formatCount(response.events.length, "defect")} ${resultText}`,
    response,
    undoButton,
  );
  return true;
});

const undoLastReview = withErrorToast(async () => {
  if (!undoStack.length) {
    showToast("There is nothing to undo.");
    return;
  }
  const response = await postReviewAction(`reviews/${undoStack.at(-1)}/undo`, {}).catch((error) => {
    if (error.status === HTTP_CONFLICT) undoStack.pop();
    throw error;
  });
  if (!response) return;
  undoStack.pop();
  showReviewToast(`Undone for ${formatCount(response.events.length, "defect")}`, response);
});

/** Prompt for an existing or new class name. Returns undefined if the user canceled. */
export async function promptForClass(title) {
  function submitClass(className) {
    const form = dialog.querySelector("form");
    form.elements.name.value = className;
    form.requestSubmit();
  }

  const classNames = getClassNames();
  const classButtons = classNames.map((className, index) =>
    createElement(
      "button",
      { type: "button", onclick: () => submitClass(className) },
      createClassLabel(className),
      index < 9 && createElement("kbd", index + 1),
    ),
  );
  const fields = [
    createElement("div.choices", classButtons),
    createTextField("Or enter a new class", "name", { autofocus: false }),
  ];
  const pendingFormValues = showFormDialog(title, fields, "Use the new class");
  const dialog = getTopmostDialog();
  dialog.addEventListener("keydown", (event) => {
    const className = classNames[event.key - 1];
    if (event.target.matches("input") || !className) return;
    event.preventDefault();
    submitClass(className);
  });
  return (await pendingFormValues)?.name.trim();
}

function setReviewState(eventIds, review) {
  return submitReview("reviews", { events: eventIds, review }, review);
}

async function reclassifyEvents(eventIds) {
  const className = await promptForClass(`Reclassify ${formatCount(eventIds.length, "defect")}`);
  if (!className) return false;
  return submitReview(
    "reviews",
    { events: eventIds, class: className },
    `reclassified as ${formatIdentifier(className)}`,
  );
}

const REVIEW_ACTIONS = [
  {
    key: "c",
    label: "Confirm",
    iconName: "check",
    title: "The model's class is correct",
    apply: (eventIds) => setReviewState(eventIds, "confirmed"),
  },
  {
    key: "r",
    label: "Reclassify",
    iconName: "tag",
    title: "The defect belongs to another class",
    apply: reclassifyEvents,
  },
  {
    key: "a",
    label: "Accept",
    iconName: "shield",
    title: "The defect is real but harmless",
    apply: (eventIds) => setReviewState(eventIds, "accepted"),
  },
  {
    key: "d",
    label: "Dismiss",
    iconName: "cross",
    title: "This is not a defect",
    apply: (eventIds) => setReviewState(eventIds, "dismissed"),
  },
];

/**
 * Create the review buttons and register their keyboard shortcuts.
 *
 * @param {object} options
 * @param {() => number[]} options.getEventIds Returns the events that an action applies to.
 * @param {HTMLDialogElement | null} [options.dialog] The dialog that contains the buttons, if any.
 * @param {AbortSignal} options.signal Removes the shortcuts.
 * @param {() => void} [options.onApplied] Called after each action that was applied.
 */
export function createReviewButtons({ getEventIds, dialog = null, signal, onApplied }) {
  if (!hasRight("judge")) {
    return createElement(
      "span.muted",
      "Read-only: reviewing defects needs a token with the “judge” right.",
    );
  }
  let lastQueuedAction = null;

  // A second key press is meant for the next defect. It therefore waits for the previous action,
  // and is dropped if that action was not applied.
  async function enqueueAction(apply) {
    const queuedAction = Promise.resolve(lastQueuedAction ?? true).then(async (canProceed) => {
      if (!canProceed || !getEventIds().length || !(await apply(getEventIds()))) return false;
      onApplied?.();
      return true;
    });
    lastQueuedAction = queuedAction;
    await queuedAction;
    if (lastQueuedAction === queuedAction) lastQueuedAction = null;
  }

  async function undoAfterQueuedActions() {
    await lastQueuedAction;
    undoLastReview();
  }

  function createButton({ key, label, iconName, title }, onclick) {
    return createElement(
      "button",
      { title, onclick, "data-key": key },
      createIcon(iconName),
      label,
      createElement("kbd", key.toUpperCase()),
    );
  }

  const buttons = [
    ...REVIEW_ACTIONS.map((action) => createButton(action, () => enqueueAction(action.apply))),
    createButton({ key: "u", label: "Undo", iconName: "undo" }, undoAfterQueuedActions),
  ];
  addShortcutListener(dialog, signal, (key, event) => {
    if (!event.repeat) buttons.find((button) => button.dataset.key === key)?.click();
  });
  return createElement("div.review-actions", buttons);
}
