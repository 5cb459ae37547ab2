"""Training hyperparameters: the project's own recipe, and those of the two papers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class TrainingRecipe(BaseModel):
    """The hyperparameters of a run. A field's alias, if it has one, is its checkpoint key."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    epochs: int = 200
    batch_size: int = Field(default=32, alias="batch")
    crop_px: int = 256
    resize_to_crop: bool = Field(default=False, alias="enlarge")
    """Scale the images so that one of median size fills a crop, instead of keeping their scale."""
    optimizer: Literal["muon", "sgd"] = "muon"
    learning_rate: float = 4e-3
    head_learning_rate_multiplier: float = Field(default=1, alias="head_rate_times")
    final_learning_rate_fraction: float = Field(default=0.02, alias="final_rate_share")
    momentum: float = 0.95
    weight_decay: float = 0.1
    clean_fraction: float = Field(default=0.15, alias="clean_share")
    """The fraction of mosaic tiles that come from clean images, if there are any."""
    blend_fraction: float = Field(default=0.25, alias="blend_share")
    """The fraction of clean tiles into which a labeled defect is blended."""
    repeats: int = 1
    """How often each batch is used, with a different flip each time. A teacher runs on it once."""
    freeze: bool = False
    """Freeze the backbone up to stride 8, so that the `backbone8` output does not change."""
    objectness_loss_weight: float = Field(default=1, alias="objectness_times")
    """A multiplier of YOLOv5's weight for the objectness loss."""
    class_loss_weight: float = Field(default=1, alias="classes_times")
    """A multiplier of YOLOv5's weight for the class loss."""
    center_fraction: float = Field(default=0, alias="middle_share")
    """The size of a box's central region, whose cells all predict it, relative to the box."""
    sort_anchors_by_short_side: bool = Field(default=False, alias="thin_anchors_first")
    """Assign anchors to pyramid levels by their short side instead of their area."""
    self_distillation: bool = Field(default=False, alias="steady")
    """Also distill the averaged network's output for flipped crops (a mean teacher)."""


def _create_yolov5_recipe(
    epochs: int, batch_size: int, learning_rate: float, momentum: float
) -> TrainingRecipe:
    return TrainingRecipe(
        epochs=epochs,
        batch_size=batch_size,
        crop_px=640,
        resize_to_crop=True,
        optimizer="sgd",
        learning_rate=learning_rate,
        final_learning_rate_fraction=0.01,
        momentum=momentum,
        weight_decay=5e-4,
    )


RECIPES = {
    "native": TrainingRecipe(),
    "sdd-yolo": _create_yolov5_recipe(epochs=160, batch_size=8, learning_rate=0.01, momentum=0.941),
    # The paper specifies no optimizer or momentum, so these are YOLOv5's.
    "yolov5s-fcc": _create_yolov5_recipe(
        epochs=300, batch_size=32, learning_rate=0.001, momentum=0.937
    ),
}
