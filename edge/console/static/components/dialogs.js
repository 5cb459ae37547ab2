// Modal dialogs and their form controls.

import { createElement } from "../utils/dom.js";
import { createIcon } from "./icons.js";
import { createField } from "./layout.js";

/** Open a modal dialog, which removes itself from the document when closed. */
export function showDialog(cssClass, title, ...children) {
  const closeButton = createElement(
    "button.borderless",
    { type: "button", "aria-label": "Close", onclick: () => dialog.close() },
    createIcon("cross"),
  );
  const dialog = createElement(
    `dialog.${cssClass}`,
    { tabindex: -1, onclose: () => dialog.remove() },
    createElement("header", createElement("h2", title), closeButton),
    ...children,
  );
  dialog.addEventListener("pointerdown", ({ target }) => {
    const isOnBackdrop = target === dialog;
    if (isOnBackdrop) dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
  if (!dialog.querySelector("[autofocus]")) dialog.focus();
  return dialog;
}

/**
 * Open a dialog with a form. Omit `submitLabel` if `children` contain choice buttons.
 *
 * @returns {Promise<Object<string, string> | null>} The form's values by name, or null if the user
 *   canceled. `choice` is the value of the choice button that submitted the form.
 */
export function showFormDialog(title, children, submitLabel) {
  return new Promise((resolve) => {
    function handleSubmit(event) {
      event.preventDefault();
      resolve(Object.fromEntries(new FormData(event.target, event.submitter)));
      dialog.close();
    }
    const cancelButton = createElement(
      "button",
      { type: "button", onclick: () => dialog.close() },
      "Cancel",
    );
    const footer = createElement(
      "footer",
      cancelButton,
      submitLabel && createElement("button.primary", submitLabel),
    );
    const form = createElement("form", { onsubmit: handleSubmit }, children, footer);
    const dialog = showDialog("form-dialog", title, form);
    dialog.addEventListener("close", () => resolve(null));
  });
}

export function createChoiceButton(value, label) {
  return createElement("button", { name: "choice", value }, label);
}

/** Create a required, focused text field. `attributes` override those of the input element. */
export function createTextField(label, name, attributes) {
  const input = createElement("input", {
    name,
    required: true,
    autofocus: true,
    autocomplete: "off",
    maxlength: 64,
    pattern: ".*\\S.*",
    ...attributes,
  });
  return createField(label, input);
}
