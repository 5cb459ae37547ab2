"""The live view's slices, from a fake camera on a simulated clock."""

import time
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from edge.common.errors import UserError
from edge.config import CameraConfig
from edge.console import live_feed
from edge.domain.coil import Coil
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.imaging.scene import Annotation, Scene

WIDTH_PX = 800
BUFFERED_ROWS = 4000


@dataclass
class FakeCamera:
    """Stands in for a `CameraSnapshot`. Each row's gray level is its index modulo 256."""

    settings: CameraConfig
    mode: str = "line"
    scene: Scene | None = None
    inspected_pixel_count: int = 0
    now: float = 0

    def advance_strip(self, row_count, duration_s, annotations=()):
        self.inspected_pixel_count += row_count * WIDTH_PX
        self.now += duration_s
        end_row = self.inspected_pixel_count // WIDTH_PX
        first_row = max(0, end_row - BUFFERED_ROWS)
        gray_levels = np.arange(first_row, end_row).astype(np.uint8)
        row_buffer = RowBuffer(((first_row, gray_levels.repeat(WIDTH_PX).reshape(-1, WIDTH_PX)),))
        coil = Coil(1, "A", "named", "default")
        self.scene = Scene(row_buffer, annotations, ["scratches"], None, coil)


@pytest.fixture(name="camera")
def create_camera(monkeypatch):
    camera = FakeCamera(CameraConfig())
    fake_time = SimpleNamespace(
        monotonic=lambda: camera.now, thread_time=lambda: 0, time_ns=time.time_ns
    )
    monkeypatch.setattr(live_feed, "time", fake_time)
    return camera


@pytest.fixture(name="feed")
def create_feed(camera):
    return live_feed.LiveFeed([camera.settings.name], lambda _: camera)


def test_slow_line_sends_each_row_once_and_pause_keeps_rows(camera, feed):
    received_slices, last_slice_id = [], 0
    for step in range(100):
        camera.advance_strip(row_count=150, duration_s=0.4)
        [update] = feed.get_updates(last_slice_id)
        received_slices += update.slices
        last_slice_id = received_slices[-1].id
        if step == 9:
            view_id = feed.pause_run(update.run_id)
    row_ranges = [(live_slice.first_row, live_slice.end_row) for live_slice in received_slices]
    assert row_ranges == [(first_row, first_row + 150) for first_row in range(0, 15_000, 150)]
    assert len(feed.get_updates(0)[0].slices) <= 3 * WIDTH_PX / 150
    paused_column = feed.get_paused_view(view_id).scene.row_buffer.extract_crop((0, 256, 1, 512))
    assert paused_column.ravel().tolist() == list(range(256))

    for _ in range(live_feed.MAX_PAUSED_VIEWS + 1):
        feed.pause_run(update.run_id)
    with pytest.raises(UserError, match="paused image has expired"):
        feed.get_paused_view(view_id)


def test_fast_line_sends_infrequent_still_images_that_show_the_defect(camera, feed):
    updates_by_run = {}
    for step in range(1, 31):
        end_row = 8000 * step
        defect = Annotation((10, end_row - 3000, 50, end_row - 2900), score=0.9, class_id=0)
        camera.advance_strip(row_count=8000, duration_s=0.4, annotations=[defect])
        [update] = feed.get_updates(0)
        if step > 10:
            updates_by_run[update.run_id] = update
    assert len(updates_by_run) <= 6
    for update in updates_by_run.values():
        assert update.is_still_image and update.is_sampled and update.annotations
