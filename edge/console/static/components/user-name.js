// The user's name, which the browser stores and sends with every action.

import { latestStatus } from "../state/status.js";
import { renderIfChanged } from "../utils/dom.js";
import { createTextField, showFormDialog } from "./dialogs.js";
import { createIcon } from "./icons.js";

const userButton = document.getElementById("user-button");

export function renderUserButton() {
  const userName = localStorage.person || latestStatus?.user.name || "Your name";
  renderIfChanged(userButton, userName, () => [createIcon("user"), userName]);
}

async function promptForUserName() {
  const nameField = createTextField("Your name, which is recorded with your actions", "name", {
    value: localStorage.person,
    required: false,
  });
  const formValues = await showFormDialog("Who is at the console?", [nameField], "Save");
  if (formValues) localStorage.person = formValues.name.trim();
  renderUserButton();
}

/** Prompt for the user's name if it is unknown, and return whether it is now known. */
export async function ensureUserName() {
  if (!localStorage.person && !latestStatus.user.name) await promptForUserName();
  return Boolean(localStorage.person || latestStatus.user.name);
}

userButton.onclick = promptForUserName;
