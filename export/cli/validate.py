"""The `edge-train validate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from edge.common.cli import BitDepthOption
from edge.common.errors import UserError, escape_unprintable
from export.cli.options import (
    DatasetArgument,
    PixelSizeOption,
    load_dataset_with_warnings,
    print_sentences,
)

if TYPE_CHECKING:
    from edge.inference.bundle import Manifest
    from export.data.dataset import Dataset


def validate_bundle(
    path: DatasetArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="Where to write the bundle with its evidence.")
    ],
    model_name: Annotated[
        str, Option("--model", metavar="M", help="A model name or a bundle directory.")
    ] = "strip-net",
    split: Annotated[
        str | None,
        Option(
            metavar="train|val|test|all",
            help="The split. Default: val, or else test, or all if the data set defines neither.",
        ),
    ] = None,
    are_misses_added: Annotated[
        bool,
        Option(
            "--misses-added",
            help="Confirm, for a data set from edge-inspect dataset, that a reviewer searched the "
            "strip for defects that the model missed and added them in the console.",
        ),
    ] = False,
    pixel_size: PixelSizeOption = None,
    bit_depth: BitDepthOption = None,
) -> None:
    """Measure a bundle's recall on labeled images of your line, and store it as evidence.

    The exit status is 1 unless the overall recall allows a pass.
    """
    from edge.detection.recall import assess_model
    from edge.detection.recall_formatting import format_evidence_report
    from edge.inference.bundle import (
        check_output_directory,
        find_bundle,
        load_bundle,
        save_bundle,
    )

    check_output_directory(output_directory)
    bundle = load_bundle(find_bundle(model_name))
    dataset = load_dataset_with_warnings(path, bit_depth, pixel_size=pixel_size)
    from export.evaluation.evidence import attach_evidence

    if dataset.is_from_reviews and not are_misses_added:
        raise UserError(
            f"the labels of {path} are reviewed detections, which alone cannot show what a model "
            "misses: search the strip in the console, add each missed defect, write the data set "
            "again, and give --misses-added"
        )
    split = _select_split(dataset, split, bundle.manifest)
    bundle = attach_evidence(bundle, dataset, split)
    if not (bundle.manifest.evidence and bundle.manifest.evidence.labels):
        raise UserError(
            f"model {bundle.manifest.name} was trained on every labeled image of "
            f"{dataset.name}/{split}: label other images of this line"
        )
    save_bundle(bundle, output_directory)
    assessment = assess_model(bundle.manifest)
    print_sentences(format_evidence_report(assessment))
    printable_path = escape_unprintable(str(output_directory))
    print(f"Wrote {printable_path}. Its evidence applies after edge-inspect models activate.")
    if not assessment.is_sufficient:
        raise Exit(1)


def _select_split(dataset: "Dataset", split: str | None, manifest: "Manifest") -> str:
    """Return the split to measure. A model without fingerprints is matched by its provenance."""
    is_training_dataset = (
        manifest.training_images is None
        and f" images of {dataset.name} and " in manifest.provenance
    )
    if is_training_dataset and split in ("train", "all"):
        raise UserError(
            f"model {manifest.name} was trained on {dataset.name}, so --split {split} is no "
            "evidence: give --split val"
        )
    if split:
        return split
    if dataset.has_generated_split and not is_training_dataset:
        return "all"
    return "val" if "val" in dataset.splits else "test"
