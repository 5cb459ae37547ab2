"""A connection to a GigE Vision or USB3 Vision camera.

It uses the Aravis API directly. The Aravis GStreamer element does not report lost frames, and it
treats a triggered camera on a stopped line as a failed camera.
"""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.genicam import Aravis, CameraFeatures, apply_features, parse_pixel_format_bits
from edge.capture.gstreamer.bindings import GLib, format_glib_error
from edge.capture.stream import POLL_INTERVAL_S
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss, check_image_size
from edge.domain.source_spec import SourceSpec

_BUFFER_POOL_BYTES = 64 << 20
"""Half a second of data on a gigabit link."""
_MIN_BUFFER_COUNT, _MAX_BUFFER_COUNT = 4, 4096
_CONNECTION_CHECK_INTERVAL_S = 1
_MAX_16_BIT_FRAME_ID = 0xFFFF
_UNLIMITED_RETENTION_US = 0xFFFF_FFFF
_RESEND_RETENTION_US = 100_000


class FrameIdTracker:
    """Counts frames that were never received, from the ids of the complete frames."""

    def __init__(self) -> None:
        self._previous_id: int | None = None
        self._incomplete_count = 0

    def record_incomplete_frame(self) -> None:
        """Count an incomplete frame. It has no id if its first packet was lost."""
        self._incomplete_count += 1

    def count_missing_frames(self, frame_id: int) -> int | None:
        """Record a complete frame, and return the number of frames missing before it.

        Incomplete frames are not included. None means that the camera reset its frame counter.
        """
        previous_id, incomplete_count = self._previous_id, self._incomplete_count
        self._previous_id, self._incomplete_count = frame_id, 0
        if previous_id is None:
            return 0
        id_increment = frame_id - previous_id
        if id_increment <= 0:
            id_increment += _MAX_16_BIT_FRAME_ID  # 16-bit ids wrap from 65535 to 1.
            if previous_id > _MAX_16_BIT_FRAME_ID or id_increment > _MAX_16_BIT_FRAME_ID // 2:
                return None
        return max(0, id_increment - 1 - incomplete_count)


