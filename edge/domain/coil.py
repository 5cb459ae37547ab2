"""One pass of a coil through the line."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

CoilKind = Literal["named", "run", "between"]
"""`named`: started by a line signal. `run`: a run of the daemon that has received no coil signal.
`between`: the strip that passes while no coil is open."""


@dataclass(frozen=True)
class Coil:
    """The state of a coil at one moment. `CoilTracker` holds the latest value for each id.

    Attributes:
        signal_time: Monotonic time at which the head was reported at the signal point. Minus
            infinity means that the coil is already under the cameras.
        head_m: The odometer's length when the head was at the signal point, if known.
        epoch: The odometer epoch in which `head_m` is valid.
        joined_late: Whether the head had already passed when the daemon learned of the coil.
        recorded_row_counts: By camera name, the rows that an earlier run recorded of this coil.
        head_count_m: The plant's own length counter at the head. It is stored, so that a later
            run can find its position on the coil.
        ordered_width_mm: The strip width according to the plant, if it sent one.
        head_lead_m: How far the head was past the signal point at `signal_time`, according to a
            length counter that restarted at the head. It is already subtracted from `head_m`.
        previous_report_time: When a plant that repeats its signals last reported the previous
            coil. The head passed the signal point between then and `signal_time`.
        is_signal_late: Whether the plant's signals were interrupted across this coil's start.
    """

    id: int
    name: str
    kind: CoilKind
    product: str
    signal_time: float = -math.inf
    head_m: float | None = None
    epoch: int = 0
    joined_late: bool = False
    recorded_row_counts: Mapping[str, int] = field(default_factory=dict)
    head_count_m: float | None = None
    ordered_width_mm: float | None = None
    head_lead_m: float | None = None
    previous_report_time: float | None = None
    is_signal_late: bool = False

    @property
    def is_open(self) -> bool:
        return self.kind != "between"
