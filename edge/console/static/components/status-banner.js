// The line's state, alarms and current coil, shown above every view.

import { hasRight, isConnected, latestStatus, pollStatus } from "../state/status.js";
import { postJson } from "../utils/api.js";
import { createElement, renderIfChanged } from "../utils/dom.js";
import { capitalizeText, formatCount, formatQuantity, formatTime } from "../utils/format.js";
import { navigateWithParams } from "../utils/router.js";
import { playAlarmSound } from "./alarm-sound.js";
import { showDialog } from "./dialogs.js";
import { createIcon } from "./icons.js";
import { withErrorToast } from "./toast.js";
import { renderUserButton } from "./user-name.js";

const STATE_ICONS = {
  inspecting: "check",
  alarm: "warning",
  idle: "pause",
  finished: "check",
  starting: "clock",
};

let lastStatusTime = null;
let isDisconnectAcknowledged = false;

const getElement = (elementId) => document.getElementById(elementId);
const setText = (elementId, text) => renderIfChanged(getElement(elementId), text, () => text);

function setQuantity(elementId, value, { unit, decimalCount, placeholder }) {
  setText(elementId, value == null ? placeholder : formatQuantity(value, unit, decimalCount));
  getElement(elementId).classList.toggle("muted", value == null);
}

function renderState(state, reason, hasUnacknowledgedAlarm) {
  document.body.dataset.state = state;
  document.body.toggleAttribute("data-unacknowledged", hasUnacknowledgedAlarm);
  document.title = `${capitalizeText(state)} · Edge Inspect`;
  renderIfChanged(getElement("state-icon"), state, () =>
    createIcon(STATE_ICONS[state] ?? "blocked"),
  );
  setText("state", capitalizeText(state));
  setText("reason", reason);
  getElement("acknowledge").hidden =
    !hasUnacknowledgedAlarm || (isConnected && !hasRight("acknowledge"));
  if (hasUnacknowledgedAlarm) playAlarmSound();
}

function formatAlarm({ kind, text }) {
  return kind === "defect" ? capitalizeText(text) : `Inspection was interrupted: ${text}`;
}

function createAlarmItem(alarm) {
  return createElement(
    "li",
    createElement("span.muted", formatTime(alarm.time)),
    createElement("span.flex-fill", formatAlarm(alarm)),
    alarm.event &&
      createElement(
        "button",
        { onclick: () => navigateWithParams({ defect: alarm.event }) },
        "Show",
      ),
  );
}

function showAlarms() {
  const { alarms } = latestStatus;
  if (alarms.length === 1) {
    navigateWithParams({ defect: alarms[0].event });
    return;
  }
  showDialog(
    "alarm-dialog",
    "Unacknowledged alarms",
    createElement("ol.alarm-list", alarms.toReversed().map(createAlarmItem)),
  );
}

async function acknowledgeAlarms() {
  if (isConnected) {
    await postJson("alarms/acknowledge", { up_to: latestStatus.alarms.at(-1)?.number ?? 0 });
  } else {
    isDisconnectAcknowledged = true;
  }
}

function handleStatus() {
  lastStatusTime = Date.now();
  isDisconnectAcknowledged = false;

  const { state, reason, alarms, problems, shelved, cameras, length_m } = latestStatus;
  const latestAlarm = alarms.at(-1);
  if (latestAlarm && state !== "not inspecting") {
    renderState("alarm", `${formatAlarm(latestAlarm)} · ${formatTime(latestAlarm.time)}`, true);
  } else {
    renderState(state, capitalizeText(reason), Boolean(latestAlarm));
  }
  getElement("show-alarms").hidden = !latestAlarm?.event && alarms.length < 2;
  setText("show-alarms", alarms.length > 1 ? `Show all ${alarms.length}` : "Show");
  getElement("shelved-count").hidden = !shelved.length;
  renderIfChanged(getElement("shelved-count"), shelved.length, (shelvedCount) => [
    createIcon("mute"),
    `${shelvedCount} shelved`,
  ]);
  getElement("problem-count").hidden = !problems.length;
  renderIfChanged(getElement("problem-count"), problems, () => [
    createIcon("warning"),
    formatCount(problems.length, "problem"),
  ]);
  setText("coil", latestStatus.coil_kind === "between" ? "None open" : latestStatus.coil);
  setQuantity("length", length_m, {
    unit: "m",
    decimalCount: length_m < 1000 ? 1 : 0,
    placeholder: cameras.some((camera) => camera.row_pitch_mm) ? "–" : "No scale",
  });
  setQuantity("speed", latestStatus.speed_m_min, {
    unit: "m/min",
    decimalCount: 0,
    placeholder: "No signal",
  });
  renderUserButton();
}

function handleStatusError(error) {
  const cause = error.status ? capitalizeText(error.message) : "The appliance does not respond";
  const lastUpdate = lastStatusTime ? `Last update: ${formatTime(lastStatusTime)}.` : "";
  renderState("no connection", `${cause}. ${lastUpdate}`, !isDisconnectAcknowledged);
  getElement("show-alarms").hidden = true;
  for (const elementId of ["coil", "length", "speed"]) setText(elementId, "–");
}

export function startStatusBanner() {
  getElement("show-alarms").onclick = showAlarms;
  getElement("acknowledge").onclick = withErrorToast(acknowledgeAlarms);
  renderUserButton();
  pollStatus({ onStatus: handleStatus, onError: handleStatusError });
}
