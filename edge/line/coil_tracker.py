"""The single owner of coil state, between the line signals, the cameras and the store."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone

from edge.common.clock import Clock
from edge.common.synchronization import wait_for_event
from edge.config import Config
from edge.detection.detector import Detector
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil, CoilKind
from edge.domain.frames import FrameLoss
from edge.domain.line_signal import Signal
from edge.line.active_coil import ActiveCoil
from edge.line.alarm_policy import AlarmPolicy
from edge.line.coil_state_machine import (
    PLANT_SENDER,
    CoilBegan,
    CoilEnded,
    CoilReopened,
    CoilStateMachine,
    CoilTransition,
    HeadMissed,
    InterruptedCoil,
    OrderChanged,
    SignalWarning,
)
from edge.store.ids import IdAllocator
from edge.store.recovery import RecoveredState
from edge.store.write_batch import CoilUpdate, WriteBatch
from edge.store.writer import StoreWriter
from edge.strip.position.coil_segmenter import MISSED_HEAD_LOSS
from edge.strip.position.odometer import LineReading
from edge.strip.quality.row_coverage import Gap
from edge.strip.tracking.event_tracker import Event

log = logging.getLogger(__name__)

MAX_UNNAMED_RECORDS = 200_000
"""A live coil that no signal started is split after this many records, to keep it gradable."""
_SPLIT_LOSS = FrameLoss(
    "coil_signal",
    "the coil was ended and begun again at once, so this record is only part of it",
)


@dataclass(frozen=True)
class EventTotals:
    """The events of this run.

    Attributes:
        coil_counts: By class name, those on the coil at the signal point.
        run_counts: By class name, all that were detected, including any withdrawn later.
        last_event: The most recent one, with its coil.
    """

    coil_counts: Mapping[str, int]
    run_counts: Mapping[str, int]
    last_event: tuple[Event, Coil] | None


class CoilTracker:
    """Applies line signals, gives each camera its coils, and submits their records to the store.

    It is thread-safe, and returns only immutable values. A coil is active from its signal until
    every camera has seen its tail; the store then grades it.
    """

    def __init__(
        self,
        get_config: Callable[[], Config],
        store: StoreWriter,
        recovered_state: RecoveredState,
        id_allocator: IdAllocator,
        alarm_policy: AlarmPolicy,
        clock: Clock,
    ) -> None:
        self._get_config = get_config
        self._store = store
        self._recovered_state = recovered_state
        self._id_allocator = id_allocator
        self._alarm_policy = alarm_policy
        self._clock = clock
        self._lock = threading.RLock()
        self._signal_received = threading.Event()
        self._active_coils: dict[int, ActiveCoil] = {}
        # For each running camera, the ids of the coils that it has not yet taken.
        self._pending_coil_ids: dict[str, deque[int]] = {
            camera.name: deque() for camera in get_config().cameras
        }
        self._run_event_counts: Counter[str] = Counter()
        self._last_event: tuple[Event, ActiveCoil] | None = None
        self._ended_named_coils: deque[ActiveCoil] = deque(maxlen=2)
        self._state_machine = CoilStateMachine(
            lambda: get_config().line, self._allocate_identity, self._get_interrupted_coil()
        )
        for coil in self._state_machine.initial_coils:
            self._activate_coil(coil)
        if stored_coil := recovered_state.interrupted_coil:
            self._current.resume_from(stored_coil.grading_context)

    @property
    def current_coil(self) -> Coil:
        """The coil at the signal point."""
        return self._current.coil

    @property
    def running_camera_count(self) -> int:
        return len(self._pending_coil_ids)

    def get_line_reading(self, timestamp: float) -> LineReading:
        return self._state_machine.odometer.get_reading(timestamp)

    def is_line_data_stale(self, timestamp: float) -> bool:
        return self._state_machine.odometer.is_stale(timestamp)

    def get_event_totals(self) -> EventTotals:
        with self._lock:
            last_event = None
            if self._last_event:
                event, active_coil = self._last_event
                last_event = event, active_coil.coil
            return EventTotals(+self._current.event_counts, +self._run_event_counts, last_event)

    def get_latest_coil(self, coil: Coil) -> Coil:
        """Return the current value of `coil`, whose product a signal may have changed."""
        active_coil = self._active_coils.get(coil.id)
        return active_coil.coil if active_coil else coil

    def get_recovered_coverage(self, coil: Coil, camera_name: str) -> CameraCoverage | None:
        """Return what the previous run recorded of `coil` with this camera, if anything."""
        stored_coil = self._recovered_state.interrupted_coil
        if stored_coil and stored_coil.id == coil.id:
            return self._recovered_state.camera_coverage.get(camera_name)
        return None

    def wait_for_resume_position(self) -> None:
        """Wait briefly for a length count, which shows how much of a resumed coil was missed."""
        stored_coil = self._recovered_state.interrupted_coil
        if stored_coil and stored_coil.head_count_m is not None:
            wait_for_event(self._signal_received, self._get_config().line.stale_s)

    def apply_signal(
        self, signal: Signal, *, is_initial_state: bool = False, sender: str = PLANT_SENDER
    ) -> None:
        """Apply a signal that arrived now. `CoilStateMachine.apply_signal` interprets it."""
        with self._lock:
            self._apply_transitions(
                self._state_machine.apply_signal(
                    signal, self._clock(), is_initial_state=is_initial_state, sender=sender
                )
            )
            self._signal_received.set()

    def confirm_coil(self, coil_name: str | None) -> None:
        """Record that the plant still reports this coil id, or None for no coil."""
        with self._lock:
            self._state_machine.confirm_coil(coil_name, self._clock())

    def get_repeating_sender(self) -> str | None:
        """Return who keeps reporting the current coil, and would undo a manual start or end."""
        with self._lock:
            return self._state_machine.get_repeating_sender(self._clock())

    def take_pending_coil(self, camera_name: str, signaled_by: float) -> Coil | None:
        """Remove and return the camera's next coil, if its signal came by that monotonic time."""
        with self._lock:
            pending_ids = self._pending_coil_ids.get(camera_name)
            if not pending_ids or self._active_coils[pending_ids[0]].coil.signal_time > signaled_by:
                return None
            return self._active_coils[pending_ids.popleft()].coil

    def record_scale_fault(self, coil: Coil, fault: str) -> None:
        """Record why a camera's pixel size prevents `coil` from passing."""
        with self._lock:
            scale_faults = self._active_coils[coil.id].scale_faults
            if fault not in scale_faults:
                scale_faults.append(fault)

    def record_batch(
        self, coil: Coil, camera_name: str, batch: WriteBatch, detector: Detector | None = None
    ) -> None:
        """Merge, count, check and store one camera's records of a coil.

        Args:
            detector: The one that produced the records, or None if no inference was involved.
        """
        with self._lock:
            active_coil = self._active_coils[coil.id]
            coverage = batch.camera_coverage[coil.id, camera_name]
            active_coil.end_rows[camera_name] = coverage.end_row
            if detector:
                active_coil.record_detector(camera_name, detector, self._get_config(), coverage)
            active_coil.merge_duplicate_events(camera_name, batch)
            if events := batch.get_events():
                for event in active_coil.count_events(events):
                    self._last_event = event, active_coil
                    self._run_event_counts[event.class_name] += 1
                self._alarm_policy.check_events(active_coil.coil, events)
            has_rows = batch.gaps or any(
                coverage.end_row for coverage in batch.camera_coverage.values()
            )
            if active_coil.is_stored or events or (coil.is_open and has_rows):
                self._save_coil(active_coil, batch)
            else:
                active_coil.unsaved_coverage |= batch.camera_coverage
            active_coil.record_count += len(batch.events) + len(batch.gaps) + len(batch.width_runs)
            is_unbounded = (
                active_coil is self._current and coil.kind != "named" and self._store.is_live
            )
            if is_unbounded and active_coil.record_count > MAX_UNNAMED_RECORDS:
                self._apply_transitions(self._state_machine.split_unnamed_coil(self._clock()))
        self._store.wait_for_capacity()

    def finish_coil(self, coil: Coil, camera_name: str) -> None:
        """Record that a camera has seen a coil's tail. After the last camera, it is graded."""
        with self._lock:
            active_coil = self._active_coils[coil.id]
            active_coil.remaining_cameras.discard(camera_name)
            if not active_coil.remaining_cameras:
                self._close_coil(active_coil)

    def remove_camera(self, camera_name: str) -> None:
        """Stop waiting for a camera whose source has ended."""
        with self._lock:
            del self._pending_coil_ids[camera_name]
            for active_coil in list(self._active_coils.values()):
                if camera_name in active_coil.remaining_cameras:
                    self.finish_coil(active_coil.coil, camera_name)

    def close_unnamed_coils(self) -> None:
        """Close the coils at shutdown. A named coil stays open, for the next run to resume."""
        with self._lock:
            self._pending_coil_ids.clear()
            for active_coil in list(self._active_coils.values()):
                if active_coil.coil.kind != "named":
                    self._close_coil(active_coil)

    def _apply_transitions(self, transitions: Iterable[CoilTransition]) -> None:
        for transition in transitions:
            if isinstance(transition, SignalWarning):
                log.warning("%s", transition.message)
            elif isinstance(transition, CoilBegan):
                if self._current.coil.kind == "named":
                    self._ended_named_coils.append(self._current)
                self._activate_coil(transition.coil)
                if transition.coil.kind == "named":
                    log.info("coil %s begins", transition.coil.name)
                    self._save_coil(self._current, WriteBatch())
            elif isinstance(transition, CoilEnded):
                ended_coil = self._active_coils.get(transition.coil.id)
                if ended_coil and ended_coil.is_stored:
                    ended_coil.has_ended = True
                    self._save_coil(ended_coil, WriteBatch())
            elif isinstance(transition, HeadMissed):
                self._record_unknown_gap(self._current, MISSED_HEAD_LOSS, is_at_head=True)
            elif isinstance(transition, CoilReopened):
                self._record_split_coil()
            else:
                # A new head position is not urgent, so it is stored with the coil's next batch.
                self._current.coil = transition.coil
                if isinstance(transition, OrderChanged):
                    self._save_coil(self._current, WriteBatch())

    def _activate_coil(self, coil: Coil) -> None:
        self._current = ActiveCoil(coil, self._get_config(), self._pending_coil_ids)
        if self._pending_coil_ids:
            self._active_coils[coil.id] = self._current
            self._alarm_policy.add_coil(coil.id)
        for pending_ids in self._pending_coil_ids.values():
            pending_ids.append(coil.id)

    def _close_coil(self, active_coil: ActiveCoil) -> None:
        coil_id = active_coil.coil.id
        del self._active_coils[coil_id]
        self._alarm_policy.remove_coil(coil_id)
        if active_coil.is_stored:
            self._save_coil(active_coil, WriteBatch(ended_coil_ids=[coil_id]))

    def _record_split_coil(self) -> None:
        """Keep both parts of a reopened coil from passing. A replay has no real time to go by."""
        if not self._store.is_live:
            return
        for first_part in self._ended_named_coils:
            if first_part.coil.name == self._current.coil.name:
                self._record_unknown_gap(first_part, _SPLIT_LOSS, is_at_head=False)
        self._record_unknown_gap(self._current, _SPLIT_LOSS, is_at_head=True)

    def _record_unknown_gap(
        self, active_coil: ActiveCoil, loss: FrameLoss, *, is_at_head: bool
    ) -> None:
        """Add a gap of unknown length for each camera. A closed coil is graded again."""
        coil = active_coil.coil
        log.warning("coil %s: %s", coil.name, loss.detail)
        batch = WriteBatch(ended_coil_ids=[] if coil.id in self._active_coils else [coil.id])
        for camera in self._get_config().cameras:
            start_row = 0 if is_at_head else active_coil.end_rows.get(camera.name, 0)
            gap = Gap(loss.cause, loss.detail, start_row, None)
            batch.add_gap(self._id_allocator.allocate_gap_id(), coil.id, camera.name, gap)
        self._save_coil(active_coil, batch)

    def _save_coil(self, active_coil: ActiveCoil, batch: WriteBatch) -> None:
        coil = active_coil.coil
        batch.coils[coil.id] = CoilUpdate(
            id=coil.id,
            name=coil.name,
            kind=coil.kind,
            grading_context=active_coil.build_grading_context(self._get_config()),
            head_count_m=coil.head_count_m,
            has_ended=active_coil.has_ended,
        )
        batch.camera_coverage = active_coil.unsaved_coverage | batch.camera_coverage
        active_coil.unsaved_coverage = {}
        active_coil.is_stored = True
        self._store.submit_batch(batch)

    def _allocate_identity(self, kind: CoilKind) -> tuple[int, str]:
        coil_id = self._id_allocator.allocate_coil_id()
        return coil_id, f"{kind}-{datetime.now(timezone.utc):%Y%m%d}-{coil_id}"

    def _get_interrupted_coil(self) -> InterruptedCoil | None:
        stored_coil = self._recovered_state.interrupted_coil
        if stored_coil is None:
            return None
        row_counts = {
            camera_name: coverage.end_row
            for camera_name, coverage in self._recovered_state.camera_coverage.items()
        }
        context = stored_coil.grading_context
        return InterruptedCoil(
            stored_coil.id,
            stored_coil.name,
            context.product,
            stored_coil.head_count_m,
            row_counts,
            context.ordered_width_mm,
        )
