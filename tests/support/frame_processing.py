"""Running frames through a scan mode alone, with no line, store or threads around it."""

import itertools
import time

from edge.config import CameraConfig
from edge.domain.frames import FrameLoss
from edge.inspection.camera_pipeline import create_scan_stages
from edge.inspection.result import InspectionResult
from edge.strip.position.coil_segmenter import LocatedFrame
from edge.strip.tracking.event_tracker import EventTracker


def process_frames(detector, items, mode="line", max_wait_s=1000):
    """Yield the `InspectionResult` and `Gap` values that these images and losses produce."""
    camera = CameraConfig(max_wait_s=max_wait_s)
    processor, collector = create_scan_stages(mode, detector, camera, time.monotonic)

    def produce_messages():
        for item in items:
            if isinstance(item, FrameLoss):
                yield from processor.process_loss(item)
            else:
                yield from processor.process_frame(LocatedFrame(item))
            yield from processor.submit_overdue_rows()
        yield from processor.end_segment()

    return map(collector.collect_result, produce_messages())


def collect_final_events(outcomes):
    """Return the last state of each event in `outcomes`, except those that were withdrawn."""
    tracker, updates_by_id = EventTracker(itertools.count()), {}
    for outcome in outcomes:
        if isinstance(outcome, InspectionResult):
            for update in tracker.update_events(outcome.tracker_update, outcome.row_buffer):
                crop = updates_by_id[update.id].crop if update.crop is None else update.crop
                updates_by_id[update.id] = update._replace(crop=crop)
    return [update for update in updates_by_id.values() if update.state != "withdrawn"]
