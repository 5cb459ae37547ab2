// Downloads search results as CSV, with the decimal separator of the browser's locale.

import { buildUrl, sendRequest } from "../utils/api.js";
import { createElement } from "../utils/dom.js";
import { formatNumber } from "../utils/format.js";
import { createIcon } from "./icons.js";
import { withBusyButton } from "./toast.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

/**
 * @param {"coils" | "events"} resource
 * @param {object} filters Query parameters of the search.
 */
export function createCsvButton(resource, filters) {
  const decimal = formatNumber(0.5, 1).includes(",") ? "comma" : "point";

  // The file is fetched first, because a browser does not show the error message of a download.
  async function downloadCsv() {
    const url = buildUrl(`api/${resource}.csv`, { ...filters, decimal });
    const response = await sendRequest(url, { signal: null });
    const objectUrl = URL.createObjectURL(await response.blob());
    createElement("a", { href: objectUrl, download: `${resource}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
  }

  return createElement(
    "button",
    { onclick: withBusyButton(downloadCsv) },
    createIcon("download"),
    "CSV",
  );
}
