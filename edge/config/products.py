"""The `[products.NAME]` tables: the rules by which coils are graded."""

from typing import Literal

from pydantic import Field, model_validator

from edge.config.base import ConfigSection, NonNegativeNumber, PositiveNumber, ShortName
from edge.config.cameras import Face


class Rule(ConfigSection):
    """A grading rule, which counts the defects that meet all of its conditions.

    It is violated when they exceed `max_count` or `max_length_m`. With neither limit, one matching
    defect violates it.
    """

    verdict: Literal["hold", "reject"] = Field(
        "hold", description="The coil's verdict when the rule is violated."
    )
    name: ShortName | None = Field(
        None,
        description="A name that replaces the generated description of the rule in a verdict's "
        "reasons.",
    )

    classes: list[str] | None = Field(
        None,
        min_length=1,
        description="Count only defects of these classes. A class that the model lacks is an "
        "error. If unset, all classes count.",
    )
    face: Face | None = Field(
        None, description="Count only defects on this face. If unset, both faces count."
    )
    min_score: float = Field(
        0, ge=0, le=1, description="Count only defects with at least this score, from 0 to 1."
    )
    min_length_mm: NonNegativeNumber = Field(
        0, description="Count only defects at least this long along the strip, in mm."
    )
    min_width_mm: NonNegativeNumber = Field(
        0, description="Count only defects at least this wide across the strip, in mm."
    )
    min_area_mm2: NonNegativeNumber = Field(
        0, description="Count only defects with at least this area, in mm²."
    )
    repeating: bool = Field(
        False,
        description="Count only defects that belong to a periodic series, such as roll marks.",
    )

    max_count: int | None = Field(
        None,
        ge=0,
        le=10**6,
        description="The largest permitted number of matching defects. With neither this nor "
        "`max_length_m`, one matching defect violates the rule.",
    )
    max_length_m: NonNegativeNumber | None = Field(
        None,
        description="The largest permitted length of strip affected by matching defects, in "
        "meters.",
    )
    per_m: PositiveNumber | None = Field(
        None,
        description="Apply `max_count` and `max_length_m` to every section of this length, in "
        "meters. If unset, they apply to the whole coil.",
    )

    @model_validator(mode="after")
    def _require_limit_with_per_m(self) -> "Rule":
        if self.per_m and self.max_count is None and self.max_length_m is None:
            raise ValueError("per_m needs max_count or max_length_m")
        return self


class Product(ConfigSection):
    """The grading settings of one product. A coil whose product has no rules is ungraded."""

    head_m: NonNegativeNumber = Field(
        0,
        description="Defects and gaps that lie entirely within this many meters of the coil's "
        "head are not graded.",
    )
    tail_m: NonNegativeNumber = Field(
        0,
        description="Defects and gaps that lie entirely within this many meters of the coil's "
        "tail are not graded.",
    )
    max_gap_m: NonNegativeNumber = Field(
        0,
        description="The total length, in meters, that each camera may leave uninspected. A coil "
        "with more is `incomplete`.",
    )
    width_mm: PositiveNumber | None = Field(
        None,
        description="The ordered strip width in mm, for a coil whose signal gives none. Rows in "
        "which a face's cameras cover less are not inspected.",
    )
    width_tolerance_mm: NonNegativeNumber | None = Field(
        None,
        description="How far the covered width may fall short of the ordered width, in mm. The "
        "default is 1% of that width, and at least 12 pixels.",
    )
    partial_width: bool = Field(
        False,
        description="Declare that the cameras inspect only part of the strip's width. A coil can "
        "then pass with an edge out of view or a lane between cameras, and its verdict says so.",
    )
    min_inspected_width_mm: PositiveNumber | None = Field(
        None,
        description="With `partial_width`, the width in mm that a face's cameras must still "
        "cover. If unset, rows whose visible steel has shifted to one side are not inspected.",
    )
    rules: list[Rule] = Field(
        default_factory=list,
        description="The grading rules, one `[[products.NAME.rules]]` table each.",
    )

    @model_validator(mode="after")
    def _require_partial_width_with_minimum(self) -> "Product":
        if self.min_inspected_width_mm and not self.partial_width:
            raise ValueError("min_inspected_width_mm needs partial_width = true")
        return self
