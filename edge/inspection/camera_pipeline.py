"""The stages of one camera, from capture items to the coil tracker."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from edge.common.clock import Clock
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.config import CameraConfig
from edge.deployment.manager import ModelManager
from edge.detection.detector import Detector
from edge.domain.coil import Coil
from edge.domain.frames import CaptureItem, FrameLoss
from edge.domain.health import Health
from edge.domain.source_spec import ScanMode
from edge.inspection.area_scan import AreaScanCollector, AreaScanProcessor
from edge.inspection.camera_status import CameraStatus
from edge.inspection.clean_tile_sampler import CleanTileSampler
from edge.inspection.detection_limiter import DetectionLimiter
from edge.inspection.frame_broadcaster import FrameBroadcaster
from edge.inspection.line_scan import LineScanCollector, LineScanProcessor
from edge.inspection.message_queue import run_producer_and_recorder
from edge.inspection.messages import Heartbeat, PipelineMessage, ScaleChanged
from edge.inspection.resampled_analysis import ResampledImageAnalyzer
from edge.inspection.result_recorder import ResultRecorder
from edge.inspection.scale_selector import ScaleSelector
from edge.inspection.scan_mode import FrameProcessor, ResultCollector
from edge.line.coil_tracker import CoilTracker
from edge.store.clean_tiles import CleanTile
from edge.store.database import StoreError
from edge.store.ids import IdAllocator
from edge.store.writer import StoreWriter
from edge.strip.position.calibration import resolve_calibration
from edge.strip.position.coil_segmenter import CoilStarted, LocatedFrame, LocatedItem
from edge.strip.position.pixel_size import PixelSize
from edge.strip.position.rescaler import FrameRescaler
from edge.strip.position.row_locator import RowLocator
from edge.strip.quality.image_analysis import ImageAnalyzer
from edge.strip.quality.row_coverage import Gap

_LATE_RESCALE_LOSS = FrameLoss(
    "coil_signal", "the coil signal came late, and the two coils have different pixel sizes"
)


@dataclass(frozen=True)
class SourceInfo:
    """What a pipeline needs to know of its frame source.

    Attributes:
        name: The source, without any password.
        is_live: Whether frames arrive in real time, and are lost if they are not read.
        is_paced: Whether frames may arrive too slowly to fill a band within `max_wait_s`.
        may_stall: Whether the source is a file, which loses no rows by being slow.
    """

    name: str
    mode: ScanMode
    is_live: bool
    is_paced: bool = False
    may_stall: bool = False


def create_scan_stages(
    mode: ScanMode, detector: Detector, camera: CameraConfig, clock: Clock, *, is_live: bool = False
) -> tuple[FrameProcessor, ResultCollector]:
    limiter = DetectionLimiter(clock, is_live=is_live)
    if mode == "area":
        return AreaScanProcessor(detector, camera), AreaScanCollector(limiter, camera)
    return LineScanProcessor(detector, camera, clock, is_live=is_live), LineScanCollector(limiter)


class CameraPipeline:
    """Inspects one camera's frames on two threads.

    The producer thread locates rows on a coil (`RowLocator`), resamples them to the model's pixel
    size (`FrameRescaler`) and submits them to the detector (`FrameProcessor`). The recorder thread
    waits for the detections and tracks them (`ResultCollector`), and passes records to the coil
    tracker (`ResultRecorder`).

    Attributes:
        broadcaster: Publishes the rows that the detector receives.
        recording_broadcaster: Publishes the rows at the camera's own pixel size.
    """

    def __init__(
        self,
        camera: CameraConfig,
        source: SourceInfo,
        model_manager: ModelManager,
        coil_tracker: CoilTracker,
        store: StoreWriter,
        id_allocator: IdAllocator,
        submit_clean_tile: Callable[[CleanTile], None],
        clock: Clock,
    ) -> None:
        self._source = source
        self._model_manager = model_manager
        self._coil_tracker = coil_tracker
        self._store = store
        self._clock = clock
        self._coil: Coil | None = None
        calibration = resolve_calibration(
            camera, model_manager.config.line, source.mode, is_live=source.is_live
        )
        self.status = CameraStatus(
            camera, source.name, source.mode, source.is_live, calibration, clock()
        )
        self._scale = ScaleSelector(camera, calibration, model_manager)
        self._rescaler = FrameRescaler((1, 1), 0, is_area_scan=source.mode == "area")
        self._resampled_analyzer: ResampledImageAnalyzer | None = None
        self._locator = RowLocator(
            camera,
            calibration,
            coil_tracker.get_line_reading,
            self._take_pending_coil,
            is_area_scan=source.mode == "area",
            is_live=source.is_live,
            may_stall=source.may_stall,
        )
        self._processor, self._collector = create_scan_stages(
            source.mode, model_manager.get_detector(None), camera, clock, is_live=source.is_live
        )
        self._sampler = sampler = CleanTileSampler(camera.name, submit_clean_tile, clock)
        sampler.pixel_size_mm = self._scale.pixel_size.complete_mm
        self._recorder = ResultRecorder(self.status, coil_tracker, id_allocator, sampler, clock)
        self.broadcaster = FrameBroadcaster(
            self._processor.get_buffered_rows, coil_tracker.get_latest_coil
        )
        self.recording_broadcaster = FrameBroadcaster(
            self._get_buffered_camera_rows, coil_tracker.get_latest_coil
        )

    def get_pixel_size(self, product: str) -> PixelSize:
        """Return the pixel size at which this camera inspects the coils of `product`."""
        return self._scale.plan_scale(self._model_manager.get_detector(product)).pixel_size

    def get_health(self) -> Health:
        now = self._clock()
        reading = self._coil_tracker.get_line_reading(now)
        return self.status.evaluate_health(reading, self._locator.active_outage, now)

    def warm_up_detector(self, detector: Detector) -> None:
        """Compile `detector` for this camera's bands, so that switching to it causes no stall."""
        if warmup_band := self._processor.warmup_band:
            detector.warm_up(*warmup_band)

    def inspect_stream(self, items: Iterable[CaptureItem], stop_event: threading.Event) -> None:
        """Inspect until `items` ends. A failure of the source is kept in `status.failure`."""
        try:
            run_producer_and_recorder(
                self._produce_messages(items),
                self.record_message,
                self._processor.detector.queue_depth,
                stop_event,
                self._clock,
            )
        except StoreError:
            raise
        except UserError as error:
            self.status.failure = str(error)
        finally:
            self.broadcaster.close()
            self.recording_broadcaster.close()
        self._record_early_end(was_stopped=stop_event.is_set())
        self.finish_recording(is_resumable=self._source.is_live and stop_event.is_set())

    def process_item(self, item: CaptureItem) -> Iterator[PipelineMessage]:
        """Submit one capture item for inspection, on the producer thread."""
        yield from self._process_located_items(self._locator.locate_item(item))
        if self._source.is_paced or item.content is None:
            yield from self._processor.submit_overdue_rows()
        yield Heartbeat()

    def flush_rows(self) -> Iterator[PipelineMessage]:
        """Submit the rows that are still buffered at the end of the stream."""
        yield from self._process_located_items(self._locator.flush_rows())
        yield from self._submit_items(self._rescaler.flush_rows())
        yield from self._processor.end_segment()

    def record_message(self, message: PipelineMessage) -> None:
        """Wait for a message's work and record its result, on the recorder thread."""
        outcome = self._collector.collect_result(message)
        if isinstance(message, CoilStarted):
            self._recorder.start_coil(message)
        elif isinstance(message, ScaleChanged):
            self.status.settings, self.status.calibration = message.settings, message.calibration
            self._sampler.pixel_size_mm = message.calibration.pixel_size.complete_mm
        elif isinstance(outcome, Gap):
            self._recorder.record_gap(outcome)
        elif outcome:
            self._recorder.record_result(outcome)
        self._store.raise_if_failed()
        self.status.last_heartbeat_time = self._clock()

    def finish_recording(self, *, is_resumable: bool) -> None:
        """Leave the current coil. If `is_resumable`, it stays open for the daemon's next run."""
        self._recorder.finish_coil(is_resumable=is_resumable)
        if not is_resumable:
            self._coil_tracker.remove_camera(self.status.settings.name)
        self.status.finish_time = self._clock()

    def _produce_messages(self, items: Iterable[CaptureItem]) -> Iterator[PipelineMessage]:
        try:
            for item in items:
                yield from self.process_item(item)
        except Exception:  # The rows that arrived before a failure are still inspected.
            yield from self.flush_rows()
            raise
        yield from self.flush_rows()

    def _take_pending_coil(self, timestamp: float) -> Coil | None:
        camera_name = self.status.settings.name
        coil = self._coil_tracker.take_pending_coil(camera_name, timestamp)
        if coil is None:
            return None
        recovered = self._coil_tracker.get_recovered_coverage(coil, camera_name)
        return self._scale.convert_recorded_rows(coil, recovered)

    def _get_buffered_camera_rows(self) -> GrayImage | None:
        return None if self._scale.is_resampling else self._processor.get_buffered_rows()

    def _process_located_items(self, items: Iterable[LocatedItem]) -> Iterator[PipelineMessage]:
        for item in items:
            self.recording_broadcaster.publish_item(item)
            if isinstance(item, CoilStarted):
                yield from self._submit_items(self._rescaler.flush_rows())
                yield from self._start_coil(item)
                continue
            if self._resampled_analyzer:
                self._resampled_analyzer.add_camera_item(item)
            yield from self._submit_items(self._rescaler.rescale_item(item))

    def _start_coil(self, coil_started: CoilStarted) -> Iterator[PipelineMessage]:
        """Choose the coil's pixel size, and start the coil with its row counts at that size."""
        coil, start_row, late_row_count, uncertain_row_count = coil_started
        scale, previous_rescaler = self._scale, self._rescaler
        previous_size = scale.pixel_size
        recovered = self._coil_tracker.get_recovered_coverage(coil, self.status.settings.name)
        scale.start_coil(self._coil_tracker.get_latest_coil(coil).product, recovered)
        self._record_scale_faults(coil)
        is_size_changed = scale.pixel_size != previous_size
        # Rows cannot move between coils of different pixel sizes, so both coils get a gap.
        lost_row_count = late_row_count if is_size_changed else 0
        if lost_row_count:
            yield from self._processor.process_loss(_LATE_RESCALE_LOSS)
        yield from self._processor.end_segment()
        if is_size_changed:
            yield self._change_scale()
        if self._resampled_analyzer:
            self._resampled_analyzer.add_camera_item(coil_started)

        start_row -= lost_row_count
        self._coil = coil
        self._rescaler = rescaler = FrameRescaler(
            scale.zoom_factors, start_row, is_area_scan=self._source.mode == "area"
        )
        coil_started = CoilStarted(
            coil,
            rescaler.convert_row(start_row),
            rescaler.convert_row(late_row_count - lost_row_count),
            # This count applies to both coils, so it must cover the strip at either pitch.
            max(stage.convert_row(uncertain_row_count) for stage in (previous_rescaler, rescaler)),
        )
        self.broadcaster.publish_item(coil_started)
        yield from self._processor.start_coil(coil_started)
        if lost_row_count:
            loss = replace(_LATE_RESCALE_LOSS, rows=lost_row_count)
            yield from self._submit_items(rescaler.rescale_item(loss))

    def _change_scale(self) -> ScaleChanged:
        """Prepare the processor for the current pixel size, and return the recorder's message."""
        message = self._scale.describe_scale()
        self._resampled_analyzer = None
        if self._scale.is_resampling:
            _, row_zoom = self._scale.zoom_factors
            self._resampled_analyzer = ResampledImageAnalyzer(
                message.settings, row_zoom, is_area_scan=self._source.mode == "area"
            )
        self._processor.set_analyzer(self._resampled_analyzer or ImageAnalyzer(message.settings))
        return message

    def _submit_items(self, items: Iterable[LocatedFrame | FrameLoss]) -> Iterator[PipelineMessage]:
        for item in items:
            self.broadcaster.publish_item(item)
            if isinstance(item, FrameLoss):
                yield from self._processor.process_loss(item)
            else:
                yield from self._select_detector()
                yield from self._processor.process_frame(item)

    def _select_detector(self) -> Iterator[PipelineMessage]:
        """Switch to the detector of the coil's product, and record any fault of its pixel size."""
        assert self._coil
        product = self._coil_tracker.get_latest_coil(self._coil).product
        detector = self._scale.select_detector(product)
        self._record_scale_faults(self._coil)
        # If the classes are the same, a defect that spans the switch remains one event.
        if detector.classes != self._processor.detector.classes:
            yield from self._processor.end_segment()
        self._processor.detector = detector

    def _record_scale_faults(self, coil: Coil) -> None:
        while self._scale.faults:
            self._coil_tracker.record_scale_fault(coil, self._scale.faults.pop(0))

    def _record_early_end(self, *, was_stopped: bool) -> None:
        """Record a gap if the stream ended while there was still strip to inspect."""
        tracker, failure = self._coil_tracker, self.status.failure
        does_line_continue = self._store.is_live and (
            tracker.running_camera_count > 1 or tracker.current_coil.kind == "named"
        )
        if failure or (does_line_continue and not was_stopped):
            detail = failure or f"{self._source.name} has ended"
            self._recorder.record_source_failure("camera_lost", detail)
        elif was_stopped and not self._source.is_live:
            detail = "the daemon was stopped before the source had ended"
            self._recorder.record_source_failure("restart", detail)
