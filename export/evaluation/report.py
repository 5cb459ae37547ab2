"""The results of an evaluation, as `edge-train eval --format json` prints them."""

from pydantic import BaseModel, ConfigDict, Field


class ReportModel(BaseModel):
    """The base of all report types. A field's alias, if it has one, is its JSON key."""

    model_config = ConfigDict(populate_by_name=True)


class ClassReport(ReportModel):
    """The accuracy of one class. Precision and recall are measured at `threshold`."""

    label_count: int = Field(alias="boxes")
    threshold: float
    precision: float
    recall: float
    ap50: float
    ap50_95: float


class RobustnessResult(ReportModel):
    """The accuracy on perturbed copies of the images."""

    description: str = Field(alias="strength")
    map50: float
    map50_95: float


class FalseAlarmRates(ReportModel):
    """The fraction of clean images that have any detection, at two operating points."""

    image_count: int = Field(alias="images")
    at_thresholds: float
    """At the model's own class thresholds."""
    at_95_percent_flagged: float
    """At the single threshold that flags 95% of the defective images."""


class EvaluationReport(ReportModel):
    """All measurements of one model on one split. Accuracies are fractions from 0 to 1."""

    model_name: str = Field(alias="model")
    runtime: str
    split_name: str = Field(alias="data")
    """The data set and its split, such as `neu-det/val`."""
    image_count: int = Field(alias="images")
    map50: float
    map50_95: float
    precision: float
    recall: float
    classes: dict[str, ClassReport]
    parameter_count: int = Field(alias="parameters")
    gflops_640: float
    images_per_s: float
    mpx_per_s: float
    false_alarms: FalseAlarmRates | None
    """None if there were no clean images."""
    robustness: dict[str, RobustnessResult]
