"""A live camera that keeps losing its connection."""

import os
import socket
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge.capture.camera import Camera
from edge.config import CameraConfig
from edge.daemon.malloc import release_free_memory
from edge.domain.frames import FrameLoss


def read_across_reconnects(source, connection_limit, timeout_s=5):
    """Yield the connection count and each item, until the count exceeds `connection_limit`."""
    stop_event = threading.Event()

    class CountingCamera(Camera):
        connection_count = 0

        def _open_stream(self):
            self.connection_count += 1
            return super()._open_stream()

    config = CameraConfig(source=source, timeout_s=timeout_s)
    with closing(CountingCamera(config, stop_event, retry_initial_connection=True)) as camera:
        for item, _ in camera.read_items():
            yield camera.connection_count, item
            if camera.connection_count > connection_limit:
                stop_event.set()


def measure_resource_usage():
    """Return this process's resident memory in MB, thread count and descriptor count."""
    release_free_memory()  # Freed frames would otherwise count in some samples.
    page_count = int(Path("/proc/self/statm").read_text().split()[1])
    thread_count = len(list(Path("/proc/self/task").iterdir()))
    descriptor_count = len(list(Path("/proc/self/fd").iterdir()))
    return page_count * os.sysconf("SC_PAGE_SIZE") / 1e6, thread_count, descriptor_count


def test_camera_reconnects_after_frame_timeout():
    source = "gst:videotestsrc is-live=true ! video/x-raw,framerate=1/30"
    items = [item for _, item in read_across_reconnects(source, 2, 0.3) if item is not None]
    assert [isinstance(item, FrameLoss) for item in items[:3]] == [False, True, False]
    assert "no frame for 0.3 s" in items[1].detail


@pytest.mark.parametrize("fault", ["stream_error", "connection_refused"])
def test_200_reconnects_leak_no_resources(monkeypatch, fault):
    monkeypatch.setattr("edge.capture.camera.INITIAL_RETRY_DELAY_S", 0)
    monkeypatch.setattr("edge.capture.gstreamer.pipeline.POLL_INTERVAL_S", 0.005)
    if fault == "connection_refused":
        with socket.create_server(("127.0.0.1", 0)) as listener:
            source = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/a"
    else:
        caps = "video/x-raw,width=1280,height=720,framerate=500/1"
        source = f"gst:videotestsrc is-live=true pattern=black ! {caps} ! identity error-after=3"
    samples = np.array(
        [(count, *measure_resource_usage()) for count, _ in read_across_reconnects(source, 240)]
    )
    connection_counts, usage = samples[:, 0], samples[:, 1:]
    early_usage = np.median(usage[(connection_counts > 10) & (connection_counts < 70)], axis=0)
    late_usage = np.median(usage[connection_counts > 200], axis=0)
    assert (late_usage - early_usage < [25, 5, 8]).all()
