"""The two inputs of `record`: a running daemon's camera, and a source that is opened directly."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from typing import NamedTuple

from edge.capture.recording import CoilEntry, LossEntry
from edge.capture.recording_writer import RecordingItem
from edge.config import CameraConfig
from edge.config.recording_header import RecordingHeader
from edge.control.frame_stream import receive_stream_header, receive_stream_items
from edge.control.protocol import RecordRequest, send_request
from edge.domain.frames import FrameLoss
from edge.domain.line_signal import Signal


class RecordingSource(NamedTuple):
    """An open stream of items to record."""

    header: RecordingHeader
    is_live: bool
    items: Iterator[RecordingItem | None]
    """None is a heartbeat, which lets the consumer check its deadline while no frame arrives."""


def open_daemon_source(connection: Connection, camera_name: str | None) -> RecordingSource:
    """Request a camera's frames from the daemon. None selects its first camera."""
    send_request(connection, RecordRequest(camera_name=camera_name))
    header = receive_stream_header(connection)
    return RecordingSource(header, is_live=True, items=receive_stream_items(connection))


@contextmanager
def open_camera_source(config: CameraConfig) -> Iterator[RecordingSource]:
    """Open `config.source` in this process."""
    from edge.capture.camera import Camera  # Recording from a daemon does not need GStreamer.

    pending_signals: deque[Signal] = deque()

    def read_items() -> Generator[RecordingItem | None, None, None]:
        coil_name = None
        for content, _ in camera.read_items():
            while pending_signals:
                signal = pending_signals.popleft()
                # A live source's signals arrive ahead of its frames, so their row is unknown.
                if signal.coil and signal.coil != coil_name and not camera.is_live:
                    coil_name = signal.coil
                    yield CoilEntry(coil=coil_name, product=signal.product)
            yield LossEntry(lost=content) if isinstance(content, FrameLoss) else content

    with (
        closing(Camera(config, threading.Event(), pending_signals.append)) as camera,
        closing(read_items()) as items,
    ):
        header = RecordingHeader.from_camera_config(
            config, camera.mode, config.row_pitch_mm, config.rows_per_s
        )
        yield RecordingSource(header, camera.is_live, items)