class AravisStream:
    """A `FrameStream` that connects on the first read.

    The connection has exclusive control of the camera until `close` is called.
    """

    is_live = True

    def __init__(self, source: SourceSpec, bit_depth: int | None, features: CameraFeatures) -> None:
        self._source = source
        self._bit_depth = bit_depth
        self._features = features
        self._camera: Any = None
        self._stream: Any = None
        self._must_release_control = False
        self.frame_period_s: float | None = None

    def read_frames(self) -> Iterator[GrayImage | FrameLoss | None]:
        """Yield frames indefinitely, and None after each `POLL_INTERVAL_S` without one."""
        try:
            self._connect_camera()
            self._start_acquisition()
            yield from self._receive_frames()
        except GLib.Error as error:
            self._must_release_control = False
            raise UserError(
                f"cannot read {self._source} ({format_glib_error(error)}): "
                "check its power and cable, and that arv-tool-0.8 lists it"
            ) from None

    def close(self) -> None:
        if self._must_release_control:
            self._must_release_control = False
            with contextlib.suppress(GLib.Error):
                self._camera.stop_acquisition()
                # Release explicitly, because a traceback may keep the device object alive.
                if self._camera.is_gv_device():
                    self._camera.get_device().leave_control()
        self._stream = self._camera = None

    def _connect_camera(self) -> None:
        camera_id = self._source.location.strip()
        if not camera_id:  # Aravis would open the first camera that responds.
            raise UserError("aravis: needs a camera's address, or a name that arv-tool-0.8 lists")
        self._camera = Aravis.Camera.new(camera_id)
        if not self._has_control():
            raise UserError(f"another program controls {self._source}: close that program")
        self._must_release_control = True
        # A killed process leaves the camera acquiring, which locks its features.
        with contextlib.suppress(GLib.Error):
            self._camera.stop_acquisition()
        self._camera.set_acquisition_mode(Aravis.AcquisitionMode.CONTINUOUS)
        try:
            apply_features(self._camera.get_device(), self._features)
            self._format_bits = parse_pixel_format_bits(self._camera.get_string("PixelFormat"))
        except UserError as error:
            raise UserError(f"{self._source}: {error}") from None
        # Mono16 does not specify how many bits are significant.
        significant_bits = self._bit_depth if self._format_bits == 16 else self._format_bits
        self._bit_depth_converter = BitDepthConverter(significant_bits)

    def _start_acquisition(self) -> None:
        _, _, self._width, self._height = self._camera.get_region()
        check_image_size(self._width, self._height)
        self._row_stride_bytes = self._width * (1 if self._format_bits == 8 else 2)
        if self._camera.is_feature_available("LinePitch"):
            line_pitch_bytes = self._camera.get_integer("LinePitch")
            self._row_stride_bytes = max(self._row_stride_bytes, line_pitch_bytes)
        if self._camera.is_gv_device():
            # A packet socket would need permission to read all of the appliance's traffic.
            self._camera.gv_set_stream_options(Aravis.GvStreamOption.PACKET_SOCKET_DISABLED)
            if "GevSCPSPacketSize" not in self._features:
                self._camera.gv_auto_packet_size()
        self._stream = self._camera.create_stream(None, None)
        if self._camera.is_gv_device():
            self._stream.set_property("socket-buffer-size", _BUFFER_POOL_BYTES)
        payload_bytes = self._camera.get_payload()
        self._buffer_count = min(
            max(_BUFFER_POOL_BYTES // payload_bytes, _MIN_BUFFER_COUNT), _MAX_BUFFER_COUNT
        )
        for _ in range(self._buffer_count):
            self._stream.push_buffer(Aravis.Buffer.new_allocate(payload_bytes))
        self._camera.start_acquisition()

    def _receive_frames(self) -> Iterator[GrayImage | FrameLoss | None]:
        id_tracker = FrameIdTracker()
        last_contact_time = time.monotonic()
        while True:
            self._update_frame_retention()
            buffer = self._stream.timeout_pop_buffer(int(POLL_INTERVAL_S * 1e6))
            if buffer is None:
                if time.monotonic() - last_contact_time > _CONNECTION_CHECK_INTERVAL_S:
                    self._check_connection()
                    last_contact_time = time.monotonic()
                yield None
                continue
            last_contact_time = time.monotonic()
            frame_id = buffer.get_frame_id()
            is_complete = buffer.get_status() == Aravis.BufferStatus.SUCCESS
            payload = buffer.get_data() if is_complete else b""
            self._stream.push_buffer(buffer)  # `payload` is a copy.
            if len(payload) < self._row_stride_bytes:
                id_tracker.record_incomplete_frame()
                yield FrameLoss("dropped", f"{self._source} lost part of a frame", self._height)
                continue
            missing_count = id_tracker.count_missing_frames(frame_id)
            if missing_count is None:
                yield FrameLoss("dropped", f"{self._source} reset its frame counter")
            elif missing_count:
                detail = f"{self._source} lost {missing_count} frames"
                yield FrameLoss("dropped", detail, missing_count * self._height)
            yield self._decode_frame(payload)

    def _update_frame_retention(self) -> None:
        """Set how long Aravis waits for the remaining packets of a frame.

        A line-scan camera sends rows as it acquires them, so a frame stays incomplete for as long
        as the line is stopped. Once the next frame has started, only resent packets can arrive.
        """
        if self._camera.is_gv_device():
            incomplete_count = self._buffer_count - sum(self._stream.get_n_buffers())
            retention_us = _RESEND_RETENTION_US if incomplete_count > 1 else _UNLIMITED_RETENTION_US
            self._stream.set_property("frame-retention", retention_us)

    def _check_connection(self) -> None:
        """Read a register, to distinguish an idle triggered camera from a disconnected one."""
        self._camera.get_payload()
        if not self._has_control():
            self._must_release_control = False
            raise UserError(
                f"{self._source} restarted or was disconnected: check its power and cable"
            )

    def _has_control(self) -> bool:
        return not self._camera.is_gv_device() or bool(self._camera.get_device().is_controller())

    def _decode_frame(self, payload: bytes) -> GrayImage:
        dtype = np.dtype("u1" if self._format_bits == 8 else "<u2")
        # A frame trigger can end a frame early.
        row_count = min(self._height, len(payload) // self._row_stride_bytes)
        strides = self._row_stride_bytes, dtype.itemsize
        pixels: Any = np.ndarray((row_count, self._width), dtype, payload, strides=strides)
        if self._format_bits == 8:
            return np.asarray(pixels)
        return self._bit_depth_converter.convert_to_8_bit(pixels)
