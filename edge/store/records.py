"""The published form of stored events, coils, gaps, reviews and journal entries.

The keys of these types are the JSON fields of the HTTP API, the MQTT messages and the command-line
listings, so they must not be renamed. They are typed dictionaries so that each key is spelled out,
mypy checks every use, and a listing of millions of rows needs no conversion before it is printed.

Times are ISO 8601 in UTC. Positions in `_m` are from the coil's head, and positions in `_mm` are
from the drive-side edge; both are None for a camera without calibration. Boxes in `_px` are in
the camera's columns and the coil's rows.
"""

from typing import Any

# Pydantic cannot describe `typing.TypedDict` before Python 3.12.
from typing_extensions import TypedDict

from edge.common.geometry import BoundingBox

EventRecord = TypedDict(
    "EventRecord",
    {
        "id": int,
        "camera": str,
        "coil": str,
        "class": str,
        "score": float,
        "time": str,
        "state": str,
        "start_m": float | None,
        "end_m": float | None,
        "left_mm": float | None,
        "right_mm": float | None,
        # The crop's path relative to the data directory, or None once retention has deleted it.
        "crop": str | None,
        "model": str,
        "model_digest": str,
        "coil_id": int,
        "face": str | None,
        "area_mm2": float | None,
        # `model_class` and `model_box_px` keep the model's output after a reviewer changes `class`
        # or `box_px`. Both are None for a defect that the model missed.
        "model_class": str | None,
        "review": str | None,
        "reviewed_by": str | None,
        "reviewed_time": str | None,
        "model_box_px": BoundingBox | None,
        "box_px": BoundingBox,
        "focus_px": BoundingBox,
        "crop_px": BoundingBox,
    },
)
"""One defect event."""


class GapRecord(TypedDict):
    """A range of rows that one camera did not inspect. Its end is None if it is unknown."""

    id: int
    camera: str
    coil: str
    cause: str
    time: str
    start_row: int
    end_row: int | None
    detail: str
    coil_id: int
    start_m: float | None
    end_m: float | None


class ReasonRecord(TypedDict):
    """One reason for a verdict, with the ids of the events that caused it."""

    verdict: str
    text: str
    events: list[int]


class PeriodicDefectRecord(TypedDict):
    """A series of defects at a constant pitch, and the roll whose circumference matches it."""

    face: str
    pitch_mm: float
    across_mm: float
    start_m: float
    end_m: float
    roll: str | None
    events: list[int]


CoilRecord = TypedDict(
    "CoilRecord",
    {
        "id": int,
        "coil": str,
        # Counts the passes of coils with this name through the line, from 1.
        "pass": int,
        "product": str | None,
        "kind": str,
        "state": str,
        "time": str,
        "end_time": str | None,
        # A closed coil has a `verdict`. An open coil has a provisional `outlook` instead.
        "verdict": str | None,
        "outlook": str | None,
        "length_m": float | None,
        "width_mm": float | None,
        "inspected_share": float | None,
        "events": int,
        "locked": bool,
        "reasons": list[ReasonRecord],
        "repeats": list[PeriodicDefectRecord],
    },
)
"""One pass of a coil through the line."""


class CoilSummary(CoilRecord):
    """A coil with its number of defects by class."""

    classes: dict[str, int]


class VerdictRecord(TypedDict):
    """One verdict in a coil's history. `basis` holds the rules and models, as they were stored."""

    time: str
    verdict: str
    person: str | None
    note: str | None
    reasons: list[ReasonRecord]
    basis: dict[str, Any] | None


class CoilDetail(CoilSummary):
    """A coil with its number of defects by class and all its verdicts, oldest first."""

    verdicts: list[VerdictRecord]


class JournalRecord(TypedDict):
    """One operator action."""

    id: int
    time: str
    action: str
    person: str
    detail: str


class VerdictChange(TypedDict):
    """A coil's verdict before (`was`) and after a review action."""

    id: int
    coil: str
    was: str
    verdict: str


class ReviewResult(TypedDict):
    """The id of a review action, the events that it changed and the coils that it regraded."""

    action: int
    events: list[int]
    coils: list[VerdictChange]


ReviewRecord = TypedDict(
    "ReviewRecord",
    {
        "action": int,
        "time": str,
        "person": str,
        "note": str | None,
        # The id of the action that this one reverts.
        "undoes": int | None,
        "review": str | None,
        "class": str | None,
        # Whether the action changed the bounding box.
        "mended": bool,
    },
)
"""One action in an event's review history."""


class EventDetail(EventRecord):
    """An event with its review history, oldest first."""

    reviews: list[ReviewRecord]


# fmt: off
EVENT_FIELDS = (
    "id", "camera", "coil", "class", "score", "time", "state",
    "start_m", "end_m", "left_mm", "right_mm", "crop", "model", "model_digest", "coil_id", "face",
    "area_mm2", "model_class", "review", "reviewed_by", "reviewed_time",
    "box_px", "focus_px", "crop_px", "model_box_px",
)
"""The CSV columns of events, in order."""
GAP_FIELDS = (
    "id", "camera", "coil", "cause", "time", "start_row", "end_row", "detail",
    "coil_id", "start_m", "end_m",
)
"""The CSV columns of gaps, in order."""
COIL_FIELDS = (
    "id", "coil", "pass", "product", "kind", "state", "time", "end_time", "verdict", "outlook",
    "length_m", "width_mm", "inspected_share", "events", "locked", "reasons", "repeats",
)
"""The CSV columns of coils, in order."""
# fmt: on


def flatten_coil_record(coil: CoilRecord) -> dict[str, object]:
    """Return a coil's fields with its two lists formatted as text, for a table or CSV row."""
    return {
        **coil,
        "reasons": "; ".join(reason["text"] for reason in coil["reasons"]),
        "repeats": "; ".join(map(_format_periodic_defect, coil["repeats"])),
    }


def _format_periodic_defect(defect: PeriodicDefectRecord) -> str:
    text = f"every {defect['pitch_mm']:.0f} mm"
    return f"{text} ({defect['roll']})" if defect["roll"] else text
