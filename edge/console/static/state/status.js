// The daemon's latest status. Each poll dispatches a "status" event on `window`.

import { getJson } from "../utils/api.js";
import { sleep } from "../utils/polling.js";

const STATUS_INTERVAL_MS = 500;
const STATUS_TIMEOUT_MS = 3000;

/** The last response of `api/status`. It is kept while the connection is lost. */
export let latestStatus = null;
export let isConnected = false;

/** @param {"view" | "acknowledge" | "signal" | "judge" | "manage"} right */
export function hasRight(right) {
  return latestStatus.user.rights.includes(right);
}

/** Poll the status forever. Alarms depend on this poll, so it also runs while the page is hidden. */
export async function pollStatus({ onStatus, onError }) {
  while (true) {
    try {
      latestStatus = await getJson(
        "status",
        {},
        { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) },
      );
      isConnected = true;
      onStatus();
    } catch (error) {
      isConnected = false;
      onError(error);
    }
    dispatchEvent(new Event("status"));
    await sleep(STATUS_INTERVAL_MS);
  }
}
