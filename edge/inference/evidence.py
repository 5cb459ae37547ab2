"""The stored record of what a model found in held-out labeled images of a line.

It is part of manifest.json and model.json. The aliases are the stored keys.
"""

from pydantic import BaseModel, ConfigDict, Field


class LabelResult(BaseModel):
    """One labeled defect, and the detections that cover it."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    class_name: str = Field(alias="class")
    scores: dict[str, float] = Field(alias="scores")
    """The highest score of each class that covers the label. Empty if the model missed it."""


class Evidence(BaseModel):
    """The result for every label, from which recall follows for any higher thresholds."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    split_name: str = Field(alias="data")
    """The data set and its split, such as `line-3/val`."""
    image_count: int = Field(alias="images")
    is_from_reviews: bool = Field(alias="from_reviews")
    """Whether the labels are reviewed detections, which lack the misses that nobody added."""
    network_checksum: str | None = Field(alias="network_sha256")
    """The network that was measured, or None for float weights."""
    anomaly_model_checksum: str | None = Field(alias="surface_sha256")
    """The anomaly model that gave the scores of class `unknown`, if there was one."""
    thresholds: dict[str, float] = Field(alias="thresholds")
    """The thresholds of the measurement. Lower scores are not recorded."""
    labels: list[LabelResult] = Field(alias="labels")
