// The alarm sound. Browsers block audio until the user interacts with the page; the button says so.

import { renderIfChanged } from "../utils/dom.js";
import { createIcon } from "./icons.js";

const REPEAT_INTERVAL_S = 2;
const TONE_INTERVAL_S = 0.22;
const TONE_DURATION_S = 0.17;

const audioContext = new AudioContext();
const soundButton = document.getElementById("sound-button");
let lastAlarmTimeS = -Infinity;

const isSoundEnabled = () => audioContext.state === "running" && !localStorage.muted;

function renderSoundButton() {
  const disabledLabel = localStorage.muted ? "Sound off" : "Tap for sound";
  const label = isSoundEnabled() ? "Sound on" : disabledLabel;
  soundButton.classList.toggle("needs-attention", !isSoundEnabled());
  renderIfChanged(soundButton, label, () => [
    createIcon(isSoundEnabled() ? "speaker" : "mute"),
    label,
  ]);
}

function playTones(...frequenciesHz) {
  const gainNode = new GainNode(audioContext, { gain: 0.2 });
  gainNode.connect(audioContext.destination);
  frequenciesHz.forEach((frequency, index) => {
    const oscillator = new OscillatorNode(audioContext, { type: "square", frequency });
    const startTimeS = audioContext.currentTime + TONE_INTERVAL_S * index;
    oscillator.connect(gainNode);
    oscillator.start(startTimeS);
    oscillator.stop(startTimeS + TONE_DURATION_S);
  });
}

/** Play the alarm, unless sound is disabled or it was played within `REPEAT_INTERVAL_S`. */
export function playAlarmSound() {
  if (!isSoundEnabled() || audioContext.currentTime - lastAlarmTimeS < REPEAT_INTERVAL_S) return;
  lastAlarmTimeS = audioContext.currentTime;
  playTones(880, 660, 880);
}

soundButton.onclick = async () => {
  localStorage.muted = isSoundEnabled() ? "yes" : "";
  await audioContext.resume();
  if (isSoundEnabled()) playTones(880);
  renderSoundButton();
};
for (const eventType of ["click", "keydown"]) {
  addEventListener(eventType, ({ target }) => {
    if (target !== soundButton) audioContext.resume();
  });
}
audioContext.onstatechange = renderSoundButton;
renderSoundButton();
