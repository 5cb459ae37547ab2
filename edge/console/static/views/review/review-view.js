// Reviewing defects, singly or in batches.

import {
  applyFilter,
  createClassFilter,
  createCoilFilter,
  createPagination,
  createSelectFilter,
} from "../../components/filters.js";
import { createIcon } from "../../components/icons.js";
import { createEmptyState } from "../../components/layout.js";
import { createReviewButtons } from "../../components/review-actions.js";
import { ensureClassStyles } from "../../state/class-styles.js";
import { getJson } from "../../utils/api.js";
import { createElement, setChildren } from "../../utils/dom.js";
import { capitalizeText, formatCount } from "../../utils/format.js";
import { addShortcutListener } from "../../utils/input.js";
import { sleep } from "../../utils/polling.js";
import { navigateWithParams } from "../../utils/router.js";
import { Gallery } from "./gallery.js";

const PAGE_SIZE = 60;
const GROUPED_PAGE_SIZE = 300;
const EMPTY_RETRY_DELAY_MS = 2000;
const REVIEW_FILTER_LABELS = {
  "": "Not reviewed",
  confirmed: "Confirmed",
  accepted: "Accepted",
  dismissed: "Dismissed",
  all: "All",
};
const SHORTCUT_HINTS = { "← →": "move", Space: "select", G: "select all", Enter: "open" };

export async function mountReviewView(container, { params, signal }) {
  const { text, coil_id: coilId, before, ids: joinedEventIds } = params;
  const isGrouped = params.group == null ? params.class === "unknown" : params.group === "yes";
  const query = {
    text,
    coil_id: coilId,
    before,
    id: joinedEventIds?.split("-"),
    last: isGrouped ? GROUPED_PAGE_SIZE : PAGE_SIZE,
    class: params.class,
    review: params.show === "all" ? null : (params.show ?? "none"),
  };

  const gallery = new Gallery(renderSelectionStatus);
  const galleryContainer = createElement("div.gallery");
  const selectionStatus = createElement("b.selection-status");
  const activeCoilFilter = createElement("span");
  const clearButton = createElement(
    "button.borderless",
    { onclick: () => gallery.clearSelection() },
    "Clear",
  );
  const reviewButtons = createReviewButtons({
    getEventIds: () => gallery.targetCards.map((card) => Number(card.dataset.id)),
    signal,
    onApplied: () => gallery.focusNextCard(),
  });
  const toolbar = createElement(
    "div.review-toolbar",
    { hidden: true },
    selectionStatus,
    clearButton,
    createElement("span.flex-fill"),
    reviewButtons,
  );
  const toggleGrouping = () => applyFilter({ group: isGrouped ? "no" : "yes" });
  const shortcutHints = Object.entries(SHORTCUT_HINTS).map(([key, action]) => [
    createElement("kbd", key),
    ` ${action} `,
  ]);
  const filterBar = createElement(
    "div.filters",
    createSelectFilter("Show", "show", params.show, REVIEW_FILTER_LABELS),
    createClassFilter(params.class),
    coilId ? activeCoilFilter : createCoilFilter(text),
    createElement(
      "button",
      { "aria-pressed": String(isGrouped), onclick: toggleGrouping },
      "Group by similarity",
    ),
    createElement("span.flex-fill"),
    createElement("p.shortcut-hints.muted", shortcutHints),
  );
  setChildren(container, filterBar, galleryContainer, toolbar);

  function renderSelectionStatus() {
    const selectedCount = gallery.selectedCards.length;
    setChildren(
      selectionStatus,
      selectedCount ? `${selectedCount} selected` : `Defect ${gallery.focusedCard.dataset.id}`,
    );
    clearButton.hidden = !selectedCount;
  }

  async function updateReviewedCards({ detail }) {
    const eventIds = detail.events.filter((eventId) => gallery.cardsByEventId.has(eventId));
    if (!eventIds.length) return;
    const events = await getJson("events", { id: eventIds, last: eventIds.length });
    for (const event of events) gallery.renderCard(event);
  }

  async function renderActiveCoilFilter() {
    const { coil: coilName } = await getJson(`coils/${encodeURIComponent(coilId)}`);
    const label = joinedEventIds ? `Determining the verdict of ${coilName}` : `Coil ${coilName}`;
    const onclick = () => navigateWithParams({ coil_id: null, ids: null });
    setChildren(activeCoilFilter, createElement("button", { onclick }, label, createIcon("cross")));
  }

  /** Fetch the defects, add them to the gallery, and return the elements to show. */
  async function loadGallery() {
    if (coilId) await renderActiveCoilFilter();
    const groups = isGrouped
      ? await getJson("groups", query)
      : [(await getJson("events", query)).reverse()];
    const events = groups.flat();
    if (!events.length) {
      const title = query.review === "none" ? "No defects to review" : "No defects match";
      return [
        createEmptyState(title, "New defects appear here once they have passed."),
        createPagination(before),
      ];
    }
    await ensureClassStyles(events.map((event) => event.class));
    const isPageFull = events.length === query.last;
    const nextCursor = isPageFull ? Math.min(...events.map((event) => event.id)) : null;
    const pagination = createPagination(before, nextCursor);
    if (!isGrouped) {
      const titlePrefix = isPageFull && !before ? "The newest " : "";
      return [
        gallery.addGroup(events, titlePrefix + formatCount(events.length, "defect")),
        pagination,
      ];
    }
    const sections = groups
      .filter((group) => group.length > 1)
      .map((group, index) => gallery.addGroup(group, `Group ${index + 1}`));
    const ungroupedEvents = groups.filter((group) => group.length === 1).flat();
    if (ungroupedEvents.length) sections.push(gallery.addGroup(ungroupedEvents, "Ungrouped"));
    return [sections, pagination];
  }

  addEventListener("reviewed", updateReviewedCards, { signal });
  addShortcutListener(null, signal, (key, event) => {
    const activatesButton = event.target.matches("button, a") && [" ", "enter"].includes(key);
    if (gallery.focusedCard && !activatesButton && gallery.handleKey(key)) event.preventDefault();
  });

  // Only an empty gallery reloads, so that cards never shift while the user is reviewing them.
  while (!gallery.cardsByEventId.size && !signal.aborted) {
    const content = await loadGallery().catch((error) =>
      createEmptyState("The defects cannot be listed", capitalizeText(error.message)),
    );
    setChildren(galleryContainer, content);
    if (!gallery.cardsByEventId.size) await sleep(EMPTY_RETRY_DELAY_MS);
  }
  if (signal.aborted) return;
  toolbar.hidden = false;
  gallery.focusCard(gallery.cards[0]);
}
