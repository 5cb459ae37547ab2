// The system view's panel for learning the line's normal surface and activating models.

import { createBadge } from "../../components/badges.js";
import { createClassLabel } from "../../components/class-label.js";
import { createChoiceButton, showFormDialog } from "../../components/dialogs.js";
import { createIcon } from "../../components/icons.js";
import {
  createMeter,
  createProblemMessage,
  createTable,
  createTableRow,
} from "../../components/layout.js";
import { showToast, withBusyButton } from "../../components/toast.js";
import { ensureClassStyles, loadClassStyles } from "../../state/class-styles.js";
import { hasRight } from "../../state/status.js";
import { buildUrl, getJson, postJson } from "../../utils/api.js";
import { createElement, renderIfChanged } from "../../utils/dom.js";
import {
  formatCount,
  formatDateTime,
  formatIdentifier,
  formatNumber,
  formatQuantity,
} from "../../utils/format.js";
import { startPolling } from "../../utils/polling.js";

const POLL_INTERVAL_MS = 1000;

export function createModelAdaptationPanel(signal) {
  const learningSection = createElement("div");
  const modelSection = createElement("div");
  const refreshPanel = startPolling(updatePanel, { intervalMs: POLL_INTERVAL_MS, signal });

  async function updatePanel() {
    const [registry, job] = await Promise.all([getJson("models"), getJson("learn")]);
    await ensureClassStyles(registry.models.flatMap((model) => model.classes));
    const isJobModelActive = registry.models.some(
      (model) => model.name === job?.name && model.activated,
    );
    const canActivate = !registry.pinned && !isJobModelActive;
    renderIfChanged(learningSection, [job, canActivate], () =>
      createLearningStatus(job, canActivate),
    );
    renderIfChanged(modelSection, registry, createModelTable);
  }

  /** Create a button that runs `action`, or return null if the user lacks the "manage" right. */
  function createManageButton(selector, action, ...label) {
    if (!hasRight("manage")) return null;
    const onclick = withBusyButton(() => action().finally(() => void refreshPanel()));
    return createElement(selector, { onclick }, label);
  }

  function createLearningStatus(job, canActivate) {
    const startControls = createElement(
      "div.actions",
      createManageButton("button", () => postJson("learn"), "Learn the surface"),
      createElement(
        "span.muted",
        "Samples 20 s of normal strip, so that anomalies are reported as unknown.",
      ),
    );
    switch (job?.state) {
      case "watching":
      case "learning":
        return [
          createElement(
            "p",
            { role: "status" },
            job.state === "watching" ? "Sampling the strip…" : "Learning…",
          ),
          createMeter(job.watched_share),
        ];
      case "failed":
        return [createProblemMessage(job.failure), startControls];
      case "learned":
        return [
          createLearningResult(job),
          canActivate &&
            createElement(
              "div.actions",
              createManageButton(
                "button.primary",
                () => promptToActivateModel(job.name, job.product),
                "Activate it",
              ),
              createElement(
                "span.muted",
                "Inspection does not change until the model is activated.",
              ),
            ),
          startControls,
        ];
      default:
        return startControls;
    }
  }

  function createLearningResult(job) {
    const sampleSize = formatQuantity(job.steel_mpx, "Mpx", 1);
    const eventCount = formatCount(job.events.unknown, "unknown event");
    const proposalRows = job.suspects.map((proposal) =>
      createElement(
        "div.actions",
        proposal.clean
          ? createBadge("pass", "check", "Confirmed clean")
          : createBadge("hold", "warning", "Widespread detections"),
        createClassLabel(proposal.class),
        createManageButton("button", () => promptToConfirmProposal(job, proposal), "Review crops"),
      ),
    );
    return [
      createElement(
        "p",
        "Learned ",
        createElement("b", job.name),
        ` from ${sampleSize} of product “${job.product}”, on which it would report ${eventCount}.`,
      ),
      proposalRows,
    ];
  }

  function createRollbackButton(product) {
    const label = product ? `Roll back ${product}` : "Roll back";
    return createManageButton(
      "button",
      () => sendModelCommand("rollback", { product }),
      createIcon("undo"),
      label,
    );
  }

  function createModelRow(model, registry) {
    // Null stands for every product that has no model of its own.
    const products = model.default ? [null, ...model.products] : model.products;
    return createTableRow([
      [createElement("b", model.name), createElement("span.detail.muted", formatModelState(model))],
      createElement(
        "div.chips",
        products.map((product) =>
          createBadge("pass", "check", product ?? "Default for all products"),
        ),
      ),
      createElement(
        "span.detail.muted",
        model.classes.map(formatIdentifier).join(", ") || "Damaged",
      ),
      !registry.pinned &&
        createElement(
          "div.actions",
          model.installed &&
            createManageButton(
              "button",
              () => promptToActivateModel(model.name, registry.product),
              "Activate",
            ),
          model.activated && products.map(createRollbackButton),
        ),
    ]);
  }

  function createModelTable(registry) {
    const rows = registry.models.toReversed().map((model) => createModelRow(model, registry));
    return [
      registry.pinned &&
        createElement("p.muted", "The model is pinned, so no other model can be activated."),
      createTable(["Model", "Active for", "Classes", ""], rows),
    ];
  }

  return createElement(
    "section.panel.full-width.model-adaptation",
    createElement("h2", "Model adaptation"),
    learningSection,
    modelSection,
  );
}

function formatModelState({ activated, evidence }) {
  if (activated) return `Since ${formatDateTime(activated)}`;
  return `Evidence: ${evidence}`;
}

async function sendModelCommand(command, body) {
  const { said: messages } = await postJson(`models/${command}`, body);
  await loadClassStyles();
  showToast(messages.join(" "));
}

async function promptToActivateModel(modelName, product) {
  const formValues = await showFormDialog(`Activate ${modelName}`, [
    createElement("p", "Inspection continues without interruption, and you can roll back."),
    createElement(
      "div.choices",
      createChoiceButton("product", `Only for product “${product}”`),
      createChoiceButton("default", "As the default model"),
    ),
  ]);
  if (!formValues) return;
  await sendModelCommand("activate", {
    name: modelName,
    product: formValues.choice === "product" ? product : null,
  });
}

/** Show the crops behind a proposal to raise a class's threshold, and submit the user's decision. */
async function promptToConfirmProposal(job, proposal) {
  const classLabel = formatIdentifier(proposal.class);
  const formValues = await showFormDialog("Do all of these crops show clean steel?", [
    createElement("img.contact-sheet", {
      src: buildUrl("api/learn/crops", { name: proposal.class, of: job.name }),
      alt: `Crops detected as ${classLabel}`,
    }),
    createElement(
      "p",
      `If so, the score threshold of ${classLabel} rises from ${formatNumber(proposal.threshold, 2)} to ${formatNumber(proposal.proposed, 2)}. `,
      "One long, real defect also causes widespread detections.",
    ),
    createElement(
      "div.choices",
      createChoiceButton("clean", "All clean"),
      createChoiceButton("defective", "There is a defect"),
    ),
  ]);
  if (!formValues) return;
  const isClean = (candidate) =>
    candidate.class === proposal.class ? formValues.choice === "clean" : candidate.clean;
  const cleanClasses = job.suspects.filter(isClean).map((candidate) => candidate.class);
  await postJson("learn/confirm", { clean: cleanClasses });
}
