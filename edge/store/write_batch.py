"""Records that wait to be written. A later update of a record replaces the earlier one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from edge.common.timestamps import get_current_timestamp

if TYPE_CHECKING:
    from edge.domain.camera_coverage import CameraCoverage
    from edge.domain.coil import CoilKind
    from edge.domain.width_run import WidthRun
    from edge.strip.grading.context import GradingContext
    from edge.strip.imaging.thumbnails import Thumbnail
    from edge.strip.quality.row_coverage import Gap
    from edge.strip.tracking.event_tracker import Event


class CoilUpdate(NamedTuple):
    """The current state of an open coil.

    Attributes:
        head_count_m: The plant's length counter at the coil's head, if it is known.
        has_ended: Whether the tail has passed the signal point. The coil stays open until the tail
            has also passed the cameras.
    """

    id: int
    name: str
    kind: CoilKind
    grading_context: GradingContext
    head_count_m: float | None
    has_ended: bool = False


class PendingEvent(NamedTuple):
    """The latest state of an event, with the timestamp of its first update in this batch."""

    event: Event
    first_seen_time: str


class GapUpdate(NamedTuple):
    """A new or extended gap."""

    coil_id: int
    camera: str
    time: str
    gap: Gap


class JournalEntry(NamedTuple):
    """An operator action."""

    time: str
    action: str
    actor: str
    detail: str


@dataclass
class WriteBatch:
    """Records that are committed in one transaction.

    Attributes:
        coils: Coil updates by coil id.
        camera_coverage: Coverage by coil id and camera name.
        width_runs: The measured edges by coil id, camera name and start row.
        events: Events by event id.
        gaps: Gap updates by gap id.
        thumbnails: Strip thumbnails, each after its coil id and camera name.
        ended_coil_ids: The coils to close and grade.
        image_bytes: The memory taken by the crops and thumbnails that were added or merged in.
    """

    coils: dict[int, CoilUpdate] = field(default_factory=dict)
    camera_coverage: dict[tuple[int, str], CameraCoverage] = field(default_factory=dict)
    width_runs: dict[tuple[int, str, int], WidthRun] = field(default_factory=dict)
    events: dict[int, PendingEvent] = field(default_factory=dict)
    gaps: dict[int, GapUpdate] = field(default_factory=dict)
    thumbnails: list[tuple[int, str, Thumbnail]] = field(default_factory=list)
    journal_entries: list[JournalEntry] = field(default_factory=list)
    ended_coil_ids: list[int] = field(default_factory=list)
    image_bytes: int = 0

    def __bool__(self) -> bool:
        return bool(self.coils or self.camera_coverage or self.thumbnails) or self.is_urgent

    @property
    def is_urgent(self) -> bool:
        """Whether to commit at once. Coverage and thumbnails can wait for the next commit."""
        return bool(self.events or self.gaps or self.ended_coil_ids or self.journal_entries)

    def add_events(self, events: Iterable[Event], time: str | None = None) -> None:
        """Add or replace events. An update without a crop keeps the crop of the one it replaces."""
        time = time or get_current_timestamp()
        for event in events:
            self._add_pending_event(PendingEvent(event, time))

    def get_events(self) -> list[Event]:
        return [pending.event for pending in self.events.values()]

    def add_gap(self, gap_id: int, coil_id: int, camera: str, gap: Gap) -> None:
        self.gaps[gap_id] = GapUpdate(coil_id, camera, get_current_timestamp(), gap)

    def add_width_runs(self, coil_id: int, camera: str, runs: Iterable[WidthRun]) -> None:
        self.width_runs |= {(coil_id, camera, run.start_row): run for run in runs}

    def merge_batch(self, later_batch: WriteBatch) -> None:
        """Merge a later batch into this one."""
        self.coils |= later_batch.coils
        self.camera_coverage |= later_batch.camera_coverage
        self.width_runs |= later_batch.width_runs
        self.gaps |= later_batch.gaps
        self.thumbnails += later_batch.thumbnails
        self.journal_entries += later_batch.journal_entries
        self.ended_coil_ids += later_batch.ended_coil_ids
        self.image_bytes += sum(
            thumbnail.pixels.nbytes for _, _, thumbnail in later_batch.thumbnails
        )
        for pending in later_batch.events.values():
            self._add_pending_event(pending)

    def drop_images(self) -> None:
        """Discard the crops and thumbnails, and keep all other records."""
        self.events = {
            event_id: PendingEvent(event._replace(crop=None), first_seen_time)
            for event_id, (event, first_seen_time) in self.events.items()
        }
        self.thumbnails = []
        self.image_bytes = 0

    def _add_pending_event(self, pending: PendingEvent) -> None:
        event = pending.event
        if event.crop is not None:
            self.image_bytes += event.crop.nbytes
        if previous := self.events.get(event.id):
            if event.crop is None and previous.event.crop is not None:
                event = event._replace(crop=previous.event.crop, crop_px=previous.event.crop_px)
            pending = PendingEvent(event, previous.first_seen_time)
        self.events[event.id] = pending
