"""The plots that a training run writes beside its model card."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge.common.types import IntArray
from export.evaluation.metrics import RECALL_POINTS, DetectionMetrics

# The font may lack characters of a class name. The model card shows the names in full.
warnings.filterwarnings("ignore", "Glyph .* missing")
# A class name with dollar signs must not be parsed as a formula.
matplotlib.rcParams["text.parse_math"] = False


def plot_loss(history: Sequence[Mapping[str, float]], path: Path) -> None:
    """Plot each loss term against the epoch, omitting terms that are always zero."""
    figure, axes = _create_figure("Training loss", "epoch", "loss")
    epochs = [record["epoch"] for record in history]
    for name in history[0]:
        values = [record[name] for record in history]
        if name != "epoch" and any(values):
            axes.plot(epochs, values, label=name, marker="." if len(epochs) < 30 else "")
    axes.set_ylim(bottom=0)
    axes.legend()
    figure.savefig(path)


def plot_precision_recall(metrics: DetectionMetrics, classes: Sequence[str], path: Path) -> None:
    """Plot the precision-recall curve of each class at IoU 0.5."""
    title = f"At IoU 0.5: mAP50 {100 * metrics.map50:.1f}"
    figure, axes = _create_figure(title, "recall", "precision")
    for class_id, class_metrics in metrics.items():
        label = f"{classes[class_id]}  {100 * class_metrics.ap50:.1f}"
        axes.plot(RECALL_POINTS, class_metrics.precisions[0], label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left")
    figure.savefig(path)


def plot_confusion_matrix(matrix: IntArray, classes: Sequence[str], path: Path) -> None:
    """Plot the result of `compute_confusion_matrix`, shaded by each cell's fraction of its row."""
    figure, axes = _create_figure("Boxes at the model's thresholds", "detected as", "labeled as")
    row_fractions = matrix / np.maximum(1, matrix.sum(axis=1, keepdims=True))
    axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
    tick_labels = [*classes, "(background)"]
    axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=35, ha="right")
    axes.set_yticks(range(len(tick_labels)), tick_labels)
    for row, column in np.argwhere(matrix):
        color = "white" if row_fractions[row, column] > 0.5 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=color)
    figure.savefig(path)


def _create_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((7, 5.5), dpi=120, layout="constrained")
    return figure, figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
