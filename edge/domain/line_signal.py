"""The signal by which the plant reports the state of the line, over any transport."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

MAX_SPEED_M_MIN = 3600
MAX_WIDTH_MM = 10_000
LineState = Literal["running", "stopped", "empty"]


def _require_printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("the value must be printable text")
    return text


PrintableName = Annotated[
    str, Field(min_length=1, max_length=64), AfterValidator(_require_printable)
]


class Signal(BaseModel):
    """A signal from the line. Every field is optional, and an omitted value is unchanged."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    # The descriptions are published, and must match docs/schemas/signal.json.
    coil: PrintableName | None = Field(
        None, description="The ID of the coil to begin, unless it is already open."
    )
    product: PrintableName | None = Field(
        None, description="The product of the new coil, or else of the open coil."
    )
    end: bool = Field(
        False, description="End the open coil. With `coil`, end it only if it has that ID."
    )
    length_m: float | None = Field(
        None, ge=-1e7, le=1e7, description="The line's length counter, in meters."
    )
    speed_m_min: float | None = Field(None, ge=-MAX_SPEED_M_MIN, le=MAX_SPEED_M_MIN)
    width_mm: float | None = Field(
        None,
        gt=0,
        le=MAX_WIDTH_MM,
        description="The ordered strip width of the open or the new coil.",
    )
    state: LineState | None = None

    @model_validator(mode="after")
    def _require_one_field(self) -> "Signal":
        if not self.model_dump(exclude_defaults=True):
            raise ValueError(f"give at least one of {', '.join(Signal.model_fields)}")
        return self
