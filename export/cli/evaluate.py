"""The `edge-train eval` command."""

import json
import logging
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge.common.cli import BitDepthOption
from export.cli.optional_dependencies import require_extra
from export.cli.options import (
    CleanImagesOption,
    DatasetArgument,
    DeviceOption,
    load_dataset_with_warnings,
    select_device,
)

if TYPE_CHECKING:
    from export.evaluation.model_adapter import EvaluationModel

log = logging.getLogger(__name__)


class ReportFormat(str, Enum):
    """The values of `--format`."""

    TABLE = "table"
    JSON = "json"


def evaluate_models(
    path: DatasetArgument,
    model_name: Annotated[
        str,
        Option(
            "--model", metavar="M", help="A model name, an output directory of fit, or a bundle."
        ),
    ] = "strip-net",
    baseline_name: Annotated[
        str | None,
        Option("--against", metavar="M", help="A baseline model to compare with, class by class."),
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="train|val|test|all", help="The split. Default: val, or else test."),
    ] = None,
    runtime: Annotated[
        str | None, Option(metavar="auto|NAME", help="Evaluate M's bundle in this runtime.")
    ] = None,
    clean_directories: CleanImagesOption = None,
    robustness: Annotated[
        bool, Option(help="Also evaluate dark, overexposed and noisy copies of the images.")
    ] = True,
    device: DeviceOption = None,
    bit_depth: BitDepthOption = None,
    report_format: Annotated[
        ReportFormat, Option("--format", help="The output format.")
    ] = ReportFormat.TABLE,
) -> None:
    """Evaluate weights or a bundle, using the same detector as the daemon."""
    dataset = load_dataset_with_warnings(path, bit_depth)
    with require_extra("train"):
        from export.data.clean_images import load_clean_images
        from export.data.dataset import read_images
        from export.evaluation.comparison import ModelDetections, compare_models
        from export.evaluation.evaluator import evaluate_model
        from export.evaluation.formatting import format_comparison, format_report

    model = _load_evaluation_model(model_name, runtime, device)
    baseline = _load_evaluation_model(baseline_name, runtime, device) if baseline_name else None
    split = split or ("val" if "val" in dataset.splits else "test")
    samples = dataset.get_split(split, model.metadata.classes)
    if dataset.has_generated_split and split != "all":
        log.info("evaluating the %s split that fit generates; --split all uses every image", split)
    clean_samples = load_clean_images(clean_directories or (), bit_depth)
    detections = model.detect_images(read_images(samples))
    report = evaluate_model(
        model, f"{dataset.name}/{split}", samples, detections, clean_samples, robustness=robustness
    )
    json_report, text_report = report.model_dump(by_alias=True), format_report(report)
    if baseline:
        comparison = compare_models(
            samples,
            ModelDetections(model.metadata, detections),
            ModelDetections(baseline.metadata, baseline.detect_images(read_images(samples))),
        )
        json_report["comparison"] = comparison.model_dump(by_alias=True)
        text_report += f"\n\n{format_comparison(report.model_name, comparison)}"
    print(json.dumps(json_report) if report_format is ReportFormat.JSON else text_report)


def _load_evaluation_model(
    name_or_path: str, runtime: str | None, device: str | None
) -> "EvaluationModel":
    """Load a bundle if a runtime is given or the path is a bundle, and otherwise float weights."""
    from edge.config import load_config
    from edge.inference.bundle import BUILTIN_MODEL_NAMES, MANIFEST_FILENAME
    from edge.inference.session import open_session
    from export.evaluation.model_adapter import EvaluationModel
    from export.models.serialization import find_model_directory, load_trained_model

    is_path = name_or_path not in BUILTIN_MODEL_NAMES
    if runtime or (is_path and (Path(name_or_path) / MANIFEST_FILENAME).exists()):
        validated_runtime = load_config(None, {"model.runtime": runtime}).model.runtime
        return EvaluationModel.from_bundle(open_session(name_or_path, validated_runtime))
    trained_model = load_trained_model(find_model_directory(name_or_path))
    trained_model.network.to(select_device(device))
    return EvaluationModel.from_weights(trained_model)
