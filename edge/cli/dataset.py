"""The `dataset` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge.cli.options import ConfigOption, DataDirOption
from edge.common.errors import escape_unprintable
from edge.common.formatting import OutputFormat, print_records
from edge.config import load_config

if TYPE_CHECKING:
    from edge.dataset.builder import DatasetSummary

_SUMMARY_COLUMNS = "class", "train", "val"


def export_dataset(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="A new or empty directory.")
    ],
    product: Annotated[
        str | None, Option("--product", metavar="NAME", help="Only this product.")
    ] = None,
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Export the reviewed events and the clean tiles as a YOLO dataset."""
    from edge.dataset.builder import write_dataset
    from edge.deployment.model_set import resolve_bundle_directories
    from edge.inference.bundle import load_bundle

    config = load_config(config_path, {"data_dir": data_dir})
    bundle_directories = resolve_bundle_directories(config)
    bundle = load_bundle(bundle_directories.get(product, bundle_directories[None]))
    # The active model's classes are listed even without examples, so that training keeps them.
    summary = write_dataset(config.data_dir, output_directory, product, bundle.manifest.classes)
    _print_summary(summary)
    print(f"Wrote {escape_unprintable(str(output_directory))}.")


def _print_summary(summary: DatasetSummary) -> None:
    train_counts, validation_counts = summary.label_counts["train"], summary.label_counts["val"]
    rows = [
        {"class": title, "train": counts["train"], "val": counts["val"]}
        for title, counts in (
            ("(images)", summary.image_counts),
            ("(with no defect)", summary.background_counts),
        )
    ]
    rows += [
        {"class": name, "train": train_counts[name], "val": validation_counts[name]}
        for name in sorted(train_counts + validation_counts)
    ]
    print_records(rows, OutputFormat.TABLE, _SUMMARY_COLUMNS, _SUMMARY_COLUMNS)
    for reason, count in summary.skipped_counts.items():
        noun = "event" if count == 1 else "events"
        print(f"Skipped {count} reviewed {noun} {reason}.")
    if not validation_counts:
        print("There are too few defects for a validation set: review more before training.")
    elif not summary.is_split_by_coil:
        print(
            "There are too few coils to hold one out, so val contains other sections of the "
            "training coils. Validation scores will overestimate the model's accuracy."
        )
