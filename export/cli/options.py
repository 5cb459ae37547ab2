"""The arguments and options that the `edge-train` commands share, and their handling."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge.common.errors import UserError, escape_unprintable, suggest_choice
from edge.common.formatting import OutputFormat, print_records
from export.cli.optional_dependencies import require_extra

if TYPE_CHECKING:
    import torch

    from export.data.dataset import Dataset

log = logging.getLogger(__name__)

_DEFAULT_MAX_WARNING_COUNT = 20

DatasetArgument = Annotated[
    Path, Argument(metavar="DATA", help="A Pascal VOC, YOLO or COCO data set.")
]
CleanImagesOption = Annotated[
    list[Path] | None,
    Option("--clean", metavar="DIR", help="A directory of defect-free images; repeatable."),
]
PixelSizeOption = Annotated[
    str | None,
    Option(
        "--pixel-size",
        metavar="MM[,MM]",
        help="The pixel size of the images in mm, across and along the strip. Default: "
        "pixel_size_mm in data.yaml, or else unknown.",
    ),
]
DeviceOption = Annotated[
    str | None, Option(metavar="cpu|cuda", help="The torch device. Default: cuda if available.")
]


def load_dataset_with_warnings(
    path: Path,
    bit_depth: int | None,
    max_warning_count: int | None = _DEFAULT_MAX_WARNING_COUNT,
    *,
    pixel_size: str | None = None,
) -> "Dataset":
    """Load a data set and log its problems. A `max_warning_count` of None logs all of them."""
    with require_extra("train"):
        from export.data import load_dataset
        from export.data.dataset import parse_pixel_size

    dataset = load_dataset(path, bit_depth)
    if pixel_size is not None:
        dataset = replace(dataset, pixel_size_mm=parse_pixel_size(pixel_size, "--pixel-size"))
    logged_problems = dataset.problems[:max_warning_count]
    for problem in logged_problems:
        log.warning("%s", problem)
    if omitted_count := len(dataset.problems) - len(logged_problems):
        log.warning("and %d more problems: edge-train data lists them all", omitted_count)
    return dataset


def print_dataset_summary(dataset: "Dataset") -> None:
    """Print a data set's format, and its image and box counts by split."""
    split_note = ", split automatically by file name" if dataset.has_generated_split else ""
    print(f"{dataset.name}: {dataset.format_name}{split_note}")
    columns = ["class", *dataset.splits]
    print_records(dataset.count_images_and_boxes(), OutputFormat.TABLE, columns, columns)
    sys.stdout.flush()


def print_sentences(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        print(escape_unprintable(sentence))


def select_device(name: str | None) -> "torch.device":
    """Return the named device, or by default the GPU if there is one."""
    import torch

    available_names = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if name is not None and name not in available_names:
        raise UserError(
            f"--device {name!r} is not available: {suggest_choice(name, available_names)}"
        )
    return torch.device(name or available_names[-1])
