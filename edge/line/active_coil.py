"""What the cameras have recorded of a coil that is still passing them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from edge.config import Config
from edge.detection.detector import Detector
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil
from edge.line.coil_setup import CoilSetupRecorder
from edge.store.write_batch import WriteBatch
from edge.strip.grading.context import CONTEXT_VERSION, GradingContext
from edge.strip.grading.model_approval import ModelApproval, build_model_approval
from edge.strip.tracking.cross_camera import CrossCameraMerger
from edge.strip.tracking.event_tracker import Event


class ActiveCoil:
    """The mutable state of one coil. Only `CoilTracker` uses it, under its lock.

    Attributes:
        coil: The latest value of the coil.
        remaining_cameras: The names of the cameras that have not yet seen its tail.
        is_stored: Whether the store has a record of it. Strip between coils has none until a
            defect is found on it.
        has_ended: Whether its tail has passed the signal point.
        record_count: The number of event, gap and width updates submitted for it.
        end_rows: By camera name, the number of rows accounted for.
        event_counts: Its events in this run, by class name.
        scale_faults: Why a camera's pixel size prevents a pass.
        unsaved_coverage: What the cameras reported while it was not stored.
    """

    def __init__(self, coil: Coil, config: Config, camera_names: Iterable[str]) -> None:
        self.coil = coil
        self.remaining_cameras = set(camera_names)
        self.is_stored = False
        self.has_ended = False
        self.record_count = 0
        self.end_rows: dict[str, int] = {}
        self.event_counts: Counter[str] = Counter()
        self._approvals: list[ModelApproval] = []
        self._resumed_context = GradingContext(product=coil.product)
        self.scale_faults: list[str] = []
        self._initial_config = config
        self._setup = CoilSetupRecorder(coil)
        self.unsaved_coverage: dict[tuple[int, str], CameraCoverage] = {}
        self._open_event_ids: set[int] = set()
        self._mergers_by_camera = _create_mergers(config)

    def resume_from(self, context: GradingContext) -> None:
        """Continue a coil of which an earlier run stored this context."""
        self.is_stored = True
        self._resumed_context = context
        self._approvals = list(context.approvals)
        self.scale_faults = list(context.scale_faults)
        self._setup = CoilSetupRecorder(self.coil, context)
        self._setup.record_config(self._initial_config, self.coil, self.end_rows)

    def build_grading_context(self, config: Config) -> GradingContext:
        self._setup.record_config(config, self.coil, self.end_rows)
        models = [*self._resumed_context.models, *(approval.model for approval in self._approvals)]
        return GradingContext.model_construct(
            version=CONTEXT_VERSION,
            product=self.coil.product,
            rules=config.products.get(self.coil.product),
            rolls_mm=config.line.rolls_mm,
            cameras=[camera.name for camera in config.cameras],
            models=list(dict.fromkeys(models)),
            unapproved_models=self._resumed_context.unapproved_models,
            ordered_width_mm=self.coil.ordered_width_mm,
            approvals=list(self._approvals),
            scale_faults=list(self.scale_faults),
            setup=self._setup.history.initial,
            setup_changes=self._setup.history.changes,
        )

    def record_detector(
        self, camera_name: str, detector: Detector, config: Config, coverage: CameraCoverage
    ) -> None:
        """Record that `detector` inspected this camera's latest rows, up to `coverage.end_row`."""
        self._setup.record_config(config, self.coil, self.end_rows)
        self._setup.record_detector(camera_name, detector, config, coverage)
        approval = build_model_approval(detector, config.model)
        if approval not in self._approvals:
            self._approvals.append(approval)

    def merge_duplicate_events(self, camera_name: str, batch: WriteBatch) -> None:
        """Merge the events in `batch` with those of the other cameras on the same face."""
        if merger := self._mergers_by_camera.get(camera_name):
            position_m = batch.camera_coverage[self.coil.id, camera_name].length_m or 0
            batch.add_events(merger.merge_events(camera_name, position_m, batch.get_events()))

    def count_events(self, events: Sequence[Event]) -> list[Event]:
        """Update `event_counts`, and return the events that are new and not withdrawn."""
        new_events = [
            event
            for event in events
            if event.id not in self._open_event_ids and event.crop is not None
        ]
        self._open_event_ids.update(event.id for event in new_events)
        self.event_counts.update(event.class_name for event in new_events)
        for event in events:
            if event.state != "open" and event.id in self._open_event_ids:
                self._open_event_ids.remove(event.id)
                if event.state == "withdrawn":
                    self.event_counts[event.class_name] -= 1
        return [event for event in new_events if event.state != "withdrawn"]


def _create_mergers(config: Config) -> dict[str, CrossCameraMerger]:
    """Return one shared merger for the calibrated cameras of each face that has several."""
    mergers: dict[str, CrossCameraMerger] = {}
    for face in {camera.face for camera in config.cameras}:
        camera_names = [
            camera.name for camera in config.cameras if camera.face == face and camera.mm_per_px
        ]
        if len(camera_names) > 1:
            mergers |= dict.fromkeys(camera_names, CrossCameraMerger(camera_names))
    return mergers
