"""Turning one camera's results into records of the coil, and keeping its status up to date."""

import logging
from collections.abc import Sequence

from edge.common.clock import Clock
from edge.detection.detector import Detector
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.coil import Coil
from edge.domain.frames import LossCause
from edge.domain.width_run import WidthRun
from edge.inspection.camera_status import CameraStatus
from edge.inspection.clean_tile_sampler import CleanTileSampler
from edge.inspection.coil_tail import BoundaryCorrection, CoilTail
from edge.inspection.event_builder import EventBuilder
from edge.inspection.result import InspectionResult
from edge.line.coil_tracker import CoilTracker
from edge.store.ids import IdAllocator
from edge.store.write_batch import WriteBatch
from edge.strip.imaging.scene import Annotation, Scene
from edge.strip.imaging.thumbnails import Thumbnail, ThumbnailBuilder
from edge.strip.position.calibration import find_drive_edge_px
from edge.strip.position.coil_segmenter import CoilStarted
from edge.strip.position.width_runs import WidthRunBuilder
from edge.strip.quality.row_coverage import Gap, merge_gaps
from edge.strip.tracking.event_tracker import EventTracker, EventUpdate

log = logging.getLogger(__name__)


class ResultRecorder:
    """Passes one camera's events, gaps, coverage and thumbnails to the coil tracker."""

    def __init__(
        self,
        status: CameraStatus,
        coil_tracker: CoilTracker,
        id_allocator: IdAllocator,
        sampler: CleanTileSampler,
        clock: Clock,
    ) -> None:
        self._status = status
        self._camera = status.settings
        self._coil_tracker = coil_tracker
        self._id_allocator = id_allocator
        self._sampler = sampler
        self._clock = clock
        self._event_tracker = EventTracker(id_allocator.event_ids)
        self._event_builder = EventBuilder(status.settings, status.calibration)
        self._thumbnail_builder = ThumbnailBuilder()
        self._width_run_builder = WidthRunBuilder(status.settings)
        self._coil: Coil | None = None
        self._coverage = self._create_coverage(None)
        self._last_gap: tuple[int, Gap] | None = None
        self._annotations: dict[int, Annotation] = {}
        self._tail = CoilTail(id_allocator.event_ids, 0)
        # Rows of a gap at the coil's head that are still to be taken out of its inspected rows.
        self._shared_row_count = 0

    def start_coil(self, coil_started: CoilStarted) -> None:
        """Finish the previous coil, and record the results that follow on this one."""
        correction = self._tail.plan_correction(coil_started, self._coverage)
        previous_coverage = self._coverage
        truncated_runs, head_runs = self._width_run_builder.split_runs(
            previous_coverage.end_row - correction.moved_row_count
        )
        self._correct_previous_coil(correction, truncated_runs)
        self.finish_coil()
        if self._camera is not self._status.settings:  # The camera is resampled to another size.
            self._camera = self._status.settings
            self._event_builder = EventBuilder(self._camera, self._status.calibration)
        self._coil = self._status.coil = coil = coil_started.coil
        recovered_coverage = self._coil_tracker.get_recovered_coverage(coil, self._camera.name)
        self._coverage = self._create_coverage(recovered_coverage)
        self._last_gap = None
        self._annotations = {}
        self._status.end_row = coil_started.start_row
        self._status.image_fault = None
        self._tail = CoilTail(self._id_allocator.event_ids, coil_started.start_row)
        self._correct_new_coil(coil, correction, previous_coverage, head_runs)

    def finish_coil(self, *, is_resumable: bool = False) -> None:
        """Submit the rest of the current coil's records.

        Args:
            is_resumable: Whether the daemon is stopping and may find the same coil on its next
                start. The coil then stays open.
        """
        self._sampler.flush_tiles()
        if coil := self._coil:
            batch = WriteBatch()
            self._add_thumbnails(batch, coil, self._thumbnail_builder.flush_thumbnails())
            self._submit_batch(batch, coil)
            self._coil = None
            if not is_resumable:
                self._coil_tracker.finish_coil(coil, self._camera.name)

    def record_gap(self, gap: Gap) -> None:
        if coil := self._coil:
            batch = WriteBatch()
            self._add_gap(batch, coil, gap)
            self._submit_batch(batch, coil)

    def record_source_failure(self, cause: LossCause, detail: str) -> None:
        """Record a gap of unknown length, for a source that ended before the coil did."""
        self.record_gap(Gap(cause, detail, self._coverage.end_row, None))

    def record_result(self, result: InspectionResult) -> None:
        if self._coil is None:
            return
        self._coil = coil = self._coil_tracker.get_latest_coil(self._coil)
        self._event_builder.update_strip_edges(result)
        updates = self._event_tracker.update_events(result.tracker_update, result.row_buffer)
        batch = WriteBatch()
        batch.add_events(
            self._event_builder.build_event(coil.id, update, result) for update in updates
        )
        if self._status.is_live:  # A recording's coil signals are never late.
            self._tail.add_events(batch.get_events())
        if gap := self._tail.check_detector(result.detector):
            self._add_gap(batch, coil, gap)
        if result.is_final:
            self._add_coverage(batch, coil, result)
        scene = Scene(
            result.row_buffer,
            self._update_annotations(updates, result),
            result.detector.classes,
            result.strip_edges,
            coil,
        )
        if result.is_final:
            self._sampler.sample_tiles(result, scene)
        self._update_status(result, scene)
        self._submit_batch(batch, coil, result.detector)

    def _correct_previous_coil(
        self, correction: BoundaryCorrection, truncated_runs: Sequence[WidthRun]
    ) -> None:
        """Take the rows and events of the next coil's head out of the coil that is ending."""
        if not (coil := self._coil):
            return
        batch = WriteBatch()
        batch.add_events(correction.withdrawn_events)
        batch.add_width_runs(coil.id, self._camera.name, truncated_runs)
        self._coverage = self._coverage._replace(
            end_row=self._coverage.end_row - correction.moved_row_count,
            inspected_rows=self._coverage.inspected_rows - correction.moved_row_count,
        )
        if correction.tail_gap:
            self._add_gap(batch, coil, correction.tail_gap)
        self._submit_batch(batch, coil)

    def _correct_new_coil(
        self,
        coil: Coil,
        correction: BoundaryCorrection,
        previous_coverage: CameraCoverage,
        head_runs: Sequence[WidthRun],
    ) -> None:
        """Begin a coil's record with whatever of its head was recorded on the previous coil."""
        batch = WriteBatch()
        self._width_run_builder.start_coil(head_runs)
        batch.add_width_runs(coil.id, self._camera.name, head_runs)
        if row_count := correction.moved_row_count:
            self._coverage = previous_coverage._replace(
                end_row=row_count, inspected_rows=row_count, idle_rows=0
            )
            batch.add_events(correction.moved_events)
            self._tail.inherit_detector(correction.detector)
        self._shared_row_count = correction.shared_row_count
        if correction.head_gap:
            self._add_gap(batch, coil, correction.head_gap)
        self._submit_batch(batch, coil, correction.detector)

    def _create_coverage(self, recovered: CameraCoverage | None) -> CameraCoverage:
        """Continue the row counts of an earlier run, if any, under the current camera settings."""
        camera, scale = self._camera, self._status.calibration
        coverage = recovered or CameraCoverage(camera.name, camera.face, None, None)
        return coverage._replace(
            face=camera.face,
            mm_per_px=scale.mm_per_px,
            row_pitch_mm=scale.row_pitch_mm,
            drive_side=camera.drive_side,
        )

    def _submit_batch(
        self, batch: WriteBatch, coil: Coil, detector: Detector | None = None
    ) -> None:
        batch.camera_coverage[coil.id, self._camera.name] = self._coverage
        self._status.coverage = self._coverage
        self._coil_tracker.record_batch(coil, self._camera.name, batch, detector)

    def _add_gap(self, batch: WriteBatch, coil: Coil, gap: Gap) -> None:
        status = self._status
        known_end_row = gap.end_row or 0
        self._tail.add_gap(gap)
        status.end_row = max(status.end_row, known_end_row)
        self._coverage = self._coverage._replace(end_row=max(self._coverage.end_row, known_end_row))
        if known_end_row > gap.start_row:
            self._coverage = self._coverage._replace(tail_row=None)
        if not coil.is_open:
            return
        if self._last_gap and (merged_gap := merge_gaps(self._last_gap[1], gap)):
            gap_id, stored_gap = self._last_gap[0], merged_gap
        else:
            gap_id, stored_gap = self._id_allocator.allocate_gap_id(), gap
            status.gap_counts[gap.cause] += 1
            log.warning("%s: gap at row %d: %s", self._camera.name, gap.start_row, gap.detail)
        self._last_gap = gap_id, stored_gap
        batch.add_gap(gap_id, coil.id, self._camera.name, stored_gap)
        if gap.end_row != gap.start_row:
            status.last_gap, status.last_gap_time = gap, self._clock()
        if gap.end_row is not None:
            status.gap_row_count += gap.end_row - gap.start_row

    def _add_coverage(self, batch: WriteBatch, coil: Coil, result: InspectionResult) -> None:
        """Add the inspected rows, strip edges, gaps and thumbnails of a final result."""
        start_row, end_row = result.row_range
        previous, row_coverage = self._coverage, result.row_coverage
        width_px = result.row_buffer.bounds[2]
        edges_px = self._event_builder.measure_edges_px(start_row, end_row)
        near_edge_mm, far_edge_mm = (
            self._event_builder.convert_column_to_mm(edge_px, width_px) for edge_px in edges_px
        )
        if self._camera.drive_side == "right":
            near_edge_mm, far_edge_mm = far_edge_mm, near_edge_mm
        inspected_rows = previous.inspected_rows + row_coverage.inspected_rows
        deducted_rows = min(self._shared_row_count, inspected_rows)
        self._shared_row_count -= deducted_rows
        self._coverage = previous._replace(
            end_row=max(end_row, previous.end_row),
            inspected_rows=inspected_rows - deducted_rows,
            idle_rows=previous.idle_rows + row_coverage.idle_rows,
            width_px=width_px,
            near_edge_mm=previous.near_edge_mm if near_edge_mm is None else near_edge_mm,
            far_edge_mm=previous.far_edge_mm if far_edge_mm is None else far_edge_mm,
        )
        width_runs = self._width_run_builder.add_rows(
            result.row_range, row_coverage, result.strip_edges, width_px, previous.mm_per_px
        )
        batch.add_width_runs(coil.id, self._camera.name, width_runs)
        self._status.inspected_row_count += row_coverage.inspected_rows
        if row_coverage.idle_rows:
            self._tail.add_idle_rows(end_row)
        for gap in row_coverage.gaps:
            self._add_gap(batch, coil, gap)
        if end_row > start_row:
            # Idle rows at the end are an empty line after the tail, unless more strip follows.
            idle_row_count = row_coverage.trailing_idle_rows
            is_all_idle = idle_row_count == end_row - start_row
            tail_row = previous.last_row if is_all_idle else end_row - idle_row_count
            self._coverage = self._coverage._replace(tail_row=tail_row if idle_row_count else None)

        chunk_row, pixels = result.row_buffer.chunks[-1]
        thumbnails = self._thumbnail_builder.add_rows(
            start_row,
            pixels[start_row - chunk_row : end_row - chunk_row],
            find_drive_edge_px(self._camera, width_px, edges_px),
        )
        self._add_thumbnails(batch, coil, thumbnails)

    def _add_thumbnails(
        self, batch: WriteBatch, coil: Coil, thumbnails: Sequence[Thumbnail]
    ) -> None:
        batch.thumbnails += [(coil.id, self._camera.name, thumbnail) for thumbnail in thumbnails]

    def _update_annotations(
        self, updates: Sequence[EventUpdate], result: InspectionResult
    ) -> tuple[Annotation, ...]:
        """Return the boxes to draw on the rows in `result.row_buffer`."""
        if result.view_annotations is not None:
            return tuple(result.view_annotations)
        for update in updates:
            if update.state == "withdrawn":
                self._annotations.pop(update.id, None)
            else:
                annotation = Annotation(update.box_px, update.score, update.class_id)
                self._annotations[update.id] = annotation
        top_row = result.row_buffer.bounds[1]
        self._annotations = {
            event_id: annotation
            for event_id, annotation in self._annotations.items()
            if annotation.box_px[3] > top_row
        }
        return tuple(self._annotations.values())

    def _update_status(self, result: InspectionResult, scene: Scene) -> None:
        status = self._status
        status.scene = scene
        status.image_fault = result.row_coverage.image_fault
        status.brightness, status.focus = result.brightness, result.focus
        status.end_row = max(status.end_row, result.row_range[1])
        status.inspected_pixel_count += result.new_pixel_count
        status.last_inspection_time = self._clock()
