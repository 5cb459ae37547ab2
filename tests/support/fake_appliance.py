"""A fake line with real plant adapters, on the real clock."""

import time

from edge.plant.adapter_group import PlantAdapterGroup
from tests.support.fake_line import FakeLine

CAMERA_SETTINGS = {"mm_per_px": 1, "row_pitch_mm": 1, "timeout_s": 600}
GRADING_SECTIONS = {"model": {"accepted": True}, "products": {"default": {"rules": [{}]}}}


class FakeAppliance(FakeLine):
    """Runs the adapters that `config_sections` enables. Any defect holds a coil."""

    def __init__(self, model, data_dir, **config_sections):
        super().__init__(model, data_dir, CAMERA_SETTINGS, **GRADING_SECTIONS | config_sections)
        self._adapters = PlantAdapterGroup(self.config)
        self._adapters.start(self.application)

    def get_time(self):
        return time.monotonic()

    def get_link_statuses(self):
        return self._adapters.get_link_statuses()

    def get_status(self):
        return self.application.get_status()

    def inspect_frame(self, item):
        """Deliver an image or a `FrameLoss`, and inspect every buffered row."""
        self.now = time.monotonic()
        self.push_frame(item)
        self.cameras[0].inspect_partial_band()

    def flush_pending_signals(self):
        """Simulate a pause so long that a coil signal stops waiting for the current frame."""
        self.now = time.monotonic()
        # Inspection runs on this thread, and the time that it took is not a pause of the camera.
        self.cameras[0].pipeline._locator._timeout_start_time = self.now
        self.push_frame(None, delay_s=2)

    def check_for_outage(self):
        """Raise the outage alarm if inspection has stopped, as the daemon's supervisor does."""
        self.coil_tracker._alarm_policy.check_health(self.get_status().health)

    def wait_for_store(self):
        """Wait until everything that was submitted to the store has been committed."""
        self.store.submit_task(lambda _: None).result()

    def close(self):
        self._adapters.close()
        super().close()
