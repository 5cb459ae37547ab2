"""The screening network's effect on accuracy, on real steel: `python -m benchmarks.screen`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.markdown_table import print_header, print_row
from benchmarks.strip_images import SHEET_ROWS, CleanDirectoryOption, StripKind, make_strip
from edge.common.cli import run_command
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.detection.detector import Detector
from edge.domain.detections import Detections
from edge.inference.bundle import ModelMetadata
from edge.inference.session import open_session
from export.data import load_dataset
from export.data.dataset import Sample
from export.evaluation.metrics import SCORING_THRESHOLD, DetectionMetrics, compute_metrics
from export.training.augmentation import blend_defects

_WIDTH_PX = 2048
_CELL_SIZE_PX = 512


def generate_sheets(
    clean_strip: GrayImage, samples: Sequence[Sample], seed: int, *, use_blending: bool
) -> Iterator[tuple[GrayImage, Detections]]:
    """Yield sheets of clean steel with every sample inserted once, and their labels.

    Each sample lies at a random position within its own grid cell.
    """
    rng = np.random.default_rng(seed)
    cells = list(np.ndindex(SHEET_ROWS // _CELL_SIZE_PX, _WIDTH_PX // _CELL_SIZE_PX))
    sample_order = rng.permutation(len(samples))
    clean_sheets = clean_strip.reshape(-1, SHEET_ROWS, _WIDTH_PX)
    for first_index in range(0, len(sample_order), len(cells)):
        sheet = clean_sheets[rng.integers(len(clean_sheets))].copy()
        sheet_labels = []
        for cell, sample_index in zip(cells, sample_order[first_index:], strict=False):
            tile, labels = samples[sample_index].read_image(), samples[sample_index].labels
            offset_in_cell = rng.integers(_CELL_SIZE_PX - np.array(tile.shape) + 1)
            y, x = _CELL_SIZE_PX * np.array(cell) + offset_in_cell
            destination = sheet[y : y + len(tile), x : x + tile.shape[1]]
            if use_blending:
                tile, labels = blend_defects(destination, tile, labels)
            destination[:] = tile
            sheet_labels.append(labels.shift_by(x, y))
        yield sheet, Detections.join_parts(sheet_labels)


def _count_positives(metrics: DetectionMetrics, metadata: ModelMetadata) -> tuple[int, int]:
    """Return the numbers of true and false positives at the model's thresholds."""
    true_positive_count = detection_count = 0
    for class_id, class_metrics in metrics.items():
        threshold = metadata.thresholds[metadata.classes[class_id]]
        class_true_positives, class_detections = class_metrics.count_detections(threshold)
        true_positive_count += class_true_positives
        detection_count += class_detections
    return true_positive_count, detection_count - true_positive_count


def main(
    clean: CleanDirectoryOption,
    data: Annotated[
        Path, typer.Option(help="A data set whose val split is inserted into the clean steel.")
    ],
    model: str = "strip-net",
    layouts: Annotated[int, typer.Option(help="How many times each image is inserted.")] = 4,
) -> None:
    """Compare detections without and with screening, and print a Markdown table."""
    session = open_session(model)
    if not session.screen_runtime:
        raise UserError(f"model {model} has no screening network: choose another with --model")
    metadata = session.metadata
    samples = load_dataset(data).get_split("val", metadata.classes)
    thresholds = dict.fromkeys(metadata.classes, SCORING_THRESHOLD)
    unscreened_detector = Detector(
        session, thresholds, None, use_screening=False, use_geometry=False
    )
    screened_detector = Detector(session, thresholds, None, use_screening=True, use_geometry=False)
    # At mAP's low threshold, screening passes nearly everything. This detector instead screens as
    # strictly as it would at the model's own thresholds.
    strict_detector = Detector(session, thresholds, None, use_screening=True, use_geometry=False)
    strict_detector.min_screened_score = min(metadata.thresholds.values())

    print_header(
        "Defects", "Labels", "True positives", "False positives", "mAP50", "mAP50, strict screening"
    )
    for description, strip_kind, use_blending in (
        ("Pasted on mirrored tiles", StripKind.MIRRORED, False),
        ("Pasted on a mosaic", StripKind.MOSAIC, False),
        ("Blended into mirrored tiles", StripKind.MIRRORED, True),
    ):
        clean_strip = make_strip(clean, None, _WIDTH_PX, strip_kind)
        labeled_sheets = [
            labeled_sheet
            for seed in range(layouts)
            for labeled_sheet in generate_sheets(
                clean_strip, samples, seed, use_blending=use_blending
            )
        ]
        sheets, labels = zip(*labeled_sheets, strict=True)
        unscreened_metrics, screened_metrics, strict_metrics = (
            compute_metrics([detector.detect_image(sheet) for sheet in sheets], labels)
            for detector in (unscreened_detector, screened_detector, strict_detector)
        )
        unscreened_true, unscreened_false = _count_positives(unscreened_metrics, metadata)
        strict_true, strict_false = _count_positives(strict_metrics, metadata)
        print_row(
            description,
            str(sum(map(len, labels))),
            f"{unscreened_true} → {strict_true}",
            f"{unscreened_false} → {strict_false}",
            f"{100 * unscreened_metrics.map50:.1f} → {100 * screened_metrics.map50:.1f}",
            f"{100 * strict_metrics.map50:.1f}",
        )


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
