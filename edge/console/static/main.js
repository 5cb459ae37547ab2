// Entry point: mounts the view that the URL fragment names.
// A view is a function `(container, { id, params, signal })`; `signal` aborts when it is unmounted.

import { createEmptyState } from "./components/layout.js";
import { startStatusBanner } from "./components/status-banner.js";
import { loadClassStyles } from "./state/class-styles.js";
import { isConnected } from "./state/status.js";
import { setChildren } from "./utils/dom.js";
import { getCurrentRoute } from "./utils/router.js";
import { mountCoilView } from "./views/coil/coil-view.js";
import { showDefectDialog } from "./views/defect/defect-dialog.js";
import { mountHistoryView } from "./views/history/history-view.js";
import { mountLiveView } from "./views/live/live-view.js";
import { mountReviewView } from "./views/review/review-view.js";
import { mountSystemView } from "./views/system/system-view.js";

const VIEWS = {
  live: mountLiveView,
  coil: mountCoilView,
  history: mountHistoryView,
  review: mountReviewView,
  system: mountSystemView,
};
const container = document.querySelector("main");
let viewController = null;

function mountCurrentView() {
  const { path, params } = getCurrentRoute();
  const [, firstSegment, id] = path.split("/");
  const viewName = firstSegment || "live";
  const focusedFieldName = container.contains(document.activeElement)
    ? document.activeElement.name
    : null;
  viewController?.abort();
  viewController = new AbortController();
  document.body.dataset.view = viewName;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.dataset.view === viewName ? "page" : null;
  }
  if (Object.hasOwn(VIEWS, viewName)) {
    VIEWS[viewName](container, { id, params, signal: viewController.signal });
  } else {
    setChildren(container, createEmptyState("View not found", "Select a view above."));
  }
  if (focusedFieldName)
    container.querySelector(`[name="${CSS.escape(focusedFieldName)}"]`)?.focus();
}

/** Return a URL's fragment without `defect`: that dialog opens without remounting the view. */
function getViewKey(url) {
  const [path, queryString] = new URL(url).hash.split("?");
  const params = new URLSearchParams(queryString);
  params.delete("defect");
  return `${path || "#/"}?${params}`;
}

/** Start routing once the status and the class styles are loaded, retrying after each poll. */
async function startRouter() {
  const isReady =
    isConnected &&
    (await loadClassStyles().then(
      () => true,
      () => false,
    ));
  if (!isReady) {
    addEventListener("status", startRouter, { once: true });
    return;
  }
  addEventListener("hashchange", ({ oldURL, newURL }) => {
    if (getViewKey(oldURL) !== getViewKey(newURL)) mountCurrentView();
    showDefectDialog(getCurrentRoute().params.defect);
  });
  mountCurrentView();
  showDefectDialog(getCurrentRoute().params.defect);
}

startStatusBanner();
startRouter();
