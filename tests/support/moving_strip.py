"""Camera settings, simulated steel, and a fake line that moves it past the cameras.

A frame source is a function from a strip row to the frame of `FRAME_ROWS` rows that starts there.
"""

import numpy as np

from edge.capture.simulator import Simulator, generate_patch
from tests.support.fake_line import FakeLine

FRAME_ROWS = 100
ENCODER_CAMERA = {"mm_per_px": 0.5, "row_pitch_mm": 2}
PASSING_CONFIG = {
    "model": {"accepted": True},
    "products": {"default": {"rules": [{"min_score": 1}]}},
}
"""Config sections under which any completely inspected coil passes."""
_CLEAN_STRIP = Simulator(3, 640, margin_px=40, defect_chance=0).rows(0, 4096)


def make_clean_frame(top_row, row_count=FRAME_ROWS):
    return _CLEAN_STRIP[np.arange(top_row, top_row + row_count) % len(_CLEAN_STRIP)]


def make_dark_frame(top_row):
    return make_clean_frame(top_row) // 12


def make_patch_source(*center_rows):
    """Return a frame source of clean steel, with one patch defect centered on each given row."""
    gain = generate_patch(np.random.default_rng(1))
    patch_rows, patch_width_px = gain.shape
    pixels = make_clean_frame(0, 12_000).astype(float)
    for center_row in center_rows:
        top_row = center_row - patch_rows // 2
        pixels[top_row : top_row + patch_rows, 300 : 300 + patch_width_px] *= gain
    strip = pixels.astype(np.uint8)
    return lambda top_row: strip[top_row : top_row + FRAME_ROWS]


def get_center_m(event):
    return (event["start_m"] + event["end_m"]) / 2


class MovingStripLine(FakeLine):
    """A fake line whose cameras have the row pitch of `ENCODER_CAMERA`."""

    _next_row = 0

    def move_strip(self, length_m, *, counter_m=None, source=make_clean_frame, **signal_fields):
        """Move the strip at 2 m/s, with one frame per camera every 0.1 s.

        Args:
            length_m: The distance to move.
            counter_m: The PLC's length counter at the start. If None, the PLC sends nothing.
            source: The frame source.
            **signal_fields: Further fields of each PLC signal.
        """
        for step in range(1, round(length_m * 5) + 1):
            self.now += 0.1
            if counter_m is not None:
                self.send_signal(length_m=counter_m + 0.2 * step, speed_m_min=120, **signal_fields)
            for camera_index in range(len(self.cameras)):
                self.push_frame(source(self._next_row), camera_index)
            self._next_row += FRAME_ROWS
        for camera in self.cameras:
            camera.inspect_partial_band()
