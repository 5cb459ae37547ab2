"""A line on a simulated clock, around the daemon's real components from row locator to store."""

import math
from contextlib import ExitStack

from edge.config import Config
from edge.daemon.wiring import open_core
from edge.deployment.manager import ModelManager
from edge.deployment.model_set import ModelSet
from edge.deployment.registry import ModelRegistry
from edge.detection.detector import Detector
from edge.domain.frames import CaptureItem
from edge.domain.line_signal import Signal
from edge.inspection.camera_pipeline import SourceInfo
from tests.support.stored_records import read_stored_coils, read_stored_events, read_stored_gaps

_TICK_S = 0.1


class FakeLine:
    """Stands in for the cameras, the PLC and the clock. All stages run on the calling thread.

    Set `now` and call `send_signal`, `push_frame` and `advance_time`. After `finish`, the stored
    records are in `events`, `gaps` and `coils`.
    """

    def __init__(self, model, data_dir, /, *cameras, **config_sections):
        cameras = [{"name": f"c{index}"} | camera for index, camera in enumerate(cameras)]
        self.config = Config.model_validate(
            {"cameras": cameras, "data_dir": data_dir, **config_sections}
        )
        self.data_dir = data_dir
        self.now = 1000.0
        self.clean_tiles = []
        self.detector = Detector(model)
        model_set = ModelSet(self.config, {None: self.detector})
        self._exit_stack = ExitStack()
        core = self._exit_stack.enter_context(
            open_core(
                ModelManager(self.config, ModelRegistry(data_dir), model_set),
                [SourceInfo("fake", camera.mode or "line", True) for camera in self.config.cameras],
                read_config=lambda: self.config,
                submit_clean_tile=self.clean_tiles.append,
                get_link_statuses=self.get_link_statuses,
                clock=self.get_time,
            )
        )
        self.application = core.application
        self.store = core.application.store
        self.alarms = core.alarms
        self.coil_tracker = core.coil_tracker
        self.cameras = [FakeCamera(pipeline) for pipeline in core.pipelines]

    def get_time(self):
        return self.now

    def get_link_statuses(self):
        return []

    def send_signal(self, is_initial_state=False, **fields):
        self.coil_tracker.apply_signal(Signal(**fields), is_initial_state=is_initial_state)

    def push_frame(self, item, camera=0, delay_s=0):
        """Deliver an image, a `FrameLoss`, or None for a poll that returned no frame."""
        self.cameras[camera].push_item(CaptureItem(item, self.now + delay_s))

    def advance_time(self, seconds, **fields):
        """Let time pass without frames. The PLC repeats `fields`, counting on at their speed."""
        for _ in range(round(seconds / _TICK_S)):
            self.now += _TICK_S
            if "length_m" in fields:
                fields["length_m"] += fields.get("speed_m_min", 0) / 600
            if fields:
                self.send_signal(**fields)
            for camera_index in range(len(self.cameras)):
                self.push_frame(None, camera_index)

    def get_health(self, camera=0):
        return self.cameras[camera].pipeline.get_health()

    def finish_run(self, resumable=False):
        """End the run. With `resumable`, a named coil stays open as it does when a daemon stops."""
        with self._exit_stack:
            for camera in self.cameras:
                camera.end_stream(resumable)
            self.coil_tracker.close_unnamed_coils()
        self.events = read_stored_events(self.data_dir)
        self.gaps = read_stored_gaps(self.data_dir)
        self.coils = read_stored_coils(self.data_dir)
        return self

    def close(self):
        """Close the store without ending the cameras' streams."""
        self._exit_stack.close()


class FakeCamera:
    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.status = pipeline.status

    def push_item(self, item):
        self._record_messages(self.pipeline.process_item(item))

    def inspect_partial_band(self):
        """Inspect the buffered rows, as happens once they have waited for `max_wait_s`."""
        processor = self.pipeline._processor
        if getattr(processor, "_wait_start_time", None) is not None:
            processor._wait_start_time = -math.inf
        self._record_messages(processor.submit_overdue_rows())

    def end_stream(self, resumable):
        self._record_messages(self.pipeline.flush_rows())
        self.pipeline.finish_recording(is_resumable=resumable)

    def _record_messages(self, messages):
        for message in messages:
            self.pipeline.record_message(message)
