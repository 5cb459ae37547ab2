"""Renders the model card, the README.md that a training run writes beside its weights."""

from export.evaluation.formatting import escape_markdown, format_markdown_table, format_report
from export.evaluation.report import EvaluationReport
from export.training.checkpoint import TrainingProgress

_PLOT_LINKS = (
    "![Loss](loss.png) ![Precision-recall curves](precision-recall.png) "
    "![Confusion matrix](confusion.png)"
)
_LIMITATIONS = (
    "- The thresholds were tuned on the images above, so precision and recall are optimistic.\n"
    "- The model was trained on these classes, this steel, this pixel size and this lighting. "
    "Evaluate it on another line before using it there."
)


def render_model_card(provenance: str, progress: TrainingProgress, report: EvaluationReport) -> str:
    """Return the model card of a finished run, as Markdown."""
    config = progress.config
    settings = {
        "network": f"{config.architecture_name} ({config.architecture})",
        "initial weights": config.source_model or "random",
        "teachers": ", ".join(config.teachers) or "none",
        "replayed classes": ", ".join(config.replayed_classes) or "none",
        "epochs": f"{progress.history[-1]['epoch']:.1f}, in {progress.elapsed_s / 60:.1f} minutes",
        "seed": config.seed,
        **config.recipe.model_dump(exclude={"epochs"}),
    }
    rows = [[name, escape_markdown(str(value))] for name, value in settings.items()]
    sections = [
        f"# {report.model_name}",
        f"{escape_markdown(provenance)} The weights are subject to the terms of that data.",
        "## Results",
        format_report(report),
        _PLOT_LINKS,
        "## Training",
        format_markdown_table(["setting", "value"], rows),
        "## Limitations",
        _LIMITATIONS,
    ]
    return "\n\n".join(sections) + "\n"
