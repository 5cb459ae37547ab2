// A grid of selectable defect cards. Reviewed cards stay, so that the layout does not shift.

import { createReviewBadge } from "../../components/badges.js";
import { createCropImage, createDefectCaption } from "../../components/defect-card.js";
import { createIcon } from "../../components/icons.js";
import { createElement, setChildren } from "../../utils/dom.js";
import { clampValue } from "../../utils/math.js";
import { navigateWithParams } from "../../utils/router.js";

const isSelected = (card) => card.ariaSelected === "true";

export class Gallery {
  cardsByEventId = new Map();
  focusedCard = null;

  /** @param {() => void} onChange Called when the selection or the focused card changes. */
  constructor(onChange) {
    this.onChange = onChange;
  }

  get cards() {
    return [...this.cardsByEventId.values()];
  }

  get selectedCards() {
    return this.cards.filter(isSelected);
  }

  /** The cards that an action applies to: the selection, or else the focused card. */
  get targetCards() {
    if (this.selectedCards.length) return this.selectedCards;
    return this.focusedCard ? [this.focusedCard] : [];
  }

  setSelected(cards, shouldSelect) {
    for (const card of cards) card.ariaSelected = shouldSelect;
    this.onChange();
  }

  clearSelection() {
    this.setSelected(this.cards, false);
  }

  toggleSelection(cards) {
    this.setSelected(cards, !cards.every(isSelected));
  }

  focusCard(card) {
    this.focusedCard?.setAttribute("tabindex", -1);
    this.focusedCard = card;
    card.setAttribute("tabindex", 0);
    card.focus({ preventScroll: true });
    card.scrollIntoView({ block: "nearest" });
    this.onChange();
  }

  /** Clear the selection and focus the next card, preferring one that has not been reviewed. */
  focusNextCard() {
    const laterCards = this.cards.slice(this.cards.indexOf(this.targetCards.at(-1)) + 1);
    this.clearSelection();
    this.focusCard(
      laterCards.find((card) => !card.dataset.review) ?? laterCards[0] ?? this.focusedCard,
    );
  }

  /** Apply a lowercase key, and return whether it is one of the gallery's shortcuts. */
  handleKey(key) {
    const { cards, focusedCard } = this;
    const grid = focusedCard.parentNode;
    const columnCount = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const offsetsByKey = {
      arrowleft: -1,
      arrowright: 1,
      arrowup: -columnCount,
      arrowdown: columnCount,
    };
    const offset = offsetsByKey[key];
    if (offset)
      this.focusCard(cards[clampValue(cards.indexOf(focusedCard) + offset, 0, cards.length - 1)]);
    else if (key === " ") this.toggleSelection([focusedCard]);
    else if (key === "g") this.toggleSelection([...grid.children]);
    else if (key === "escape") this.clearSelection();
    else if (key === "enter") navigateWithParams({ defect: focusedCard.dataset.id });
    else return false;
    return true;
  }

  /** Add a card for each event, and return a section that contains the cards. */
  addGroup(events, title) {
    const cards = events.map((event) => this.#addCard(event));
    const selectButton = createElement(
      "button",
      { onclick: () => this.toggleSelection(cards) },
      cards.length > 1 ? `Select all ${cards.length}` : "Select",
    );
    const listAttributes = { role: "listbox", "aria-multiselectable": "true", "aria-label": title };
    return createElement(
      "section",
      createElement("h2", title, selectButton),
      createElement("div.cards", listAttributes, cards),
    );
  }

  renderCard(event) {
    function openDefect(clickEvent) {
      clickEvent.stopPropagation();
      navigateWithParams({ defect: event.id });
    }
    const openButton = createElement(
      "button.borderless.open-button",
      { onclick: openDefect, tabindex: -1, "aria-label": `Open defect ${event.id}` },
      createIcon("expand"),
    );
    const card = this.cardsByEventId.get(event.id);
    card.dataset.review = event.review ?? "";
    return setChildren(
      card,
      createCropImage(event),
      createElement("span.selection-check", createIcon("check")),
      createReviewBadge(event),
      createDefectCaption(event),
      openButton,
    );
  }

  #addCard(event) {
    const card = createElement("div.card", {
      role: "option",
      tabindex: -1,
      "aria-selected": "false",
      "data-id": event.id,
    });
    card.onclick = ({ shiftKey }) => {
      if (shiftKey) this.#selectRange(this.focusedCard, card);
      else this.toggleSelection([card]);
      this.focusCard(card);
    };
    this.cardsByEventId.set(event.id, card);
    return this.renderCard(event);
  }

  #selectRange(anchorCard, endCard) {
    const indices = [this.cards.indexOf(anchorCard), this.cards.indexOf(endCard)];
    this.setSelected(this.cards.slice(Math.min(...indices), Math.max(...indices) + 1), true);
  }
}
