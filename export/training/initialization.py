"""Prepares the initial network, the anchors and the teachers of a training run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from edge.common.errors import UserError
from edge.common.types import FloatArray
from edge.inference.yolo_head import ANCHORS_PER_CELL
from export.data.dataset import Sample
from export.models.head import FIRST_CLASS_INDEX, DetectionNetwork
from export.models.registry import StripNetConfig, build_network
from export.models.serialization import TrainedModel, find_model_directory, load_trained_model
from export.training.anchors import fit_anchors
from export.training.augmentation import MosaicBatches
from export.training.pruning import prune_network
from export.training.run_config import RunConfig

_PRUNING_BATCH_COUNT = 8


class InitialState(NamedTuple):
    """What a run starts from. All networks have the run's classes."""

    network: DetectionNetwork
    anchors: FloatArray
    """[levels, anchors, (width, height)] in pixels."""
    teachers: list[DetectionNetwork]
    zoom: float
    """The factor by which images are scaled."""
    source_model: TrainedModel | None


def initialize_training(config: RunConfig, samples: Sequence[Sample]) -> InitialState:
    """Seed torch, and build the initial network from random weights or from the source model.

    Raises:
        UserError: A model cannot be loaded, or a teacher is incompatible with the run.
    """
    zoom = 1.0
    if config.recipe.resize_to_crop:
        zoom = config.recipe.crop_px / float(np.median([max(sample.size) for sample in samples]))
    torch.manual_seed(config.seed)
    source_model, network = None, None
    if config.source_model:
        source_model = load_trained_model(find_model_directory(config.source_model))
        network = _adapt_source_network(source_model, config, samples, zoom)
    teachers = _load_teachers(config, zoom)
    anchors = _select_anchors(config, samples, zoom, source_model, teachers)
    # Building any network consumes random numbers, so this order is part of a seed's result.
    if network is None:
        network = build_network(config.architecture, len(config.classes))
    teacher_networks = [copy_with_classes(teacher, config.classes).eval() for teacher in teachers]
    return InitialState(network, anchors, teacher_networks, zoom, source_model)


def copy_with_classes(
    model: TrainedModel, classes: Sequence[str], *, new_class_logit: float | None = None
) -> DetectionNetwork:
    """Copy a model's network with heads for `classes`, keeping the weights of the classes it has.

    Args:
        model: The model to copy.
        classes: The classes of the copy, in any order.
        new_class_logit: The constant output of each new class. If None, new classes get random
            initial weights.
    """
    source_classes = model.metadata.classes
    network = build_network(model.metadata.architecture, len(classes))
    network.body.load_state_dict(model.network.body.state_dict())
    target_ids = [class_id for class_id, name in enumerate(classes) if name in source_classes]
    source_ids = [source_classes.index(classes[class_id]) for class_id in target_ids]
    source_state = model.network.state_dict()
    for name, tensor in network.state_dict().items():
        if name.startswith("body."):
            continue
        if new_class_logit is not None:
            tensor.fill_(new_class_logit if name.endswith(".bias") else 0)
        if name.startswith("cover."):
            tensor[target_ids] = source_state[name][source_ids]
        else:
            target = tensor.unflatten(0, (ANCHORS_PER_CELL, -1))
            source = source_state[name].unflatten(0, (ANCHORS_PER_CELL, -1))
            target[:, :FIRST_CLASS_INDEX] = source[:, :FIRST_CLASS_INDEX]
            class_weights = source[:, FIRST_CLASS_INDEX:][:, source_ids]
            target[:, FIRST_CLASS_INDEX:][:, target_ids] = class_weights
    return network


def _adapt_source_network(
    source_model: TrainedModel, config: RunConfig, samples: Sequence[Sample], zoom: float
) -> DetectionNetwork:
    """Give the source network the run's classes, and prune it if the run's is narrower."""
    network = copy_with_classes(source_model, config.classes)
    if source_model.metadata.architecture == config.architecture:
        return network
    assert isinstance(config.architecture, StripNetConfig)
    batches = MosaicBatches(samples, [], config.recipe, zoom, config.seed)
    pixel_batches = (batches[step].pixels for step in range(_PRUNING_BATCH_COUNT))
    return prune_network(network, config.architecture, pixel_batches)


def _load_teachers(config: RunConfig, zoom: float) -> list[TrainedModel]:
    teachers = [load_trained_model(find_model_directory(name)) for name in config.teachers]
    for name, teacher in zip(config.teachers, teachers, strict=True):
        if not _has_classes_at_zoom(teacher, config.classes, zoom):
            hint = ": try --drop-classes" if config.replayed_classes else ""
            raise UserError(
                f"teacher {name} lacks some of the classes, or was trained at a different "
                f"image scale{hint}"
            )
        if teacher.metadata.anchors_px != teachers[0].metadata.anchors_px:
            raise UserError(
                f"teachers {config.teachers[0]} and {name} have different anchors: use only one"
            )
    return teachers


def _select_anchors(
    config: RunConfig,
    samples: Sequence[Sample],
    zoom: float,
    source_model: TrainedModel | None,
    teachers: Sequence[TrainedModel],
) -> FloatArray:
    """Use the anchors of any model whose outputs are reused, and otherwise fit new anchors.

    A head's outputs are meaningful only with the anchors that it was trained with.
    """
    if teachers:
        anchors_px = teachers[0].metadata.anchors_px
        is_replayed = bool(config.replayed_classes)
        if source_model and is_replayed and source_model.metadata.anchors_px != anchors_px:
            raise UserError(
                f"{config.source_model} and its teacher have different anchors: use --drop-classes"
            )
        return np.array(anchors_px)
    if source_model and (
        config.replayed_classes or _has_classes_at_zoom(source_model, config.classes, zoom)
    ):
        return np.array(source_model.metadata.anchors_px)
    recipe = config.recipe
    return fit_anchors(
        samples, zoom, recipe.crop_px, sort_by_short_side=recipe.sort_anchors_by_short_side
    )


def _has_classes_at_zoom(model: TrainedModel, classes: Sequence[str], zoom: float) -> bool:
    return set(classes) <= set(model.metadata.classes) and model.metadata.zoom == zoom
