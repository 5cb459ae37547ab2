"""Response models of /api/models and /api/learn."""

from pydantic import BaseModel, Field


class InstalledModel(BaseModel):
    """A model bundle, and the products for which it is active."""

    name: str
    installed: bool = Field(description="False for the bundle that the config names.")
    default: bool = Field(description="It serves every product that has no model of its own.")
    products: list[str]
    activated: str | None = Field(description="The time of its activation.")
    classes: list[str]
    taught: bool
    evidence: str = Field(description="The recall that was measured on this line, or `none`.")
    directory: str = Field(alias="folder")


class ModelListResponse(BaseModel):
    """The available models, and the product of the current coil."""

    models: list[InstalledModel]
    is_pinned: bool = Field(serialization_alias="pinned")
    product: str


class ActivationResponse(BaseModel):
    """The outcome of an activation or a rollback, as sentences for the operator."""

    messages: list[str] = Field(serialization_alias="said")


class ThresholdProposalSummary(BaseModel):
    """A class that is detected all over the strip, with a threshold that would suppress it."""

    class_name: str = Field(serialization_alias="class")
    box_count: int = Field(serialization_alias="boxes")
    current_threshold: float = Field(serialization_alias="threshold")
    proposed_threshold: float = Field(serialization_alias="proposed")
    is_confirmed_clean: bool = Field(serialization_alias="clean")


class LearningResponse(BaseModel):
    """The progress of a learning job. The last three fields are absent until it has a result."""

    state: str
    product: str
    acquired_fraction: float = Field(serialization_alias="watched_share")
    failure: str | None
    bundle_name: str | None = Field(serialization_alias="name")
    strip_mpx: float = Field(default=0, serialization_alias="steel_mpx")
    event_counts: dict[str, int] = Field(default={}, serialization_alias="events")
    proposals: list[ThresholdProposalSummary] = Field(default=[], serialization_alias="suspects")
