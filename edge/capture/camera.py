"""A frame source as one continuous stream, with buffering and automatic reconnection."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from edge.capture.frame_queue import BoundedFrameQueue
from edge.capture.gstreamer.pipeline import MAX_SINK_FRAMES, GstreamerStream
from edge.capture.stream import POLL_INTERVAL_S, FrameStream
from edge.common.errors import UserError
from edge.common.synchronization import wait_for_event
from edge.common.types import GrayImage
from edge.config.cameras import CameraConfig
from edge.domain.frames import CaptureItem, FrameLoss
from edge.domain.line_signal import Signal
from edge.domain.source_spec import SOURCE_SYNTAX_HELP, parse_source

log = logging.getLogger(__name__)

_StreamItem = GrayImage | FrameLoss | None
"""None means that a poll interval passed without a frame."""

INITIAL_RETRY_DELAY_S = 0.5
_MAX_RETRY_DELAY_S = 10
_FIRST_FRAME_WAIT_S = 1
"""How long to wait for the first frame of a source that may be externally triggered."""
_MAX_QUEUE_BYTES = 48 << 20
_OVERFLOW_DETAIL = "the appliance could not keep up with the camera"


class Camera:
    """An open frame source of any kind.

    The constructor waits for the first frame, so an unusable source raises `UserError` at once.

    Args:
        config: The camera's settings.
        stop_event: Ends the stream when set.
        on_signal: Receives the signals of a simulated line or a recording, in order with the
            frames.
        retry_initial_connection: Treat a camera that is absent at startup as disconnected and keep
            reconnecting, instead of raising an error.

    Attributes:
        is_live: Whether the source produces frames in real time and cannot be paused.
        frame_period_s: The frame interval, if the source declares one.
    """

    def __init__(
        self,
        config: CameraConfig,
        stop_event: threading.Event,
        on_signal: Callable[[Signal], object] = lambda _: None,
        *,
        retry_initial_connection: bool = False,
    ) -> None:
        if config.source is None:
            raise UserError(
                "no source is configured: give --source or --config; "
                f"a source is {SOURCE_SYNTAX_HELP}"
            )
        self.source = parse_source(config.source, allow_missing_device=retry_initial_connection)
        self.mode = config.mode or self.source.default_mode
        self.is_live = self.source.is_device
        self.frame_period_s: float | None = None
        self.on_signal = on_signal
        self._config = config
        self._stop_event = stop_event
        self._retry_initial_connection = retry_initial_connection
        self._stream: FrameStream | None = None
        self._initial_error: UserError | None = None
        try:
            self._initial_items = self._wait_for_first_frame(self._connect_and_read())
        except BaseException as error:
            self.close()
            can_reconnect = self.source.is_device or self.source.kind == "gst"
            if not (retry_initial_connection and can_reconnect and isinstance(error, UserError)):
                raise
            self.is_live = True
            self._initial_error = error
            self._initial_items = iter(())

    def read_items(self) -> Iterator[CaptureItem]:
        """Yield items until the source ends, or until the stop event is set and none is buffered.

        A live source is read on its own thread, and frames are dropped if the caller falls behind.
        Other sources never drop frames.
        """
        if not self.is_live:
            yield from (CaptureItem(item, time.monotonic()) for item in self._initial_items)
            return
        queue: BoundedFrameQueue[None] = BoundedFrameQueue(_MAX_QUEUE_BYTES, _OVERFLOW_DETAIL)
        with ThreadPoolExecutor(1, "capture") as executor:
            capture_future = executor.submit(self._fill_queue, queue)
            try:
                while True:
                    yield CaptureItem(*queue.get(POLL_INTERVAL_S))
            except EOFError:
                capture_future.result()
            except GeneratorExit:
                self._stop_event.set()
                raise

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None

    def _connect_and_read(self) -> Iterator[_StreamItem]:
        self.close()
        self._stream = stream = self._open_stream()
        self.is_live |= stream.is_live
        return self._read_until_stopped(stream)

    def _open_stream(self) -> FrameStream:
        if self.source.kind == "aravis":
            from edge.capture.aravis import AravisStream

            return AravisStream(self.source, self._config.bit_depth, self._config.features)
        return GstreamerStream(self.source, self._config.bit_depth)

    def _wait_for_first_frame(self, items: Iterator[_StreamItem]) -> Iterator[_StreamItem]:
        """Read up to the first frame, and return an iterator that replays from the beginning."""
        consumed_items: list[_StreamItem] = []
        may_be_triggered = self.source.kind in ("gst", "aravis", "sim")
        start_time = time.monotonic()
        for item in items:
            if item is not None:
                consumed_items.append(item)
                if not isinstance(item, FrameLoss):
                    self.frame_period_s = self._stream.frame_period_s if self._stream else None
                    return itertools.chain(consumed_items, items)
            elif may_be_triggered and time.monotonic() - start_time > _FIRST_FRAME_WAIT_S:
                return items  # A triggered camera sends nothing while the line is stopped.
        if self._stop_event.is_set():
            return iter(consumed_items)
        if consumed_items and isinstance(consumed_items[0], FrameLoss):
            raise UserError(f"no image could be inspected: {consumed_items[0].detail}")
        raise UserError(f"{self.source} ended before its first frame: check that it contains video")

    def _read_until_stopped(self, stream: FrameStream) -> Iterator[_StreamItem]:
        """Yield the rotated frames of one connection, and enforce the frame timeout."""
        config, source_kind = self._config, self.source.kind
        is_triggered = config.row_pitch_mm and not config.rows_per_s
        is_free_running = source_kind in ("rtsp", "v4l2") or (
            source_kind == "gst" and self.is_live and not is_triggered
        )
        last_frame_time = time.monotonic()
        frames_to_drain = MAX_SINK_FRAMES
        for item in stream.read_frames():
            if isinstance(item, Signal):
                self.on_signal(item)
                continue
            if item is not None:
                last_frame_time = time.monotonic()
                if config.rotate_deg and not isinstance(item, FrameLoss):
                    item = np.ascontiguousarray(np.rot90(item, -config.rotate_deg // 90))
            elif is_free_running and time.monotonic() - last_frame_time > config.timeout_s:
                raise UserError(
                    f"{self.source} sent no frame for {config.timeout_s:g} s: "
                    "check the camera, or increase its timeout_s"
                )
            yield item
            if self._stop_event.is_set():
                # Drain the frames that have reached the sink, because they cannot be read again.
                if item is None or not frames_to_drain:
                    return
                frames_to_drain -= 1

    def _fill_queue(self, queue: BoundedFrameQueue[None]) -> None:
        try:
            for item in self._read_with_reconnection():
                if item is not None:
                    queue.put(item)
        finally:
            queue.close()

    def _read_with_reconnection(self) -> Iterator[_StreamItem]:
        """Yield items across connections, with one `camera_lost` loss for each outage."""
        retry_delay_s, is_disconnected = INITIAL_RETRY_DELAY_S, False
        for attempt_index in itertools.count():
            try:
                if attempt_index > 0:
                    items = self._connect_and_read()
                elif self._initial_error:
                    raise self._initial_error
                else:
                    items = self._initial_items
                for item in items:
                    if is_disconnected and item is not None:
                        log.info("%s is back", self.source)
                        retry_delay_s, is_disconnected = INITIAL_RETRY_DELAY_S, False
                    yield item
                if not (self.source.is_device or self._retry_initial_connection or is_disconnected):
                    return
                reason = f"{self.source} ended its stream"
            except UserError as error:
                reason = str(error)
            if not is_disconnected and not self._stop_event.is_set():
                is_disconnected = True
                yield FrameLoss("camera_lost", reason)
            if wait_for_event(self._stop_event, retry_delay_s):
                return
            retry_delay_s = min(2 * retry_delay_s, _MAX_RETRY_DELAY_S)
