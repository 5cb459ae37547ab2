"""The `detect` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edge.cli.options import (
    FormatOption,
    MinScoreOption,
    ModelOption,
    RuntimeOption,
    load_cli_config,
)
from edge.common.cli import BitDepthOption
from edge.common.formatting import OutputFormat, print_records

_MIN_THRESHOLD = 1e-4
"""Boxes with a lower score are noise, and there are thousands of them."""


def detect_defects(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Image files, or directories of them.")
    ],
    model: ModelOption = None,
    runtime: RuntimeOption = None,
    min_score: MinScoreOption = None,
    bit_depth: BitDepthOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Save annotated copies of the images here.")
    ] = None,
    screen: Annotated[
        bool,
        Option(help="Run the full network only on regions that the screening network selects."),
    ] = True,
) -> None:
    """Detect defects in individual images. Nothing is stored."""
    from edge.cli.batch_detection import DETECTION_FIELDS, BatchDetection
    from edge.detection.detector import Detector
    from edge.inference.session import open_session

    model_config = load_cli_config(model=model, runtime=runtime, bit_depth=bit_depth).model
    session = open_session(model_config.bundle, model_config.runtime)
    thresholds = {}
    if min_score is not None:
        thresholds = dict.fromkeys(Detector(session).classes, max(min_score, _MIN_THRESHOLD))
    detector = Detector(session, thresholds, max_candidates=None, use_screening=screen)
    batch = BatchDetection(paths, detector, bit_depth, draw)
    has_detections = print_records(batch, output_format, DETECTION_FIELDS, DETECTION_FIELDS)
    if batch.unreadable_count:
        raise typer.Exit(1)
    if not has_detections and output_format is OutputFormat.TABLE:
        print("No defects found.")
