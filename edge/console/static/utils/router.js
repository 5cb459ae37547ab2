// The URL fragment, which identifies the view and all of its parameters.

import { buildQueryString } from "./api.js";

/** @returns {{path: string, params: Object<string, string>}} The parsed URL fragment. */
export function getCurrentRoute() {
  const [path, queryString] = (location.hash.slice(1) || "/").split("?");
  return { path, params: Object.fromEntries(new URLSearchParams(queryString)) };
}

export function buildRouteLink(path, params = {}) {
  return `#${path}${buildQueryString(params)}`;
}

/** Build a link to the current route with `changedParams` applied. A null removes a parameter. */
export function buildCurrentRouteLink(changedParams) {
  const { path, params } = getCurrentRoute();
  return buildRouteLink(path, { ...params, ...changedParams });
}

/** Record state that the view already shows in the URL, without navigating. */
export function replaceRouteParams(changedParams) {
  history.replaceState(null, "", location.pathname + buildCurrentRouteLink(changedParams));
}

export function navigateWithParams(changedParams) {
  location.hash = buildCurrentRouteLink(changedParams);
}
