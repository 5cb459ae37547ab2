"""The `edge-export` command."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from edge.common.cli import BitDepthOption, create_cli_app, run_command
from edge.common.errors import UserError
from edge.common.formatting import OutputFormat, print_records
from edge.domain.runtime import HardwareTarget
from edge.inference.bundle import (
    ANOMALY_MODEL_FILENAME,
    BUILTIN_MODEL_NAMES,
    EXPORTED_BUNDLES_DIRECTORY,
    Precision,
    read_existing_manifest,
    save_bundle,
)
from export.cli.optional_dependencies import require_extra
from export.cli.options import print_sentences

log = logging.getLogger(__name__)
app = create_cli_app(
    "Quantize trained models, check them against the float models, and bundle them."
)

_COLUMNS = ("bundle", "target", "precision", "size_mb", "loss", "measured")


@app.command("export")
def export_models(
    target: Annotated[HardwareTarget, Option(help="The hardware that will run the bundles.")],
    model_names: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="M...",
            help="Model names, or output directories of fit. Default: all shipped models.",
        ),
    ] = None,
    # Click's options take a fixed number of values, so those after the first arrive as arguments.
    more_models: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    precision: Annotated[
        Precision, Option(case_sensitive=False, help="The numeric precision of convolutions.")
    ] = "int8",
    dataset_path: Annotated[
        Path | None,
        Option(
            "--data",
            metavar="DATA",
            help="A data set: calibrate on its train split, and measure evidence on its val split.",
        ),
    ] = None,
    bit_depth: BitDepthOption = None,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="Write each bundle to DIR/<model>.")
    ] = EXPORTED_BUNDLES_DIRECTORY,
) -> None:
    """Write a bundle for each model that passes the accuracy check. No GPU is needed."""
    with require_extra("export"):
        from edge.detection.recall import assess_model
        from edge.detection.recall_formatting import format_evidence_report
        from export.conversion.bundle_builder import BundleBuilder
        from export.data import load_dataset
        from export.models.serialization import (
            SHIPPED_WEIGHTS_DIRECTORY,
            find_model_directory,
            load_trained_model,
        )

    names = [*(model_names or ()), *(more_models or ())] or BUILTIN_MODEL_NAMES
    models = {
        directory.resolve(): load_trained_model(directory)
        for directory in map(find_model_directory, names)
    }
    _check_bundle_directories([output_directory / model.metadata.name for model in models.values()])
    dataset = load_dataset(dataset_path, bit_depth) if dataset_path else None
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    evidence_reports = {}
    for model_directory, model in models.items():
        bundle_directory = output_directory / model.metadata.name
        is_shipped = model_directory.parent == SHIPPED_WEIGHTS_DIRECTORY.resolve()
        log.info("exporting %s for %s", bundle_directory.name, target)
        try:
            builder = BundleBuilder(model, dataset, taught=not is_shipped)
            bundle, result = builder.export_bundle(target, precision)
        except UserError as error:
            log.error("%s was not written: %s", bundle_directory.name, error)
            continue
        existing_manifest = read_existing_manifest(bundle_directory)
        if existing_manifest and existing_manifest.target != target:
            log.warning(
                "replacing the %s bundle in %s; use a different --out to keep both",
                existing_manifest.target,
                bundle_directory,
            )
        save_bundle(bundle, bundle_directory)
        evidence_reports[bundle_directory] = format_evidence_report(assess_model(bundle.manifest))
        rows.append(
            {
                "bundle": bundle_directory,
                "target": target,
                "precision": precision,
                "size_mb": sum(map(len, bundle.files.values())) / 1e6,
                "loss": result.formatted_loss,
                "measured": result.summary,
            }
        )
    print_records(rows, OutputFormat.TABLE, _COLUMNS, _COLUMNS)
    for bundle_directory, sentences in evidence_reports.items():
        print_sentences(["", f"{bundle_directory}:", *sentences])
    if len(rows) < len(models):
        raise Exit(1)


def _check_bundle_directories(directories: list[Path]) -> None:
    """Reject unusable output directories before the slow conversion starts."""
    for directory, count in Counter(directories).items():
        if count > 1:
            raise UserError(
                f"{count} models are named {directory.name}: export each to a different --out"
            )
        manifest = read_existing_manifest(directory)
        if manifest and ANOMALY_MODEL_FILENAME in manifest.sha256:
            raise UserError(
                f"{directory} contains a learned anomaly model, which would be lost: "
                "use a different --out"
            )


def main() -> None:
    run_command(app)
