"""The settings under which a coil was inspected, which are stored with its verdict."""

from pydantic import BaseModel, ConfigDict, Field

from edge.common.settings import Settings
from edge.config.products import Product
from edge.strip.grading.model_approval import ModelApproval
from edge.strip.grading.setup import SetupChange

CONTEXT_VERSION = 2


class GradingContext(BaseModel):
    """The inputs of a verdict other than the coil's own records.

    It is stored as JSON with each verdict. The aliases are the stored keys, so serialize it with
    `by_alias=True`.

    Attributes:
        version: 1 for a coil that release 0.3 or earlier recorded. Such a coil lacks the records
            that later checks need, so a review regrades it without them.
        product: The product's name.
        rules: The product's settings, or None if the config does not define the product.
        rolls_mm: The diameters of the line's rolls, by roll name.
        cameras: The names of all configured cameras.
        models: The name and digest of each model that inspected the coil.
        unapproved_models: The entries of `models` that are neither `taught` nor `accepted`.
        ordered_width_mm: The strip width that the coil's signal gave, if any.
        approvals: For each model that inspected the coil, the grounds on which it may pass one.
        scale_faults: Why a camera's pixel size prevents a pass.
        setup: Every setting that can change the verdict, as it was at the coil's head.
        setup_changes: The later changes of those settings, with their positions.
    """

    model_config = ConfigDict(populate_by_name=True)

    version: int = 1
    product: str
    rules: Product | None = None
    rolls_mm: dict[str, float] = {}
    cameras: list[str] = []
    models: list[str] = []
    unapproved_models: list[str] = Field(default=[], alias="untaught")
    ordered_width_mm: float | None = None
    approvals: list[ModelApproval] = []
    scale_faults: list[str] = []
    setup: Settings = {}
    setup_changes: list[SetupChange] = []
