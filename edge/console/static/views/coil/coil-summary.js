// The coil view's header and verdict panels. `coil` is the response of `api/coils/ID`.

import { VERDICT_ICONS, createBadge, createVerdictBadge } from "../../components/badges.js";
import { createCsvButton } from "../../components/csv-button.js";
import { createIcon } from "../../components/icons.js";
import { createPanel, createPropertyList } from "../../components/layout.js";
import { showToast, withErrorToast } from "../../components/toast.js";
import { hasRight } from "../../state/status.js";
import { buildUrl, postJson } from "../../utils/api.js";
import { createElement } from "../../utils/dom.js";
import {
  capitalizeText,
  formatCount,
  formatDateTime,
  formatPercentage,
  formatQuantity,
} from "../../utils/format.js";
import { buildRouteLink, navigateWithParams } from "../../utils/router.js";

const MAX_LISTED_PERIODIC_DEFECTS = 10;

/** @param {boolean} isFollowingLine Whether the view switches to each new coil. */
export function createCoilTitle(coil, isFollowingLine) {
  const permalink = { href: buildRouteLink(`/coil/${coil.id}`), title: "Stay on this coil" };
  return [
    isFollowingLine ? createElement("a", permalink, coil.coil) : coil.coil,
    createVerdictBadge(coil),
  ];
}

export function createCoilProperties(coil) {
  return createPropertyList([
    ["Product", coil.product ?? "–", coil.pass > 1 && `, pass ${coil.pass}`],
    ["Started", formatDateTime(coil.time)],
    ["Length", formatQuantity(coil.length_m, "m", 1)],
    ["Width", formatQuantity(coil.width_mm, "mm")],
    ["Inspected", formatPercentage(coil.inspected_share)],
  ]);
}

export function createCoilActions({ id: coilId, locked: isLocked }, onLockChange) {
  const toggleLock = withErrorToast(async () => {
    await postJson(`coils/${coilId}/lock`, { locked: !isLocked });
    showToast(
      isLocked
        ? "Retention may now delete this coil."
        : "This coil's records and images are kept until it is unlocked.",
    );
    onLockChange();
  });
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const reportUrl = buildUrl(`api/coils/${coilId}/report`, { zone: timeZone });
  return [
    createElement("a.button", { href: buildRouteLink("/review", { coil_id: coilId }) }, "Review"),
    createElement(
      "button",
      {
        onclick: toggleLock,
        disabled: !hasRight("judge"),
        "aria-pressed": String(isLocked),
        title: "Protect this coil from deletion",
      },
      createIcon("lock"),
      isLocked ? "Locked" : "Lock",
    ),
    createCsvButton("events", { coil_id: coilId }),
    createElement(
      "a.button.primary",
      { href: reportUrl, download: true },
      createIcon("download"),
      "Report",
    ),
  ];
}

export function createVerdictPanels(coil) {
  return [
    createPanel("Reasons", createReasonList(coil)),
    coil.repeats.length > 0 && createPeriodicDefectPanel(coil.repeats),
    coil.verdicts.length > 0 && createVerdictHistoryPanel(coil.verdicts),
  ];
}

function createReasonList({ id: coilId, verdict, outlook, reasons }) {
  if (!reasons.length) {
    if ((verdict ?? outlook) !== "pass")
      return createElement("p.muted", "The coil has not been graded.");
    return createElement(
      "p.muted",
      verdict ? "No rule is violated." : "No rule is violated so far.",
    );
  }
  const items = reasons.map((reason) =>
    createElement(
      "li",
      createBadge(reason.verdict, VERDICT_ICONS[reason.verdict], capitalizeText(reason.verdict)),
      createElement("p", capitalizeText(reason.text)),
      reason.events.length > 0 && createDefectsLink(coilId, reason.events),
    ),
  );
  return createElement("ul.status-list", items);
}

function createDefectsLink(coilId, eventIds) {
  if (eventIds.length === 1) {
    return createElement(
      "button",
      { onclick: () => navigateWithParams({ defect: eventIds[0] }) },
      "Show defect",
    );
  }
  const href = buildRouteLink("/review", { coil_id: coilId, ids: eventIds.join("-"), show: "all" });
  return createElement("a.button", { href }, "Review defects");
}

function createPeriodicDefectPanel(periodicDefects) {
  const items = periodicDefects
    .slice(0, MAX_LISTED_PERIODIC_DEFECTS)
    .map((defect) =>
      createElement(
        "li",
        createElement("b", `Every ${formatQuantity(defect.pitch_mm, "mm")}`),
        defect.roll && `: matches the ${defect.roll}`,
        createElement(
          "span.muted",
          `${formatCount(defect.events.length, "mark")}, ${defect.face} face, `,
          `${formatQuantity(defect.across_mm, "mm")} from the drive side`,
        ),
      ),
    );
  return createPanel("Repeating marks", createElement("ul.entry-list", items));
}

function createVerdictHistoryPanel(verdicts) {
  const items = verdicts
    .toReversed()
    .map(({ verdict, person, time, note }) =>
      createElement(
        "li",
        createElement("b", verdict),
        person ? ` after review by ${person}` : " by the rules",
        createElement("span.muted", formatDateTime(time)),
        note && createElement("q", note),
      ),
    );
  const gradingContext = verdicts.at(-1).basis;
  return createPanel(
    "Verdicts",
    createElement("ol.entry-list", items),
    gradingContext &&
      createElement(
        "p.muted",
        `Rules of product ${gradingContext.product}; model ${gradingContext.models.join(", ") || "unknown"}.`,
      ),
  );
}
