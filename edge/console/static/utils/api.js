// Client for the daemon's HTTP API.

const REQUEST_TIMEOUT_MS = 30_000;

/** Build "?name=value&...". An array repeats its name, and null or empty values are omitted. */
export function buildQueryString(params) {
  const entries = Object.entries(params)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  const queryString = new URLSearchParams(entries).toString();
  return queryString ? `?${queryString}` : "";
}

/** Build an absolute URL without credentials, because `fetch` rejects a base URL that has them. */
export function buildUrl(path, params = {}) {
  return new URL(path + buildQueryString(params), location.origin + location.pathname).href;
}

/**
 * Call `fetch` with a default timeout.
 *
 * @throws {Error} If the request fails. After an HTTP error response, the error also has `status`
 *   and the fields of the response's JSON body. After a network failure it has no `status`.
 */
export async function sendRequest(url, options = {}) {
  const response = await fetch(url, {
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    ...options,
  }).catch(() => {
    throw new Error("the appliance does not respond");
  });
  if (response.ok) return response;
  const errorBody = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(errorBody.detail), errorBody, { status: response.status });
}

/** Send a GET request to `api/${path}` and return the parsed response. */
export async function getJson(path, params, options) {
  const response = await sendRequest(buildUrl(`api/${path}`, params), options);
  return response.json();
}

/** Send a POST request to `api/${path}` with the user's name, and return the parsed response. */
export async function postJson(path, body = {}) {
  const headers = {
    "Content-Type": "application/json",
    "X-Person": encodeURIComponent(localStorage.person ?? ""),
  };
  const response = await sendRequest(buildUrl(`api/${path}`), {
    method: "POST",
    headers,
    body: JSON.stringify(body),
  });
  return response.status === 204 ? null : response.json();
}
