// Operator commands for the running line: shelving alarms, and starting and ending coils.

import { createChoiceButton, createTextField, showFormDialog } from "../../components/dialogs.js";
import { createField } from "../../components/layout.js";
import { showToast, withErrorToast } from "../../components/toast.js";
import { latestStatus } from "../../state/status.js";
import { postJson } from "../../utils/api.js";
import { createElement } from "../../utils/dom.js";
import { formatCount, formatIdentifier } from "../../utils/format.js";

const SHELVING_DURATIONS_MIN = [15, 60, 240, 480];

function createDurationButton(minutes) {
  const label = minutes < 60 ? `${minutes} minutes` : formatCount(minutes / 60, "hour");
  return createChoiceButton(minutes, label);
}

export const promptToShelveClass = withErrorToast(async (className, isShelved) => {
  const formValues = await showFormDialog(`Shelve ${formatIdentifier(className)}`, [
    createElement(
      "p",
      "This class raises no alarm for the selected time. Its defects are still detected, stored and graded, and the shelving is recorded in the journal.",
    ),
    createElement(
      "div.choices",
      SHELVING_DURATIONS_MIN.map(createDurationButton),
      isShelved && createChoiceButton(0, "Unshelve now"),
    ),
  ]);
  if (formValues) {
    await postJson("alarms/shelve", { class: className, minutes: Number(formValues.choice) });
  }
});

export const promptToStartCoil = withErrorToast(async () => {
  const { coil, coil_id, coil_kind, product, products } = latestStatus;
  const productOptions = [...new Set([product, ...products])].map((productName) =>
    createElement("option", { value: productName }, productName),
  );
  const fields = [
    coil_kind !== "between" && createElement("p", `This ends coil ${coil}, which is then graded.`),
    createTextField("Coil ID", "coil"),
    createField("Product", createElement("select", { name: "product" }, productOptions)),
  ];
  const formValues = await showFormDialog("Start a coil", fields, "Start");
  if (!formValues) return;
  const response = await postJson("line", formValues);
  if (response.coil_id === coil_id) throw new Error(`coil ${response.coil} is already open`);
  showToast(`Coil ${response.coil} has started.`);
});

export const promptToEndCoil = withErrorToast(async () => {
  const { coil, coil_kind } = latestStatus;
  const formValues = await showFormDialog(
    `End coil ${coil}?`,
    [
      createElement(
        "p",
        "The coil is then graded. Strip that passes before the next start belongs to no coil.",
      ),
    ],
    "End and grade",
  );
  if (formValues) await postJson("line", { end: true, coil: coil_kind === "named" ? coil : null });
});
