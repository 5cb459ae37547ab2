"""Formats evaluation results as Markdown that is also readable as plain text."""

import re
from collections.abc import Sequence

from edge.common.errors import escape_unprintable
from export.evaluation.comparison import ClassResult, ModelComparison
from export.evaluation.report import EvaluationReport

_REPORT_COLUMNS = ("class", "boxes", "threshold", "precision", "recall", "AP50", "AP50:95")
_COMPARISON_COLUMNS = ("class", "boxes", "found", "false", "AP50")


def format_report(report: EvaluationReport) -> str:
    """Format a report as a table of classes, followed by a list of overall results."""
    rows = []
    for name, result in report.classes.items():
        fractions = result.precision, result.recall, result.ap50, result.ap50_95
        cells = [escape_markdown(name), str(result.label_count), f"{result.threshold:.2f}"]
        rows.append([*cells, *map(_format_percent, fractions)])
    means = report.precision, report.recall, report.map50, report.map50_95
    label_count = sum(result.label_count for result in report.classes.values())
    rows.append(["all", str(label_count), "", *map(_format_percent, means)])
    lines = [
        f"{report.model_name} in {report.runtime}, "
        f"on the {report.image_count} images of {report.split_name}:",
        "",
        format_markdown_table(_REPORT_COLUMNS, rows),
        "",
        f"- mAP50 {_format_percent(report.map50)}, mAP50:95 {_format_percent(report.map50_95)}",
        f"- {report.parameter_count / 1e6:.2f} M parameters, "
        f"{report.gflops_640:.1f} GFLOPs at 640×640",
        f"- {report.images_per_s:.0f} images/s, {report.mpx_per_s:.1f} Mpx/s",
    ]
    if rates := report.false_alarms:
        lines.append(
            f"- False alarms on {rates.image_count} clean images: {rates.at_thresholds:.1%} at "
            f"these thresholds, {rates.at_95_percent_flagged:.1%} at the score that flags 95% of "
            "defective images"
        )
    lines += [
        f"- {name.capitalize()} ({result.description}): mAP50 {_format_percent(result.map50)} "
        f"({100 * (result.map50 - report.map50):+.1f})"
        for name, result in report.robustness.items()
    ]
    return "\n".join(lines)


def format_comparison(candidate_name: str, comparison: ModelComparison) -> str:
    """Format a comparison as a table whose cells read `baseline → candidate`."""
    rows = []
    for name, results in comparison.classes.items():
        cell_pairs = zip(
            _format_result_cells(results.baseline),
            _format_result_cells(results.candidate),
            strict=True,
        )
        changes = [f"{before} → {after}" if before or after else "" for before, after in cell_pairs]
        rows.append([escape_markdown(name), str(results.label_count), *changes])
    title = (
        f"From {comparison.baseline_name} to {candidate_name}, "
        "each at its own thresholds (-: no such class):"
    )
    return f"{title}\n\n{format_markdown_table(_COMPARISON_COLUMNS, rows)}"


def escape_markdown(text: str) -> str:
    """Escape a name from a data set, so that it cannot create links, markup or table cells."""
    return re.sub(r"([\\`*<\[|])", r"\\\1", escape_unprintable(text))


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a table with aligned columns. The cells must already be escaped."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    separator = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [header, separator, *rows]
    )


def _format_result_cells(result: ClassResult | None) -> list[str]:
    if result is None:
        return ["-", "-", "-"]
    ap50 = "" if result.ap50 is None else _format_percent(result.ap50)
    return [str(result.true_positives), str(result.false_positives), ap50]


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"
