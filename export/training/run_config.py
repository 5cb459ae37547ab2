"""The configuration of a training run, and how it is derived from the options of `fit`."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, ConfigDict, Field

from edge.common.errors import UserError
from export.models.registry import Architecture, resolve_architecture
from export.models.serialization import TrainedModelMetadata
from export.training.class_selection import ClassSelection, describe_screen_data_shortage
from export.training.pruning import can_prune
from export.training.recipe import TrainingRecipe

MIN_SCREEN_TRAINING_S = 30
_SCREEN_TIME_FRACTION = 0.1

_NEW_CLASS_SETTINGS = {"batch_size": 16, "learning_rate": 2e-3, "head_learning_rate_multiplier": 5}
"""New classes need many more steps, and larger ones, than known classes on different steel."""
_NEW_CLASS_WITHOUT_REPLAY_SETTINGS = {
    "learning_rate": 1.5e-3,
    "objectness_loss_weight": 4,
    "class_loss_weight": 2,
    "center_fraction": 1 / 3,
    "sort_anchors_by_short_side": True,
    "self_distillation": True,
}
"""These do not apply with replay, whose loss is balanced against the default loss weights."""
_SMALL_DATASET_REPLAY_SETTINGS = {"batch_size": 12, "learning_rate": 1e-3, "freeze": True}


class RunConfig(BaseModel):
    """Everything that determines a training run. A checkpoint resumes only an equal config.

    A field's alias, if it has one, is its key in the checkpoint.
    """

    model_config = ConfigDict(populate_by_name=True)

    dataset_path: str = Field(alias="data")
    image_count: int = Field(alias="images")
    classes: list[str]
    replayed_classes: list[str] = Field(default=[], alias="rehearsed")
    architecture_name: str = Field(alias="network")
    architecture: Architecture
    source_model: str | None = Field(alias="start")
    """The name or path of the model that provides the initial weights."""
    teachers: list[str]
    clean_directories: list[str] = Field(alias="clean")
    recipe: TrainingRecipe
    epochs: int | None
    """None if only `minutes` limits the run."""
    minutes: float | None
    seed: int
    screen_time_fraction: float = Field(default=0, alias="screen_share")
    """The fraction of the run's time that is reserved for training the screening network."""


def select_architecture(
    name: str | None, overrides: Sequence[str], source: TrainedModelMetadata | None
) -> tuple[str, Architecture]:
    """Return the name and the architecture of the network to train.

    Args:
        name: The `--model` option.
        overrides: The `--set` options.
        source: The metadata of the `--from` model.

    Raises:
        UserError: The source model's weights cannot initialize the requested architecture.
    """
    if source and not (name or overrides):
        return source.name, source.architecture
    name = name or "strip-net"
    architecture = resolve_architecture(name, overrides)
    if source and not (
        architecture == source.architecture or can_prune(source.architecture, architecture)
    ):
        raise UserError(
            f"{source.name} has a different architecture: with --from, omit --model and --set, "
            "or use them only to select a narrower strip-net"
        )
    return name, architecture


def adapt_recipe(
    recipe: TrainingRecipe,
    overrides: Mapping[str, object],
    classes: ClassSelection,
    source: TrainedModelMetadata | None,
) -> TrainingRecipe:
    """Adapt a recipe for fine-tuning `source`, then apply the `overrides` that are not None."""
    settings: dict[str, object] = {}
    if source:
        settings["learning_rate"] = 1e-3
        has_new_classes = not set(classes.names) <= set(source.classes)
        if has_new_classes and not recipe.resize_to_crop:
            settings |= _NEW_CLASS_SETTINGS
            if not classes.replayed:
                settings |= _NEW_CLASS_WITHOUT_REPLAY_SETTINGS
    if classes.replayed and classes.is_small_dataset:
        settings |= _SMALL_DATASET_REPLAY_SETTINGS
    settings |= {name: value for name, value in overrides.items() if value is not None}
    return recipe.model_copy(update=settings)


def compute_screen_time_fraction(
    box_counts: Mapping[str, int],
    classes: ClassSelection,
    recipe: TrainingRecipe,
    minutes: float | None,
) -> float:
    """Return the screening network's fraction of the run's time, or 0 if it would be unusable."""
    lacks_data = describe_screen_data_shortage(box_counts, classes.names) is not None
    lacks_time = (
        minutes is not None and 60 * minutes * _SCREEN_TIME_FRACTION < MIN_SCREEN_TRAINING_S
    )
    return 0 if lacks_data or lacks_time or recipe.resize_to_crop else _SCREEN_TIME_FRACTION
