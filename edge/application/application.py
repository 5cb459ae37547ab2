"""The facade through which the console, the plant links and the control socket reach the daemon."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import get_args

from edge.application.commands import CommandService
from edge.application.status import (
    ActiveModel,
    CameraSnapshot,
    InferenceLoad,
    LastDefect,
    StatusSnapshot,
)
from edge.common.clock import Clock
from edge.common.errors import escape_unprintable
from edge.config import Config
from edge.config.products import Rule
from edge.deployment.manager import ModelManager
from edge.deployment.model_listing import ModelListing
from edge.detection.detector import Detector
from edge.domain.coil import Coil
from edge.domain.health import Health, HealthState
from edge.domain.link_status import LinkStatus
from edge.inspection.camera_pipeline import CameraPipeline
from edge.inspection.frame_broadcaster import BroadcastItem
from edge.line.alarms import AlarmManager
from edge.line.coil_tracker import CoilTracker
from edge.store.ids import IdAllocator
from edge.store.writer import StoreWriter
from edge.strip.grading.model_approval import (
    ModelApproval,
    build_model_approval,
    find_approval_faults,
)
from edge.strip.tracking.event_tracker import Event

_HEALTH_STATES_BY_SEVERITY = get_args(HealthState)


class Application:
    """Read access to the running daemon. Every change goes through `commands`."""

    def __init__(
        self,
        *,
        commands: CommandService,
        model_manager: ModelManager,
        coil_tracker: CoilTracker,
        alarms: AlarmManager,
        pipelines: Sequence[CameraPipeline],
        store: StoreWriter,
        id_allocator: IdAllocator,
        get_link_statuses: Callable[[], Sequence[LinkStatus]],
        clock: Clock,
    ) -> None:
        self.commands = commands
        self.store = store
        self.id_allocator = id_allocator
        self._model_manager = model_manager
        self._coil_tracker = coil_tracker
        self._alarms = alarms
        self._pipelines = {pipeline.status.settings.name: pipeline for pipeline in pipelines}
        self._get_link_statuses = get_link_statuses
        self._clock = clock
        self._start_time = clock()

    @property
    def config(self) -> Config:
        return self._model_manager.config

    @property
    def detector(self) -> Detector:
        """The detector of the coil at the signal point."""
        return self._model_manager.get_detector(self._coil_tracker.current_coil.product)

    def get_status(self) -> StatusSnapshot:
        """Return the current state. It reads only memory, so it never waits for the disk."""
        now, tracker = self._clock(), self._coil_tracker
        coil, event_totals = tracker.current_coil, tracker.get_event_totals()
        detector = self._model_manager.get_detector(coil.product)
        cameras = tuple(map(self.get_camera_status, self._pipelines))
        links = tuple(self._get_link_statuses())
        is_line_data_stale = tracker.is_line_data_stale(now)
        last_event = event_totals.last_event
        return StatusSnapshot(
            health=_combine_health(cameras),
            problems=self._list_problems(detector, links, is_line_data_stale),
            uptime_s=now - self._start_time,
            cameras=cameras,
            coil=coil,
            coil_event_counts=event_totals.coil_counts,
            total_event_counts=event_totals.run_counts,
            last_defect=self._describe_defect(*last_event) if last_event else None,
            speed_m_s=tracker.get_line_reading(now).speed_m_s,
            is_line_data_stale=is_line_data_stale,
            model=_describe_model(detector),
            alarms=tuple(self._alarms.active_alarms),
            raised_alarm_count=self._alarms.raised_count,
            shelved_classes=tuple(self._alarms.shelved_classes.values()),
            links=links,
            latest_verdict=self.store.latest_verdict,
        )

    def get_camera_status(self, camera_name: str) -> CameraSnapshot:
        pipeline = self._pipelines[camera_name]
        status, health = pipeline.status, pipeline.get_health()
        # A source that has ended is a fault for as long as other cameras see moving strip.
        if health.state == "finished" and any(
            other.status.is_live and not other.status.finish_time
            for other in self._pipelines.values()
        ):
            health = health._replace(state="not inspecting")
        return CameraSnapshot(
            settings=status.settings,
            source_name=status.source_name,
            mode=status.mode,
            calibration=status.calibration,
            health=health,
            scene=status.scene,
            coil_id=status.coil.id if status.coil else None,
            length_m=status.length_m,
            coverage=status.coverage,
            brightness=status.brightness,
            focus=status.focus,
            inspected_pixel_count=status.inspected_pixel_count,
            inspected_row_count=status.inspected_row_count,
            gap_row_count=status.gap_row_count,
            gap_counts=status.gap_counts.copy(),
        )

    def get_inference_load(self) -> InferenceLoad:
        detector = self.detector
        return InferenceLoad(tuple(detector.window_timings.copy()), detector.thread_count)

    def get_model_approval(self) -> tuple[ModelApproval, list[str]]:
        """Return the current model's approval, and why it may not pass the current coil."""
        config, product_name = self.config, self._coil_tracker.current_coil.product
        approval = build_model_approval(
            self._model_manager.get_detector(product_name), config.model
        )
        product = config.products.get(product_name)
        # Without rules, the model is assessed for a rule that counts every defect.
        rules = product.rules if product and product.rules else [Rule()]
        return approval, find_approval_faults(approval, rules)

    def list_models(self) -> list[ModelListing]:
        return self._model_manager.list_models()

    def subscribe_to_frames(
        self, camera_name: str
    ) -> AbstractContextManager[Iterable[BroadcastItem | None]]:
        """Return a camera's located rows, at its own pixel size. See `FrameSubscription`."""
        return self._pipelines[camera_name].recording_broadcaster.subscribe()

    def format_summary(self) -> str:
        """Return the totals that `edge-inspect run` prints when it ends."""
        status = self.get_status()
        end_time = max(
            pipeline.status.finish_time or self._clock() for pipeline in self._pipelines.values()
        )
        duration_s = end_time - self._start_time
        megapixels = sum(camera.inspected_pixel_count for camera in status.cameras) / 1e6
        gap_count = sum(sum(camera.gap_counts.values()) for camera in status.cameras)
        event_counts = Counter(status.coil_event_counts)
        class_counts = ", ".join(f"{name} {count}" for name, count in event_counts.most_common())
        event_detail = f" ({escape_unprintable(class_counts)})" if class_counts else ""
        gap_detail = " (edge-inspect gaps lists them)" if gap_count else ""
        return (
            f"Coil {status.coil.name}: inspected {megapixels:.1f} Mpx in {duration_s:.1f} s "
            f"({megapixels / duration_s:.1f} Mpx/s)\n"
            f"Events: {event_counts.total()}{event_detail}\n"
            f"Gaps: {gap_count}{gap_detail}"
        )

    def _list_problems(
        self, detector: Detector, links: Sequence[LinkStatus], is_line_data_stale: bool
    ) -> list[str]:
        problems = []
        if fallback_reason := detector.model_info.fallback_reason:
            problems.append(f"running on the CPU: {fallback_reason}")
        problems += self.store.problems
        if is_line_data_stale:
            problems.append("the line's length, speed or state is no longer being received")
        problems += [f"{link.name}: {link.detail}" for link in links if not link.is_connected]
        if reload_failure := self._model_manager.reload_failure:
            problems.append(reload_failure)
        return [escape_unprintable(problem) for problem in problems]

    def _describe_defect(self, event: Event, coil: Coil) -> LastDefect:
        class_names = self._model_manager.get_detector(coil.product).classes
        is_known_class = event.class_name in class_names
        class_index = class_names.index(event.class_name) if is_known_class else None
        return LastDefect(event, coil.name, class_index)


def _combine_health(cameras: Sequence[CameraSnapshot]) -> Health:
    worst = max(cameras, key=lambda camera: _HEALTH_STATES_BY_SEVERITY.index(camera.health.state))
    state, reason = worst.health
    if len(cameras) > 1 and not worst.health.is_healthy:
        reason = f"{worst.settings.name}: {reason}"
    return Health(state, escape_unprintable(reason))


def _describe_model(detector: Detector) -> ActiveModel:
    model = detector.model_info
    return ActiveModel(
        name=model.name,
        digest=model.digest,
        runtime_name=model.runtime_name,
        is_taught=model.is_taught,
        class_names=detector.classes,
        thresholds=dict(zip(detector.classes, detector.thresholds.tolist(), strict=True)),
    )
