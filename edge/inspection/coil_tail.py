"""Correcting a coil boundary when its signal arrives after the camera has passed it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from edge.common.geometry import translate_box
from edge.detection.detector import Detector
from edge.domain.camera_coverage import CameraCoverage
from edge.strip.position.coil_segmenter import CoilStarted
from edge.strip.quality.row_coverage import Gap
from edge.strip.tracking.event_tracker import Event

_MAX_CROP_BYTES = 8 << 20
_UNMOVABLE_DETAIL = "the coil signal came late, and the rows in between could not be reassigned"
_SHARED_DETAIL = "a defect or gap at the coil boundary may belong to this coil"
_OTHER_MODEL_DETAIL = "the coil signal came late, so another product's model inspected these rows"


@dataclass(frozen=True)
class BoundaryCorrection:
    """The changes to the records of two consecutive coils.

    Attributes:
        moved_row_count: The inspected rows that move from the first coil's tail to the second.
        withdrawn_events: The first coil's events on those rows.
        moved_events: Their replacements on the second coil, in its coordinates.
        detector: The one that inspected those rows.
        tail_gap: A gap for the first coil.
        head_gap: A gap for the second coil.
        shared_row_count: The rows of `head_gap` that the second coil also counts as inspected.
    """

    moved_row_count: int = 0
    withdrawn_events: Sequence[Event] = ()
    moved_events: Sequence[Event] = ()
    detector: Detector | None = None
    tail_gap: Gap | None = None
    head_gap: Gap | None = None
    shared_row_count: int = 0


class CoilTail:
    """One camera's most recent records of a coil, which may turn out to be of the next coil.

    Args:
        event_ids: The source of ids for moved events.
        start_row: The coil row at which this camera began to record.
    """

    def __init__(self, event_ids: Iterator[int], start_row: int) -> None:
        self._event_ids = event_ids
        self._start_row = start_row
        self._events: dict[int, Event] = {}
        self._crop_bytes = 0
        self._detector: Detector | None = None
        self._is_detector_inherited = False
        # Rows before this one cannot be moved: some were not inspected, or their events are gone.
        self._first_movable_row = start_row
        self._last_fault_row = 0

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            previous = self._remove_event(event.id)
            if event.crop is None and previous:
                event = event._replace(crop=previous.crop, crop_px=previous.crop_px)
            if event.state != "withdrawn":
                self._events[event.id] = event
                self._crop_bytes += _get_size_bytes(event)
        while self._crop_bytes > _MAX_CROP_BYTES:
            if oldest := self._remove_event(next(iter(self._events))):
                self._add_fault(oldest.box_px[3])

    def add_gap(self, gap: Gap) -> None:
        self._add_fault(gap.start_row + 1 if gap.end_row is None else gap.end_row)

    def add_idle_rows(self, end_row: int) -> None:
        self._first_movable_row = max(self._first_movable_row, end_row)

    def inherit_detector(self, detector: Detector | None) -> None:
        """Record that `detector` inspected the rows before `start_row`, on the previous coil."""
        self._detector, self._is_detector_inherited = detector, True

    def check_detector(self, detector: Detector) -> Gap | None:
        """Record the detector in use. Return a gap if another one inspected the moved rows."""
        is_mismatch = self._is_detector_inherited and detector is not self._detector
        self._detector, self._is_detector_inherited = detector, False
        return Gap("coil_signal", _OTHER_MODEL_DETAIL, 0, self._start_row) if is_mismatch else None

    def plan_correction(
        self, next_coil: CoilStarted, coverage: CameraCoverage
    ) -> BoundaryCorrection:
        """Return how the start of `next_coil` changes this coil, whose rows `coverage` counts."""
        if late_row_count := next_coil.late_row_count:
            return self._plan_move(next_coil.coil.id, late_row_count, coverage)
        uncertain_row_count = next_coil.uncertain_row_count
        end_rows = [self._last_fault_row, *(event.box_px[3] for event in self._events.values())]
        if uncertain_row_count and max(end_rows) > max(0, coverage.end_row - uncertain_row_count):
            gap = Gap("coil_signal", _SHARED_DETAIL, 0, uncertain_row_count)
            return BoundaryCorrection(head_gap=gap, shared_row_count=uncertain_row_count)
        return BoundaryCorrection()

    def _plan_move(
        self, coil_id: int, row_count: int, coverage: CameraCoverage
    ) -> BoundaryCorrection:
        head_row = coverage.end_row - row_count
        if head_row < self._first_movable_row:
            return BoundaryCorrection(
                tail_gap=Gap("coil_signal", _UNMOVABLE_DETAIL, max(0, head_row), coverage.end_row),
                head_gap=Gap("coil_signal", _UNMOVABLE_DETAIL, 0, row_count),
            )
        late_events = [event for event in self._events.values() if event.box_px[1] >= head_row]
        spanning_end_rows = [
            event.box_px[3]
            for event in self._events.values()
            if event.box_px[1] < head_row < event.box_px[3]
        ]
        shared_row_count = max(spanning_end_rows, default=head_row) - head_row
        head_gap = Gap("coil_signal", _SHARED_DETAIL, 0, shared_row_count)
        pitch_m = (coverage.row_pitch_mm or 0) / 1000
        return BoundaryCorrection(
            moved_row_count=row_count,
            withdrawn_events=[
                event._replace(state="withdrawn", crop=None) for event in late_events
            ],
            moved_events=[
                _shift_event(event, head_row, pitch_m)._replace(
                    id=next(self._event_ids), coil_id=coil_id
                )
                for event in late_events
            ],
            detector=self._detector,
            head_gap=head_gap if shared_row_count else None,
            shared_row_count=shared_row_count,
        )

    def _add_fault(self, end_row: int) -> None:
        self._last_fault_row = max(self._last_fault_row, end_row)
        self._first_movable_row = max(self._first_movable_row, end_row)

    def _remove_event(self, event_id: int) -> Event | None:
        if event := self._events.pop(event_id, None):
            self._crop_bytes -= _get_size_bytes(event)
        return event


def _get_size_bytes(event: Event) -> int:
    """Count an event without a crop as 1 kB, so that the number of events is bounded too."""
    return 1024 if event.crop is None else event.crop.nbytes


def _shift_event(event: Event, head_row: int, pitch_m: float) -> Event:
    """Return `event` in the coordinates of a coil whose head is at `head_row`."""
    region = event.region
    if region.start_m is not None and region.end_m is not None:
        region = region._replace(
            start_m=round(region.start_m - head_row * pitch_m, 4),
            end_m=round(region.end_m - head_row * pitch_m, 4),
        )
    return event._replace(
        box_px=translate_box(event.box_px, 0, -head_row),
        focus_px=translate_box(event.focus_px, 0, -head_row),
        crop_px=translate_box(event.crop_px, 0, -head_row),
        region=region,
    )
