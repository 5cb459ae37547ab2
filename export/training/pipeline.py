"""A complete training run: from a data set to weights, thresholds, a model card and plots."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from export.data.dataset import Dataset, Sample, read_images
from export.data.fingerprints import compute_fingerprints, get_training_fingerprints
from export.evaluation import plots
from export.evaluation.activation_ranges import measure_activation_ranges
from export.evaluation.evaluator import evaluate_model, filter_by_thresholds
from export.evaluation.evidence import measure_evidence
from export.evaluation.metrics import (
    DEFAULT_THRESHOLD,
    DetectionMetrics,
    compute_confusion_matrix,
    compute_metrics,
)
from export.evaluation.model_adapter import EvaluationModel
from export.evaluation.report import EvaluationReport
from export.models.serialization import TrainedModel, TrainedModelMetadata, save_trained_model
from export.training.augmentation import MosaicBatches
from export.training.checkpoint import RunDirectory
from export.training.generative_replay import GenerativeReplay
from export.training.initialization import initialize_training
from export.training.loop import run_training_loop
from export.training.model_card import render_model_card
from export.training.run_config import MIN_SCREEN_TRAINING_S, RunConfig
from export.training.screen_trainer import train_screening_network
from export.training.trainer import Trainer


def train_model(
    config: RunConfig,
    dataset: Dataset,
    clean_samples: Sequence[Sample],
    output_directory: Path,
    device: torch.device,
    overwrite: bool,
) -> EvaluationReport:
    """Train a model, or resume its run, and return its evaluation on the `val` split.

    See `RunDirectory` for the rules on `output_directory` and `overwrite`.
    """
    samples = dataset.get_split("train", config.classes)
    validation_samples = dataset.get_split("val", config.classes)
    for sample in validation_samples:
        sample.read_image()  # A damaged image must stop the run now, not after training.
    initial = initialize_training(config, samples)
    source_model = initial.source_model
    training_fingerprints = compute_fingerprints(samples)
    if source_model:
        training_fingerprints |= get_training_fingerprints(source_model.metadata)
    batches = MosaicBatches(samples, clean_samples, config.recipe, initial.zoom, config.seed)
    run_directory = RunDirectory(output_directory, config, overwrite)
    replay = None
    if source_model and config.replayed_classes:
        replay = GenerativeReplay(source_model, config, batches.steps_per_epoch, device)
    anchors = torch.from_numpy(initial.anchors)
    trainer = Trainer(initial.network, anchors, initial.teachers, config.recipe, device, replay)
    run_training_loop(trainer, batches, run_directory, device)

    # Round the weights to FP16 as they will be stored, so that the report is the saved model's.
    network = trainer.averaged_network.half().float()
    source_thresholds = source_model.metadata.thresholds if source_model else {}
    source_name = Path(config.source_model).name if config.source_model else "scratch"
    metadata = TrainedModelMetadata(
        name=_derive_model_name(output_directory) or config.architecture_name,
        classes=config.classes,
        anchors_px=initial.anchors.tolist(),
        thresholds={
            name: source_thresholds.get(name, DEFAULT_THRESHOLD) for name in config.classes
        },
        provenance=(
            f"{config.architecture_name}, trained from {source_name} on {len(samples)} images of "
            f"{dataset.name} and {len(clean_samples)} clean ones."
        ),
        pixel_size_mm=dataset.pixel_size_mm,
        training_images=" ".join(sorted(training_fingerprints)),
        architecture=config.architecture,
        zoom=initial.zoom,
        # Calibrate on the replay images too, or INT8 could clip classes that the new data lacks.
        ranges=measure_activation_ranges(network, samples, replay.samples if replay else ()),
    )

    screen_fraction = config.screen_time_fraction
    screen_duration_s = run_directory.progress.elapsed_s * screen_fraction / (1 - screen_fraction)
    screening_network = None
    if round(screen_duration_s) >= MIN_SCREEN_TRAINING_S:
        initial_screening_network = source_model.screening_network if source_model else None
        screening_network = train_screening_network(
            network, initial_screening_network, samples, clean_samples, screen_duration_s, device
        )
    model = TrainedModel(metadata, network, screening_network)
    report = _evaluate_and_save(model, dataset, validation_samples, run_directory)
    run_directory.finish_run()
    return report


def _derive_model_name(output_directory: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", output_directory.resolve().name).strip(".-")


def _evaluate_and_save(
    model: TrainedModel, dataset: Dataset, samples: Sequence[Sample], run_directory: RunDirectory
) -> EvaluationReport:
    """Tune the thresholds on the `val` samples, and write the model, its card and its plots."""
    directory, progress = run_directory.path, run_directory.progress
    labels = [sample.labels for sample in samples]
    detections = EvaluationModel.from_weights(model).detect_images(read_images(samples))
    metrics = compute_metrics(detections, labels)
    metadata = _tune_thresholds(model.metadata, metrics)
    model = replace(model, metadata=metadata)
    tuned_model = EvaluationModel.from_weights(model)
    if metadata.zoom == 1:
        # A bundle inherits this result, so that an export without --data cannot hide a failure.
        evidence = measure_evidence(tuned_model.model, dataset, "val")
        model = replace(model, metadata=metadata.model_copy(update={"evidence": evidence}))
    save_trained_model(model, directory)

    split_name = f"{dataset.name}/val"
    report = evaluate_model(tuned_model, split_name, samples, detections, robustness=False)
    model_card = render_model_card(metadata.provenance, progress, report)
    (directory / "README.md").write_text(model_card, "utf-8")
    plots.plot_loss(progress.history, directory / "loss.png")
    plots.plot_precision_recall(metrics, metadata.classes, directory / "precision-recall.png")
    reported_detections = [filter_by_thresholds(boxes, metadata) for boxes in detections]
    confusion_matrix = compute_confusion_matrix(reported_detections, labels, len(metadata.classes))
    plots.plot_confusion_matrix(confusion_matrix, metadata.classes, directory / "confusion.png")
    return report


def _tune_thresholds(
    metadata: TrainedModelMetadata, metrics: DetectionMetrics
) -> TrainedModelMetadata:
    thresholds = dict(metadata.thresholds)
    for class_id, class_metrics in metrics.items():
        name = metadata.classes[class_id]
        thresholds[name] = class_metrics.select_threshold(default=thresholds[name])
    return metadata.model_copy(update={"thresholds": thresholds})
