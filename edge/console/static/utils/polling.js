// Periodic tasks.

import { clampValue } from "./math.js";

const MAX_INTERVAL_FACTOR = 5;

export function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/**
 * Run `task` now, and again `intervalMs` after each run ends. A hidden page skips its runs.
 *
 * @param {() => Promise<void>} task
 * @param {object} options
 * @param {number} options.intervalMs Minimum delay between runs.
 * @param {AbortSignal} options.signal Stops the polling.
 * @param {number} [options.backoffFactor] The delay grows to this multiple of the last run's
 *   duration, so that slow requests are sent less often. 0 disables the backoff.
 * @returns {() => Promise<void>} Runs the task now, or directly after the run in progress.
 */
export function startPolling(task, { intervalMs, signal, backoffFactor = 8 }) {
  let timerId;
  let isRunning = false;
  let isRerunRequested = false;

  async function runTask() {
    clearTimeout(timerId);
    if (signal.aborted) return;
    isRerunRequested = isRunning;
    if (isRunning) return;
    isRunning = true;
    const startTimeMs = performance.now();
    // Errors are only logged: the banner reports a lost connection, and the next run retries.
    if (!document.hidden) await task().catch(console.warn);
    isRunning = false;
    const backoffMs = backoffFactor * (performance.now() - startTimeMs);
    const delayMs = clampValue(backoffMs, intervalMs, MAX_INTERVAL_FACTOR * intervalMs);
    timerId = setTimeout(runTask, isRerunRequested ? 0 : delayMs);
  }

  document.addEventListener("visibilitychange", runTask, { signal });
  timerId = setTimeout(runTask);
  return runTask;
}
